//! The geometry of an occupancy grid's cells, on the host and on a tape.

use crate::kernel::{Flag, Int, Real};
use crate::op::{Occupancy, StepSchedule};
use crate::{Error, Result};

use super::Triple;

/// Cells along the side of a brick.
pub(super) const BRICK_SIDE: u32 = 4;
/// Cells in a brick.
pub(super) const BRICK: u32 = BRICK_SIDE.pow(3);

/// The shape of an [`OccupancyGrid`](super::OccupancyGrid).
///
/// Cascade `k` is the cube of side `2ᵏ` about `(½, ½, ½)`, so the first is the unit cube. A point belongs to the smallest
/// cascade that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cells {
    /// A multiple of 16, so that a finer cascade covers whole bricks.
    pub(super) resolution: u32,
    pub(super) cascades: u32,
}

/// An axis-aligned cube of grid space.
#[derive(Clone, Copy)]
pub(super) struct Cube<T> {
    pub low: [T; 3],
    pub side: T,
}

impl Cells {
    /// `cascades` cubes of `resolution` cells a side.
    ///
    /// # Errors
    /// Unless the resolution is a multiple of 16 up to 256, and there are 1 to 16 cascades.
    pub fn new(resolution: u32, cascades: u32) -> Result<Self> {
        if (16..=256).contains(&resolution) && resolution.is_multiple_of(16) && (1..=16).contains(&cascades) {
            return Ok(Self { resolution, cascades });
        }
        Err(Error::invalid(format!(
            "an occupancy grid has 1 to 16 cascades of 16, 32, ... 256 cells a side, not {cascades} of {resolution}"
        )))
    }

    /// How many cells there are.
    pub fn count(self) -> u32 {
        self.resolution.pow(3) * self.cascades
    }

    /// A bit for each cell, in an order that the grid chooses: what `is_set` says of the cell's middle and side. Cells
    /// that a finer cascade covers are left clear.
    pub fn bits(self, mut is_set: impl FnMut([f32; 3], f32) -> bool) -> Vec<u32> {
        let mut bit = |brick: Cube<f64>, cell: u32| {
            let Cube { low, side } = brick.cell(cell);
            u64::from(is_set(low.map(|low| (low + side / 2.0) as f32), side as f32)) << cell
        };
        let mask = |index| self.brick(index).map_or(0, |brick| (0..BRICK).map(|cell| bit(brick, cell)).sum());
        (0..self.bricks()).map(mask).flat_map(halves).collect()
    }

    /// Which of the [`bits`](Self::bits) is that of a cell of a cascade.
    pub fn bit(self, cascade: u32, cell: [u32; 3]) -> u32 {
        Occupancy::bit(self.resolution, cascade, cell)
    }

    pub(super) fn bricks(self) -> u32 {
        self.count() / BRICK
    }

    /// The side of the last cascade.
    pub(super) fn side(self) -> f32 {
        (1 << (self.cascades - 1)) as f32
    }

    /// The step schedule with just enough intervals for any ray to cross the last cascade.
    pub(super) fn schedule(self, step: f32, cone: f32) -> StepSchedule {
        let diagonal = 3f32.sqrt() * self.side();
        let even = if cone > 0.0 { diagonal.min(step / cone) } else { diagonal };
        let growing = if even < diagonal { (diagonal / even).ln() / cone.ln_1p() } else { 0.0 };
        StepSchedule { step, cone, max_steps: ((even / step + growing) as u32).saturating_add(2) }
    }

    /// Where a brick is, or `None` if a finer cascade covers it.
    pub(super) fn brick(self, index: u32) -> Option<Cube<f64>> {
        let across = self.resolution / BRICK_SIDE;
        let cascade = index / across.pow(3);
        let place = [0, 1, 2].map(|axis| index / across.pow(axis) % across);
        let is_central = place.iter().all(|i| (across / 4..3 * across / 4).contains(i));
        let side = f64::from(1 << cascade) / f64::from(across);
        let low = place.map(|i| 0.5 + (f64::from(i) - f64::from(across / 2)) * side);
        (cascade == 0 || !is_central).then_some(Cube { low, side })
    }

    /// The cell that a point is in, and whether it is in any.
    pub(super) fn locate<'t>(self, point: Triple<'t>) -> (Int<'t>, Flag<'t>) {
        let [x, y, z] = point.map(|x| 2.0 * (x - 0.5).abs());
        let (reach, across) = (x.max(y).max(z), self.resolution / BRICK_SIDE);
        let is_beyond = |cascade: u32| reach.ge((1 << cascade) as f32).to_int();
        let cascade = (0..self.cascades - 1).fold(reach.thread().int(0), |sum, k| sum + is_beyond(k));
        let place = point.map(|x| {
            let unit = (x - 0.5) / (1 << cascade).to_real() + 0.5;
            (unit * self.resolution as f32).to_int().min(self.resolution - 1)
        });
        let brick = place.iter().rev().fold(cascade, |brick, &i| brick * across + i / BRICK_SIDE);
        let cell = place.iter().rev().fold(brick, |cell, &i| cell * BRICK_SIDE + i % BRICK_SIDE);
        (cell, reach.lt(self.side()))
    }

    /// Where a cell is.
    pub(super) fn cell<'t>(self, index: Int<'t>) -> Cube<Real<'t>> {
        let across = self.resolution / BRICK_SIDE;
        let brick = index / BRICK;
        let side = (1 << (brick / across.pow(3))).to_real() / self.resolution as f32;
        let low: Triple = [0, 1, 2].map(|axis| {
            let place = brick / across.pow(axis) % across * BRICK_SIDE + ((index >> (2 * axis)) & 3);
            0.5 + (place.to_real() - (self.resolution / 2) as f32) * side
        });
        Cube { low, side }
    }
}

/// A brick's bits as two words.
pub(super) fn halves(mask: u64) -> [u32; 2] {
    [mask as u32, (mask >> 32) as u32]
}

impl Cube<f64> {
    /// Cell `index` of a brick.
    pub fn cell(self, index: u32) -> Self {
        let side = self.side / f64::from(BRICK_SIDE);
        let place = |axis: usize| f64::from((index >> (2 * axis)) & 3);
        Self { low: [0, 1, 2].map(|axis| self.low[axis] + place(axis) * side), side }
    }
}
