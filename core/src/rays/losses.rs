//! Losses on the weights of a ray's samples, both from Barron et al. 2022.

use crate::graph::Array;
use crate::{Error, Result};

use super::strata::Ruler;
use super::{Samples, Spacing};

/// Keeps the proposal loss finite where a weight is zero.
const EPSILON: f32 = 1e-7;

/// A loss on samples' weights, with its gradient.
#[derive(Clone, Debug)]
pub struct Penalty {
    /// The samples that the loss is a sum over, and what each adds.
    samples: Samples,
    terms: Array,
    /// The weights that it is a function of, and their samples.
    weights: (Samples, Array),
    gradient: Array,
}

impl Penalty {
    /// Rays × 1: the loss of each.
    pub fn losses(&self) -> Result<Array> {
        let ((samples, weights), gradient) = (&self.weights, self.gradient.clone());
        Ok(samples.with_adjoint(weights, self.samples.sum(&self.terms)?, move |samples, d_losses| {
            samples.map("penalty_backward", &[&gradient], |sample, slope| {
                vec![slope[0] * d_losses.row(sample.ray()).real(0)]
            })
        }))
    }

    /// Samples × 1: the gradient of the sum of the losses with respect to the weights.
    pub fn gradient(&self) -> &Array {
        &self.gradient
    }
}

impl Samples {
    /// The distortion `ΣΣ wᵢ wⱼ |mᵢ − mⱼ| + ⅓ Σ wᵢ² δᵢ`, with middles `m` and lengths `δ` measured by `spacing`. It is
    /// small where a ray's weight lies at one depth.
    ///
    /// # Errors
    /// If `weights` is not samples × 1, or the spacing is impossible.
    pub fn distortion(&self, weights: &Array, spacing: Spacing) -> Result<Penalty> {
        self.expect("weights", weights, Some(1))?;
        let kernel = self.kernel();
        let ((sample, ray), weight) = (self.load(&kernel, None), kernel.read(&[weights])[0]);
        let ruler = Ruler::new(kernel.numbers(&[spacing.word()?])?.real(0), self.rays.load(&kernel, Some(ray)));
        let [start, end] = sample.ends().map(|distance| ruler.measure(distance));
        let middle = 0.5 * (start + end);
        let rows =
            kernel.write("distortion_terms", self.sample_count(), &[weight, weight * middle, middle, end - start])?;
        let (before, totals) = self.running_sums(&rows)?;

        let kernel = self.kernel();
        let (own, before) = (kernel.read(&[&rows]), kernel.read(&[&before]));
        let totals = kernel.read_at(&totals, self.load(&kernel, None).1);
        let [weight, moment] = [0, 1].map(|column| 2.0 * before[column] + own[column] - totals[column]);
        let slope = 2.0 * (own[2] * weight - moment + own[0] * own[3] / 3.0);
        // The loss is a quadratic form, and so half the sum of the weights times their slopes.
        let terms = self.rays.results(&self.sample_count(), 1)?;
        kernel.row("terms", terms.view(), 1, None).set_real(0, 0.5 * own[0] * slope);
        let gradient = kernel.write("distortion", self.sample_count(), &[slope])?.detach();
        Ok(Penalty { samples: self.clone(), terms, weights: (self.clone(), weights.clone()), gradient })
    }

    /// The loss that trains a proposal network, whose samples these are, to bound the weights of `later` samples.
    ///
    /// It is `Σ max(0, w − ŵ)² / (w + 10⁻⁷)` over the later samples, where `ŵ` is the sum of the `weights` of all of these
    /// that overlap one. The gradient is for `weights`: `later_weights` count as constants.
    ///
    /// # Errors
    /// If the samples are on different rays, or an array is not its samples × 1.
    pub fn proposal_loss(&self, weights: &Array, later: &Self, later_weights: &Array) -> Result<Penalty> {
        if self.rays.array.view().buffer_id() != later.rays.array.view().buffer_id() {
            return Err(Error::invalid("the proposal's samples and the later ones are on different rays"));
        }
        self.expect("proposal's weights", weights, Some(1))?;
        later.expect("later weights", later_weights, Some(1))?;
        let bounds = later.overlapping(self, weights)?;
        let kernel = later.kernel();
        let row = kernel.read(&[later_weights, &bounds]);
        let excess = row[0] - row[1];
        // Unlike `max`, this lets NaN through.
        let excess = (excess.is_finite() & excess.lt(0.0)).select(0.0, excess);
        let (share, terms) = (excess / (row[0].max(0.0) + EPSILON), self.rays.results(&later.sample_count(), 1)?);
        kernel.row("terms", terms.view(), 1, None).set_real(0, share * excess);
        let slopes = kernel.write("proposal_loss", later.sample_count(), &[-2.0 * share])?;
        let gradient = self.overlapping(later, &slopes)?.detach();
        Ok(Penalty { samples: later.clone(), terms, weights: (self.clone(), weights.clone()), gradient })
    }

    /// For each sample, the sum of the `values` of those `others` on its ray that overlap it.
    fn overlapping(&self, others: &Self, values: &Array) -> Result<Array> {
        let (before, _) = others.running_sums(values)?;
        let table = others.map("overlap_table", &[&before, values], |other, row| {
            [other.ends(), [row[0], row[0] + row[1]]].concat()
        })?;
        let kernel = self.kernel();
        let (sample, ray) = self.load(&kernel, None);
        let ([start, end], span) = (sample.ends(), others.span(&kernel, Some(ray)));
        let other = |index, column: usize| kernel.read_at(&table, index)[column];
        let (first, past) = (span.leading(|at| other(at, 1).le(start)), span.leading(|at| other(at, 0).lt(end)));
        let sum = other(span.start + past - 1, 3) - other(span.start + first, 2);
        kernel.write("overlap", self.sample_count(), &[first.lt(past).select(sum, 0.0)])
    }
}
