//! Decides how a kernel runs on a device: how threads share its products, and where each tile lives.

use hashfield_core::kernel::{Expr, Kernel, Let, Matrix, Step, Tile, Type, Value};

use super::ROW_UNIT;
use super::ahead::Ahead;
use super::outer::Outers;
use super::shared_tiles::WorkgroupTiling;
use super::slots::Slots;
use super::tiled::ThreadTiles;
use super::weights::Weights;
use crate::Capabilities;

/// The widest tile that a thread keeps to itself, and how many vec4s it keeps in all. WebGPU guarantees it 512.
const MAX_PRIVATE_TILE_VECTORS: u32 = 32;
const MAX_PRIVATE_VECTORS: u32 = 256;

/// Where a tile is, in vec4s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// In an array of its thread.
    Private,
    /// In the scratch columns from this one on.
    Scratch(u32),
    /// Dealt out to the threads of a workgroup.
    Strips {
        /// The last step that finds it in registers, if it fits them.
        until: Option<usize>,
        /// Its first scratch column, if it is needed longer.
        saved: Option<u32>,
    },
    /// In workgroup memory from this column on.
    SharedTile {
        start: u32,
        /// The last step that finds it there. Later ones restore its saved copy.
        until: usize,
        /// Where the copy starts in a saved row, if an outer product reads it from there.
        saved: Option<u32>,
    },
}

/// A kernel, laid out for a device.
pub(crate) struct Layout<'k> {
    pub(super) kernel: &'k Kernel,
    pub(super) capabilities: &'k Capabilities,
    /// The kernel's, with each bias's gradient as an outer product of its own.
    pub(super) steps: Vec<Step>,
    /// Each tile's width.
    pub(super) widths: Vec<u32>,
    pub(super) homes: Vec<Home>,
    /// Present if products use cooperative matrices.
    pub(super) workgroup: Option<WorkgroupTiling>,
    /// Present if a GPU multiplies without them.
    pub(super) thread_tiles: Option<ThreadTiles>,
    pub(super) slots: Slots,
    pub(super) weights: Weights,
    /// Whether the weights precede the scratch columns in scratch, for want of a binding of their own.
    pub(super) weights_in_scratch: bool,
    pub(super) outers: Outers,
    pub(super) ahead: Vec<Ahead>,
    /// For each scatter, its step and its first scratch column.
    pub(super) feeds: Vec<(usize, u32)>,
    /// Vectors that a row has in scratch.
    pub(super) scratch_columns: u32,
    /// Vectors of f16 that a row saves.
    pub(super) saved_vectors: u32,
}

