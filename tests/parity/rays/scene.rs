//! Occupied cells, and a pool of rays whose samples no rounding can change.

use hashfield_core::op::{Occupancy, Sampling, StepSchedule};

use crate::harness::{Bench, Rows};
use crate::hostile::{HOSTILE, victims};
use crate::reference::march::{Cells, Ray, Sample, Steps, march};
use crate::support::{Outcome, Rng};

pub struct Scene {
    pub steps: Steps,
    pub cells: Cells,
    /// The cells, as a device stores them.
    pub bits: Vec<u32>,
    pub rays: Vec<Ray>,
    pub samples: Vec<Vec<Sample>>,
}

impl Scene {
    /// Keeps the first `pool` rays of `draw` that stay clear of every boundary that matters.
    pub fn new(steps: Steps, cells: Cells, pool: usize, draw: impl Fn(&mut Rng) -> Ray) -> Self {
        let rng = &mut Rng::new(7);
        let clear = (0..100 * pool).map(|_| draw(rng)).filter_map(|ray| Some((ray, march(&ray, steps, &cells)?)));
        let (rays, samples): (Vec<_>, _) = clear.take(pool).unzip();
        assert_eq!(rays.len(), pool, "too few rays keep clear of the cells' boundaries");
        Self { steps, bits: cells.words(), cells, rays, samples }
    }

    pub fn sampling(&self, bench: &Bench, rows: Rows, rays: &[u32]) -> Outcome<Sampling> {
        let Steps { step, cone, most } = self.steps;
        Ok(Sampling {
            count: rows.count(bench)?,
            rays: bench.buffer("rays", 8, rays)?.view,
            schedule: StepSchedule { step, cone, max_steps: most },
            occupancy: Occupancy {
                bits: bench.buffer("bits", 2, &self.bits)?.view,
                resolution: self.cells.resolution as u32,
                cascades: self.cells.cascades as u32,
            },
        })
    }

    /// `rays` rays, the victims having each hostile value in each word, and then no direction at all.
    pub fn spoilt(&self, rays: usize) -> Vec<u32> {
        let mut words = Rows::fixed(rays).cycle(8, &self.rays);
        for (turn, ray) in victims(rays).enumerate() {
            match HOSTILE.get(turn / 8 % (HOSTILE.len() + 1)) {
                Some(value) => words[8 * ray + turn % 8] = value.to_bits(),
                None => words[8 * ray + 3..][..3].fill(0),
            }
        }
        words
    }
}

/// A ball with holes, a slab, and specks: bricks that are empty, full and mixed, in every cascade.
pub fn clutter(resolution: usize, cascades: usize) -> Cells {
    let rng = &mut Rng::new(8);
    Cells::new(resolution, cascades, |[x, y, z]| {
        let in_ball = (x - 0.4).powi(2) + (y - 0.6).powi(2) + (z - 0.7).powi(2) < 0.1;
        let speck = rng.below(if x + 2.0 * y > 2.5 { 8 } else { 300 }) == 0;
        (in_ball || (-0.9..0.1).contains(&z)) != speck
    })
}

/// Mostly rays from all around towards the unit cube; also from inside it, looking away, and with odd limits.
pub fn any_ray(rng: &mut Rng) -> Ray {
    let target = [(); 3].map(|()| rng.uniform(0.0, 1.0));
    let vector = [(); 3].map(|()| rng.normal());
    let length = vector.iter().map(|v| v * v).sum::<f32>().sqrt();
    let direction @ [dx, dy, dz] = vector.map(|v| v / length);
    let (away, near, far) = match rng.below(12) {
        0 | 1 => (0.0, 0.0, 100.0),
        2 => (-2.0, 0.0, 100.0),
        3 => (1.0, 0.9, rng.uniform(0.8, 1.3)),
        4 => (1.5, rng.uniform(0.0, 2.0), 1e30),
        _ => (rng.uniform(0.5, 2.5), rng.uniform(0.0, 0.2), rng.uniform(3.0, 9.0)),
    };
    let [x, y, z] = [0, 1, 2].map(|axis| target[axis] - away * direction[axis]);
    [x, y, z, dx, dy, dz, near, far]
}

/// Along an axis: from a face of the unit cube, in the planes between cells, or leaning by next to nothing.
pub fn axis_ray(rng: &mut Rng) -> Ray {
    let (axis, forward) = (rng.below(3) as usize, rng.below(2) as f32);
    let mut ray = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 100.0];
    for other in 0..3 {
        (ray[other], ray[3 + other]) = match rng.below(5) {
            0 => (rng.below(9) as f32 / 8.0, 0.0),
            1 => (rng.below(9) as f32 / 4.0 - 0.5, -0.0),
            2 => (rng.uniform(0.0, 1.0), -1e-16),
            3 => (rng.uniform(0.0, 1.0), 1e-41),
            _ => (rng.uniform(0.0, 1.0), 0.0),
        };
    }
    ray[3 + axis] = 2.0 * forward - 1.0;
    ray[axis] = 1.0 - forward - ray[3 + axis] * rng.below(2) as f32;
    ray
}
