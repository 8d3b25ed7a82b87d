//! Fits a kernel's tiles into workgroup memory, for cooperative matrices.

use std::ops::Range;

use hashfield_core::kernel::{Matrix, Step, Tile};

use super::layout::{Home, outer_operands};
use crate::Capabilities;
use crate::template::{Template, wgsl};

/// A subgroup holds its strip of a product's input in registers, which a wider tile would not fit.
const MAX_WIDTH: u32 = 256;

/// The most sums of outer products that a thread keeps in registers.
const MAX_HELD_SUMS: u32 = 176;

/// How a workgroup shares a batch. See `matrix/tiles.wgsl`.
#[derive(Clone, Copy, Debug)]
pub(super) struct WorkgroupTiling {
    /// The side of a cooperative matrix.
    pub tile: u32,
    /// The most lanes in a subgroup, and whether it always has as many.
    pub lanes: u32,
    pub fixed_lanes: bool,
    pub rows: u32,
    pub strip: u32,
    pub shares: u32,
    /// Vectors from one row of the shared tiles to the next.
    pub pitch: u32,
    /// Likewise of a staging tile.
    pub staging_pitch: u32,
    /// Whether outer products are summed in the kernel's registers, or else from saved tiles.
    pub holds_outers: bool,
    /// Whether matrices lie in arrays of scalars.
    pub scalars: bool,
}

/// Where the tiles are.
pub(super) struct SharedTiles {
    pub homes: Vec<Home>,
    pub saved_vectors: u32,
    vectors: u32,
}

impl WorkgroupTiling {
    /// The first shape that fits the device, best first.
    pub fn choose(steps: &[Step], widths: &[u32], renders: bool, device: &Capabilities) -> Option<(Self, SharedTiles)> {
        let (tile, lanes) = device.matrix_tile.zip(device.subgroups)?;
        let multiplies = |step: &Step| matches!(step, Step::Dense { .. } | Step::Outer { .. });
        if !steps.iter().any(multiplies) || widths.iter().any(|&width| width > MAX_WIDTH) {
            return None;
        }
        let outers = || {
            steps.iter().filter_map(|step| match step {
                Step::Outer { matrix, .. } => Some(matrix),
                _ => None,
            })
        };
        let strip = lanes.min.min(2 * tile);
        let fixed_lanes = lanes.min == lanes.max;
        let fitting = |holds_outers: bool, shapes: &[(u32, u32)]| {
            let shared_tiles = SharedTiles::new(steps, widths, tile, holds_outers);
            let workgroup = |&(rows, shares): &(u32, u32), padding: u32| Self {
                staging_pitch: tile / 4 + padding,
                tile,
                lanes: lanes.max,
                fixed_lanes,
                rows,
                strip,
                shares,
                pitch: shared_tiles.vectors.next_multiple_of(4) + 2,
                holds_outers,
                scalars: device.matrices_need_scalars,
            };
            let fits = |workgroup: &Self| {
                let held = outers().map(|matrix| workgroup.block(matrix).iter().product::<u32>());
                workgroup.threads() <= 256
                    && workgroup.workgroup_bytes() <= device.workgroup_bytes
                    && (!holds_outers || held.sum::<u32>() * tile * tile <= MAX_HELD_SUMS * lanes.max)
            };
            shapes
                .iter()
                .flat_map(|shape| [workgroup(shape, 2), workgroup(shape, 0)])
                .find(fits)
                .map(|workgroup| (workgroup, shared_tiles))
        };
        if renders {
            // Subgroups end at different times, and a workgroup holds its memory until the last has.
            return fitting(false, &[(strip, 1)]);
        }
        let holding = outers().next().and_then(|_| fitting(true, &[(64, 4), (64, 2), (32, 4), (32, 8)]));
        // Wide tiles leave a core memory for one workgroup, which then needs more subgroups of its own. On an H100 that
        // saves 43% of a step at width 128, and costs 20% of an inference at 64.
        let shares = if widths.iter().any(|&width| width > 64) { 2 } else { 1 };
        holding.or_else(|| fitting(false, &[(128, shares), (64, shares), (64, 1), (32, 1)]))
    }

    pub fn subgroups(&self) -> u32 {
        self.rows / self.strip * self.shares
    }

    pub fn threads(&self) -> u32 {
        self.subgroups() * self.lanes
    }

    /// Whether subgroups read what others wrote.
    pub fn is_shared(&self) -> bool {
        self.shares > 1 || self.holds_outers
    }

    pub fn staging_vectors(&self) -> u32 {
        self.subgroups() * self.tile * self.staging_pitch
    }

