//! The lens formulas, written once for the host's `f64` and for values on a tape.
//!
//! Nothing here branches on a value, so a formula can be recorded as it runs.

use std::f64::consts::PI;
use std::ops::{Add, Div, Mul, Sub};

/// Newton's method gains digits quadratically; the strongest real lenses are at rounding error after six steps.
const NEWTON_STEPS: usize = 8;

/// How far, on the image plane, an inverted lens may miss its target. It leaves room for `f32` on the device,
/// and is a tenth of a pixel at a focal length of 1000.
pub(crate) const TOLERANCE: f64 = 1e-4;

/// Keeps a radius off zero, where the fisheye's formulas are 0/0. Its square is still a normal `f32`.
const TINY: f64 = 1e-15;

/// The formula of a lens, apart from its coefficients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum LensKind {
    Pinhole,
    Distorted,
    Fisheye,
    Equirectangular,
    EqualArea,
    DistortedFisheye,
}

/// Four coefficients of the radial numerator, three of its denominator, and two tangential ones.
pub(crate) type Terms<T> = [T; 9];

/// The arithmetic that lenses need.
pub(crate) trait Scalar:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// A constant that can be combined with `self`.
    fn constant(self, value: f64) -> Self;
    fn abs(self) -> Self;
    fn max(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn sin_cos(self) -> (Self, Self);
    fn atan2(self, x: Self) -> Self;
}

impl Scalar for f64 {
    fn constant(self, value: f64) -> Self {
        value
    }
    fn abs(self) -> Self {
        self.abs()
    }
    fn max(self, other: Self) -> Self {
        self.max(other)
    }
    fn sqrt(self) -> Self {
        self.sqrt()
    }
    fn exp(self) -> Self {
        self.exp()
    }
    fn sin_cos(self) -> (Self, Self) {
        self.sin_cos()
    }
    fn atan2(self, x: Self) -> Self {
        self.atan2(x)
    }
}

/// Where a unit direction meets the image plane. Meaningless for a direction that the lens cannot see.
pub(crate) fn project<T: Scalar>(kind: LensKind, terms: &Terms<T>, [x, y, z]: [T; 3]) -> [T; 2] {
    match kind {
        LensKind::Pinhole => [x / z, y / z],
        LensKind::Distorted => distort(terms, [x / z, y / z]).0,
        LensKind::Fisheye => {
            let radius = length(x, y);
            let stretch = fisheye(terms, radius.atan2(z)).0 / radius;
            [x * stretch, y * stretch]
        }
        LensKind::Equirectangular => [x.atan2(z), y.atan2(length(x, z))],
        LensKind::EqualArea => [x.atan2(z), y],
        LensKind::DistortedFisheye => {
            let radius = length(x, y);
            let stretch = radius.atan2(z) / radius;
            distort(terms, [x * stretch, y * stretch]).0
        }
    }
}

/// The unit direction that lands at a point of the image plane, and an error that is at most [`TOLERANCE`]
/// if there is one.
pub(crate) fn unproject<T: Scalar>(kind: LensKind, terms: &Terms<T>, [u, v]: [T; 2]) -> ([T; 3], T) {
    let (zero, one) = (u.constant(0.0), u.constant(1.0));
    let through = |x: T, y: T| {
        let z = one / (x * x + y * y + one).sqrt();
        [x * z, y * z, z]
    };
    let on_sphere = |(sin_latitude, cos_latitude): (T, T)| {
        let (sin, cos) = u.sin_cos();
        [sin * cos_latitude, sin_latitude, cos * cos_latitude]
    };
    let excess = |value: T| value.max(zero);
    match kind {
        LensKind::Pinhole => (through(u, v), zero),
        LensKind::Distorted => {
            let ([x, y], error) = undistort(terms, [u, v]);
            (through(x, y), error)
        }
        LensKind::DistortedFisheye => {
            let ([x, y], error) = undistort(terms, [u, v]);
            let angle = length(x, y);
            let (sin, cos) = angle.sin_cos();
            ([x * sin / angle, y * sin / angle, cos], error + excess(angle - u.constant(PI)))
        }
        LensKind::Fisheye => {
            let radius = length(u, v);
            let mut angle = radius;
            for _ in 0..NEWTON_STEPS {
                let (reached, slope) = fisheye(terms, angle);
                angle = angle - (reached - radius) / slope;
            }
            let (reached, slope) = fisheye(terms, angle);
            let error = (reached - radius).abs() + excess(zero - slope) + excess(angle - u.constant(PI));
            let (sin, cos) = angle.sin_cos();
            ([u * sin / radius, v * sin / radius, cos], error)
        }
        LensKind::Equirectangular => (on_sphere(v.sin_cos()), excess(v.abs() - u.constant(PI / 2.0))),
        LensKind::EqualArea => (on_sphere((v, excess(one - v * v).sqrt())), excess(v.abs() - one)),
    }
}

