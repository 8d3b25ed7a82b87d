//! The launches that add to a grid's gradients what a kernel has left for it.

use std::ops::Range;

use hashfield_core::grid::{GridLayout, Level};
use hashfield_core::kernel::{Gradients, Lookup, Step};
use hashfield_core::op::{Call, Count};

use super::Layout;
use super::grid::{constants, corners, describe};
use crate::launch::Launch;
use crate::shader::Element::{AtomicWord, RealQuad};
use crate::shader::Part;
use crate::template::wgsl;

const THREADS: u32 = 256;

/// `RUN` of the prelude.
const RUN: u32 = 16;

/// The most workgroups that scatter one level directly.
const MAX_GROUPS: u32 = 1024;

/// About how many workgroups scatter the small levels: a few rounds for a large GPU.
const OWNER_GROUPS: u32 = 512;

/// The fewest rows for each thread of those workgroups, which must also clear and flush their sums.
const OWNER_TURNS: u32 = 8;

/// Each owner of a level goes through all rows. With more than these, atomics on the table are faster: on an H100, an
/// owner takes 3 to 4 µs for 2¹⁸ rows, and float atomics take 11 µs a level in 2D and 20 µs in 3D.
const MAX_OWNERS: u32 = 4;
const MAX_OWNERS_WITHOUT_FLOAT_ATOMICS: u32 = 12;

impl Layout<'_> {
    /// The launches for each scatter that the kernel has fed with `rows`.
    pub(super) fn scatter(&self, count: &Count, call: &Call, rows: &Range<u32>, longest: u32) -> Vec<Launch> {
        let Some(Gradients { sums, fault, .. }) = self.kernel.gradients else { return Vec::new() };
        let (sum, adder) = self.sums("params.fault_at");
        let mut launches = Vec::new();
        for &(step, plane) in &self.feeds {
            let Step::Scatter(lookup) = &self.steps[step] else { unreachable!("not a scatter") };
            let launch = |part: &str| {
                Launch::new(format!("{}/{part}", self.kernel.label), count, rows.clone(), 0)
                    .file(wgsl!("grid"))
                    .part(Part::Text(constants(0, lookup)))
                    .file(adder.clone())
                    .file(describe(wgsl!("feed"), 0, lookup))
                    .word("offset", lookup.table.offset)
                    .word("plane", plane)
                    .word("planes", self.planes)
                    .word("planes_start", self.planes_start())
                    .read("scratch", RealQuad, self.rows_memory(longest))
                    .write("sums", sum, &call.views[sums.0 as usize])
                    .write("fault", AtomicWord, &call.views[fault.slot.0 as usize].slice(fault.column, 1))
            };
            let (grid, rows) = (&lookup.table.layout, rows.len() as u32);
            let owned = self.owned_levels(grid);
            if !owned.is_empty() {
                launches.push(self.scatter_owned(launch("scatter_owned"), lookup, owned, rows));
            }
            if owned.len() < grid.levels.len() {
                launches.push(scatter_direct(launch("scatter"), lookup, owned.len() as u32, rows));
            }
        }
        launches
    }

    /// The levels that are summed in workgroup memory.
    fn owned_levels<'g>(&self, grid: &'g GridLayout) -> &'g [Level] {
        // Fixed point keeps more bits than f16, and fewer than f32. Rows in one cell would queue for its words. Which
        // row meets a carry varies from run to run.
        if !self.kernel.half || self.kernel.coherent || self.kernel.exact {
            return &[];
        }
        let most = if self.capabilities.float_atomics { MAX_OWNERS } else { MAX_OWNERS_WITHOUT_FLOAT_ATOMICS };
        let small = grid.levels.iter().take_while(|level| level.entries.div_ceil(self.room()) * grid.features <= most);
        &grid.levels[..small.count()]
    }

    /// The most entries that one workgroup sums.
    fn room(&self) -> u32 {
        self.capabilities.workgroup_bytes.min(64 << 10) / 4
    }

    fn scatter_owned(&self, launch: Launch, lookup: &Lookup, levels: &[Level], rows: u32) -> Launch {
        let grid = &lookup.table.layout;
        let room = levels.iter().map(|level| level.entries).fold(1, u32::max).min(self.room());
        let owners: u32 = levels.iter().map(|level| level.entries.div_ceil(room) * grid.features).sum();
        // Sixteen corners need more registers than each of 1024 threads has.
        let threads = self.capabilities.workgroup_threads.min(if grid.dimensions < 4 { 1024 } else { 512 }) / 128 * 128;
        let shares = (OWNER_GROUPS / owners).min(rows / (OWNER_TURNS * threads)).max(1);
        let file = describe(wgsl!("scatter_owned"), 0, lookup).number("CORNERS", corners(grid));
        launch.file(file.number("THREADS", threads).number("ROOM", room)).groups(owners, shares)
    }
}

fn scatter_direct(launch: Launch, lookup: &Lookup, first_level: u32, rows: u32) -> Launch {
    let grid = &lookup.table.layout;
    let sides = corners(grid).min(2);
    let file = describe(wgsl!("scatter"), 0, lookup)
        .number("THREADS", THREADS)
        .number("SIDES", sides)
        .number("LANE_CORNERS", corners(grid) / sides);
    let block = THREADS / (sides * grid.features) * RUN;
    let levels = grid.levels.len() as u32 - first_level;
    launch.file(file).word("first_level", first_level).groups(rows.div_ceil(block).min(MAX_GROUPS), levels)
}
