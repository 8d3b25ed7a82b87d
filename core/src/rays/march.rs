//! Samplers that keep to the occupied cells of a grid.

use crate::graph::Array;
use crate::kernel::{Flag, Int, Real};
use crate::op::{Count, MAX_CHANNELS, March, Op, Render, Sampling, totals};
use crate::{Error, Result};

use super::faults::Fault;
use super::geometry::TINY;
use super::strata::{checked_count, interval, stratum};
use super::sums::Recurrence;
use super::{Cells, OccupancyGrid, Ray, Rays, Sample, Samples};

/// A ray that spends less than this share of a cell's side in it only grazes the cell.
const SLIVER: f32 = 1e-3;

/// The most samples in a cell. A ray's are counted in an f32, which this keeps exact.
const MAX_IN_CELL: u32 = 256;

/// The lengths of a ray's intervals.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Steps {
    length: f32,
    cone: f32,
}

impl Steps {
    /// All of this length.
    pub fn new(length: f32) -> Self {
        Self { length, cone: 0.0 }
    }

    /// Once that is longer, an interval is this share of its distance from the ray's origin, from 0 to 1. Intervals then
    /// keep pace with the cells of the outer cascades.
    pub fn cone(self, cone: f32) -> Self {
        Self { cone, ..self }
    }

    /// How many of them any ray needs, at most, to cross all `cells`. Marching allows 8192.
    pub fn to_cross(self, cells: Cells) -> u32 {
        cells.schedule(self.length, self.cone).max_steps
    }
}

impl Rays {
    /// Steps along each ray from where it enters `grid`, and lists the intervals whose middles are in occupied cells.
    ///
    /// Rays that find no `room` are dropped whole, last first. They are [counted](Samples::counts), and
    /// [`check`](Self::check) reports them.
    ///
    /// # Errors
    /// If `room` is 0, or the steps are impossible or more than 8192 to cross the grid.
    pub fn march(&self, grid: &OccupancyGrid, steps: Steps, room: usize) -> Result<Samples> {
        let sampling = self.sampling(grid, steps)?;
        let samples = self.unfilled(room, sampling.schedule.max_steps)?;
        let Samples { spans, intervals, totals, .. } = samples.clone();
        self.queue.push(Op::March(March { sampling, spans, samples: intervals, totals }))?;
        samples.reporting(Fault::Room)
    }

