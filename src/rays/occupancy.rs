//! The bits that tell rays where to sample, and the box around them.

use hashfield_core::kernel::{Flag, Int, Tape};
use hashfield_core::op::{Count, Occupancy, Op};
use hashfield_core::{Device, Error, Readback, Result, View};

use super::cells::BRICK_SIDE;
use super::{Cells, Triple};

/// The words of an extent. Each is the bits of a distance from the far face of the last cascade, so that the largest
/// integer is the outermost face, and zeros are an empty box.
const LOW: u32 = 0;
const HIGH: u32 = 3;
const EXTENT_WORDS: u32 = 6;

/// Which cells of space hold anything. A [`Survey`](super::Survey) keeps it in step with a field. Clones share it.
#[derive(Clone, Debug)]
pub struct OccupancyGrid {
    pub(super) device: Device,
    pub(super) cells: Cells,
    /// A bit per cell.
    pub(super) bits: View,
    /// The box of the occupied cells.
    extent: View,
}

impl OccupancyGrid {
    /// A grid in which every cell is occupied.
    pub fn full(device: &Device, cells: Cells) -> Result<Self> {
        Self::new(device, cells, &vec![u32::MAX; (cells.count() / u32::BITS) as usize])
    }

    /// A grid with these bits: those of [`Cells::bits`], of [`Cells::seen_by`] or of [`bits`](Self::bits).
    ///
    /// # Errors
    /// Unless there is one for each cell.
    pub fn new(device: &Device, cells: Cells, bits: &[u32]) -> Result<Self> {
        if bits.len() != (cells.count() / u32::BITS) as usize {
            return Err(Error::invalid(format!("{} words of bits were given for {} cells", bits.len(), cells.count())));
        }
        let grid = Self {
            device: device.clone(),
            cells,
            bits: device.upload("the occupancy grid", bits)?,
            extent: device.zeros("the occupied box", EXTENT_WORDS.into())?,
        };
        device.run(&grid.measure()?)?;
        Ok(grid)
    }

    /// Its shape.
    pub fn cells(&self) -> Cells {
        self.cells
    }

    /// Queues a download of its bits.
    pub fn bits(&self) -> Result<Readback<Vec<u32>>> {
        self.device.read(&self.bits)
    }

    /// The views for the slots that [`extent`](Self::extent) and [`is_occupied`](Self::is_occupied) declare.
    #[doc(hidden)]
    pub fn views(&self) -> [(&'static str, &View); 2] {
        [("bits", &self.bits), ("extent", &self.extent)]
    }

    /// The grid as marching ops take it.
    pub(super) fn occupancy(&self) -> Occupancy {
        let Cells { resolution, cascades } = self.cells;
        Occupancy { bits: self.bits.clone(), resolution, cascades }
    }

    /// The lowest and highest corners of the occupied cells, from the slot `extent`.
    #[doc(hidden)]
    pub fn extent<'t>(&self, tape: &'t Tape) -> [Triple<'t>; 2] {
        let extent = tape.first(tape.slot("extent", EXTENT_WORDS));
        let [first, last] = self.faces();
        [extent.reals(LOW).map(|distance| last - distance), extent.reals(HIGH).map(|distance| first + distance)]
    }

    /// Whether a point's cell is occupied, from the slot `bits`.
    #[doc(hidden)]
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
        let rows = Count::fixed(self.bits.words());
        Ok([Op::Clear(self.extent.clone()), Op::rows(&tape.finish("occupancy_extent")?, rows, &self.views())?])
    }

    /// Where the last cascade begins and ends on each axis.
    fn faces(&self) -> [f32; 2] {
        [-0.5, 0.5].map(|half| 0.5 + half * self.cells.side())
    }
}
