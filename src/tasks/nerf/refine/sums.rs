//! Sums over the rows of a kernel, one set for each frame.
//!
//! A tape adds to computed places in only one way: as the gradient of a grid. So the sums are those of grids with one
//! axis and a vertex for each frame, whose values are never read.

use std::sync::Arc;

use hashfield_core::Result;
use hashfield_core::grid::{GridLayout, Interpolation, Level};
use hashfield_core::kernel::{Cell, Gradients, Int, Real, Table, Tape};

/// The most features that a grid has. More columns take more grids.
const FEATURES: u32 = 8;

/// The layout of the slot `sums`.
pub(super) struct Sums {
    grid: Arc<GridLayout>,
    frames: u32,
    columns: u32,
}

impl Sums {
    pub fn new(frames: u32, columns: u32) -> Result<Self> {
        let level =
            Level { scale: 1.0, resolution: frames, entries: frames, first: 0, hashed: false, factors: [1, 0, 0, 0] };
        let (interpolation, levels) = (Interpolation::Nearest, vec![level]);
        let grid = GridLayout { dimensions: 1, features: FEATURES, interpolation, periodic: false, levels };
        grid.check().map(|()| Self { grid: Arc::new(grid), frames, columns })
    }

    pub fn words(&self) -> u64 {
        u64::from(self.frames) * u64::from(self.columns.next_multiple_of(FEATURES))
    }

    /// Adds this row's `terms`, one for each column, to the sums of `frame`. The cell `one` holds 1, and `fault` gets a
    /// bit if a term is not finite.
    pub fn add<'t>(&self, tape: &'t Tape, frame: Int<'t>, terms: &[Real<'t>], [one, fault]: [Cell; 2]) {
        let sums = tape.slot("sums", 1);
        let features = (0..self.columns.div_ceil(FEATURES)).flat_map(|index| {
            let offset = index * self.frames * FEATURES;
            tape.grid(&Table { slot: sums, offset, half: false, layout: self.grid.clone() }, &[frame.to_real()])
        });
        let seeds: Vec<_> = features.zip(terms.iter().copied()).collect();
        tape.backward(&seeds, &[], Gradients { sums, factor: one, fault });
    }

    pub fn get<'t>(&self, tape: &'t Tape, frame: Int<'t>, column: u32) -> Real<'t> {
        tape.row_at(tape.slot("sums", FEATURES), frame + column / FEATURES * self.frames).real(column % FEATURES)
    }
}