    /// The [sums](super::Blend::sums) of a [`march`](Self::march), a [`map`](Samples::map) and a
    /// [`composite`](Samples::composite), with no samples in memory and none computed past the cutoff. It has no
    /// gradient.
    ///
    /// # Errors
    /// As those three.
    pub fn render(
        &self,
        name: &'static str,
        grid: &OccupancyGrid,
        steps: Steps,
        cutoff: f32,
        field: impl for<'t> FnOnce(Sample<'t>) -> Vec<Real<'t>>,
    ) -> Result<Array> {
        let kernel = self.queue.kernel();
        let argument = |index: u32| kernel.tape.argument(index);
        let [position, direction] = [[0, 1, 2], [3, 4, 5]].map(|indices| indices.map(argument));
        let mut values = field(Sample::new(position, direction, argument(6), argument(7)));
        // The field cannot write, so a NaN thickness is carried out in a channel of its own: any weight times NaN is NaN.
        let is_checked = self.is_checked && (1..=MAX_CHANNELS as usize).contains(&values.len());
        if is_checked {
            values.push(values[0].is_nan().select(values[0], 0.0));
        }
        kernel.tape.set_results(&values);
        let sums = self.results(&self.count, values.len())?;
        let (sampling, field) = (self.sampling(grid, steps)?, kernel.call(name)?);
        self.queue.push(Op::Render(Render { sampling, field, cutoff, blends: sums.view().clone() }))?;
        if !is_checked {
            return Ok(sums);
        }
        let kernel = self.queue.kernel();
        let mut row = kernel.read(&[&sums]);
        row.pop().into_iter().for_each(|carrier| self.report(&kernel, Fault::Rendered, carrier.is_nan()));
        kernel.write("render_check", self.count.clone(), &row)
    }

    fn sampling(&self, grid: &OccupancyGrid, steps: Steps) -> Result<Sampling> {
        let rays = if self.is_aimed { self.clone() } else { self.entering(grid.cells, steps)? };
        let schedule = grid.cells.schedule(steps.length, steps.cone);
        Ok(Sampling { count: rays.count, rays: rays.array.view().clone(), schedule, occupancy: grid.occupancy() })
    }

    /// These rays, each starting where its first interval does.
    fn entering(&self, cells: Cells, steps: Steps) -> Result<Self> {
        let kernel = self.queue.kernel();
        let [length, cone] = kernel.numbers(&[steps.length, steps.cone].map(f32::to_bits))?.reals(0);
        let ray = self.load(&kernel, None);
        let inside = in_cascade(ray, cells.cascades - 1);
        let step = length.max(cone * inside.near);
        let near = match self.jitter(&kernel, kernel.tape.row_number(), kernel.tape.int(0)) {
            // From a step outside, so that space just inside is as likely to be sampled as any.
            Some(phase) => ray.near.max(inside.near - step) + phase * step,
            None => inside.near,
        };
        let entering = Ray { near, far: ray.far.min(inside.far + length.max(cone * inside.far)), ..ray };
        self.replaced(&kernel, "rays_enter", entering.only_if(inside.has_length()))
    }

    /// Cuts the part of each ray in each occupied cell into `count` intervals.
    ///
    /// Rays that find no `room` are dropped whole, last first. They are [counted](Samples::counts), and
    /// [`check`](Self::check) reports them. While it runs, it takes 8 bytes for each ray and layer of cells.
    ///
    /// # Errors
    /// If `room` is 0, or `count` is not from 1 to 256.
    pub fn in_cells(&self, grid: &OccupancyGrid, count: usize, room: usize) -> Result<Samples> {
        let (each, layers) =
            (checked_count(count, MAX_IN_CELL)?, grid.cells.resolution * (2 * grid.cells.cascades - 1));
        let rows = |each: u32| match u64::from(self.count.capacity) * u64::from(layers * each) {
            rows @ ..0x8000_0000 => Ok(Count::fixed(rows as u32)),
            _ => Err(Error::invalid(format!("{} rays are too many for {count} samples in each cell", self.len()))),
        };
        let (all_layers, all_samples) = (rows(1)?, rows(each)?);
        let samples = self.unfilled(room, 3 * layers * each)?;

        let kernel = self.queue.kernel();
        let (row, number) = (kernel.tape.row_number(), kernel.numbers(&[each])?.int(0));
        let pieces = pieces(grid, self.load(&kernel, Some(row / layers)), row % layers);
        let wanted = pieces.iter().fold(row.constant(0), |sum, (_, is_used)| sum + is_used.select_int(number, 0));
        let counts = kernel.write("cells_count", all_layers, &[wanted.to_real()])?;

        let kernel = self.queue.kernel();
        let span = [kernel.tape.row_number() * layers, kernel.tape.int(layers)];
        let spans = kernel.write_ints("cells_layers", self.count.clone(), &span)?;
        let before = self.results(&Count::fixed(counts.rows() as u32), 1)?;
        let totals = Recurrence::SUM.run(self, self.count.clone(), &spans, &counts, Some(&before))?;
        let samples = samples.allocate_reals(self.count.clone(), &totals)?.reporting(Fault::Room)?;

        let kernel = self.queue.kernel();
        let (row, number) = (kernel.tape.row_number(), kernel.numbers(&[each])?.int(0));
        let (layer, own) = (row / number, row % number);
        let (ray, wanted) = (layer / layers, kernel.read_at(&counts, layer)[0].to_int());
        let span = samples.span(&kernel, Some(ray));
        kernel.tape.guard(!wanted.equals(0) & !span.count.equals(0));
        let phase = self.jitter(&kernel, ray, kernel.tape.int(0)).unwrap_or(kernel.tape.real(0.5));
        let first = span.start + kernel.read_at(&before, layer)[0].to_int();
        let mut next = own;
        for ([start, end], is_used) in self::pieces(grid, self.load(&kernel, Some(ray)), layer % layers) {
            let edges = [own, own + 1].map(|edge| (start + stratum(edge, number, phase) * (end - start)).min(end));
            // A store past the end does nothing.
            samples.store(
                &kernel,
                (is_used & next.lt(wanted)).select_int(first + next, u32::MAX),
                ray,
                interval(edges),
            );
            next = next + is_used.select_int(number, 0);
        }
        kernel.run("cells_list", all_samples).map(|()| samples)
    }
}