    /// The shared tiles, the staging tiles and a reduction.
    fn workgroup_bytes(&self) -> u32 {
        8 * self.rows * self.pitch + 16 * self.staging_vectors() + 4 * self.threads()
    }

    /// The height and width, in tiles, of a subgroup's block of a gradient: the smallest, then the squarest.
    pub fn block(&self, matrix: &Matrix) -> [u32; 2] {
        let [down, across] = [matrix.rows, matrix.columns].map(|side| side.div_ceil(self.tile));
        let divisors = |side: u32| (1..=side).filter(move |part| side.is_multiple_of(*part));
        divisors(down)
            .flat_map(|height| divisors(across).map(move |width| [height, width]))
            .filter(|[height, width]| down / height * (across / width) <= self.subgroups())
            .min_by_key(|[height, width]| (height * width, height + width))
            .unwrap_or([down, across])
    }

    /// `matrix/types.wgsl`.
    pub fn types(&self) -> Template {
        let name = format!("coop_mat{0}x{0}", self.tile);
        wgsl!("matrix/types").number("TILE", self.tile).text("MATRIX", name).flag("SCALARS", self.scalars)
    }

    /// `matrix/vectors.wgsl` for an array.
    pub fn vectors(&self, array: &str, scalar: &str, is_written: bool) -> Template {
        let file = wgsl!("matrix/vectors").text("ARRAY", array).text("SCALAR", scalar);
        file.flag("SCALARS", self.scalars).flag("WRITTEN", is_written)
    }
}

impl SharedTiles {
    /// Gives each tile the first columns that are free when it is written.
    fn new(steps: &[Step], widths: &[u32], side: u32, holds_outers: bool) -> Self {
        let vectors = |tile: Tile| widths[tile.0 as usize].next_multiple_of(side) / 4;
        let mut is_saved = outer_operands(steps, widths.len());
        is_saved.iter_mut().for_each(|saved| *saved &= !holds_outers);
        let until = last_shared_reads(steps, &is_saved);

        let mut shared_tiles = Self { homes: vec![Home::Private; widths.len()], saved_vectors: 0, vectors: 0 };
        let mut taken: Vec<(Tile, Range<u32>)> = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let Some(output) = step.tile_defined() else { continue };
            // A product's input is in registers before its output is written. A formula's is read vec4 by vec4, so the
            // output may be exactly where that is, or else clear of it.
            let arguments = arguments(step);
            let last = |tile: &Tile| until[tile.0 as usize];
            taken.retain(|(tile, _)| last(tile) > index || (last(tile) == index && arguments.contains(tile)));
            let start = match taken.iter().position(|(tile, _)| last(tile) == index) {
                Some(place) => taken.remove(place).1.start,
                None => {
                    taken.sort_by_key(|(_, range)| range.start);
                    let pass = |start, (_, range): &(Tile, Range<u32>)| {
                        if range.start < start + vectors(output) { range.end } else { start }
                    };
                    taken.iter().fold(0, pass)
                }
            };
            taken.push((output, start..start + vectors(output)));
            shared_tiles.vectors = shared_tiles.vectors.max(start + vectors(output));
            let saved = is_saved[output.0 as usize].then_some(shared_tiles.saved_vectors);
            shared_tiles.saved_vectors += saved.map_or(0, |_| vectors(output));
            shared_tiles.homes[output.0 as usize] = Home::SharedTile { start, until: last(&output), saved };
        }
        shared_tiles
    }
}

/// The tiles that a step's formula reads.
pub(super) fn arguments(step: &Step) -> &[Tile] {
    match step {
        Step::Dense { then: Some(formula), .. } => &formula.inputs[1..],
        Step::Map(_, formula) => &formula.inputs,
        _ => &[],
    }
}

/// For each tile, the last step that needs it in workgroup memory. A formula can restore its only argument.
fn last_shared_reads(steps: &[Step], is_saved: &[bool]) -> Vec<usize> {
    let mut last = vec![0; is_saved.len()];
    for (index, step) in steps.iter().enumerate() {
        let restorable = |tile: &Tile| {
            let outer = matches!(step, Step::Outer { .. });
            let multiplied = matches!(step, Step::Dense { input, .. } if input == tile);
            is_saved[tile.0 as usize] && (outer || arguments(step) == [*tile] && !multiplied)
        };
        let needed = step.tiles_read().into_iter().filter(|tile| !restorable(tile));
        for tile in needed.chain(step.tile_defined()) {
            last[tile.0 as usize] = index;
        }
    }
    last
}
