//! Finds the occupied intervals of rays.
//!
//! A ray is examined in stretches of 64 intervals: one vector looks at the ends of its eight runs of eight, and only
//! runs that may hold something get a vector of their own. Each coordinate is monotonic along a ray, rounding included,
//! so a run stays in the box that its ends span, and skipping never changes the result.

use hashfield_core::op::{March, RAY_WORDS, SAMPLE_WORDS, Sampling, StepSchedule};
use hashfield_core::{Error, Result};

use crate::simd::{Isa, Lanes, WIDTH, array, ones};
use crate::{memory, pool, scan};

/// The fewest rays in a task.
const GRAIN: usize = 64;

const STRETCH: u32 = u64::BITS;

pub type RayWords = [u32; RAY_WORDS as usize];

/// `(1 + cone)ⁱ` for each edge of a step schedule, or just for the first if intervals do not grow.
pub fn growth(schedule: &StepSchedule) -> Vec<f32> {
    let last = if schedule.cone == 0.0 { 0 } else { schedule.max_steps };
    let ratio = 1.0 + f64::from(schedule.cone);
    let powers = std::iter::successors(Some(1.0), |power| Some(power * ratio));
    powers.take(last as usize + 1).map(|power| power as f32).collect()
}

/// What all rays march through.
pub struct Space<'a> {
    schedule: StepSchedule,
    growth: &'a [f32],
    bricks: &'a [[u32; 2]],
    resolution: u32,
    cascades: u32,
}

/// A ray, and how far along it the search is.
pub struct Ray {
    pub origin: [f32; 3],
    pub direction: [f32; 3],
    near: f32,
    /// How many intervals are of equal length.
    even: u32,
    /// How many exist.
    intervals: u32,
    /// Where the next stretch starts.
    examined: u32,
    /// The occupied intervals of the last stretch that have not been handed out.
    found: u64,
}

/// Where eight points are.
struct Places<I: Isa> {
    /// From the centre.
    offset: [Lanes<I>; 3],
    /// The number of cascades for a point outside all.
    cascade: Lanes<I>,
    cell: [Lanes<I>; 3],
    /// The two words of the brick, zero outside.
    brick: [Lanes<I>; 2],
}

impl<'a> Space<'a> {
    pub fn new(sampling: &Sampling, growth: &'a [f32], bits: &'a [u32]) -> Self {
        let (resolution, cascades) = (sampling.occupancy.resolution, sampling.occupancy.cascades);
        Self { schedule: sampling.schedule, growth, bricks: bits.as_chunks().0, resolution, cascades }
    }

    pub fn ray(&self, words: &RayWords) -> Ray {
        let reals @ [x, y, z, u, v, w, near, far] = words.map(f32::from_bits);
        let StepSchedule { step, cone, max_steps } = self.schedule;
        let even = match cone {
            0.0 => max_steps,
            _ => (((step / cone - near).max(0.0) / step).ceil() as u32).min(max_steps),
        };
        let (origin, direction) = ([x, y, z], [u, v, w]);
        let mut ray = Ray { origin, direction, near, even, intervals: 0, examined: 0, found: 0 };
        if reals.iter().all(|real| real.is_finite()) {
            for bit in (0..=max_steps.ilog2()).rev() {
                let more = (ray.intervals | 1 << bit).min(max_steps);
                let exists = self.edge(&ray, more) <= far;
                ray.intervals = std::hint::select_unpredictable(exists, more, ray.intervals);
            }
        }
        ray
    }

    fn edge(&self, ray: &Ray, index: u32) -> f32 {
        let even = index.min(ray.even);
        (ray.near + even as f32 * self.schedule.step) * self.growth[(index - even) as usize]
    }

    /// The distance to an interval's middle, and its length.
    pub fn interval(&self, ray: &Ray, index: u32) -> [f32; 2] {
        let start = self.edge(ray, index);
        let length = if index < ray.even { self.schedule.step } else { start * self.schedule.cone };
        [start + 0.5 * length, length]
    }

    /// The same middles, for eight intervals. Those past the ray's end count as its last.
    #[inline(always)]
    fn middles<I: Isa>(&self, isa: I, ray: &Ray, index: Lanes<I>) -> Lanes<I> {
        let StepSchedule { step, cone, .. } = self.schedule;
        let index = index.int_min(ray.intervals - 1);
        let even = index.int_min(ray.even);
        let start = even.signed_to_real() * step + ray.near;
        if ray.intervals <= ray.even {
            return start + 0.5 * step;
        }
        let start = start * index.int_sub(even).map(|power| self.growth[power as usize].to_bits());
        start + index.int_lt(isa.int(ray.even)).select(step, start * cone) * 0.5
    }

