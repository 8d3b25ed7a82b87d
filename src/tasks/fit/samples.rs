//! A signal on the device, and the kernel that draws batches from it.

use super::domain::Domain;
use super::raster::{Raster, Values};
use crate::graph::{Random, Thread};
use crate::{Array, Graph, Result};

/// The most values in one buffer, whatever the device allows. It bounds the host's copies on the way there.
pub(super) const MAX_PART: u32 = 1 << 26;

/// The words of the state of the draws. The sides follow.
const SEED: u32 = 0;
const STEP: u32 = 1;
const SIDES: u32 = 2;

/// The words that place a part: the index of its first sample, and how many it has.
const FIRST: u32 = 0;
const LENGTH: u32 = 1;

/// Which batches to draw.
#[derive(Clone, Copy)]
pub(super) struct Draws {
    pub rows: u32,
    pub seed: u32,
    /// The step that the first is for.
    pub step: u64,
}

/// A batch that is refilled on the device.
pub(super) struct Samples {
    pub positions: Array,
    pub targets: Array,
}

impl Samples {
    /// Uploads the `samples` of a signal of `size`, in parts of at most `part_words`, and has `graph` draw a batch.
    pub fn draw<S: Raster>(
        graph: &Graph,
        domain: &Domain<S>,
        (size, samples): (S::Size, &Values),
        draws: Draws,
        part_words: u32,
    ) -> Result<Self> {
        let (device, sides, channels) = (graph.device(), size.as_ref(), domain.ranges.len());
        let positions = Array::zeros(device, draws.rows as usize, sides.len())?;
        let batch = Self { targets: Array::zeros(device, positions.rows(), channels)?, positions };
        let state = [&[draws.seed, draws.step as u32], sides].concat();
        let state = Array::from_words(device, state.len(), &state)?;

        let part_rows = part_words.min(device.info().max_buffer_words) as usize / channels;
        let (rows, targets_of) = (samples.count() / channels, domain.targets(samples));
        for first in (0..rows).step_by(part_rows) {
            let end = rows.min(first + part_rows);
            let values = Array::new(device, channels, &targets_of(first * channels..end * channels))?;
            let place = Array::from_words(device, 2, &[first, end - first].map(|n| n as u32))?;
            graph.for_each("fit_draw", &batch.positions, |thread| batch.fill(thread, &state, &place, &values))?;
            // Queued writes hold a copy of their data.
            device.finish()?;
        }
        // So that the host need not write to the device for each step.
        graph.for_each("fit_tick", 1, |thread| thread.first(&state).add_int(STEP, thread.int(1)))?;
        Ok(batch)
    }

    /// A random cell's centre and values. Every part makes the same draws, and keeps those that it holds.
    fn fill(&self, thread: Thread, state: &Array, place: &Array, values: &Array) {
        let (state, place) = (thread.first(state), thread.first(place));
        let mut random = Random::new(state.int(SEED), &[state.int(STEP), thread.index()]);
        let sides = (0..self.positions.columns() as u32).map(|axis| state.int(SIDES + axis));
        let cells: Vec<_> = sides.map(|side| (random.below(side), side)).collect();
        // Before the part's first sample, this wraps to beyond its last.
        let index = cells.iter().rfold(thread.int(0), |index, &(cell, side)| index * side + cell) - place.int(FIRST);
        thread.guard(index.lt(place.int(LENGTH)));

        let centre: Vec<_> = cells.iter().map(|(cell, side)| (cell.to_real() + 0.5) / side.to_real()).collect();
        thread.row(&self.positions).set_reals(0, &centre);
        thread.row(&self.targets).set_reals(0, &values.row(index).values());
    }
}
