//! The bits that tell rays where to sample, and the box around them.

use hashfield_core::kernel::{Flag, Int, Tape};
use hashfield_core::op::{Count, Occupancy, Op};
use hashfield_core::{Device, Result, View};

use super::cells::BRICK_SIDE;
use super::{Cells, Triple};

/// The words of an extent. Each is the bits of a distance from the far face of the last cascade, so that the largest
/// integer is the outermost face, and zeros are an empty box.
const LOW: u32 = 0;
const HIGH: u32 = 3;
const EXTENT_WORDS: u32 = 6;

/// Which cells hold anything.
#[derive(Clone)]
pub(crate) struct OccupancyGrid {
    pub cells: Cells,
    /// A bit per cell.
    pub bits: View,
    /// The box of the occupied cells: the slot `extent` of [`Self::extent`].
    pub extent: View,
}

impl OccupancyGrid {
    /// A grid with these `bits`, one for each of `cells`.
    pub fn new(device: &Device, cells: Cells, bits: &[u32]) -> Result<Self> {
        let grid = Self {
            cells,
            bits: device.upload("the occupancy grid", bits)?,
            extent: device.zeros("the occupied box", EXTENT_WORDS.into())?,
        };
        device.run(&grid.measure()?)?;
        Ok(grid)
    }

    /// The grid as marching ops take it.
    pub fn occupancy(&self) -> Occupancy {
        let Cells { resolution, cascades } = self.cells;
        Occupancy { bits: self.bits.clone(), resolution, cascades }
    }

    /// The lowest and highest corners of the occupied cells, from the slot `extent`.
    pub fn extent<'t>(&self, tape: &'t Tape) -> [Triple<'t>; 2] {
        let extent = tape.first(tape.slot("extent", EXTENT_WORDS));
        let [first, last] = self.faces();
        [extent.reals(LOW).map(|distance| last - distance), extent.reals(HIGH).map(|distance| first + distance)]
    }

    /// Whether a point's cell is occupied, from the slot `bits`.
    pub fn is_occupied<'t>(&self, tape: &'t Tape, point: Triple<'t>) -> Flag<'t> {
        let (cell, is_within) = self.cells.locate(point);
        let word = tape.row_at(tape.slot("bits", 1), cell / u32::BITS).int(0);
        is_within & ((word >> (cell % u32::BITS)) & 1).equals(1)
    }

    /// The ops that fit the extent to the bits.
    pub(super) fn measure(&self) -> Result<[Op; 2]> {
        let tape = Tape::new();
        let is_empty = tape.row(tape.slot("bits", 1)).int(0).equals(0);
        let extent = tape.first(tape.slot("extent", EXTENT_WORDS));
        let [first, last] = self.faces();
        // A word holds two layers of a brick.
        let corner = self.cells.cell(tape.row_number() * u32::BITS);
        for (axis, cells) in (0..).zip([BRICK_SIDE, BRICK_SIDE, 2]) {
            let low = corner.low[axis as usize];
            let high = low + corner.side * cells as f32;
            for (column, distance) in [(LOW, last - low), (HIGH, high - first)] {
                let bits: Int = is_empty.select_int(0, distance.to_bits());
                extent.max_int(column + axis, bits);
            }
        }
        let views = [("bits", &self.bits), ("extent", &self.extent)];
        let rows = Count::fixed(self.bits.words());
        Ok([Op::Clear(self.extent.clone()), Op::rows(&tape.finish("occupancy_extent")?, rows, &views)?])
    }

    /// Where the last cascade begins and ends on each axis.
    fn faces(&self) -> [f32; 2] {
        [-0.5, 0.5].map(|half| 0.5 + half * self.cells.side())
    }
}
