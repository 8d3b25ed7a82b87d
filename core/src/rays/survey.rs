//! Keeps an occupancy grid in step with a field, by probing the field's density.

use super::cells::BRICK;
use super::{OccupancyGrid, Triple};
use crate::graph::{Array, Element, Graph, KernelBuilder, Queue};
use crate::kernel::{Int, Random, Real, Row};
use crate::op::{Count, Op, SPAN_WORDS, Scan, totals};
use crate::{Error, Result, View};

/// The density of a cell that is never probed and never occupied.
const EXCLUDED: f32 = -1.0;

/// A cell remembers at most this multiple of the threshold, which bounds how long it outlives its contents.
const CEILING: f32 = 128.0;

/// One update of a [`Survey`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[doc(alias = "update")]
pub struct Round {
    /// Picks the points that are probed, with `number`.
    pub seed: u32,
    /// Counts the updates.
    pub number: u32,
    /// An empty brick is probed once in so many updates.
    pub revisit: u32,
    /// What a cell's density is multiplied by when it is probed again.
    pub decay: f32,
    /// A cell is occupied above this density, or above the mean of all cells if that is less.
    pub threshold: f32,
}

impl Round {
    /// Update `number`, with a seed of 0 and a decay of 0.95. The first probes every brick, and later ones an eighth of
    /// the empty ones.
    pub fn new(number: u32, threshold: f32) -> Self {
        Self { seed: 0, number, revisit: if number == 0 { 1 } else { 8 }, decay: 0.95, threshold }
    }
}

/// The columns of a [`Round`].
mod round {
    pub const SEED: u32 = 0;
    pub const NUMBER: u32 = 1;
    pub const REVISIT: u32 = 2;
    pub const DECAY: u32 = 3;
    pub const THRESHOLD: u32 = 4;
    pub const WORDS: u32 = 5;
}

/// Keeps an [`OccupancyGrid`] in step with any field.
///
/// Each cell remembers the highest density found in it, fading with every probe. Cells are probed by the brick of 4³:
/// every brick with an occupied cell, which lets surfaces grow into their neighbours, and in turn a share of the others.
#[derive(Debug)]
#[doc(alias = "OccGridEstimator", alias = "occupancy estimator")]
pub struct Survey {
    grid: OccupancyGrid,
    round: View,
    /// An f32 per cell.
    densities: View,
    /// Per brick: whether any of its cells is seen, how many are probed, and where.
    seen: View,
    counts: View,
    spans: View,
    totals: View,
    /// The bricks to probe.
    chosen: View,
    /// The sum of the densities that are not excluded, and their number.
    sums: View,
}

impl Survey {
    /// A survey of all of `grid`, which has found nothing so far.
    pub fn new(grid: &OccupancyGrid) -> Result<Self> {
        Self::within(grid, &grid.cells.bits(|_, _| true))
    }

    /// A survey that leaves all cells empty but those whose [bits](super::Cells::bits) are set in `allowed`.
    pub fn within(grid: &OccupancyGrid, allowed: &[u32]) -> Result<Self> {
        let (device, bricks) = (&grid.device, u64::from(grid.cells.bricks()));
        let mut densities = vec![EXCLUDED; grid.cells.count() as usize];
        for (cells, mask) in densities.chunks_mut(u32::BITS as usize).zip(allowed) {
            (0..cells.len()).filter(|cell| mask >> cell & 1 == 1).for_each(|cell| cells[cell] = 0.0);
        }
        let mut seen: Vec<_> = allowed.chunks(2).map(|brick| u32::from(brick.iter().any(|&mask| mask != 0))).collect();
        seen.resize(bricks as usize, 0);
        Ok(Self {
            grid: grid.clone(),
            round: device.zeros("an occupancy update", round::WORDS.into())?,
            densities: device.upload("the cells' densities", &densities)?,
            seen: device.upload("the seen bricks", &seen)?,
            counts: device.zeros("the bricks' probe counts", bricks)?,
            spans: device.zeros("the bricks' probes", bricks * u64::from(SPAN_WORDS))?,
            totals: device.zeros("the number of probes", totals::WORDS.into())?,
            chosen: device.zeros("the bricks to probe", bricks)?,
            sums: device.zeros("the mean density", 2)?,
        })
    }

