//! Keeps an occupancy grid in step with a field, by probing the field's density.

use hashfield_core::field::{Array, RowCount};
use hashfield_core::kernel::{Int, Random, Real, Row, Tape};
use hashfield_core::op::{Count, Op, SPAN_WORDS, Scan, totals};
use hashfield_core::{Error, Program, Result, View};

use super::cells::BRICK;
use super::stage::expect;
use super::{OccupancyGrid, Triple};

/// The density of a cell that is never probed and never occupied.
const EXCLUDED: f32 = -1.0;

/// A cell remembers at most this multiple of the threshold, which bounds how long it outlives its contents.
const CEILING: f32 = 128.0;

/// One update of a [`Survey`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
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
        let (device, cells) = (&self.grid.device, self.grid.cells.count());
        self.begin(round)?;
        let (tape, points) = (Tape::new(), Array::zeros(device, cells as usize, 3)?);
        tape.row(tape.slot("points", 3)).set_reals(0, &self.probe(&tape).1);
        let aim = self.rows(tape, "occupancy_points", self.probes(), &[("points", points.view())])?;
        device.run(&[self.choice()?, vec![aim]].concat())?;

        let found = field(&points.counted(&RowCount::from_view(device, &self.totals, totals::SAMPLES.into())?))?;
        expect("field's densities", &found, cells, None)?;
        let tape = Tape::new();
        remember(&tape, self.probe(&tape).0, found.layout().load(&tape, "found")[0]);
        let probe = self.rows(tape, "occupancy_probe", self.probes(), &[("found", found.view())])?;
        device.run(&[vec![probe], self.verdict()?].concat())
    }

    /// The program of an update in which `density` records the field, using the slots that `field` has views for.
    #[doc(hidden)]
    pub fn fused(
        &self,
        density: impl for<'t> FnOnce(&'t Tape, Triple<'t>) -> Real<'t>,
        field: &[(&str, &View)],
    ) -> Result<Program> {
        let tape = Tape::new();
        tape.expect_coherent_rows();
        let (cell, point) = self.probe(&tape);
        remember(&tape, cell, density(&tape, point));
        let probe = self.rows(tape, "occupancy_probe", self.probes(), field)?;
        self.grid.device.prepare(&[self.choice()?, vec![probe], self.verdict()?].concat())
    }

    /// Sets the round that a [`fused`](Self::fused) program runs.
    #[doc(hidden)]
    pub fn begin(&self, Round { seed, number, revisit, decay, threshold }: Round) -> Result<()> {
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

    /// The ops that list the bricks to probe.
    fn choice(&self) -> Result<Vec<Op>> {
        let bricks = Count::fixed(self.grid.cells.bricks());
        let scan = Scan {
            count: bricks.clone(),
            counts: self.counts.clone(),
            room: self.grid.cells.count(),
            spans: self.spans.clone(),
            totals: self.totals.clone(),
        };
        let choose = self.rows(choose(), "occupancy_choose", bricks.clone(), &[])?;
        Ok(vec![choose, Op::Scan(scan), self.rows(list(), "occupancy_list", bricks, &[])?])
    }

    /// The ops that set the grid from the densities.
    fn verdict(&self) -> Result<Vec<Op>> {
        let rows = |tape, label| self.rows(tape, label, Count::fixed(self.grid.bits.words()), &[]);
        let ops = [Op::Clear(self.sums.clone()), rows(sum(), "occupancy_mean")?, rows(pack(), "occupancy_pack")?];
        Ok([ops.as_slice(), &self.grid.measure()?].concat())
    }

    fn probes(&self) -> Count {
        Count::live(&self.totals, totals::SAMPLES, self.grid.cells.count())
    }

    /// Per cell of a listed brick, so that neighbouring rows read neighbouring parameters: its index, and a point in it.
    fn probe<'t>(&self, tape: &'t Tape) -> (Int<'t>, Triple<'t>) {
        let (round, row) = (round(tape), tape.row_number());
        let index = tape.row_at(tape.slot("chosen", 1), row / BRICK).int(0) * BRICK + row % BRICK;
        let mut random = Random::new(round.int(round::SEED), &[round.int(round::NUMBER), index]);
        let cube = self.grid.cells.cell(index);
        (index, cube.low.map(|low| low + cube.side * random.uniform()))
    }

    fn rows(&self, tape: Tape, label: &'static str, count: Count, more: &[(&str, &View)]) -> Result<Op> {
        let own = [
            ("round", &self.round),
            ("densities", &self.densities),
            ("seen", &self.seen),
            ("counts", &self.counts),
            ("spans", &self.spans),
            ("chosen", &self.chosen),
            ("sums", &self.sums),
            ("bits", &self.grid.bits),
        ];
        Op::rows(&tape.finish(label)?, count, &[own.as_slice(), more].concat())
    }
}

