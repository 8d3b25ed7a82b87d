//! The gradients of matrices: outer products summed into slices of partial sums, and those added up.
//!
//! No word gets more than one atomic from each product, which matters most where there are no float atomics.

use std::ops::Range;

use hashfield_core::kernel::{Gradients, Matrix, Step, Tile};
use hashfield_core::op::{Call, Count};

use super::Layout;
use super::layout::Home;
use super::shared_tiles::WorkgroupTiling;
use super::tiled::ThreadTiles;
use crate::launch::{Launch, MAX_JOBS, Memory, Scratch, reach};
use crate::shader::Element::{AtomicWord, HalfVector, MatrixReals, Real, RealVector, Words};
use crate::template::wgsl;

/// The most vec4s in all slices together: 32 MiB, so that they stay in a large GPU's cache.
const MAX_PARTIAL_VECTORS: u64 = 2 << 20;

/// How many workgroups for each core sum with cooperative matrices. Each adds a slice to sum up.
const MATRIX_GROUPS_PER_CORE: u32 = 2;

/// The side of a patch of `tiled/outer.wgsl`, in vec4s.
const PATCH_VECTORS: u32 = 16;

/// How many workgroups for each core sum a patch each.
const PATCHES_PER_CORE: u32 = 16;

/// One outer product, and its place in a slice.
pub(super) struct Outer {
    pub step: usize,
    pub matrix: Matrix,
    pub left: Tile,
    pub right: Tile,
    /// Its first vec4, and the vec4s from one of its rows to the next.
    pub first: u32,
    pub pitch: u32,
}

#[derive(Default)]
pub(super) struct Outers {
    pub all: Vec<Outer>,
    pub slice_vectors: u64,
}

impl Outers {
    /// Both sides of each matrix are padded to a multiple of `unit`.
    pub fn new(steps: &[Step], unit: u32) -> Self {
        let mut this = Self::default();
        for (index, step) in steps.iter().enumerate() {
            if let &Step::Outer { matrix, left, right } = step {
                let (first, pitch) = (this.slice_vectors as u32, matrix.columns.next_multiple_of(unit) / 4);
                this.slice_vectors += u64::from(matrix.rows.next_multiple_of(unit) * pitch);
                this.all.push(Outer { step: index, matrix, left, right, first, pitch });
            }
        }
        this
    }
}

