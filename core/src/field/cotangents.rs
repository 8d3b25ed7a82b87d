//! One row of a backward pass, scaled so that it stays within the range of f16.

use super::forward::{Along, InputGradient};
use crate::kernel::{Gradients, Real, Tape, largest, power_of_two};
use crate::model::FieldModel;

/// The largest output gradient is scaled to between this and twice this, which leaves f16 a factor of 2000 above it.
const OUTPUT_TARGET: f32 = 16.0;

/// Tangents may be this many times larger: their bound is for features that differ by 1 in the finest cell.
const TANGENT_ALLOWANCE: f32 = 64.0;

/// The gradients that a row's backward pass starts from. One that is absent is empty.
///
/// One kernel finds the largest [`magnitude`](Self::magnitude) of all rows. Its [`unit`](Self::unit) goes to the kernel
/// that [pulls them back](Self::pull_back).
pub struct Cotangents<'a, 't> {
    pub(super) model: &'a FieldModel,
    pub(super) d_outputs: &'a [Real<'t>],
    pub(super) d_gradient: &'a [Real<'t>],
    pub(super) weights: &'a [Real<'t>],
    pub(super) along: Option<Along>,
}

impl<'a, 't> Cotangents<'a, 't> {
    /// From the gradient of the outputs.
    pub fn of_outputs(model: &'a FieldModel, d_outputs: &'a [Real<'t>]) -> Self {
        Self { model, d_outputs, d_gradient: &[], weights: &[], along: None }
    }

    /// From the gradient of an input gradient: that of the sum of the outputs, each times its one of `weights`.
    pub fn of_input_gradient(model: &'a FieldModel, weights: &'a [Real<'t>], d_gradient: &'a [Real<'t>]) -> Self {
        Self { model, d_outputs: &[], d_gradient, weights, along: Some(Along::Each) }
    }

    /// How large they are, on the scale of an output gradient.
    pub fn magnitude(&self, tape: &'t Tape) -> Real<'t> {
        let weight = if self.weights.is_empty() { tape.real(1.0) } else { power_of_two(largest(tape, self.weights)) };
        largest(tape, self.d_outputs).max(self.tangent(tape) * weight)
    }

    /// The power of two to divide gradients of up to `magnitude` by. It grows with the magnitude, and is never 0.
    pub fn unit(magnitude: Real<'t>) -> Real<'t> {
        power_of_two(magnitude) / OUTPUT_TARGET
    }

    /// The gradients of the inputs `x` and of the weights, where `y` are the outputs. Those of the parameters are added
    /// to `sums`, whose factor holds `unit`.
    pub fn pull_back(
        &self,
        tape: &'t Tape,
        (x, y): (&[Real<'t>], &[Real<'t>]),
        unit: Real<'t>,
        sums: Option<Gradients>,
    ) -> [Vec<Real<'t>>; 2] {
        let gradient = self.along.map(|along| InputGradient::trace(tape, x, y, along, self.weights));
        let mut seeds = seeds_over(y, self.d_outputs, unit);
        seeds.extend(gradient.iter().flat_map(|gradient| seeds_over(&gradient.unscaled(), self.d_gradient, unit)));
        let d_inputs = match sums {
            Some(sums) => tape.backward(&seeds, x, sums),
            None => tape.gradient(&seeds, x),
        };
        let d_inputs = d_inputs.into_iter().map(|d| d * unit).collect();
        let d_weights = gradient.map(|gradient| {
            // This does not depend on the weights, so it cannot share a scale that does.
            let unit = Self::unit(self.tangent(tape));
            let d_weights = tape.gradient(&seeds_over(&gradient.gradient, self.d_gradient, unit), &gradient.weights);
            d_weights.into_iter().map(|d| d * unit).collect()
        });
        [d_inputs, d_weights.unwrap_or_default()]
    }

    /// How large the features' tangent along `d_gradient` can be, on the scale of an output gradient.
    fn tangent(&self, tape: &'t Tape) -> Real<'t> {
        largest(tape, self.d_gradient) * (self.model.steepness() / TANGENT_ALLOWANCE).max(1.0)
    }
}

/// Pairs each of `values` with its gradient over `unit`.
fn seeds_over<'t>(values: &[Real<'t>], gradients: &[Real<'t>], unit: Real<'t>) -> Vec<(Real<'t>, Real<'t>)> {
    values.iter().zip(gradients).map(|(&value, &gradient)| (value, gradient / unit)).collect()
}
