//! Searching the sorted values of a ray, and importance sampling by it.
//!
//! Values are packed, with `spans`, or else equally many on each ray. Results are packed, with int64 `indices`, or else
//! equally many. `settings` holds the two regular counts. A search takes `steps` steps.

use hashfield_core::kernel::{Int, Random, Real, Tape};
use pyo3::prelude::*;

use super::{Kernel, Tensors, set_long};
use crate::error::Result;

/// An interval with less of the distribution than this is sampled at its middle.
const LEAST_MASS: f32 = 1e-10;

/// The values of the ray of the row being computed.
struct Sorted<'t> {
    tape: &'t Tape,
    ray: Int<'t>,
    start: Int<'t>,
    count: Int<'t>,
    steps: u32,
}

impl<'t> Sorted<'t> {
    fn new(tape: &'t Tape, steps: u32, packed_values: bool, packed_results: bool) -> Self {
        let [values, results] = [0, 1].map(|word| tape.settings().int(word));
        let ray = if packed_results { tape.this("indices", 2).int(0) } else { tape.row_number() / results };
        let span = tape.at("spans", 2, ray);
        let (start, count) = if packed_values { (span.int(0), span.int(1)) } else { (ray * values, values) };
        Self { tape, ray, start, count, steps }
    }

    fn last(&self) -> Int<'t> {
        self.count.max(1) - 1
    }

    fn get(&self, name: &str, index: Int<'t>) -> Real<'t> {
        self.tape.at(name, 1, self.start + index).real(0)
    }

    /// The first of `name` that is above `value`, or else the last; and before it its predecessor, if it has one.
    fn around(&self, name: &str, value: Real<'t>) -> [Int<'t>; 2] {
        let above = self.last().partition_point(self.steps, |index| self.get(name, index).le(value));
        [above.max(1) - 1, above]
    }

    /// Where `cdfs`, which is linear between `edges`, reaches `quantile` of its range. If it is not finite, it counts as uniform.
    fn invert(&self, quantile: Real<'t>) -> Real<'t> {
        let ends = [self.tape.int(0), self.last()];
        let [[low, high], [near, far]] = ["cdfs", "edges"].map(|name| ends.map(|index| self.get(name, index)));
        let target = low + quantile * (high - low);
        let around = self.around("cdfs", target);
        let [[below, above], [start, end]] = ["cdfs", "edges"].map(|name| around.map(|index| self.get(name, index)));
        let share = (above - below).lt(LEAST_MASS).select(0.5, (target - below) / (above - below));
        let is_sound = (target + below + above).is_finite();
        is_sound.select(start + share.clamp(0.0, 1.0) * (end - start), near + quantile * (far - near))
    }
}

/// For each of `queries`: the int64 `left` and `right` neighbours among `keys`. They count from the ray's first key, or
/// from the very first if the results are packed.
#[pyfunction]
pub fn search_sorted(steps: u32, packed_values: bool, packed_results: bool) -> Result<Kernel> {
    Kernel::trace("search_sorted", |tape| {
        let keys = Sorted::new(tape, steps, packed_values, packed_results);
        for (name, index) in ["left", "right"].into_iter().zip(keys.around("keys", tape.scalar("queries"))) {
            set_long(tape.this(name, 2), if packed_results { keys.start + index } else { index });
        }
    })
}

/// For each new sample: `edges`, `cdfs` → `samples`, and the `new_edges` halfway between them.
///
/// Sample `i` of `n` is at the quantile `(i + phase) / n`. The phase is a half or, if `stratified`, drawn for each ray
/// from a seed: the tensor `seed` if it `has_seed`, or else the third setting. Packed results need `places`: for each ray
/// its first sample, their number, and its first new edge.
#[pyfunction]
pub fn invert_cdf(
    steps: u32,
    packed_values: bool,
    packed_results: bool,
    stratified: bool,
    has_seed: bool,
) -> Result<Kernel> {
    Kernel::trace("invert_cdf", |tape| {
        let old = Sorted::new(tape, steps, packed_values, packed_results);
        let [first, count, first_edge] = match tape.settings().int(1) {
            _ if packed_results => [0, 1, 2].map(|word| tape.at("places", 3, old.ray).int(word)),
            count => [old.ray * count, count, old.ray * (count + 1)],
        };
        let seed = if has_seed { tape.first(tape.slot("seed", 1)).int(0) } else { tape.settings().int(2) };
        let phase = if stratified { Random::new(seed, &[old.ray]).uniform() } else { tape.real(0.5) };
        let index = tape.row_number() - first;
        let (is_first, is_alone) = (index.equals(0), count.equals(1));
        let neighbour = is_first.select_int(1, index - 1);
        let [own, other] = [index, neighbour].map(|index| old.invert((index.to_real() + phase) / count.to_real()));
        tape.this("samples", 1).set_real(0, own);

        // The outer edges mirror the inner ones.
        let [near, far] = [tape.int(0), old.last()].map(|index| old.get("edges", index));
        let mirrored = own + 0.5 * (own - other);
        let start = is_first.select(is_alone.select(near, mirrored.max(near)), 0.5 * (own + other));
        tape.at("new_edges", 1, first_edge + index).set_real(0, start);
        tape.guard((index + 1).equals(count));
        tape.at("new_edges", 1, first_edge + count).set_real(0, is_alone.select(far, mirrored.min(far)));
    })
}