impl Samples {
    /// Has [`Rays::check`] report `fault` if they wanted more room than they have.
    pub(super) fn reporting(self, fault: Fault) -> Result<Self> {
        if self.rays.is_checked {
            let kernel = self.kernel();
            let sums = kernel.first("totals", &self.totals);
            self.rays.report(&kernel, fault, sums.int(totals::SAMPLES).lt(sums.int(totals::WANTED)));
            kernel.run("room_check", Count::fixed(1))?;
        }
        Ok(self)
    }
}

/// The part of a ray inside a cascade's cube.
fn in_cascade(ray: Ray<'_>, cascade: u32) -> Ray<'_> {
    ray.clipped([-0.5, 0.5].map(|half| [ray.near.constant(0.5 + half * (1 << cascade) as f32); 3]))
}

/// The parts of a ray in the cells of one layer, and whether each is to be sampled.
///
/// A ray passes inwards through the cascades and out again. Within each of those stretches, layers are counted across
/// the axis that it moves fastest along. It then crosses at most one face on each other axis, so three cells in all.
fn pieces<'t>(grid: &OccupancyGrid, ray: Ray<'t>, layer: Int<'t>) -> [([Real<'t>; 2], Flag<'t>); 3] {
    let Cells { resolution, cascades } = grid.cells;
    let (mut entries, mut exits, mut end) = (Vec::new(), Vec::new(), ray.far.max(0.0));
    for inside in (0..cascades).rev().map(|cascade| in_cascade(ray, cascade)) {
        entries.push(inside.has_length().select(inside.near, end));
        end = inside.has_length().select(inside.far, end);
        exits.insert(0, end);
    }
    let (stretch, cuts) = (layer / resolution, [entries, exits].concat());
    let cut =
        |index: Int<'t>| (0u32..).zip(&cuts).fold(cuts[0], |found, (at, &cut)| index.equals(at).select(cut, found));
    let cascade = stretch.max(cascades - 1) - stretch.min(cascades - 1);
    let side = (1 << cascade).to_real() / resolution as f32;

    // In cells, with each axis turned so that the ray moves up it.
    let speed = ray.direction.map(|x| x.abs().max(TINY) / side);
    let origin = [0, 1, 2].map(|axis| {
        let offset = (ray.origin[axis] - 0.5) / side;
        ray.direction[axis].lt(0.0).select(-offset, offset) + (resolution / 2) as f32
    });
    let is_x = speed[0].ge(speed[1].max(speed[2]));
    let is_y = !is_x & speed[1].ge(speed[2]);
    let turned =
        |[x, y, z]: [Real<'t>; 3]| [is_x.select(x, is_y.select(y, z)), is_x.select(y, x), (is_x | is_y).select(z, y)];
    let (speed, origin) = (turned(speed), turned(origin));
    let reaches = |axis: usize, face: Real<'t>| (face - origin[axis]) / speed[axis];

    let [start, end] =
        [0, 1u32].map(|face| reaches(0, (layer % resolution + face).to_real()).clamp(cut(stretch), cut(stretch + 1)));
    let [a, b] = [1, 2].map(|axis| reaches(axis, (origin[axis] + speed[axis] * start).floor() + 1.0).clamp(start, end));
    [[start, a.min(b)], [a.min(b), a.max(b)], [a.max(b), end]]
        .map(|[from, to]| ([from, to], (to - from).gt(SLIVER * side) & grid.is_occupied(ray.at(0.5 * (from + to)))))
}
