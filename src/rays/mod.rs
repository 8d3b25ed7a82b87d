//! The parts of volume rendering that do not depend on the field: rays, their samples, and where space is empty.
//!
//! Everything here is in grid space, where the first cascade is the unit cube.

mod cells;
mod occupancy;
mod packed;
mod survey;
mod visibility;

use hashfield_core::kernel::{Flag, Real, Tape};
use hashfield_core::op::RAY_WORDS;

pub(crate) use cells::Cells;
pub(crate) use occupancy::OccupancyGrid;
pub(crate) use packed::{Packed, Sample, Sizes};
pub(crate) use survey::{Round, Survey};
pub(crate) use visibility::seen_cells;

/// A point or a direction on a tape.
pub(crate) type Triple<'t> = [Real<'t>; 3];

/// Stands in for a direction's zero component, so that a ray along a face of a box gives no 0/0.
const TINY: f32 = 1e-12;

/// A ray on a tape: a row of the slot `rays`.
#[derive(Clone, Copy)]
pub(crate) struct Ray<'t> {
    pub origin: Triple<'t>,
    /// Of unit length.
    pub direction: Triple<'t>,
    pub near: Real<'t>,
    /// A ray whose `far` is not beyond its `near` has no samples.
    pub far: Real<'t>,
}

impl<'t> Ray<'t> {
    /// The part of a half-line that is inside the box from `low` to `high`, and at least `near` from its origin.
    /// There is none if some `low` exceeds its `high`.
    pub fn within(origin: Triple<'t>, direction: Triple<'t>, near: Real<'t>, [low, high]: [Triple<'t>; 2]) -> Self {
        let whole = Self { origin, direction, near, far: near.constant(f32::MAX) };
        (0..3).fold(whole, |ray, axis| {
            let backward = direction[axis].lt(0.0);
            let speed = direction[axis].abs().max(TINY);
            let [below, above] = [low[axis] - origin[axis], high[axis] - origin[axis]];
            let near = ray.near.max(backward.select(-above, below) / speed);
            let far = ray.far.min(backward.select(-below, above) / speed);
            Self { near, far, ..ray }
        })
    }

    /// Shifts the ray's [`Lattice`](hashfield_core::op::Lattice) so that its first sample lies `phase`, from 0 to 1, of
    /// an interval beyond `near`, and its last anywhere before `far`.
    pub fn phased(self, phase: Real<'t>, step: Real<'t>, cone: Real<'t>) -> Self {
        let interval = |distance: Real<'t>| step.max(cone * distance);
        let near = (self.near + (phase - 0.5) * interval(self.near)).max(0.0);
        Self { near, far: self.far + 0.5 * interval(self.far), ..self }
    }

    /// The same ray where `wanted` holds, and one without samples elsewhere.
    pub fn only_if(self, wanted: Flag<'t>) -> Self {
        Self { far: wanted.select(self.far, -1.0), ..self }
    }

    /// Writes the ray to the row being computed.
    pub fn store(self, tape: &'t Tape) {
        let words = [self.origin.as_slice(), &self.direction, &[self.near, self.far]].concat();
        tape.row(tape.slot("rays", RAY_WORDS)).set_reals(0, &words);
    }
}

pub(crate) fn dot<'t>(a: Triple<'t>, b: Triple<'t>) -> Real<'t> {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// A vector's length, which has a slope even at zero.
pub(crate) fn length(vector: Triple<'_>) -> Real<'_> {
    (dot(vector, vector) + 1e-8).sqrt()
}

pub(crate) fn unit(vector: Triple<'_>) -> Triple<'_> {
    vector.map(|x| x / length(vector))
}
