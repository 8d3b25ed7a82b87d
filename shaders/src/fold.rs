//! The launch that carries sums and products along rays.

use hashfield_core::op::Fold;

use crate::launch::{Launch, MAX_GROUPS};
use crate::shader::Element::{Real, Words};
use crate::template::wgsl;

/// Few, so that some thousands of rays still reach every core of a large GPU.
const THREADS: u32 = 64;

pub(crate) fn plan(op: &Fold) -> Vec<Launch> {
    let rays = op.count.capacity;
    if rays == 0 {
        return Vec::new();
    }
    let file = wgsl!("fold").flag("AFFINE", op.affine).flag("PARTIALS", op.partials.is_some());
    let launch = Launch::new("fold", &op.count, 0..rays, 256 * u64::from(op.channels))
        .file(file.number("THREADS", THREADS))
        .word("samples", op.samples())
        .word("channels", op.channels)
        .word("stride", op.stride())
        .word("reversed", op.reversed.into())
        .real("start", op.start)
        .read("spans", Words(2), &op.spans)
        .read("values", Real, &op.values)
        .write("totals", Real, &op.totals)
        .groups((rays * op.channels).div_ceil(THREADS).min(MAX_GROUPS), 1);
    vec![op.partials.iter().fold(launch, |launch, partials| launch.write("partials", Real, partials))]
}
