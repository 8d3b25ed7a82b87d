//! Marching through [grids](super::grid), along rays of any speed and in any number of steps.
//!
//! A ray is cut up as by a [`StepSchedule`](hashfield_core::op::StepSchedule). The intervals that may lie in a grid are
//! tested in *blocks* of 32, a row to a block:
//!
//! 1. `plan_rays` counts each ray's blocks, and a prefix sum gives `ray_spans`;
//! 2. `mark_blocks` leaves a bit for each interval whose middle is occupied, and a prefix sum gives `block_spans`;
//! 3. `emit_samples` turns the bits into samples.
//!
//! In nerfacc 0.5, steps that grow with a cone keep their length across each empty cell, so a block depends on those
//! before it. There, `walk_blocks` marks one block of every ray at a time, and notes where it started.

use hashfield::rays::Ray;
use hashfield_core::kernel::{Flag, Int, Real, Row, Tape};
use pyo3::prelude::*;

use super::grid::{Cell, Contraction, corners, length};
use super::{Kernel, Tensors, set_long};
use crate::error::Result;

const BLOCK: u32 = 32;

/// The most intervals on a ray: beyond it, an f32 cannot tell their numbers apart.
const MAX_INTERVALS: u32 = 1 << 24;

/// Where a walk that has left the grids stays. Its steps are still finite there.
const FARTHEST: f32 = 1e30;

/// The words of `settings`, after the resolution.
const STEP: u32 = 3;
const CONE: u32 = 4;
const LOG_GROWTH: u32 = 5;
const PLANES: u32 = 6;

/// The words of a row of `rays`: the origin and the direction, then these.
const NEAR: u32 = 6;
const FAR: u32 = 7;
const FIRST_INTERVAL: u32 = 8;
const LAST_EDGE: u32 = 9;
const WALKED_DISTANCE: u32 = 10;
const WALKED_BLOCKS: u32 = 11;
const RAY_WORDS: u32 = 12;

/// The words of a row of `blocks`: its ray, its bits, and the distance at which its walk started.
const BLOCK_WORDS: u32 = 3;

/// A ray's intervals: of equal length while that exceeds the cone's width, and growing with it from there on.
struct Schedule<'t> {
    near: Real<'t>,
    step: Real<'t>,
    /// With a cone: how many intervals have equal length, and the logarithm of each later one's growth.
    bend: Option<[Real<'t>; 2]>,
}

impl<'t> Schedule<'t> {
    fn new(tape: &'t Tape, near: Real<'t>, has_cone: bool) -> Self {
        let [step, cone, log_growth] = [STEP, CONE, LOG_GROWTH].map(|word| tape.settings().real(word));
        let equal = -(-(step / cone - near).max(0.0) / step).floor();
        Self { near, step, bend: has_cone.then_some([equal, log_growth]) }
    }