fn length<T: Scalar>(x: T, y: T) -> T {
    (x * x + y * y + x.constant(TINY * TINY)).sqrt()
}

/// 1 + c₁s + c₂s² + …, and its derivative in s, by Horner's rule.
fn series<T: Scalar>(coefficients: &[T], s: T) -> (T, T) {
    let (zero, one) = (s.constant(0.0), s.constant(1.0));
    let terms = coefficients.iter().rev().chain([&one]);
    terms.fold((zero, zero), |(value, slope), &c| (value * s + c, slope * s + value))
}

/// OpenCV's distortion, and its symmetric Jacobian as ∂u′/∂u, ∂u′/∂v, ∂v′/∂v.
fn distort<T: Scalar>(terms: &Terms<T>, [u, v]: [T; 2]) -> ([T; 2], [T; 3]) {
    let (two, three) = (u.constant(2.0), u.constant(3.0));
    let (uu, uv, vv, p1, p2) = (u * u, u * v, v * v, terms[7], terms[8]);
    let (above, above_slope) = series(&terms[..4], uu + vv);
    let (below, below_slope) = series(&terms[4..7], uu + vv);
    let radial = above / below;
    let slope = (above_slope - radial * below_slope) / below;
    let point =
        [u * radial + two * p1 * uv + p2 * (three * uu + vv), v * radial + two * p2 * uv + p1 * (three * vv + uu)];
    let jacobian = [
        radial + two * (uu * slope + p1 * v + three * p2 * u),
        two * (uv * slope + p1 * u + p2 * v),
        radial + two * (vv * slope + p2 * u + three * p1 * v),
    ];
    (point, jacobian)
}

/// The point that [`distort`] takes to (u, v), by Newton's method, and its error.
fn undistort<T: Scalar>(terms: &Terms<T>, [u, v]: [T; 2]) -> ([T; 2], T) {
    let (zero, one) = (u.constant(0.0), u.constant(1.0));
    let (mut x, mut y) = (u, v);
    for _ in 0..NEWTON_STEPS {
        let ([du, dv], [xx, xy, yy]) = distort(terms, [x, y]);
        let (du, dv, inverse) = (du - u, dv - v, one / (xx * yy - xy * xy));
        (x, y) = (x - (yy * du - xy * dv) * inverse, y - (xx * dv - xy * du) * inverse);
    }
    // A root where the image is folded over is not the ray that the pixel saw.
    let ([du, dv], [xx, _, yy]) = distort(terms, [x, y]);
    ([x, y], (du - u).abs() + (dv - v).abs() + (zero - xx).max(zero) + (zero - yy).max(zero))
}

/// The radius at which a fisheye images an angle, and its derivative.
fn fisheye<T: Scalar>(terms: &Terms<T>, angle: T) -> (T, T) {
    let square = angle * angle;
    let (factor, slope) = series(&terms[..4], square);
    (angle * factor, factor + (square + square) * slope)
}
