//! The formulas of the losses.

use crate::kernel::Real;
use crate::spec::Loss;

/// Keeps the denominators of the relative losses away from zero.
const FLOOR: f32 = 0.01;

impl Loss {
    /// The loss of each output, times its weight if there are any. The slices are equally long, and
    /// [`validate`](Self::validate) has accepted that length.
    pub fn trace<'t>(
        self,
        predictions: &[Real<'t>],
        targets: &[Real<'t>],
        weights: Option<&[Real<'t>]>,
    ) -> Vec<Real<'t>> {
        let relative = |loss: Real<'t>, scale: Real<'t>| loss / (scale + FLOOR).detach();
        let element = |(index, (&p, &t)): (usize, (&Real<'t>, &Real<'t>))| {
            let (e, weight) = (p - t, weights.map_or(p.constant(1.0), |weights| weights[index]));
            let loss = match self {
                Self::L2 => e * e,
                Self::RelativeL2 => relative(e * e, p * p),
                Self::RelativeL2Luminance => relative(e * e, luminance(predictions) * luminance(predictions)),
                Self::L1 => e.abs(),
                Self::RelativeL1 => relative(e.abs(), p.abs()),
                Self::LogL1 => (e.abs() + 1.0).ln(),
                Self::Mape => relative(e.abs(), t.abs()),
                Self::Smape => relative(e.abs(), (p.abs() + t.abs()) * 0.5),
                Self::CrossEntropy => -(t * p.ln()),
                Self::Variance => t * t * (1.0 / p - weight),
                Self::Huber(delta) => e.abs().le(delta).select(e * e, (e.abs() * 2.0 - delta) * delta),
            };
            loss * weight
        };
        predictions.iter().zip(targets).enumerate().map(element).collect()
    }
}

/// With six outputs or more, the colour is the sum of the first three and the next three.
fn luminance<'t>(outputs: &[Real<'t>]) -> Real<'t> {
    let [r, g, b] = [0, 1, 2].map(|c| if outputs.len() >= 6 { outputs[c] + outputs[c + 3] } else { outputs[c] });
    r * 0.299 + g * 0.587 + b * 0.114
}