    fn edge(&self, index: Int<'t>) -> Real<'t> {
        let index = index.to_real();
        let Some([equal, log_growth]) = self.bend else { return self.near + index * self.step };
        (self.near + index.min(equal) * self.step) * ((index - equal).max(0.0) * log_growth).exp()
    }

    /// The interval that holds `distance`, up to rounding.
    fn index(&self, distance: Real<'t>) -> Int<'t> {
        let straight = (distance - self.near) / self.step;
        let Some([equal, log_growth]) = self.bend else { return straight.to_int() };
        let curved = equal + (distance / (self.near + equal * self.step)).ln() / log_growth;
        straight.le(equal).select(straight, curved).to_int()
    }
}

/// For each ray: `origins`, `directions`, `boxes` → `rays`, and `counts` of blocks. A ray with too many intervals gets a
/// count that no prefix sum has room for.
///
/// `has_planes` says which of `nears` and `fars`, with a row for each ray or one for all, stand in for their settings.
#[pyfunction]
pub fn plan_rays(levels: u32, contraction: u32, has_cone: bool, has_planes: [bool; 2]) -> Result<Kernel> {
    Kernel::trace("plan_rays", |tape| {
        let [origin, direction] = ["origins", "directions"].map(|name| tape.this(name, 3).reals::<3>(0));
        let [near, far] = [(0, "nears"), (1, "fars")]
            .map(|(end, name)| tape.either(has_planes[end], name, tape.row_number(), PLANES + end as u32));
        let boxes = (0..levels).map(|level| Ray::within(origin, direction, near, corners(tape, level)));
        let [enter, leave] = match Contraction::numbered(contraction) {
            Contraction::None => boxes.fold([f32::MAX, f32::MIN].map(|x| tape.real(x)), |[enter, leave], inside| {
                let hits = inside.near.le(inside.far);
                [hits.select(inside.near.min(enter), enter), hits.select(inside.far.max(leave), leave)]
            }),
            _ => [near, far],
        };
        let (leave, speed) = (leave.min(far), length(direction));
        let is_sound = (length(origin) + speed + near).is_finite() & !far.is_nan() & speed.gt(0.0) & enter.le(leave);

        let schedule = Schedule::new(tape, near, has_cone);
        let (first, last) = (schedule.index(enter).max(1) - 1, schedule.index(leave));
        let blocks = last.lt(MAX_INTERVALS).select_int((last + 3 - first) / BLOCK + 1, 1 << 31);
        tape.this("counts", 1).set_int(0, is_sound.select_int(blocks, 0));
        let row = tape.this("rays", RAY_WORDS);
        row.set_reals(0, [origin, direction].as_flattened());
        row.set_reals(NEAR, &[near, far]);
        row.set_int(FIRST_INTERVAL, first);
        row.set_real(LAST_EDGE, is_sound.select(schedule.edge(last + 1), near));
        row.set_real(WALKED_DISTANCE, near);
        row.set_int(WALKED_BLOCKS, 0);
    })
}

/// The ends of the intervals of the block being computed, which is on `ray`.
fn scheduled<'t>(tape: &'t Tape, ray: Int<'t>, has_cone: bool) -> Vec<[Real<'t>; 2]> {
    let row = tape.at("rays", RAY_WORDS, ray);
    let first = row.int(FIRST_INTERVAL) + (tape.row_number() - tape.at("ray_spans", 2, ray).int(0)) * BLOCK;
    let schedule = Schedule::new(tape, row.real(NEAR), has_cone);
    (0..BLOCK).map(|offset| [offset, offset + 1].map(|edge| schedule.edge(first + edge))).collect()
}

/// The cell of an interval's middle, and whether that makes it a sample.
fn test<'t>(
    tape: &'t Tape,
    ray: Row<'t>,
    [start, end]: [Real<'t>; 2],
    grids: (u32, Contraction),
) -> (Cell<'t>, Flag<'t>) {
    let middle = 0.5 * (start + end);
    let cell = Cell::new(tape, [0, 1, 2].map(|axis| ray.real(axis) + ray.real(3 + axis) * middle), grids.0, grids.1);
    let is_sample = cell.is_occupied() & middle.lt(ray.real(FAR));
    (cell, is_sample)
}

/// The ends of a block's intervals from `distance` on, whether each is a sample, and where the next block starts. After
/// one that is none, the next is the first of its length whose middle is past its cell. `known` bits save reading the grids.
fn walk<'t>(
    tape: &'t Tape,
    ray: Row<'t>,
    mut distance: Real<'t>,
    levels: u32,
    known: Option<Int<'t>>,
) -> (Vec<[Real<'t>; 2]>, Vec<Flag<'t>>, Real<'t>) {
    let within = |corners| Ray::within(ray.reals(0), ray.reals(3), tape.real(f32::MIN), corners);
    let boxes: Vec<_> = (0..levels).map(|level| within(corners(tape, level))).collect();
    let step = |bit: u32| {
        let (start, length) = (distance, (distance * tape.settings().real(CONE)).max(tape.settings().real(STEP)));
        let (end, middle) = (start + length, start + 0.5 * length);
        let (cell, is_sample) = test(tape, ray, [start, end], (levels, Contraction::None));
        let is_sample = known.map_or(is_sample, |bits| ((bits >> bit) & 1).equals(1));
        let exit = cell.exists.select(within(cell.corners(levels)).far, FARTHEST);
        let exit = boxes
            .iter()
            .fold(exit, |exit, next| (middle.lt(next.near) & next.near.le(next.far)).select(exit.min(next.near), exit));
        let skipped = (-((middle - exit) / length).floor()).max(1.0);
        distance = is_sample.select(end, start + skipped * length).min(FARTHEST);
        ([start, end], is_sample)
    };
    let (intervals, samples) = (0..BLOCK).map(step).unzip();
    (intervals, samples, distance)
}

/// Writes a block's row of `blocks` and of `counts`.
fn store_block<'t>([block, count]: [Row<'t>; 2], ray: Int<'t>, samples: &[Flag<'t>]) {
    let bits = samples.iter().zip(0u32..).map(|(is_sample, bit)| is_sample.to_int() << bit);
    block.set_int(0, ray);
    block.set_int(1, bits.fold(ray.constant(0), |all, bit| all | bit));
    count.set_int(0, samples.iter().fold(ray.constant(0), |sum, is_sample| sum + is_sample.to_int()));
}

