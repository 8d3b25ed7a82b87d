//! How much each sample shows, as arrays that later stages can use.

use crate::Result;
use crate::graph::{Array, Snapshot};
use crate::kernel::Real;
use crate::op::MAX_THICKNESS;

use super::Samples;
use super::faults::Fault;
use super::sums::Recurrence;

/// Below this thickness, `1 − exp(−τ)` loses more to cancelling than its series does to stopping at the cube.
const THIN: f32 = 0.02;

/// What a value says of how much its sample hides. Beyond its range it is clamped, and has no gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Opacity {
    /// `σ ≥ 0`, per unit of length: `α = 1 − exp(−σ · length)`.
    Density,
    /// `τ ≥ 0`, across the whole sample: `α = 1 − exp(−τ)`.
    Thickness,
    /// `α` itself, from 0 to 1.
    Alpha,
}

impl Opacity {
    /// The shares of the light that a sample stops and lets through.
    pub fn split<'t>(self, value: Real<'t>, length: Real<'t>) -> [Real<'t>; 2] {
        let value = value.is_nan().select(0.0, value);
        let thickness = match self {
            Self::Density => value.clamp(0.0, f32::MAX) * length,
            Self::Thickness => value,
            Self::Alpha => return [value.clamp(0.0, 1.0), 1.0 - value.clamp(0.0, 1.0)],
        };
        let t = thickness.clamp(0.0, MAX_THICKNESS);
        let passing = (-t).exp();
        [t.lt(THIN).select(t * (1.0 - t * (0.5 - t / 6.0)), 1.0 - passing), passing]
    }
}

/// The transmittance `Tᵢ = Π_{j<i} (1 − αⱼ)` and the weight `wᵢ = Tᵢ · αᵢ` of each sample.
///
/// It keeps the values as they were, so they can be refilled before [`backward`](Self::backward).
#[derive(Clone, Debug)]
pub struct Weights {
    samples: Samples,
    /// The values and the transmittance, as they were computed with.
    saved: [Snapshot; 2],
    opacity: Opacity,
    transmittance: Array,
    weights: Array,
}

impl Samples {
    /// The samples' weights, from the first column of `values`. NaN counts as empty, and [`Rays::check`] reports it.
    ///
    /// [`composite`](Self::composite) is faster where only each ray's sums matter.
    ///
    /// # Errors
    /// If `values` has other rows.
    ///
    /// [`Rays::check`]: super::Rays::check
    pub fn weights(&self, values: &Array, opacity: Opacity) -> Result<Weights> {
        self.expect("values", values, None)?;
        let kernel = self.kernel();
        let value = kernel.read(&[values])[0];
        let [_, passing] = opacity.split(value, self.load(&kernel, None).0.length);
        self.rays.report(&kernel, Fault::Opacity, value.is_nan());
        let steps = kernel.write("weights_steps", self.sample_count(), &[value.constant(0.0), passing])?;
        let (transmittance, _) = self.scan(Recurrence::PRODUCT, &steps)?;
        let weights = self.map("weights", &[&transmittance, values], |sample, row| {
            vec![row[0] * opacity.split(row[1], sample.length)[0]]
        })?;
        let queue = &self.rays.queue;
        let saved = [Snapshot::within(queue, values)?, Snapshot::within(queue, &transmittance)?];
        let result = Weights { samples: self.clone(), saved, opacity, transmittance, weights };
        let (own, input) = (result.clone(), values.clone());
        queue.adjoint(&[values], &[&result.weights, &result.transmittance], move |pass| {
            let gradients = pass.take(&[&own.weights, &own.transmittance])?;
            gradients.map_or(Ok(()), |gradients| pass.add(&input, &own.backward(&gradients)?))
        });
        Ok(result)
    }
}

impl Weights {
    /// Samples × 1: `w`.
    pub fn array(&self) -> &Array {
        &self.weights
    }

    /// Samples × 1: `T`.
    pub fn transmittance(&self) -> &Array {
        &self.transmittance
    }

    /// The samples that have at least this transmittance and this `α`.
    pub fn visible(&self, transmittance: f32, alpha: f32) -> Result<Samples> {
        let kernel = self.samples.kernel();
        let least = kernel.numbers(&[transmittance, alpha].map(f32::to_bits))?;
        let [values, reaching] = &self.saved.each_ref().map(Snapshot::array);
        let row = kernel.read(&[reaching, values]);
        let [alpha, _] = self.opacity.split(row[1], self.samples.load(&kernel, None).0.length);
        let mark = (row[0].ge(least.real(0)) & alpha.ge(least.real(1))).select(1.0, 0.0);
        self.samples.retain(&kernel.write("weights_visible", self.samples.sample_count(), &[mark])?)
    }

    /// Samples × 1: the gradient of the values. It is right where `α` is 0 or 1 too.
    ///
    /// `d_weights` has the gradient of `w` and, in a second column if a loss depends on it, that of `T`.
    ///
    /// # Errors
    /// If it has another shape.
    pub fn backward(&self, d_weights: &Array) -> Result<Array> {
        let (Self { samples, saved, opacity, .. }, columns) = (self, d_weights.columns().min(2));
        let [values, transmittance] = &saved.each_ref().map(Snapshot::array);
        samples.expect("gradients of the weights", d_weights, Some(columns))?;
        let steps = samples.map("weights_backward_steps", &[d_weights, values], |sample, row| {
            let [alpha, passing] = opacity.split(row[columns], sample.length);
            vec![row[1..columns].iter().fold(row[0] * alpha, |sum, &d| sum + d), passing]
        })?;
        // What the samples behind are worth, per unit of the light that gets past this one.
        let (behind, _) = samples.scan(Recurrence::PRODUCT_BACKWARD, &steps)?;
        samples.map("weights_backward", &[transmittance, &behind, d_weights, values], |sample, row| {
            let (reaching, value) = (row[0], row[2 + columns]);
            let [alpha, passing] = opacity.split(value, sample.length);
            sample.thread().gradient(&[(alpha, reaching * row[2]), (passing, reaching * row[1])], &[value])
        })
    }
}
