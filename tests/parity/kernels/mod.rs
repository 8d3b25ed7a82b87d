//! Kernels without grids or tiles: scalar maths, and every way of reaching memory.

mod derivatives;
mod indexing;
mod scalars;

use std::sync::Arc;

use hashfield_core::kernel::Kernel;
use hashfield_core::op::Op;

use crate::harness::{Bench, Buffer, Cases, Rows};
use crate::support::Outcome;

pub fn add(cases: &mut Cases) {
    scalars::add(cases);
    derivatives::add(cases);
    indexing::add(cases);
}

/// Runs `kernel` on new buffers of these names and words.
pub fn run<const N: usize>(
    bench: &Bench,
    kernel: &Arc<Kernel>,
    rows: Rows,
    slots: [(&str, &[u32]); N],
) -> Outcome<[Buffer; N]> {
    let buffers = slots.iter().map(|&(name, words)| bench.slot(kernel, name, words));
    let buffers = buffers.collect::<Outcome<Vec<_>>>()?;
    let views: Vec<_> = buffers.iter().map(Buffer::named).collect();
    bench.run(&[Op::rows(kernel, rows.count(bench)?, &views)?])?;
    Ok(buffers.try_into().ok().expect("a buffer for each slot"))
}
