//! Rays, samples and points as a kernel sees them.

use crate::kernel::{Flag, Int, Real, Row, Thread};

/// A point or a direction in a kernel.
pub type Triple<'t> = [Real<'t>; 3];

/// Stands in for a direction's zero component, so that a ray along a face of a box gives no 0/0.
pub(super) const TINY: f32 = 1e-12;

/// One ray, as a closure sees it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Ray<'t> {
    /// Where distances are measured from.
    pub origin: Triple<'t>,
    /// Of unit length.
    pub direction: Triple<'t>,
    /// Where its samples may start.
    pub near: Real<'t>,
    /// Where they must end. A ray whose `far` is not beyond its `near` has none.
    pub far: Real<'t>,
}

impl<'t> Ray<'t> {
    /// The whole half-line from `origin`. `direction` is of unit length.
    pub fn new(origin: Triple<'t>, direction: Triple<'t>) -> Self {
        Self { origin, direction, near: origin[0].constant(0.0), far: origin[0].constant(f32::MAX) }
    }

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

    /// The point at a distance.
    pub fn at(self, distance: Real<'t>) -> Triple<'t> {
        [0, 1, 2].map(|axis| self.origin[axis] + self.direction[axis] * distance)
    }

    /// The same ray where `wanted` holds, and one without samples elsewhere.
    pub fn only_if(self, wanted: Flag<'t>) -> Self {
        Self { far: wanted.select(self.far, -1.0), ..self }
    }

    /// Shifts the ray's [steps](super::Steps) so that its first sample lies `phase`, from 0 to 1, of an interval beyond
    /// `near`, and its last anywhere before `far`. For [`Rays::unchecked`](super::Rays::unchecked).
    pub fn phased(self, phase: Real<'t>, step: Real<'t>, cone: Real<'t>) -> Self {
        let interval = |distance: Real<'t>| step.max(cone * distance);
        let near = (self.near + (phase - 0.5) * interval(self.near)).max(0.0);
        Self { near, far: self.far + 0.5 * interval(self.far), ..self }
    }

    /// The ray in a row of its [`words`](Self::words).
    pub fn load(row: Row<'t>) -> Self {
        Self { origin: row.reals(0), direction: row.reals(3), near: row.real(6), far: row.real(7) }
    }

    /// Its origin, direction, near and far.
    pub fn words(self) -> Vec<Real<'t>> {
        [self.origin.as_slice(), &self.direction, &[self.near, self.far]].concat()
    }

    /// The part that is also inside a box.
    pub(super) fn clipped(self, corners: [Triple<'t>; 2]) -> Self {
        let inside = Self::within(self.origin, self.direction, self.near, corners);
        Self { far: inside.far.min(self.far), ..inside }
    }

    pub(super) fn has_length(self) -> Flag<'t> {
        self.near.is_finite() & self.far.is_finite() & self.near.lt(self.far)
    }
}

/// An interval of a ray, as a closure sees it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Sample<'t> {
    /// Its middle.
    pub position: Triple<'t>,
    /// Its ray's direction.
    pub direction: Triple<'t>,
    /// From the ray's origin to `position`.
    pub distance: Real<'t>,
    /// From end to end.
    pub length: Real<'t>,
    pub(super) ray: Option<Int<'t>>,
}

impl<'t> Sample<'t> {
    /// A sample that is on no batch of rays.
    pub fn new(position: Triple<'t>, direction: Triple<'t>, distance: Real<'t>, length: Real<'t>) -> Self {
        Self { position, direction, distance, length, ray: None }
    }

    /// The number of its ray, for looking that ray's rows up. The kernel of a [`render`](super::Rays::render) has none,
    /// and fails if it asks.
    pub fn ray(self) -> Int<'t> {
        self.ray.unwrap_or_else(|| {
            self.distance.tape.mistake("this sample does not know its ray".into());
            self.thread().int(0)
        })
    }

    /// The distances at which it starts and ends.
    pub fn ends(self) -> [Real<'t>; 2] {
        [-0.5, 0.5].map(|half| self.distance + half * self.length)
    }

    /// The thread that computes it.
    pub fn thread(self) -> Thread<'t> {
        self.distance.thread()
    }
}

/// Maps all of space into the unit cube, for a field to cover an unbounded scene (Barron et al. 2022, with cubes in
/// place of spheres).
///
/// The unit cube shrinks to half its side, about its middle. The cube `m` times as wide goes to one `1 − 1/(2m)` wide.
pub fn contract(point: Triple<'_>) -> Triple<'_> {
    let shrink = 1.0 / remoteness(point);
    point.map(|x| 0.5 + (x - 0.5) * shrink * (1.0 - 0.5 * shrink))
}

/// The side of the smallest cube about the unit cube's middle that holds both it and `point`.
pub fn remoteness(point: Triple<'_>) -> Real<'_> {
    let [x, y, z] = point.map(|x| 2.0 * (x - 0.5).abs());
    x.max(y).max(z).max(1.0)
}
