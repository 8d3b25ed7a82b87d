//! The bits that tell rays where to sample, and the box around them.

use crate::graph::Queue;
use crate::kernel::{Flag, Int, Thread};
use crate::op::{Count, Occupancy, Op};
use crate::{Device, Error, Readback, Result, View};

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
        grid.measure(&Queue::eager(device)).map(|()| grid)
    }

    /// Its shape.
    pub fn cells(&self) -> Cells {
        self.cells
    }

    /// Queues a download of its bits.
    pub fn bits(&self) -> Result<Readback<Vec<u32>>> {
        self.device.read(&self.bits)
    }

    /// The grid as marching ops take it.
    pub(super) fn occupancy(&self) -> Occupancy {
        let Cells { resolution, cascades } = self.cells;
        Occupancy { bits: self.bits.clone(), resolution, cascades }
    }

    /// The lowest and highest corners of the occupied cells, in a kernel.
    pub fn extent<'t>(&self, thread: Thread<'t>) -> [Triple<'t>; 2] {
        let extent = thread.0.first(thread.0.bind("extent", &self.extent, 1));
        let [first, last] = self.faces();
        [extent.reals(LOW).map(|distance| last - distance), extent.reals(HIGH).map(|distance| first + distance)]
    }

    /// Whether a point's cell is occupied, in a kernel.
    pub fn is_occupied<'t>(&self, point: Triple<'t>) -> Flag<'t> {
        let ((cell, is_within), tape) = (self.cells.locate(point), point[0].tape);
        let word = tape.row_at(tape.bind("bits", &self.bits, 1), cell / u32::BITS).int(0);
        is_within & ((word >> (cell % u32::BITS)) & 1).equals(1)
    }

    /// Fits the extent to the bits.
    pub(super) fn measure(&self, queue: &Queue) -> Result<()> {
        let kernel = queue.kernel();
        let is_empty = kernel.row("bits", &self.bits, 1, None).int(0).equals(0);
        let extent = kernel.first("extent", &self.extent);
        let [first, last] = self.faces();
        // A word holds two layers of a brick.
        let corner = self.cells.cell(kernel.tape.row_number() * u32::BITS);
        for (axis, cells) in (0..).zip([BRICK_SIDE, BRICK_SIDE, 2]) {
            let low = corner.low[axis as usize];
            let high = low + corner.side * cells as f32;
            for (column, distance) in [(LOW, last - low), (HIGH, high - first)] {
                let bits: Int = is_empty.select_int(0, distance.to_bits());
                extent.max_int(column + axis, bits);
            }
        }
        queue.push(Op::Clear(self.extent.clone()))?;
        kernel.run("occupancy_extent", Count::fixed(self.bits.words()))
    }

    /// Where the last cascade begins and ends on each axis.
    fn faces(&self) -> [f32; 2] {
        [-0.5, 0.5].map(|half| 0.5 + half * self.cells.side())
    }
}