    #[inline(always)]
    fn places<I: Isa>(&self, isa: I, ray: &Ray, index: Lanes<I>) -> Places<I> {
        let middle = self.middles(isa, ray, index);
        let offset: [_; 3] = array(
            #[inline(always)]
            |axis| middle.mul_add(ray.direction[axis], ray.origin[axis]) - 0.5,
        );
        // The cascade is in the exponent of the largest offset. Infinity and NaN have the highest.
        let reach = offset[0].abs().int_max(offset[1].abs()).int_max(offset[2].abs());
        let cascade = (reach >> 23).int_max(125).int_sub(125).int_min(self.cascades);
        let inverse_side = isa.int(127).int_sub(cascade) << 23;
        let cell: [_; 3] = array(
            #[inline(always)]
            |axis| {
                let cell = offset[axis].mul_add(inverse_side, 0.5) * self.resolution as f32;
                cell.truncate().int_min(self.resolution - 1)
            },
        );
        let mut brick = cascade.int_min(self.cascades - 1);
        for axis in [2, 1, 0] {
            brick = brick.int_mul(self.resolution / 4).int_add(cell[axis] >> 2);
        }
        let brick = brick.words();
        let [low, high] = isa.load_rows(array(|lane| &self.bricks[brick[lane] as usize]));
        let inside = !cascade.int_eq(self.cascades);
        Places { offset, cascade, cell, brick: [low & inside, high & inside] }
    }

    /// A bit for each run that may have an occupied interval, given where the runs start and end.
    #[inline(always)]
    fn doubtful<I: Isa>(&self, isa: I, from: &Places<I>, to: &Places<I>) -> u8 {
        let inner_half_side = from.cascade.int_add(125) << 23;
        let mut avoids_inner = from.cascade.int_eq(0);
        let mut bricks_apart = isa.int(0);
        for axis in 0..3 {
            let (a, b) = (from.offset[axis], to.offset[axis]);
            avoids_inner = avoids_inner | inner_half_side.le(a.min(b).max(a.max(b).neg()));
            let (a, b) = (from.cell[axis] >> 2, to.cell[axis] >> 2);
            bricks_apart = bricks_apart.int_add(a.int_max(b).int_sub(a.int_min(b)));
        }
        let no_other_brick = (bricks_apart >> 1).int_eq(0) | from.cascade.int_eq(self.cascades);
        let empty = (from.brick[0] | from.brick[1] | to.brick[0] | to.brick[1]).int_eq(0);
        !(from.cascade.int_eq(to.cascade) & avoids_inner & no_other_brick & empty).bits()
    }

    /// A bit for each occupied interval of the run from `first` on.
    #[inline(always)]
    fn run<I: Isa>(&self, isa: I, ray: &Ray, first: u32) -> u8 {
        let indices = isa.count_from(first);
        let Places { cell: [x, y, z], brick: [low, high], .. } = self.places(isa, ray, indices);
        let word = (z & 2).int_eq(0).select(low, high);
        let bit = (word >> ((x & 3) | ((y & 3) << 2) | ((z & 1) << 4))) & 1;
        (bit.int_eq(1) & indices.int_lt(isa.int(ray.intervals))).bits()
    }

    /// The same for a stretch.
    #[inline(always)]
    fn stretch<I: Isa>(&self, isa: I, ray: &Ray, first: u32) -> u64 {
        let starts = (isa.count_from(0) << 3).int_add(first);
        let (from, to) = (self.places(isa, ray, starts), self.places(isa, ray, starts.int_add(7)));
        let existing = starts.int_lt(isa.int(ray.intervals)).bits();
        let mut found = 0;
        for run in ones((self.doubtful(isa, &from, &to) & existing).into()) {
            found |= u64::from(self.run(isa, ray, first + (run * WIDTH) as u32)) << (run * WIDTH);
        }
        found
    }

    /// Whether the ray has another occupied interval.
    #[inline]
    pub fn has_next<I: Isa>(&self, isa: I, ray: &mut Ray) -> bool {
        if ray.found == 0 {
            isa.enable(
                #[inline(always)]
                || {
                    while ray.found == 0 && ray.examined < ray.intervals {
                        ray.found = self.stretch(isa, ray, ray.examined);
                        ray.examined += STRETCH;
                    }
                },
            );
        }
        ray.found != 0
    }

