//! Adam as PyTorch defines it, on its state. Unlike tiny-cuda-nn's, it adds ε after correcting the second moment, and
//! counts steps for a whole tensor.

use pyo3::prelude::*;

use super::{Kernel, Tensors, reals};
use crate::error::Result;

/// The words of `factors`. The first four are those of `settings`, which goes on with the logarithms of the betas, and
/// then with the rate, the gradients' scale and whether they overflowed.
const FIRST_SHARE: u32 = 0;
const SECOND_SHARE: u32 = 1;
const EPSILON: u32 = 2;
const DECAY: u32 = 3;
const RATE: u32 = 4;
const SECOND_CORRECTION: u32 = 5;
const UNSCALE: u32 = 6;
const PROCEED: u32 = 7;

/// On one row: `settings` → `factors`. Counts `step` up, unless it is to be skipped. `are_tensors` says which of `rate`
/// and of `GradScaler`'s `grad_scale` and `found_inf` stand in for their settings.
#[pyfunction]
pub fn adam_factors(are_tensors: [bool; 3]) -> Result<Kernel> {
    Kernel::trace("adam_factors", |tape| {
        let [rate, scale, overflow] = [(0, "rate"), (1, "grad_scale"), (2, "found_inf")]
            .map(|(index, name)| tape.either(are_tensors[index], name, tape.int(0), 6 + index as u32));
        let proceed = overflow.le(0.0);
        let step = tape.scalar("step") + proceed.select(1.0, 0.0);
        tape.this("step", 1).set_real(0, step);
        // 1 − βᵗ, in a form that does not cancel for a β near 1.
        let [first, second] = [4, 5].map(|word| {
            let half = (-0.5 * step * tape.settings().real(word)).tanh();
            2.0 * half / (1.0 + half)
        });
        let factors = tape.this("factors", 8);
        (0..RATE).for_each(|word| factors.set_real(word, tape.settings().real(word)));
        factors.set_real(RATE, rate / first);
        factors.set_real(SECOND_CORRECTION, 1.0 / second.sqrt());
        factors.set_real(UNSCALE, 1.0 / scale);
        factors.set_int(PROCEED, proceed.to_int());
    })
}

/// For each run of `lanes` values: `factors`, `gradients` → new `parameters`, `first` and `second` moments. If `sparse`,
/// a value whose gradient is zero keeps all three, and a row of such values does not read them.
#[pyfunction]
pub fn adam(lanes: u32, sparse: bool) -> Result<Kernel> {
    Kernel::trace("adam", |tape| {
        let factors = tape.first(tape.slot("factors", 1));
        let gradients = reals(tape.this("gradients", lanes), lanes);
        let acts: Vec<_> = gradients.iter().map(|gradient| !(gradient.to_bits() << 1).equals(0) | !sparse).collect();
        tape.guard(factors.int(PROCEED).equals(1) & acts.iter().fold(tape.flag(false), |any, &acts| any | acts));

        let rows = ["parameters", "first", "second"].map(|name| tape.this(name, lanes));
        let updated = gradients.into_iter().zip(acts).zip(0..).map(|((gradient, acts), lane)| {
            let [weight, first, second] = rows.map(|row| row.real(lane));
            let gradient = gradient * factors.real(UNSCALE) + weight * factors.real(DECAY);
            let new_first = first + factors.real(FIRST_SHARE) * (gradient - first);
            let new_second = second + factors.real(SECOND_SHARE) * (gradient * gradient - second);
            let spread = new_second.sqrt() * factors.real(SECOND_CORRECTION) + factors.real(EPSILON);
            let new_weight = weight - factors.real(RATE) * new_first / spread;
            [(new_weight, weight), (new_first, first), (new_second, second)].map(|(new, old)| acts.select(new, old))
        });
        let updated: Vec<_> = updated.collect();
        for (part, row) in rows.into_iter().enumerate() {
            row.set_reals(0, &updated.iter().map(|lane| lane[part]).collect::<Vec<_>>());
        }
    })
}
