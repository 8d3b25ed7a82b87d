//! Keeping values within the range of their type.

use super::{Int, Real, Tape};

/// The largest magnitude among `values`, or 0.
pub fn largest<'t>(tape: &'t Tape, values: &[Real<'t>]) -> Real<'t> {
    values.iter().fold(tape.real(0.0), |largest, value| largest.max(value.abs()))
}

/// `magnitude` rounded down to a power of two from 2^-100 to 2^100. Differentiation takes it for a constant.
pub fn power_of_two(magnitude: Real<'_>) -> Real<'_> {
    ((magnitude.to_bits() >> 23).max(127 - 100).min(127 + 100) << 23).as_real_bits()
}

/// The bits that turn any real into a NaN if one of `values` is not finite, else 0. A ReLU or a clamp would
/// otherwise make a plausible number of a bad input.
pub fn poison<'t>(tape: &'t Tape, values: &[Real<'t>]) -> Int<'t> {
    let finite = values.iter().fold(tape.flag(true), |all, value| all & value.is_finite());
    finite.select_int(0, f32::NAN.to_bits())
}

/// `values` with the bits of [`poison`] set.
pub fn poisoned<'t>(values: &[Real<'t>], poison: Int<'t>) -> Vec<Real<'t>> {
    values.iter().map(|value| (value.to_bits() | poison).as_real_bits()).collect()
}
