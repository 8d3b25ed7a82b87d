//! The shapes of the demo scene, and where rays meet them.

use glam::DVec3;

/// Hits closer than this are the surface that the ray starts from.
const SKIN: f64 = 1e-6;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Sphere {
        center: DVec3,
        radius: f64,
    },
    /// A closed cylinder from `base` along the unit vector `axis`.
    Rod {
        base: DVec3,
        axis: DVec3,
        length: f64,
        radius: f64,
    },
    /// A cube whose level edges run along the unit vector `side` and across it.
    Cube {
        center: DVec3,
        side: DVec3,
        half: f64,
    },
}

/// A stretch of a ray, and the outward normal where it begins.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub enter: f64,
    exit: f64,
    pub normal: DVec3,
}

impl Shape {
    pub fn rod(from: DVec3, to: DVec3, radius: f64) -> Self {
        Self::Rod { base: from, axis: (to - from).normalize(), length: from.distance(to), radius }
    }

    /// Where a ray of unit direction enters the shape, if it does so ahead.
    pub fn hit(&self, origin: DVec3, direction: DVec3) -> Option<Span> {
        let span = match *self {
            Self::Sphere { center, radius } => round(origin - center, direction, radius)?,
            Self::Rod { base, axis, length, radius } => {
                let from = origin - base;
                let tube = round(from.reject_from_normalized(axis), direction.reject_from_normalized(axis), radius)?;
                tube.overlap(slab(from - axis * (length / 2.0), direction, axis, length / 2.0))?
            }
            Self::Cube { center, side, half } => {
                let [x, y, z] =
                    [side, DVec3::Z.cross(side), DVec3::Z].map(|axis| slab(origin - center, direction, axis, half));
                x.overlap(y)?.overlap(z)?
            }
        };
        (span.enter > SKIN).then_some(span)
    }
}

impl Span {
    fn overlap(self, other: Self) -> Option<Self> {
        let last = if self.enter > other.enter { self } else { other };
        let exit = self.exit.min(other.exit);
        (last.enter < exit).then_some(Self { exit, ..last })
    }
}

/// Where a line is within `radius` of the origin.
pub(super) fn round(from: DVec3, direction: DVec3, radius: f64) -> Option<Span> {
    // The floor lets a line along a rod's axis stay inside for ever.
    let speed = direction.length_squared().max(1e-30);
    let closest = -from.dot(direction) / speed;
    let slack = radius * radius - (from + direction * closest).length_squared();
    (slack > 0.0).then(|| {
        let half = (slack / speed).sqrt();
        Span { enter: closest - half, exit: closest + half, normal: (from + direction * (closest - half)) / radius }
    })
}

/// Where a line is within `half` of the plane through the origin across `axis`.
fn slab(from: DVec3, direction: DVec3, axis: DVec3, half: f64) -> Span {
    let normal = axis * -direction.dot(axis).signum();
    let (height, descent) = (from.dot(normal), direction.dot(axis).abs());
    Span { enter: (height - half) / descent, exit: (height + half) / descent, normal }
}
