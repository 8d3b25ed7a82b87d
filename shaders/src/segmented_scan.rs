//! The launch that carries sums and products along rays.

use hashfield_core::op::SegmentedScan;

use crate::Capabilities;
use crate::composite::by_lane_groups;
use crate::launch::Launch;
use crate::shader::Element::{Real, Words};
use crate::template::wgsl;

pub(crate) fn plan(op: &SegmentedScan, capabilities: &Capabilities) -> Vec<Launch> {
    let rays = op.count.capacity;
    if rays == 0 {
        return Vec::new();
    }
    let launch = Launch::new("segmented_scan", &op.count, 0..rays, 256 * u64::from(op.channels));
    let launch = by_lane_groups(launch, rays * op.channels, capabilities)
        .file(wgsl!("segmented_scan").flag("AFFINE", op.affine).flag("PARTIALS", op.partials.is_some()))
        .word("samples", op.samples())
        .word("channels", op.channels)
        .word("stride", op.stride())
        .word("reversed", op.reversed.into())
        .real("start", op.start)
        .read("spans", Words(2), &op.spans)
        .read("values", Real, &op.values)
        .write("totals", Real, &op.totals);
    vec![op.partials.iter().fold(launch, |launch, partials| launch.write("partials", Real, partials))]
}