    /// The ray's next occupied interval.
    #[inline]
    pub fn next<I: Isa>(&self, isa: I, ray: &mut Ray) -> Option<u32> {
        let index = self.has_next(isa, ray).then_some(ray.found.trailing_zeros())?;
        ray.found &= ray.found - 1;
        Some(ray.examined - STRETCH + index)
    }
}

pub fn run<I: Isa>(isa: I, op: &March, growth: &[f32]) -> Result<()> {
    let count = memory::live(&op.sampling.count);
    let (rays, bits) = (memory::read(&op.sampling.rays), memory::read(&op.sampling.occupancy.bits));
    let (mut spans, mut samples) = (memory::write(&op.spans), memory::write(&op.samples));
    let (rays, spans) = (&rays.as_chunks().0[..count], &mut spans.as_chunks_mut().0[..count]);
    let samples = samples.as_chunks_mut::<{ SAMPLE_WORDS as usize }>().0;
    let (space, room) = (Space::new(&op.sampling, growth, &bits), samples.len());

    let share = pool::share(count, GRAIN);
    let mut lists = vec![Ok(Vec::new()); count.div_ceil(share)];
    let tasks = rays.chunks(share).zip(spans.chunks_mut(share)).zip(&mut lists);
    pool::each(tasks, |((rays, spans), list)| *list = search(isa, &space, rays, spans, room));
    let lists = lists.into_iter().collect::<Result<Vec<_>>>()?;
    scan::allocate(spans, room as u32, &mut memory::write(&op.totals));

    // Rays that do not fit come last, and have no samples.
    let owners = (0..).zip(&*spans).flat_map(|(ray, span)| std::iter::repeat_n(ray, span[1] as usize));
    for ((sample, ray), [middle, length]) in samples.iter_mut().zip(owners).zip(lists.iter().flatten()) {
        *sample = [middle.to_bits(), length.to_bits(), ray];
    }
    Ok(())
}

/// Counts each ray's samples into its span, and lists the first `room` of them all.
fn search<I: Isa>(
    isa: I,
    space: &Space,
    rays: &[RayWords],
    spans: &mut [[u32; 2]],
    room: usize,
) -> Result<Vec<[f32; 2]>> {
    let mut list = Vec::new();
    for (words, [_, count]) in rays.iter().zip(spans) {
        let mut ray = space.ray(words);
        let most = (ray.intervals as usize).min(room - list.len());
        list.try_reserve(most).map_err(|_| Error::out_of_memory("march", 8 * (list.len() + most) as u64))?;
        *count = 0;
        while let Some(index) = space.next(isa, &mut ray) {
            *count += 1;
            if list.len() < room {
                list.push(space.interval(&ray, index));
            }
        }
    }
    Ok(list)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::Portable;

    /// Rays start on a coarse grid and often run along its planes, so samples fall exactly on every kind of boundary.
    #[test]
    fn skipping_loses_no_interval() {
        let mut state = 1u64;
        let mut below = |bound: u32| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as u32 % bound
        };
        let mut samples = 0;
        for (resolution, cascades, step, cone) in
            [(4, 3, 0.25, 0.0), (12, 3, 0.0625, 0.0), (16, 4, 0.03125, 0.02), (32, 2, 0.0078125, 0.0)]
        {
            let bricks: Vec<_> = (0..(resolution / 4u32).pow(3) * cascades)
                .map(|_| [0; 2].map(|_| if below(5) == 0 { below(u32::MAX) } else { 0 }))
                .collect();
            let schedule = StepSchedule { step, cone, max_steps: 500 };
            let space = Space { schedule, growth: &growth(&schedule), bricks: &bricks, resolution, cascades };
            for _ in 0..2000 {
                let [x, y, z] = [0; 3].map(|_| below(33) as f32 / 8.0 - 1.5);
                let [u, v, w] = [0; 3].map(|_| below(5) as f32 / 2.0 - 1.0);
                let mut ray = space.ray(&[x, y, z, u, v, w, -0.5 * step, 6.0].map(f32::to_bits));
                let all: Vec<_> = (0..ray.intervals)
                    .step_by(WIDTH)
                    .flat_map(|first| {
                        ones(space.run(Portable, &ray, first).into()).map(move |lane| first + lane as u32)
                    })
                    .collect();
                let found: Vec<_> = std::iter::from_fn(|| space.next(Portable, &mut ray)).collect();
                assert_eq!(found, all, "from {:?} along {:?}", ray.origin, ray.direction);
                samples += found.len();
            }
        }
        assert!(samples > 10_000, "only {samples} samples were compared");
    }
}
