//! The launches that blend samples, and that differentiate the blend.

use hashfield_core::op::{Composite, CompositeBackward, MAX_THICKNESS, Samples};

use crate::Capabilities;
use crate::launch::{Launch, MAX_GROUPS};
use crate::shader::Element::{Real, RealVector, Words};
use crate::template::{Template, wgsl};

const THREADS: u32 = 128;

/// The most lanes on one ray. Rays have tens of samples, so more would mostly idle.
const MAX_LANES: u32 = 16;

/// The rows past the last span are cleared as if they were rays of so many hidden samples.
const CLEARED_ROWS: u32 = 64;

pub(crate) fn forward(op: &Composite, capabilities: &Capabilities) -> Vec<Launch> {
    let finish = |launch: Launch| {
        launch.real("cutoff", op.cutoff).write("blends", Real, &op.blends).write("kept", Words(1), &op.kept).write(
            "met_nan",
            Words(1),
            &op.met_nan,
        )
    };
    launch(&op.samples, [false; 2], capabilities).map(finish).into_iter().collect()
}

pub(crate) fn backward(op: &CompositeBackward, capabilities: &Capabilities) -> Vec<Launch> {
    let finish = |launch: Launch| {
        let launch = match &op.end {
            Some(end) => {
                let items = op.samples.count.capacity.max((op.d_values.words() / op.stride()).div_ceil(CLEARED_ROWS));
                launch.read("last_end", Words(1), end).groups(groups(items, capabilities), 1)
            }
            None => launch,
        };
        launch
            .read("kept", Words(1 + u32::from(op.compacts())), &op.kept)
            .read("blends", Real, &op.blends)
            .read("d_blends", Real, &op.d_blends)
            .write("d_values", Words(if has_vectors(&op.samples) && !op.compacts() { 4 } else { 1 }), &op.d_values)
    };
    launch(&op.samples, [true, op.compacts()], capabilities).map(finish).into_iter().collect()
}

/// Whether rows are moved four words at a time.
fn has_vectors(samples: &Samples) -> bool {
    samples.channels % 4 == 3
}

fn launch(samples: &Samples, [backward, compacts]: [bool; 2], capabilities: &Capabilities) -> Option<Launch> {
    let Samples { count, spans, values, channels } = samples;
    let file = wgsl!("composite").flag("BACKWARD", backward).flag("COMPACTS", compacts).number("WIDTH", 1 + channels);
    let (vectors, clears) = (has_vectors(samples), backward && !compacts);
    let file = file
        .flag("VECTORS", vectors)
        .flag("VECTOR_GRADIENTS", vectors && !compacts)
        .flag("CLEARS", clears)
        .number("CLEARED_ROWS", CLEARED_ROWS)
        .number("PARTS", (1 + channels) / 4);
    let label = if backward { "composite_backward" } else { "composite" };
    (count.capacity > 0 || clears).then(|| {
        by_lane_groups(Launch::new(label, count, 0..count.capacity, 1024), count.capacity, capabilities)
            .file(opacity())
            .file(file)
            .read("spans", Words(2), spans)
            .read("values", if vectors { RealVector } else { Real }, values)
    })
}

/// Has `launch` give up to `items` items to a lane group each, by `lane_groups.wgsl`.
pub(crate) fn by_lane_groups(launch: Launch, items: u32, capabilities: &Capabilities) -> Launch {
    let (lanes, lane_group) = lane_group(MAX_LANES, capabilities);
    let lane_groups = wgsl!("lane_groups").flag("SUBGROUPS", lanes > 1).number("THREADS", THREADS);
    launch.file(lane_group).file(lane_groups).groups(groups(items, capabilities), 1)
}

fn groups(items: u32, capabilities: &Capabilities) -> u32 {
    items.div_ceil(THREADS / lanes(MAX_LANES, capabilities)).min(MAX_GROUPS)
}

fn lanes(most: u32, capabilities: &Capabilities) -> u32 {
    capabilities.subgroups.map_or(1, |lanes| lanes.min.min(most))
}

pub(crate) fn opacity() -> Template {
    wgsl!("opacity").text("MAX_THICKNESS", format!("{MAX_THICKNESS:?}"))
}

/// The size of a lane group that has at most `most` lanes, and its `lane_group.wgsl`.
pub(crate) fn lane_group(most: u32, capabilities: &Capabilities) -> (u32, Template) {
    let lanes = lanes(most, capabilities);
    (lanes, wgsl!("lane_group").number("LANES", lanes).flag("SUBGROUPS", capabilities.subgroups.is_some()))
}