fn round(tape: &Tape) -> Row<'_> {
    tape.first(tape.slot("round", round::WORDS))
}

/// Per brick: how many of its cells to probe, all or none.
fn choose() -> Tape {
    let tape = Tape::new();
    let bits = tape.row(tape.slot("bits", 2));
    let is_occupied = !(bits.int(0) | bits.int(1)).equals(0);
    let turn = Random::new(tape.row_number(), &[]).bits() >> 1;
    let is_due = ((turn + round(&tape).int(round::NUMBER)) % round(&tape).int(round::REVISIT)).equals(0);
    let cells = tape.row(tape.slot("seen", 1)).int(0) * BRICK;
    tape.row(tape.slot("counts", 1)).set_int(0, (is_occupied | is_due).select_int(cells, 0));
    tape
}

/// Per brick: enters it in the list, if it is probed.
fn list() -> Tape {
    let tape = Tape::new();
    let span = tape.row(tape.slot("spans", SPAN_WORDS));
    tape.guard(!span.int(1).equals(0));
    tape.row_at(tape.slot("chosen", 1), span.int(0) / BRICK).set_int(0, tape.row_number());
    tape
}

/// Notes the density that was `found` in cell `index`.
fn remember<'t>(tape: &'t Tape, index: Int<'t>, found: Real<'t>) {
    let (round, cell) = (round(tape), tape.row_at(tape.slot("densities", 1), index));
    let old = cell.real(0);
    let new = (old * round.real(round::DECAY)).max(found.min(round.real(round::THRESHOLD) * CEILING));
    cell.set_real(0, (found.is_finite() & old.ge(0.0)).select(new, old));
}

/// The densities of the cells whose bits share the word being computed.
fn word_of_densities(tape: &Tape) -> [Real<'_>; 32] {
    tape.row(tape.slot("densities", u32::BITS)).reals(0)
}

/// Per word of bits: adds up its cells.
fn sum() -> Tape {
    let tape = Tape::new();
    let (total, cells) =
        word_of_densities(&tape).iter().fold((tape.real(0.0), tape.int(0)), |(total, cells), density| {
            (total + density.max(0.0), cells + density.ge(0.0).to_int())
        });
    let sums = tape.first(tape.slot("sums", 2));
    sums.add_real(0, total);
    sums.add_int(1, cells);
    tape
}

/// Per word of bits: sets those of the cells above the threshold.
fn pack() -> Tape {
    let tape = Tape::new();
    let sums = tape.first(tape.slot("sums", 2));
    // Just below the mean, so that a field which is the same everywhere keeps all its cells despite rounding.
    let mean = 0.99 * sums.real(0) / sums.int(1).max(1).to_real();
    let threshold = round(&tape).real(round::THRESHOLD).min(mean);
    let word = (0..)
        .zip(word_of_densities(&tape))
        .fold(tape.int(0), |word, (bit, density)| word | density.ge(threshold).select_int(1u32 << bit, 0));
    tape.row(tape.slot("bits", 1)).set_int(0, word);
    tape
}
