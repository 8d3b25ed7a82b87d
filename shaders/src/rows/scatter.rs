//! The launches that add to a grid's gradients what a kernel has left for it.

use std::ops::Range;

use hashfield_core::grid::{GridLayout, Level};
use hashfield_core::kernel::{Gradients, Lookup, Step};
use hashfield_core::op::{Call, Count};

use super::Layout;
use super::grid::{constants, corners, describe};
use crate::launch::{Launch, chunks};
use crate::shader::Element::{AtomicWord, RealVector};
use crate::shader::Part;
use crate::template::wgsl;

/// The threads of a workgroup where no level is privatised.
const THREADS: u32 = 256;

/// `RUN` of the prelude, and the most parts that a run is cut into so that few rows still fill a GPU.
const RUN: u32 = 16;
const MAX_PARTS: u32 = 4;

/// The most direct tasks for one level, and for all.
const MAX_SHARES: u32 = 1024;
const MAX_DIRECT_TASKS: u32 = 1 << 15;

/// The fewest rows for each thread of an owner, which must also clear and flush its sums.
const OWNER_TURNS: u32 = 8;

/// How many owners cost as much as a direct level. Each owner of a level goes through all rows: on an H100 that takes 3
/// to 4 µs for 2¹⁸ rows, and float atomics take 11 µs a level in 2D and 20 µs in 3D.
const OWNERS_PER_LEVEL: u32 = 4;
const OWNERS_PER_LEVEL_WITHOUT_FLOAT_ATOMICS: u32 = 12;

/// A level may cost its owners this many times what its atomics would, if they work while other levels wait for theirs
/// and each entry is hit so often.
const MAX_OVERLAPPED_COST: u32 = 4;
const MIN_OVERLAPPED_HITS: u64 = 16;

