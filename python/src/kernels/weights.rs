//! Transmittance and weights, for each sample: the kernels on either side of a scan along its ray.
//!
//! A sample's value is a density, if `density`, or else an alpha. `saved` holds it and the sample's length. The kernel
//! before a scan clears the scan's result, so that a sample of no ray gets none of the light.

use hashfield::rays::Opacity;
use hashfield_core::kernel::{Real, Tape};
use pyo3::prelude::*;

use super::{Kernel, Tensors};
use crate::error::Result;

/// The shares of the light that a sample stops and lets through. Both are NaN if its value or length is, for the loss to show.
fn split<'t>(density: bool, [value, length]: [Real<'t>; 2]) -> [Real<'t>; 2] {
    let opacity = if density { Opacity::Density } else { Opacity::Alpha };
    let nan = (value.is_nan() | length.is_nan()).select_int(f32::NAN.to_bits(), 0).as_real_bits();
    opacity.split(value, length).map(|share| share + nan)
}

fn saved(tape: &Tape) -> [Real<'_>; 2] {
    tape.this("saved", 2).reals(0)
}

/// `values`, `starts`, `ends` → `saved`, and the `steps` of the scan that gives `transmittance`.
#[pyfunction]
pub fn light_steps(density: bool) -> Result<Kernel> {
    Kernel::trace("light_steps", |tape| {
        let sample = [tape.scalar("values"), tape.scalar_if(density, "ends") - tape.scalar_if(density, "starts")];
        tape.this("saved", 2).set_reals(0, &sample);
        tape.this("steps", 2).set_reals(0, &[tape.real(0.0), split(density, sample)[1]]);
        tape.this("transmittance", 1).set_real(0, 0.0);
    })
}

/// `saved`, `transmittance` → `weights`, `alphas`.
#[pyfunction]
pub fn weights(density: bool) -> Result<Kernel> {
    Kernel::trace("weights", |tape| {
        let [alpha, _] = split(density, saved(tape));
        tape.this("weights", 1).set_real(0, tape.scalar("transmittance") * alpha);
        tape.this("alphas", 1).set_real(0, alpha);
    })
}

/// `saved`, `transmittance` → `visible`: 1 unless the transmittance or the alpha is below its least, in `settings`. If
/// `has_least_alpha`, that tensor stands in for the latter.
#[pyfunction]
pub fn visibility(density: bool, has_least_alpha: bool) -> Result<Kernel> {
    Kernel::trace("visibility", |tape| {
        let ([alpha, _], reaching) = (split(density, saved(tape)), tape.scalar("transmittance"));
        let least_alpha = tape.either(has_least_alpha, "least_alpha", tape.int(0), 1);
        let visible = (alpha + reaching).is_finite() & reaching.ge(tape.settings().real(0)) & alpha.ge(least_alpha);
        tape.this("visible", 1).set_int(0, visible.to_int());
    })
}

/// `saved`, `d_weights`, `d_transmittance` → the `steps` of the reverse scan that gives `behind`: what the samples behind
/// are worth, per unit of the light that gets past this one.
#[pyfunction]
pub fn light_steps_backward(density: bool, from_weights: bool, from_transmittance: bool) -> Result<Kernel> {
    Kernel::trace("light_steps_backward", |tape| {
        let [alpha, passing] = split(density, saved(tape));
        let worth =
            tape.scalar_if(from_weights, "d_weights") * alpha + tape.scalar_if(from_transmittance, "d_transmittance");
        tape.this("steps", 2).set_reals(0, &[worth, passing]);
        tape.this("behind", 1).set_real(0, 0.0);
    })
}

/// `saved`, `transmittance`, `behind`, `d_weights`, `d_alphas` → `d_values`, and `d_lengths` if asked.
#[pyfunction]
pub fn weights_backward(density: bool, from_weights: bool, from_alphas: bool, to_lengths: bool) -> Result<Kernel> {
    Kernel::trace("weights_backward", |tape| {
        let (sample, reaching) = (saved(tape), tape.scalar("transmittance"));
        let [alpha, passing] = split(density, sample);
        let d_alpha = reaching * tape.scalar_if(from_weights, "d_weights") + tape.scalar_if(from_alphas, "d_alphas");
        let gradient = tape.gradient(&[(alpha, d_alpha), (passing, reaching * tape.scalar("behind"))], &sample);
        tape.this("d_values", 1).set_real(0, gradient[0]);
        if to_lengths {
            tape.this("d_lengths", 1).set_real(0, gradient[1]);
        }
    })
}
