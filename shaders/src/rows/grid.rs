//! The constants of a grid lookup, and the launches that scatter gradients.

use std::fmt::Write;
use std::ops::Range;

use hashfield_core::grid::{Derivative, GridLayout, Level};
use hashfield_core::kernel::print::Dialect::Wgsl;
use hashfield_core::kernel::{Gradients, Lookup, Step, Type};
use hashfield_core::op::{Call, Count};

use super::Layout;
use super::slabs::Team;
use crate::knob;
use crate::launch::Launch;
use crate::shader::Element::{self, AtomicWord, RealQuad};
use crate::shader::Part;
use crate::template::{Template, wgsl};

const THREADS: u32 = 256;

/// `RUN` of the prelude.
const RUN: u32 = 16;

/// The largest level that a workgroup sums by itself, in words. It holds the usual coarsest one, 16³ × 2.
const MAX_OWNED_WORDS: u32 = 2048;

/// `GRID_id`, `ORDERS_id` and `level_id`.
pub(super) fn constants(id: usize, lookup: &Lookup) -> String {
    let GridLayout { dimensions, interpolation, periodic, levels, .. } = &*lookup.table.layout;
    let quad = |[x, y, z, w]: [u32; 4]| format!("vec4u({x}u, {y}u, {z}u, {w}u)");
    let orders: Vec<_> = lookup.features.iter().map(|f| quad(f.derivative.map(u32::from))).collect();
    let mut out = String::new();
    _ = writeln!(out, "const GRID_{id} = Grid({dimensions}u, {}u, {periodic});", interpolation.degree());
    _ = writeln!(out, "const ORDERS_{id} = array({});", orders.join(", "));
    _ = writeln!(out, "fn level_{id}(index: u32) -> Level {{\n    switch index {{");
    for (index, &Level { scale, resolution, entries, first, hashed, factors }) in levels.iter().enumerate() {
        let case = if index == 0 { "default".into() } else { format!("case {index}u") };
        let scale = Wgsl.literal(Type::Real, scale.to_bits());
        let factors = quad(std::array::from_fn(|axis| if axis < *dimensions as usize { factors[axis] } else { 0 }));
        _ = writeln!(
            out,
            "        {case}: {{ return Level({scale}, {resolution}u, {entries}u, {first}u, {hashed}, {factors}); }}"
        );
    }
    out + "    }\n}\n"
}

/// How many corners of a cell weigh anything.
fn corners(grid: &GridLayout) -> u32 {
    if grid.interpolation.degree() == 0 { 1 } else { 1 << grid.dimensions }
}

fn describe(template: Template, id: usize, lookup: &Lookup) -> Template {
    template
        .text("ID", id)
        .number("FEATURES", lookup.table.layout.features)
        .number("COLUMNS", lookup.table.layout.columns())
        .number("DERIVATIVES", lookup.features.len() as u32)
}

/// `gather.wgsl` for a step.
pub(super) fn gather(id: usize, lookup: &Lookup) -> Template {
    let grid = &lookup.table.layout;
    let part_features = grid.features.min(4);
    describe(wgsl!("gather"), id, lookup)
        .flag("HALF", lookup.table.half)
        .number("OFFSET", lookup.table.offset)
        .number("CORNERS", corners(grid))
        .number("PART_FEATURES", part_features)
        .number("PARTS", grid.columns() / part_features)
}

/// `matrix/gather.wgsl` for a step, if `team` can share it evenly and has room to pass its results on.
pub(super) fn shared_gather(id: usize, lookup: &Lookup, team: Team) -> Option<Template> {
    let grid = &lookup.table.layout;
    let (columns, shares) = (grid.columns(), team.shares);
    let suitable = shares > 1
        && knob("SHARE_GATHER", 1) == 1
        && matches!(&lookup.features[..], [only] if only.derivative == Derivative::default())
        && columns.is_multiple_of(8 * shares)
        && columns / 8 * team.rows <= team.staging_quads();
    suitable.then(|| {
        wgsl!("matrix/gather")
            .text("ID", id)
            .number("SHARES", shares)
            .number("PARTS_EACH", columns / grid.features.min(4) / shares)
            .number("ELEMENTS", columns / 8)
            .number("ELEMENTS_EACH", columns / 8 / shares)
    })
}

impl Layout<'_> {
    /// A launch for each scatter that the kernel has fed with `rows`.
    pub(super) fn scatter(&self, count: &Count, call: &Call, rows: &Range<u32>, longest: u32) -> Vec<Launch> {
        let Some(Gradients { sums, fault, .. }) = self.kernel.gradients else { return Vec::new() };
        let sum = Element::sum(self.capabilities);
        let launch = |&(step, plane): &(usize, u32)| {
            let Step::Scatter(lookup) = &self.steps[step] else { unreachable!("not a scatter") };
            let grid = &lookup.table.layout;
            let sides = corners(grid).min(2);
            let room = knob("OWNED", MAX_OWNED_WORDS).min(self.capabilities.workgroup_bytes / 4);
            let sizes = grid.levels.iter().map(|level| level.entries * grid.features);
            let owned_words = sizes.filter(|&words| words <= room && !self.kernel.coherent).max().unwrap_or(0);
            let file = describe(wgsl!("scatter"), 0, lookup)
                .number("THREADS", THREADS)
                .number("SIDES", sides)
                .number("LANE_CORNERS", corners(grid) / sides)
                .number("OWNED_WORDS", owned_words.max(1));
            let together = knob("TOGETHER", 1);
            let block = THREADS / (sides * grid.features) * RUN;
            Launch::new(format!("{}/scatter", self.kernel.label), count, rows.clone(), 0)
                .file(wgsl!("grid"))
                .part(Part::Text(constants(0, lookup)))
                .file(sum.adder("sums"))
                .file(AtomicWord.adder("owned"))
                .file(file)
                .word("offset", lookup.table.offset)
                .word("owned_entries", owned_words / grid.features)
                .word("plane", plane)
                .word("planes", self.planes)
                .word("planes_start", self.planes_start())
                .read("scratch", RealQuad, self.rows_memory(longest))
                .write("sums", sum, &call.views[sums.0 as usize])
                .write("fault", AtomicWord, &call.views[fault.slot.0 as usize].slice(fault.column, 1))
                .word("together", together)
                .groups(
                    (rows.len() as u32).div_ceil(block).min(knob("SCATTER_GROUPS", 1024)) * together,
                    (grid.levels.len() as u32).div_ceil(together),
                )
        };
        self.feeds.iter().map(launch).collect()
    }
}