/// For each block: `rays`, `ray_spans`, `boxes`, `occupied` → `blocks`, and `counts` of samples. Its ray is found in
/// `steps` steps.
#[pyfunction]
pub fn mark_blocks(levels: u32, contraction: u32, has_cone: bool, steps: u32) -> Result<Kernel> {
    Kernel::trace("mark_blocks", |tape| {
        let ray = tape.int(u32::MAX).partition_point(steps, |ray| {
            let span = tape.at("ray_spans", 2, ray);
            !tape.row_number().lt(span.int(0) + span.int(1))
        });
        let (row, grids) = (tape.at("rays", RAY_WORDS, ray), (levels, Contraction::numbered(contraction)));
        let samples = scheduled(tape, ray, has_cone).into_iter().map(|ends| test(tape, row, ends, grids).1);
        store_block([tape.this("blocks", BLOCK_WORDS), tape.this("counts", 1)], ray, &samples.collect::<Vec<_>>());
    })
}

/// For each ray: as `mark_blocks`, for its next block.
#[pyfunction]
pub fn walk_blocks(levels: u32) -> Result<Kernel> {
    Kernel::trace("walk_blocks", |tape| {
        let (ray, span) = (tape.this("rays", RAY_WORDS), tape.this("ray_spans", 2));
        let (start, done) = (ray.real(WALKED_DISTANCE), ray.int(WALKED_BLOCKS));
        tape.guard(done.lt(span.int(1)));
        let (_, samples, end) = walk(tape, ray, start, levels, None);
        let block = tape.at("blocks", BLOCK_WORDS, span.int(0) + done);
        store_block([block, tape.at("counts", 1, span.int(0) + done)], tape.row_number(), &samples);
        block.set_real(2, start);
        ray.set_real(WALKED_DISTANCE, end);
        ray.set_int(WALKED_BLOCKS, done + 1);
    })
}

/// For each block: `blocks`, `ray_spans`, `block_spans` → the `counts` that leave a ray its first `settings` samples.
#[pyfunction]
pub fn limit_blocks() -> Result<Kernel> {
    Kernel::trace("limit_blocks", |tape| {
        let first_block = tape.at("ray_spans", 2, tape.this("blocks", BLOCK_WORDS).int(0)).int(0);
        let (span, limit) = (tape.this("block_spans", 2), tape.settings().int(0));
        let before = span.int(0) - tape.at("block_spans", 2, first_block).int(0);
        tape.this("counts", 1).set_int(0, span.int(1).min(limit - before.min(limit)));
    })
}

/// For each block: `blocks`, `block_spans`, `rays`, `ray_spans` → its samples' int64 `indices`, `starts` and `ends`. If
/// the blocks were walked, through so many levels, it needs `boxes`.
#[pyfunction]
pub fn emit_samples(has_cone: bool, walked_levels: Option<u32>) -> Result<Kernel> {
    Kernel::trace("emit_samples", |tape| {
        let (marks, span) = (tape.this("blocks", BLOCK_WORDS), tape.this("block_spans", 2));
        tape.guard(!span.int(1).equals(0));
        let (ray, mut rank) = (marks.int(0), tape.int(0));
        let intervals = match walked_levels {
            Some(levels) => walk(tape, tape.at("rays", RAY_WORDS, ray), marks.real(2), levels, Some(marks.int(1))).0,
            None => scheduled(tape, ray, has_cone),
        };
        for (ends, bit) in intervals.into_iter().zip(0u32..) {
            let kept = (marks.int(1) >> bit) & 1;
            let place = (kept.equals(1) & rank.lt(span.int(1))).select_int(span.int(0) + rank, u32::MAX);
            set_long(tape.at("indices", 2, place), ray);
            tape.at("starts", 1, place).set_real(0, ends[0]);
            tape.at("ends", 1, place).set_real(0, ends[1]);
            rank = rank + kept;
        }
    })
}
