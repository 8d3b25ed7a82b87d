//! Keeps an occupancy grid in step with a field, by probing the field's density.
//!
//! Each cell remembers the highest density found in it, fading with every probe. Cells are probed by the brick: every
//! brick with an occupied cell, which lets surfaces grow into their neighbours, and in turn a share of the others.

use hashfield_core::kernel::{Random, Real, Row, Tape};
use hashfield_core::op::{Count, Op, SPAN_WORDS, Scan, totals};
use hashfield_core::{Device, Program, Result, View};

use super::cells::BRICK;
use super::{OccupancyGrid, Triple};

/// The density of a cell that is never probed and never occupied.
const EXCLUDED: f32 = -1.0;

/// A cell remembers at most this multiple of the threshold, which bounds how long it outlives its contents.
const CEILING: f32 = 128.0;

/// The run-time values of one update.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Round {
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

/// The columns of a [`Round`].
mod round {
    pub const SEED: u32 = 0;
    pub const NUMBER: u32 = 1;
    pub const REVISIT: u32 = 2;
    pub const DECAY: u32 = 3;
    pub const THRESHOLD: u32 = 4;
    pub const WORDS: u32 = 5;
}

/// The memory of an occupancy grid, and the program that updates both.
pub(crate) struct Survey {
    device: Device,
    buffers: Buffers,
    program: Program,
}

struct Buffers {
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
    /// A survey of the `seen` cells of `grid`, given as a mask per brick.
    ///
    /// `density` records the field's density at a point, using the slots that `field` has views for.
    pub fn new(
        device: &Device,
        grid: &OccupancyGrid,
        seen: &[u64],
        density: impl for<'t> FnOnce(&'t Tape, Triple<'t>) -> Real<'t>,
        field: &[(&str, &View)],
    ) -> Result<Self> {
        let bricks = u64::from(grid.cells.bricks());
        let mut densities = vec![EXCLUDED; grid.cells.count() as usize];
        for (cells, mask) in densities.chunks_mut(BRICK as usize).zip(seen) {
            (0..cells.len()).filter(|cell| mask >> cell & 1 == 1).for_each(|cell| cells[cell] = 0.0);
        }
        let any_seen: Vec<u32> = seen.iter().map(|&mask| u32::from(mask != 0)).collect();
        let buffers = Buffers {
            round: device.zeros("an occupancy update", round::WORDS.into())?,
            densities: device.upload("the cells' densities", &densities)?,
            seen: device.upload("the seen bricks", &any_seen)?,
            counts: device.zeros("the bricks' probe counts", bricks)?,
            spans: device.zeros("the bricks' probes", bricks * u64::from(SPAN_WORDS))?,
            totals: device.zeros("the number of probes", totals::WORDS.into())?,
            chosen: device.zeros("the bricks to probe", bricks)?,
            sums: device.zeros("the mean density", 2)?,
        };
        let program = device.prepare(&buffers.ops(grid, density, field)?)?;
        Ok(Self { device: device.clone(), buffers, program })
    }

    /// Queues an update.
    pub fn update(&self, round: Round) -> Result<()> {
        self.device.write(&self.buffers.round, &[round])?;
        self.program.run()
    }

    /// The program of an update, which repeats the last round.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// What the survey remembers: an f32 per cell.
    pub fn densities(&self) -> &View {
        &self.buffers.densities
    }

    /// Takes over what another survey of the same cells remembered. Cells that are excluded here stay so. Waits.
    pub fn restore(&self, saved: &[f32], threshold: f32) -> Result<()> {
        let mut densities = self.device.read::<f32>(self.densities())?.wait()?;
        for (density, &saved) in densities.iter_mut().zip(saved) {
            if *density != EXCLUDED && saved.is_finite() {
                *density = saved.clamp(0.0, CEILING * threshold);
            }
        }
        self.device.write(self.densities(), &densities)
    }
}

impl Buffers {
    fn ops(
        &self,
        grid: &OccupancyGrid,
        density: impl for<'t> FnOnce(&'t Tape, Triple<'t>) -> Real<'t>,
        field: &[(&str, &View)],
    ) -> Result<Vec<Op>> {
        let own = [
            ("round", &self.round),
            ("densities", &self.densities),
            ("seen", &self.seen),
            ("counts", &self.counts),
            ("spans", &self.spans),
            ("chosen", &self.chosen),
            ("sums", &self.sums),
            ("bits", &grid.bits),
        ];
        let views = [own.as_slice(), field].concat();
        let rows = |tape: Tape, label, count| Op::rows(&tape.finish(label)?, count, &views);
        let [bricks, words] = [grid.cells.bricks(), grid.bits.words()].map(Count::fixed);
        let scan = Scan {
            count: bricks.clone(),
            counts: self.counts.clone(),
            room: grid.cells.count(),
            spans: self.spans.clone(),
            totals: self.totals.clone(),
        };
        let probes = Count::live(&self.totals, totals::SAMPLES, scan.room);
        let mut ops = vec![
            rows(choose(), "occupancy_choose", bricks.clone())?,
            Op::Scan(scan),
            rows(list(), "occupancy_list", bricks)?,
            rows(probe(grid, density), "occupancy_probe", probes)?,
            Op::Clear(self.sums.clone()),
            rows(sum(), "occupancy_mean", words.clone())?,
            rows(pack(), "occupancy_pack", words)?,
        ];
        ops.extend(grid.measure()?);
        Ok(ops)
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

/// Per cell of a listed brick, so that neighbouring rows read neighbouring parameters.
fn probe(grid: &OccupancyGrid, density: impl for<'t> FnOnce(&'t Tape, Triple<'t>) -> Real<'t>) -> Tape {
    let tape = Tape::new();
    tape.expect_coherent_rows();
    let (round, row) = (round(&tape), tape.row_number());
    let index = tape.row_at(tape.slot("chosen", 1), row / BRICK).int(0) * BRICK + row % BRICK;
    let mut random = Random::new(round.int(round::SEED), &[round.int(round::NUMBER), index]);
    let cube = grid.cells.cell(index);
    let found = density(&tape, cube.low.map(|low| low + cube.side * random.uniform()));

    let cell = tape.row_at(tape.slot("densities", 1), index);
    let old = cell.real(0);
    let new = (old * round.real(round::DECAY)).max(found.min(round.real(round::THRESHOLD) * CEILING));
    cell.set_real(0, (found.is_finite() & old.ge(0.0)).select(new, old));
    tape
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