    /// Updates the grid. `field` takes cells × 3 points, and gives their densities in the first column of its result. A
    /// density that is not finite leaves its cell's as it was.
    ///
    /// # Errors
    /// Those of `field`; or if its result has other rows, the decay is not from 0 to 1, or the threshold not positive.
    pub fn update(&self, round: Round, field: impl FnOnce(&Array) -> Result<Array>) -> Result<()> {
        let queue = Queue::eager(&self.grid.device);
        self.set_round(round)?;
        self.choose(&queue)?;
        let kernel = queue.kernel();
        let found = field(&kernel.write("occupancy_points", self.probes(), &self.probe(&kernel).1)?)?;
        found.expect("field's densities", self.grid.cells.count() as usize, found.columns())?;
        let kernel = queue.kernel();
        self.remember(&kernel, self.probe(&kernel).0, kernel.read(&[&found])[0])?;
        self.judge(&queue)
    }

    /// Records an update in `graph`, with `density` fused into the kernel that probes. Each run is the round that was
    /// last [set](Self::set_round).
    ///
    /// # Errors
    /// As [`Graph::map`].
    pub fn record(&self, graph: &Graph, density: impl for<'t> FnOnce(Triple<'t>) -> Real<'t>) -> Result<()> {
        self.choose(graph.queue())?;
        let kernel = graph.queue().kernel();
        kernel.tape.expect_coherent_rows();
        let (cell, point) = self.probe(&kernel);
        self.remember(&kernel, cell, density(point))?;
        self.judge(graph.queue())
    }

    /// Sets the round that a [recorded](Self::record) update runs.
    ///
    /// # Errors
    /// If the decay is not from 0 to 1, or the threshold not positive.
    pub fn set_round(&self, Round { seed, number, revisit, decay, threshold }: Round) -> Result<()> {
        if !((0.0..=1.0).contains(&decay) && threshold > 0.0 && (CEILING * threshold).is_finite()) {
            return Err(Error::invalid(format!(
                "the decay is {decay} and the threshold {threshold}, but must be from 0 to 1, and positive and finite"
            )));
        }
        self.grid.device.write(&self.round, &[seed, number, revisit, decay.to_bits(), threshold.to_bits()])
    }

    /// What the survey remembers, for [`restore`](Self::restore): a density for each cell. Waits for the device.
    pub fn densities(&self) -> Result<Vec<f32>> {
        self.grid.device.read(&self.densities)?.wait()
    }

    /// The same on the device, as one column: for several devices that train one model to take the largest of.
    pub fn density_array(&self) -> Result<Array> {
        Array::from_view(&self.grid.device, &self.densities, 0, Element::F32, [self.densities.words() as usize, 1])
    }

    /// Takes over what another survey of the same cells remembered, for updates with this `threshold`. Cells that are
    /// not allowed here stay so. Waits for the device.
    pub fn restore(&self, saved: &[f32], threshold: f32) -> Result<()> {
        let mut densities = self.densities()?;
        for (density, &saved) in densities.iter_mut().zip(saved) {
            if *density != EXCLUDED && saved.is_finite() {
                *density = saved.min(CEILING * threshold).max(0.0);
            }
        }
        self.grid.device.write(&self.densities, &densities)
    }

    /// Lists the bricks to probe.
    fn choose(&self, queue: &Queue) -> Result<()> {
        let (kernel, bricks) = (queue.kernel(), Count::fixed(self.grid.cells.bricks()));
        let (bits, round) = (kernel.row("bits", &self.grid.bits, 2, None), self.round(&kernel));
        let is_occupied = !(bits.int(0) | bits.int(1)).equals(0);
        let turn = Random::new(kernel.thread().index(), &[]).bits() >> 1;
        let is_due = ((turn + round.int(round::NUMBER)) % round.int(round::REVISIT)).equals(0);
        let cells = kernel.row("seen", &self.seen, 1, None).int(0) * BRICK;
        kernel.row("counts", &self.counts, 1, None).set_int(0, (is_occupied | is_due).select_int(cells, 0));
        kernel.run("occupancy_choose", bricks.clone())?;

        let (counts, spans, totals) = (self.counts.clone(), self.spans.clone(), self.totals.clone());
        queue.push(Op::Scan(Scan { count: bricks.clone(), counts, room: self.grid.cells.count(), spans, totals }))?;

        let kernel = queue.kernel();
        let span = kernel.row("spans", &self.spans, SPAN_WORDS, None);
        kernel.tape.guard(!span.int(1).equals(0));
        kernel.row("chosen", &self.chosen, 1, Some(span.int(0) / BRICK)).set_int(0, kernel.thread().index());
        kernel.run("occupancy_list", bricks)
    }

    fn probes(&self) -> Count {
        Count::live(&self.totals, totals::SAMPLES, self.grid.cells.count())
    }

    /// Per cell of a listed brick, so that neighbouring rows read neighbouring parameters: its index, and a point in it.
    fn probe<'t>(&self, kernel: &'t KernelBuilder) -> (Int<'t>, Triple<'t>) {
        let (round, row) = (self.round(kernel), kernel.thread().index());
        let index = kernel.row("chosen", &self.chosen, 1, Some(row / BRICK)).int(0) * BRICK + row % BRICK;
        let mut random = Random::new(round.int(round::SEED), &[round.int(round::NUMBER), index]);
        let cube = self.grid.cells.cell(index);
        (index, cube.low.map(|low| low + cube.side * random.uniform()))
    }

    /// Ends the kernel that has `found` a density in cell `index`.
    fn remember<'t>(&self, kernel: &'t KernelBuilder, index: Int<'t>, found: Real<'t>) -> Result<()> {
        let (round, cell) = (self.round(kernel), kernel.row("densities", &self.densities, 1, Some(index)));
        let old = cell.real(0);
        let new = (old * round.real(round::DECAY)).max(found.min(round.real(round::THRESHOLD) * CEILING));
        cell.set_real(0, (found.is_finite() & old.ge(0.0)).select(new, old));
        kernel.run("occupancy_probe", self.probes())
    }

    /// Sets the grid from the densities. A thread has the cells of one word of bits.
    fn judge(&self, queue: &Queue) -> Result<()> {
        let (kernel, words) = (queue.kernel(), Count::fixed(self.grid.bits.words()));
        let zeros = (kernel.tape.real(0.0), kernel.tape.int(0));
        let (total, cells) = self
            .word_of_densities(&kernel)
            .iter()
            .fold(zeros, |(total, cells), density| (total + density.max(0.0), cells + density.ge(0.0).to_int()));
        kernel.first("sums", &self.sums).add_real(0, total);
        kernel.first("sums", &self.sums).add_int(1, cells);
        queue.push(Op::Clear(self.sums.clone()))?;
        kernel.run("occupancy_mean", words.clone())?;

        let kernel = queue.kernel();
        let sums = kernel.first("sums", &self.sums);
        // Just below the mean, so that a field which is the same everywhere keeps all its cells despite rounding.
        let mean = 0.99 * sums.real(0) / sums.int(1).max(1).to_real();
        let threshold = self.round(&kernel).real(round::THRESHOLD).min(mean);
        let word = (0..)
            .zip(self.word_of_densities(&kernel))
            .fold(kernel.tape.int(0), |word, (bit, density)| word | density.ge(threshold).select_int(1u32 << bit, 0));
        kernel.row("bits", &self.grid.bits, 1, None).set_int(0, word);
        kernel.run("occupancy_pack", words)?;
        self.grid.measure(queue)
    }

    fn round<'t>(&self, kernel: &'t KernelBuilder) -> Row<'t> {
        kernel.first("round", &self.round)
    }

    fn word_of_densities<'t>(&self, kernel: &'t KernelBuilder) -> [Real<'t>; 32] {
        kernel.row("densities", &self.densities, u32::BITS, None).reals(0)
    }
}
