//! Front-to-back blending of one ray, whose samples are rows of a thickness and then the channels.

const MAX_THICKNESS: f64 = 64.0;

/// The error of one `1 − exp(−τ)` in f32: a few ulps of 1, however small `τ` is.
const OPACITY_ERROR: f64 = 1.0 / (1 << 21) as f64;

pub struct Blend {
    /// The opacity, then the channels.
    pub sums: Vec<f64>,
    /// The transmittance before each kept sample, and after the last.
    pub transmittances: Vec<f64>,
}

pub fn blend(samples: &[Vec<f64>], channels: usize, cutoff: f64) -> Blend {
    let (mut sums, mut transmittances, mut depth) = (vec![0.0; 1 + channels], vec![1.0], 0.0f64);
    for sample in samples {
        let (before, thickness) = ((-depth).exp(), sample[0].clamp(0.0, MAX_THICKNESS));
        if before < cutoff {
            break;
        }
        let weight = before * (1.0 - (-thickness).exp());
        sums[0] += weight;
        (1..=channels).for_each(|channel| sums[channel] += weight * sample[channel]);
        depth += thickness;
        transmittances.push((-depth).exp());
    }
    Blend { sums, transmittances }
}

impl Blend {
    pub fn kept(&self) -> usize {
        self.transmittances.len() - 1
    }

    pub fn weight(&self, sample: usize) -> f64 {
        self.transmittances[sample] - self.transmittances[sample + 1]
    }

    /// Whether an error of `margin` in the optical depth keeps the same samples. Transmittances of 1 are exact.
    pub fn is_clear_of(&self, cutoff: f64, margin: f64) -> bool {
        cutoff == 0.0 || self.transmittances.iter().all(|&t| t == 1.0 || (t / cutoff).ln().abs() > margin)
    }

    /// For channels of at most 1: each sample's opacity error, dimmed by those before it, and a few more for the sum.
    pub fn tolerance(&self) -> f64 {
        OPACITY_ERROR * (3.0 + self.transmittances.iter().sum::<f64>())
    }

    /// The gradient of `Σ upstream · sums`, a row for each kept sample.
    pub fn backward(&self, samples: &[Vec<f64>], upstream: &[f64]) -> Vec<Vec<f64>> {
        let (mut rows, mut behind) = (Vec::new(), 0.0);
        for (index, sample) in samples[..self.kept()].iter().enumerate().rev() {
            let worth = upstream[0] + (1..sample.len()).map(|c| upstream[c] * sample[c]).sum::<f64>();
            let mut row: Vec<_> = upstream.iter().map(|g| self.weight(index) * g).collect();
            row[0] = self.transmittances[index + 1] * worth - behind;
            behind += self.weight(index) * worth;
            rows.push(row);
        }
        rows.reverse();
        rows
    }
}
