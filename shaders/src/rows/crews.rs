//! How the threads of a GPU share a dense layer without cooperative matrices. See `crew/exchange.wgsl`.

use crate::Capabilities;
use crate::template::{Template, wgsl};

/// The rows of a workgroup, and the quads of each that it exchanges at a turn: half of the baseline's workgroup memory. On
/// an H100, a NeRF's step takes 6% longer with 32 rows of 16 quads.
pub(super) const ROWS: u32 = 64;
const TURN_QUADS: u32 = 8;

/// The most quads of outputs in a pass, which is also how many a thread sums, and the most that it sums for one row.
const MAX_SPAN: u32 = 16;
const MAX_SHARE: u32 = 2;

/// The most turns of inputs that are written out, which keeps a private tile in registers.
const MAX_UNROLLED_TURNS: u32 = 4;

/// Whether a device works in crews. A software one takes five times as long to compile their barriers.
pub(super) fn suit(device: &Capabilities) -> bool {
    device.unroll
}

/// How many of a layer's `quads` of outputs one pass makes, by a crew or by a thread alone.
pub(super) fn span(quads: u32, device: &Capabilities) -> u32 {
    quads.next_power_of_two().min(if suit(device) { MAX_SPAN } else { MAX_SHARE })
}

/// `crew/exchange.wgsl`, for weights that are f16 if `half`.
pub(super) fn exchange(half: bool) -> Template {
    describe(wgsl!("crew/exchange"), half).number("MAX_SPAN", MAX_SPAN).number("MAX_SHARE", MAX_SHARE)
}

/// `crew/dense.wgsl`, for `inputs` quads and passes of `span`.
pub(super) fn dense(inputs: u32, span: u32, half: bool) -> Template {
    let (share, input_turns) = (span.min(MAX_SHARE), inputs.div_ceil(TURN_QUADS));
    describe(wgsl!("crew/dense"), half)
        .number("SPAN", span)
        .number("SHARE", share)
        .number("MEMBERS", span / share)
        .number("INPUT_TURNS", input_turns)
        .flag("FEW_INPUTS", input_turns <= MAX_UNROLLED_TURNS)
        .number("OUTPUT_TURNS", span.div_ceil(TURN_QUADS))
}

fn describe(file: Template, half: bool) -> Template {
    file.number("TURN_QUADS", TURN_QUADS).number("BLOCK_PARTS", if half { 2 } else { 4 }).flag("HALF", half)
}