impl Layout<'_> {
    /// Rows that a slice takes at a time.
    fn slice_batch(&self) -> u32 {
        match self.workgroup {
            Some(workgroup) if workgroup.holds_outers => workgroup.rows,
            // As many as workgroup memory holds: they are all the loads that a workgroup has in flight.
            Some(_) if self.capabilities.workgroup_bytes >= 48 << 10 => 64,
            None if self.uses_thread_tiles() => 16,
            _ => 32,
        }
    }

    /// How many slices the outer products of chunks of `rows` rows are summed in.
    pub(super) fn slices(&self, rows: u32) -> u32 {
        let groups = MATRIX_GROUPS_PER_CORE * self.capabilities.cores;
        let wanted = match self.workgroup {
            Some(workgroup) if workgroup.holds_outers => groups,
            Some(_) => (groups / self.outers.all.len().max(1) as u32).min(rows / (4 * self.slice_batch())),
            None if self.uses_thread_tiles() => {
                let patches = self.patches(PATCH_VECTORS).count().clamp(1, MAX_JOBS) as u32;
                (PATCHES_PER_CORE * self.capabilities.cores / patches).min(rows / (4 * self.slice_batch()))
            }
            None => (2 * self.capabilities.filling_groups()).min(rows / self.slice_batch()),
        };
        let fitting = (MAX_PARTIAL_VECTORS / self.outers.slice_vectors.max(1)) as u32;
        wanted.min(fitting).min(rows.div_ceil(self.slice_batch())).max(1)
    }

    pub(super) fn partials_memory(&self, rows: u32) -> Memory {
        Memory::Scratch(Scratch::Partials, 4 * self.outers.slice_vectors * u64::from(self.slices(rows)))
    }

    /// A launch on `rows` that knows the slices of chunks of `longest` rows.
    fn sliced(&self, part: &str, count: &Count, rows: &Range<u32>, longest: u32) -> Launch {
        Launch::new(format!("{}/{part}", self.kernel.label), count, rows.clone(), 0)
            .word("slices", self.slices(longest))
            .word("slice_vectors", self.outers.slice_vectors as u32)
            .word("batch", self.slice_batch())
    }

    /// The launches that sum a chunk's outer products, unless the kernel has done so.
    pub(super) fn sum_saved_outers(&self, count: &Count, rows: &Range<u32>, longest: u32) -> Vec<Launch> {
        let element = if self.uses_matrices() { MatrixReals } else { RealVector };
        let launch =
            || self.sliced("outer", count, rows, longest).write("partials", element, self.partials_memory(longest));
        match (self.workgroup, self.thread_tiles) {
            (Some(workgroup), _) if workgroup.holds_outers => Vec::new(),
            (Some(workgroup), _) => self.by_matrices(workgroup, launch, longest),
            (None, Some(tiling)) => self.by_thread_tiles(tiling, launch, longest),
            (None, None) => self.by_blocks(launch, longest),
        }
    }

    /// Where a tile that the kernel left starts.
    fn left_at(&self, tile: Tile) -> u32 {
        match self.homes[tile.0 as usize] {
            Home::Scratch(start)
            | Home::Strips { saved: Some(start), .. }
            | Home::SharedTile { saved: Some(start), .. } => start,
            home => unreachable!("an outer product cannot read a tile at {home:?}"),
        }
    }

    fn by_blocks(&self, launch: impl Fn() -> Launch, longest: u32) -> Vec<Launch> {
        const THREADS: u32 = 64;
        let blocks = |outer: &Outer| outer.matrix.rows.div_ceil(8) * outer.pitch / 2;
        let job = |outer: &Outer| {
            [
                ("blocks", blocks(outer)),
                ("first", outer.first),
                ("pitch", outer.pitch),
                ("left", self.left_at(outer.left)),
                ("left_vectors", self.vectors(outer.left)),
                ("right", self.left_at(outer.right)),
                ("right_vectors", self.vectors(outer.right)),
            ]
        };
        let launch = |outers: &[Outer]| {
            let blocks: u32 = outers.iter().map(blocks).sum();
            launch()
                .file(wgsl!("thread/outer").number("THREADS", THREADS))
                .jobs(&outers.iter().map(job).collect::<Vec<_>>())
                .word("blocks", blocks)
                .word("scratch_columns", self.scratch_columns)
                .word("scratch_start", self.scratch_start())
                .read("scratch", RealVector, self.rows_memory(longest))
                .groups((blocks * self.slices(longest)).div_ceil(THREADS), 1)
        };
        self.outers.all.chunks(MAX_JOBS).map(launch).collect()
    }

    /// The outer products cut into patches of `side` vec4s each way, with each patch's first left and right vec4.
    fn patches(&self, side: u32) -> impl Iterator<Item = (&Outer, u32, u32)> {
        let edges = move |tile| (0..self.vectors(tile)).step_by(side as usize);
        self.outers
            .all
            .iter()
            .flat_map(move |outer| edges(outer.left).flat_map(move |y| edges(outer.right).map(move |x| (outer, y, x))))
    }

    fn by_thread_tiles(&self, tiling: ThreadTiles, launch: impl Fn() -> Launch, longest: u32) -> Vec<Launch> {
        let job = |(outer, y, x): (&Outer, u32, u32)| {
            [
                ("first", outer.first),
                ("pitch", outer.pitch),
                ("left", self.left_at(outer.left)),
                ("left_vectors", self.vectors(outer.left)),
                ("left_edge", y),
                ("right", self.left_at(outer.right)),
                ("right_vectors", self.vectors(outer.right)),
                ("right_edge", x),
            ]
        };
        let threads = PATCH_VECTORS * PATCH_VECTORS / 2;
        let file = wgsl!("tiled/outer")
            .number("THREADS", threads)
            .number("ROWS", self.slice_batch())
            .flag("HALF", tiling.packing == 2)
            .number("PACKING", tiling.packing)
            .number("FETCHES", self.slice_batch() / tiling.packing * 2 * PATCH_VECTORS / threads);
        let launch = |jobs: &[_]| {
            launch()
                .file(file.clone())
                .jobs(jobs)
                .word("scratch_columns", self.scratch_columns)
                .word("scratch_start", self.scratch_start())
                .read("scratch", Words(4), self.rows_memory(longest))
                .groups(jobs.len() as u32, self.slices(longest))
        };
        self.patches(PATCH_VECTORS).map(job).collect::<Vec<_>>().chunks(MAX_JOBS).map(launch).collect()
    }

    fn by_matrices(&self, workgroup: WorkgroupTiling, launch: impl Fn() -> Launch, longest: u32) -> Vec<Launch> {
        let patch = 2 * workgroup.tile;
        let job = |(outer, y, x): (&Outer, u32, u32)| {
            [
                ("first", outer.first + 4 * y * outer.pitch + x),
                ("pitch", outer.pitch),
                ("left", self.left_at(outer.left) + y),
                ("left_vectors", patch.min(self.vectors(outer.left) - y)),
                ("right", self.left_at(outer.right) + x),
                ("right_vectors", patch.min(self.vectors(outer.right) - x)),
            ]
        };
        let jobs: Vec<_> = self.patches(patch).map(job).collect();
        let threads = 8 * workgroup.lanes;
        let file = wgsl!("matrix/saved_outer")
            .number("THREADS", threads)
            .number("ROWS", self.slice_batch())
            .number("FETCHES", self.slice_batch() * 2 * patch / threads);
        let launch = |jobs: &[_]| {
            launch()
                .matrices(true)
                .file(workgroup.types())
                .file(workgroup.vectors("tiles", "f16", true))
                .file(file.clone())
                .jobs(jobs)
                .word("saved_vectors", self.saved_vectors)
                .read("saved", HalfVector, self.saved_memory(longest))
                .groups(jobs.len() as u32, self.slices(longest))
        };
        jobs.chunks(MAX_JOBS).map(launch).collect()
    }

    /// The launches that add the slices which `rows` have filled to the gradients.
    pub(super) fn add_partials(&self, count: &Count, call: &Call, rows: &Range<u32>, longest: u32) -> Vec<Launch> {
        const THREADS: u32 = 256;
        const VECTORS: u32 = 8;
        let Some(Gradients { sums, factor, fault }) = self.kernel.gradients else {
            return Vec::new();
        };
        let [sums_view, factor_view, fault_view] =
            [sums, factor.slot, fault.slot].map(|slot| &call.views[slot.0 as usize]);
        let ((sum, adder), together) = (self.sums("params.fault_at + params.fault_column"), factor.slot == fault.slot);
        let job = |&Outer { matrix, first, pitch, .. }: &Outer| {
            [
                ("first", first),
                ("pitch", pitch),
                ("offset", matrix.offset),
                ("rows", matrix.rows),
                ("columns", matrix.columns),
            ]
        };
        let weights = |&Outer { matrix, .. }: &Outer| matrix.offset..matrix.offset + matrix.rows * matrix.columns;
        let file = wgsl!("partials")
            .number("THREADS", THREADS)
            .number("VECTORS", VECTORS)
            .flag("FACTOR_BESIDE_FAULT", together);
        let launch = |outers: &[Outer]| {
            let vectors = outers.iter().map(|outer| outer.matrix.rows * outer.pitch).fold(1, u32::max);
            let launch = self
                .sliced("partials", count, rows, longest)
                .file(adder.clone())
                .file(file.clone())
                .jobs(&outers.iter().map(job).collect::<Vec<_>>())
                .word("factor_column", factor.column)
                .word("fault_column", fault.column)
                .read("partials", RealVector, self.partials_memory(longest))
                .write("sums", sum, sums_view)
                .within((!self.kernel.exact).then(|| reach(outers.iter().map(weights))))
                .write("fault", AtomicWord, fault_view)
                .groups(vectors.div_ceil(VECTORS).min(2048), outers.len() as u32);
            match (together, factor.slot == sums) {
                (true, _) => launch,
                // A buffer that is written through one binding cannot be read-only in another.
                (false, true) => launch.write("factor", Real, factor_view),
                (false, false) => launch.read("factor", Real, factor_view),
            }
        };
        // Two matrices may lie further apart than a binding reaches.
        let jobs = if self.capabilities.binds(sums_view) { MAX_JOBS } else { 1 };
        self.outers.all.chunks(jobs).map(launch).collect()
    }
}
