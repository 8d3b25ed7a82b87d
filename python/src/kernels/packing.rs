//! Which samples belong to which ray. A span is two words: a ray's first sample, and how many it has.

use pyo3::prelude::*;

use super::{Kernel, Tensors, set_long};
use crate::error::Result;

/// For each ray: sorted int64 `indices` → `spans`. The last span may pass the end of the samples, where scans cut it.
#[pyfunction]
pub fn spans_of_indices(steps: u32) -> Result<Kernel> {
    Kernel::trace("spans_of_indices", |tape| {
        let [start, end] = [0, 1].map(|next| {
            tape.int(u32::MAX).partition_point(steps, |sample| {
                let index = tape.at("indices", 2, sample);
                let (low, high) = (index.int(0), index.int(1));
                (high >> 31).equals(1) | (high.equals(0) & low.lt(tape.row_number() + next))
            })
        });
        let span = tape.this("spans", 2);
        span.set_int(0, start);
        span.set_int(1, end - start);
    })
}

/// For each ray: `settings`, the samples of every ray → `spans`.
#[pyfunction]
pub fn regular_spans() -> Result<Kernel> {
    Kernel::trace("regular_spans", |tape| {
        let (count, span) = (tape.settings().int(0), tape.this("spans", 2));
        span.set_int(0, tape.row_number() * count);
        span.set_int(1, count);
    })
}

/// For each sample: copies `indices`, `starts` and `ends` to their `kept_` twins, at its span of `places` if that is not empty.
#[pyfunction]
pub fn compact_samples() -> Result<Kernel> {
    Kernel::trace("compact_samples", |tape| {
        let place = tape.this("places", 2);
        tape.guard(!place.int(1).equals(0));
        set_long(tape.at("kept_indices", 2, place.int(0)), tape.this("indices", 2).int(0));
        tape.at("kept_starts", 1, place.int(0)).set_real(0, tape.scalar("starts"));
        tape.at("kept_ends", 1, place.int(0)).set_real(0, tape.scalar("ends"));
    })
}