impl Layout<'_> {
    /// The launches for each scatter that the kernel has fed with `rows`.
    pub(super) fn scatter<'a>(&'a self, count: &Count, call: &Call, rows: &Range<u32>, longest: u32) -> Vec<Launch> {
        let Some(Gradients { sums, fault, .. }) = self.kernel.gradients else { return Vec::new() };
        let (sum, adder) = self.sums("params.fault_at");
        let mut launches = Vec::new();
        // Where the sums are larger than a binding, a launch adds to one part of a table and drops the other terms.
        let is_whole = self.capabilities.binds(&call.views[sums.0 as usize]) || self.kernel.exact;
        let parts = |(lookup, scratch_column): (&'a Lookup, u32)| {
            let most = if is_whole { u32::MAX } else { self.capabilities.part_words() };
            chunks(lookup.table.layout.parameters(), most, lookup.table.layout.features)
                .map(move |owned| (lookup, scratch_column, owned))
        };
        for (lookup, scratch_column, owned) in self.scatters().flat_map(parts) {
            let offset = lookup.table.offset;
            let launch = |part: &str| {
                Launch::new(format!("{}/{part}", self.kernel.label), count, rows.clone(), 0)
                    .file(wgsl!("grid"))
                    .part(Part::Text(constants(0, lookup)))
                    .file(adder.clone())
                    .file(describe(wgsl!("scatter/table"), 0, lookup).flag("WHOLE", is_whole))
                    .word("offset", offset)
                    .word("first_owned", owned.start)
                    .word("end_owned", owned.end)
                    .write("sums", sum, &call.views[sums.0 as usize])
                    .within((!is_whole).then_some(offset + owned.start..offset + owned.end))
                    .write("fault", AtomicWord, &call.views[fault.slot.0 as usize].slice(fault.column, 1))
            };
            let with_feed = |launch: Launch| {
                launch
                    .file(describe(wgsl!("scatter/feed"), 0, lookup))
                    .word("scratch_column", scratch_column)
                    .word("scratch_columns", self.scratch_columns)
                    .word("scratch_start", self.scratch_start())
                    .read("scratch", RealVector, self.rows_memory(longest))
            };
            let (bins, rows) = (self.bins(lookup).filter(|_| is_whole), rows.len() as u32);
            let binned = bins.as_ref().map_or(0..0, |bins| bins.levels(rows));
            launches.push(self.with_tasks(with_feed(launch("scatter")), lookup, rows, &binned));
            if let Some(bins) = &bins {
                launches.extend(self.scatter_binned((lookup, bins), binned, rows, launch, with_feed));
            }
        }
        launches
    }

    /// Each scatter's lookup, and its first scratch column.
    pub(super) fn scatters(&self) -> impl Iterator<Item = (&Lookup, u32)> {
        self.feeds.iter().map(|&(step, scratch_column)| match &self.steps[step] {
            Step::Scatter(lookup) => (lookup, scratch_column),
            _ => unreachable!("not a scatter"),
        })
    }

    /// Adds both kinds of task, for the levels that are not `binned`. The source does not depend on those or on `rows`,
    /// so another batch size compiles nothing.
    fn with_tasks(&self, mut launch: Launch, lookup: &Lookup, rows: u32, binned: &Range<usize>) -> Launch {
        let grid = &lookup.table.layout;
        let (cheaper, overlapped) = self.ownable_levels(grid);
        let hits = u64::from(rows) * u64::from(corners(grid));
        let is_crowded = |level: &&Level| hits >= MIN_OVERLAPPED_HITS * u64::from(level.entries);
        let privatised = cheaper + grid.levels[cheaper..overlapped].iter().take_while(is_crowded).count();
        let privatised = if binned.is_empty() { privatised } else { privatised.min(binned.start) };
        let (has_privatised, has_direct) = (overlapped > 0, cheaper < grid.levels.len());
        // Sixteen corners need more registers than each of 1024 threads has.
        let widest = self.capabilities.workgroup_threads.min(if grid.dimensions < 4 { 1024 } else { 512 }) / 128 * 128;
        let threads = if has_privatised { widest } else { THREADS };

        let mut tasks = 0;
        if has_direct {
            let (levels, sides) = ((grid.levels.len() - privatised - binned.len()) as u32, corners(grid).min(2));
            let blocks = rows.div_ceil(threads / (sides * grid.features) * RUN);
            let shares = blocks.min(MAX_SHARES).min(MAX_DIRECT_TASKS / levels.max(1));
            let most_parts = if self.kernel.coherent { 1 } else { MAX_PARTS };
            let parts =
                1 << (self.capabilities.filling_groups() / (levels * shares).max(1)).clamp(1, most_parts).ilog2();
            let file = describe(wgsl!("scatter/direct"), 0, lookup).number("THREADS", threads).number("SIDES", sides);
            launch = launch.file(file.number("LANE_CORNERS", corners(grid) / sides));
            launch = launch.word("first_level", privatised as u32).word("shares", shares).word("parts", parts);
            launch = launch.word("first_binned", binned.start as u32).word("binned_levels", binned.len() as u32);
            tasks = levels * shares * parts;
        }
        if has_privatised {
            let room = grid.levels[..overlapped].iter().map(|level| level.entries).fold(1, u32::max).min(self.room());
            let owners: u32 = grid.levels[..privatised].iter().map(|level| self.owners(grid, level)).sum();
            let shares =
                (self.capabilities.filling_groups() / owners.max(1)).min(rows / (OWNER_TURNS * threads)).max(1);
            let file = describe(wgsl!("scatter/privatised"), 0, lookup).number("CORNERS", corners(grid));
            launch = launch.file(wgsl!("scatter/fixed")).file(file.number("THREADS", threads).number("ROOM", room));
            // The last quarter of the direct tasks keeps the other cores busy while the last owners finish.
            let mixed = owners * shares + tasks - tasks / 4;
            launch = launch.word("owners", owners).word("owner_shares", shares).word("mixed_tasks", mixed);
            tasks += owners * shares;
        }
        let file = wgsl!("scatter/tasks").flag("PRIVATISED", has_privatised).flag("DIRECT", has_direct);
        launch.file(file.number("THREADS", threads)).groups(tasks, 1)
    }

    /// How many levels are cheaper to sum in workgroup memory, and how many can be summed there in the time that the
    /// atomics of the others take. Unless all are cheaper, that leaves one.
    fn ownable_levels(&self, grid: &GridLayout) -> (usize, usize) {
        // Fixed point keeps more bits than f16, and fewer than f32. Rows in one cell would queue for its words.
        if !self.kernel.half || self.kernel.coherent {
            return (0, 0);
        }
        let price = match self.capabilities.float_atomics {
            true => OWNERS_PER_LEVEL,
            false => OWNERS_PER_LEVEL_WITHOUT_FLOAT_ATOMICS,
        };
        let owners = || grid.levels.iter().map(|level| self.owners(grid, level));
        let (cheaper, mut total) = (owners().take_while(|&owners| owners <= price).count(), 0);
        let overlapped = owners().zip((0..grid.levels.len() as u32).rev()).take_while(|&(owners, direct)| {
            total += owners;
            owners <= MAX_OVERLAPPED_COST * price && total <= price * direct
        });
        (cheaper, overlapped.count().max(cheaper))
    }

    /// One for each feature of each slice.
    fn owners(&self, grid: &GridLayout, level: &Level) -> u32 {
        level.entries.div_ceil(self.room()) * grid.features
    }

    /// The most entries that one workgroup sums.
    fn room(&self) -> u32 {
        self.capabilities.workgroup_bytes.min(64 << 10) / 4
    }
}