impl<'k> Layout<'k> {
    pub fn new(kernel: &'k Kernel, capabilities: &'k Capabilities) -> Self {
        let (steps, widths) = split_biases(kernel);
        let mut scratch_columns = 0;
        let mut feeds = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            if let Step::Scatter(lookup) = step {
                feeds.push((index, scratch_columns));
                scratch_columns += 1 + lookup.features.len() as u32 * lookup.table.layout.columns().div_ceil(4);
            }
        }
        let renders = !kernel.results.is_empty();
        let chosen = kernel.half.then(|| WorkgroupTiling::choose(&steps, &widths, renders, capabilities)).flatten();
        let ahead = Ahead::choose(kernel, &steps, chosen.is_some(), &mut scratch_columns);
        let thread_tiles = ThreadTiles::choose(&steps, kernel.half, capabilities).filter(|_| chosen.is_none());
        let (workgroup, homes, saved_vectors) = match (chosen, thread_tiles) {
            (Some((workgroup, shared_tiles)), _) => (Some(workgroup), shared_tiles.homes, shared_tiles.saved_vectors),
            (None, Some(tiling)) => (None, tiling.homes(&steps, &widths, &mut scratch_columns), 0),
            (None, None) => (None, thread_homes(&steps, &widths, &mut scratch_columns, capabilities), 0),
        };
        let tile = workgroup.map(|workgroup| workgroup.tile);
        let own_steps = (0..steps.len()).filter(|&id| ahead.iter().all(|it| it.step != id)).map(|id| &steps[id]);
        let slots = Slots::new(kernel, own_steps);
        let weights = Weights::new(&steps, kernel.half, tile, thread_tiles);
        // A renderer binds its queue, its cells and its results.
        let others = if renders { 3 } else { 0 };
        let bound = slots.buffers.iter().flatten().count() + others + usize::from(scratch_columns > 0);
        let weights_in_scratch = workgroup.is_none() && weights.words > 0 && bound >= 8;
        let outers = Outers::new(&steps, tile.unwrap_or(8));
        Self {
            kernel,
            capabilities,
            steps,
            widths,
            homes,
            workgroup,
            thread_tiles,
            slots,
            weights,
            weights_in_scratch,
            outers,
            ahead,
            feeds,
            scratch_columns,
            saved_vectors,
        }
    }

    pub fn uses_matrices(&self) -> bool {
        self.workgroup.is_some()
    }

    /// Whether threads share dense layers as `tiled/exchange.wgsl` says.
    pub fn uses_thread_tiles(&self) -> bool {
        self.thread_tiles.is_some()
    }

    /// Whether the kernel sums its outer products itself.
    pub(super) fn holds_outers(&self) -> bool {
        self.workgroup.is_some_and(|workgroup| workgroup.holds_outers)
    }

    /// Rows in a workgroup's batch.
    pub fn rows(&self) -> u32 {
        self.workgroup
            .map(|workgroup| workgroup.rows)
            .or(self.thread_tiles.map(|tiling| tiling.rows))
            .unwrap_or(ROW_UNIT)
    }

    /// How many vec4s a tile has, with its padding of zeros.
    pub(super) fn vectors(&self, tile: Tile) -> u32 {
        self.widths[tile.0 as usize].next_multiple_of(self.workgroup.map_or(4, |workgroup| workgroup.tile)) / 4
    }

    /// Roughly how many operations a row takes.
    pub fn cost(&self) -> u64 {
        let cost = |step: &Step| match step {
            Step::Dense { matrix, .. } | Step::Outer { matrix, .. } => {
                u64::from(matrix.rows * matrix.columns) / if self.uses_matrices() { 4 } else { 1 }
            }
            Step::Gather(lookup) | Step::Scatter(lookup) => {
                let grid = &lookup.table.layout;
                (64 * grid.levels.len() as u64) << grid.dimensions
            }
            _ => 1,
        };
        self.steps.iter().map(cost).sum::<u64>().max(1)
    }
}

/// A bias's gradient is the outer product with a tile that holds a one. Saying so spares every kernel a special case.
fn split_biases(kernel: &Kernel) -> (Vec<Step>, Vec<u32>) {
    let (mut steps, mut widths) = (Vec::new(), kernel.tiles.clone());
    let (one, ones) = (Value(kernel.values), Tile(widths.len() as u32));
    for step in &kernel.steps {
        let &Step::Outer { matrix: matrix @ Matrix { bias: Some(offset), .. }, left, right } = step else {
            steps.push(step.clone());
            continue;
        };
        if widths.len() == kernel.tiles.len() {
            widths.push(1);
            let expr = Expr::Constant(1f32.to_bits());
            steps.push(Step::Let(Let { value: one, ty: Type::Real, expr }));
            steps.push(Step::Pack(ones, vec![one]));
        }
        let matrix = Matrix { bias: None, ..matrix };
        steps.push(Step::Outer { matrix, left, right });
        steps.push(Step::Outer { matrix: Matrix { offset, columns: 1, ..matrix }, left, right: ones });
    }
    (steps, widths)
}

/// For each tile, whether an outer product reads it.
pub(super) fn outer_operands(steps: &[Step], tiles: usize) -> Vec<bool> {
    let mut read = vec![false; tiles];
    let outers = steps.iter().filter(|step| matches!(step, Step::Outer { .. }));
    outers.flat_map(Step::tiles_read).for_each(|tile| read[tile.0 as usize] = true);
    read
}

/// A thread keeps the tiles that are small and that no other launch reads. The others get scratch columns.
fn thread_homes(steps: &[Step], widths: &[u32], scratch_columns: &mut u32, device: &Capabilities) -> Vec<Home> {
    // A software device turns each computed index into a chain of branches over the whole array.
    let widest = if device.unroll { MAX_PRIVATE_TILE_VECTORS } else { 2 };
    let mut private = 0;
    let home = |(width, shared): (&u32, bool)| {
        let vectors = width.div_ceil(4);
        if !shared && vectors <= widest && private + vectors <= MAX_PRIVATE_VECTORS {
            private += vectors;
            return Home::Private;
        }
        *scratch_columns += vectors;
        Home::Scratch(*scratch_columns - vectors)
    };
    widths.iter().zip(outer_operands(steps, widths.len())).map(home).collect()
}
