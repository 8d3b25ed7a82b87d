//! Cameras on the device: a row of words each, and the kernel code that reads one.
//!
//! Which kinds of lens occur is part of a kernel, so a pinhole scene pays for no other. All numbers are in the row.

use std::collections::BTreeSet;
use std::f64::consts::{FRAC_PI_2, PI};

use hashfield_core::kernel::{Flag, Real, Row};

use super::Camera;
use super::optics::{self, LensKind, Scalar, Terms};

/// The length of a camera's row.
pub(crate) const CAMERA_WORDS: u32 = 32;

/// Where each part starts in a row. All are `f32`.
const POSITION: u32 = 0;
const AXES: u32 = 3;
const FOCAL: u32 = 12;
const PRINCIPAL: u32 = 14;
const SIZE: u32 = 16;
const KIND: u32 = 18;
const WIDEST: u32 = 19;
const TERMS: u32 = 20;

impl Camera {
    /// The row that [`DeviceCamera::load`] reads. The camera should be in grid space, where `f32` is enough.
    pub(crate) fn to_words(self) -> [u32; CAMERA_WORDS as usize] {
        let (kind, terms) = self.lens.terms();
        let parts: [(u32, &[f64]); 8] = [
            (POSITION, &self.pose.position),
            (AXES, self.pose.axes.as_flattened()),
            (FOCAL, &self.focal),
            (PRINCIPAL, &self.principal),
            (SIZE, &self.size.map(f64::from)),
            (KIND, &[f64::from(kind as u8)]),
            (WIDEST, &[self.widest_cosine(kind)]),
            (TERMS, &terms),
        ];
        let mut words = [0; CAMERA_WORDS as usize];
        for (start, values) in parts {
            words[start as usize..]
                .iter_mut()
                .zip(values)
                .for_each(|(word, &v)| *word = (v as f32).to_bits());
        }
        words
    }

    /// The cosine of the angle off the axis beyond which projections are not to be trusted. It stands in for the
    /// round trip of [`Camera::project`], at a fraction of its cost.
    fn widest_cosine(&self, kind: LensKind) -> f64 {
        let seen = || {
            let rays = self.lattice(9).filter_map(|pixel| self.local_ray(pixel));
            let whole = rays.clone().count() == 81;
            // A lens whose image ends inside the picture has its widest ray between the lattice's points.
            rays.map(|ray| ray.z).fold(1.0, f64::min).acos() * if whole { 1.05 } else { 1.3 }
        };
        let almost_sideways = FRAC_PI_2 - 1e-4;
        match kind {
            LensKind::Pinhole => almost_sideways.cos(),
            LensKind::Distorted => seen().min(almost_sideways).cos(),
            LensKind::Fisheye => seen().min(PI).cos(),
            LensKind::Equirectangular | LensKind::EqualArea => -2.0,
        }
    }
}

/// The kinds of lens that a kernel must handle.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LensKinds(BTreeSet<LensKind>);

impl LensKinds {
    pub fn of<'a>(cameras: impl IntoIterator<Item = &'a Camera>) -> Self {
        Self(cameras.into_iter().map(|camera| camera.lens.terms().0).collect())
    }
}

/// A camera's row, as values on a tape. Whatever a kernel does not use of it is never loaded.
pub(crate) struct DeviceCamera<'t> {
    /// Where its rays start.
    pub position: [Real<'t>; 3],
    /// Right, down and forward.
    pub axes: [[Real<'t>; 3]; 3],
    /// Width and height in pixels.
    pub size: [Real<'t>; 2],
    focal: [Real<'t>; 2],
    principal: [Real<'t>; 2],
    kind: Real<'t>,
    widest: Real<'t>,
    terms: Terms<Real<'t>>,
    kinds: LensKinds,
}

impl<'t> DeviceCamera<'t> {
    /// Reads a row that starts with [`Camera::to_words`] of a camera whose lens is among `kinds`.
    pub fn load(row: Row<'t>, kinds: &LensKinds) -> Self {
        Self {
            position: row.reals(POSITION),
            axes: [0, 3, 6].map(|axis| row.reals(AXES + axis)),
            size: row.reals(SIZE),
            focal: row.reals(FOCAL),
            principal: row.reals(PRINCIPAL),
            kind: row.real(KIND),
            widest: row.real(WIDEST),
            terms: row.reals(TERMS),
            kinds: kinds.clone(),
        }
    }

    /// The unit direction through a continuous pixel position, and whether the lens forms an image there.
    /// If it does not, the direction is the camera's axis.
    pub fn ray(&self, pixel: [Real<'t>; 2]) -> ([Real<'t>; 3], Flag<'t>) {
        let plane = [0, 1].map(|i| (pixel[i] - self.principal[i]) / self.focal[i]);
        let [x, y, z, error] = self.by_kind(|kind| {
            let ([x, y, z], error) = optics::unproject(kind, &self.terms, plane);
            [x, y, z, error]
        });
        let valid = error.is_finite() & error.le(optics::TOLERANCE as f32);
        let [right, down, forward] = self.axes;
        (
            [0, 1, 2]
                .map(|i| valid.select(right[i] * x + down[i] * y + forward[i] * z, forward[i])),
            valid,
        )
    }

    /// The pixel position at which a point appears, and whether that can be trusted. It may lie outside the picture.
    pub fn project(&self, point: [Real<'t>; 3]) -> ([Real<'t>; 2], Flag<'t>) {
        let dot = |a: [Real<'t>; 3], b: [Real<'t>; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let offset = [0, 1, 2].map(|i| point[i] - self.position[i]);
        let inverse = 1.0 / (dot(offset, offset) + f32::MIN_POSITIVE).sqrt();
        let local = self.axes.map(|axis| dot(axis, offset) * inverse);
        let plane = self.by_kind(|kind| optics::project(kind, &self.terms, local));
        ([0, 1].map(|i| plane[i] * self.focal[i] + self.principal[i]), local[2].gt(self.widest))
    }

    /// Whether a point appears inside the picture.
    pub fn sees(&self, point: [Real<'t>; 3]) -> Flag<'t> {
        let (pixel, valid) = self.project(point);
        (0..2).fold(valid, |inside, i| inside & pixel[i].ge(0.0) & pixel[i].le(self.size[i]))
    }

    /// Records `formula` for each kind in use, and selects the results for this row's.
    fn by_kind<const N: usize>(
        &self,
        formula: impl Fn(LensKind) -> [Real<'t>; N],
    ) -> [Real<'t>; N] {
        let mut kinds = self.kinds.0.iter().copied();
        let first = formula(kinds.next().unwrap_or(LensKind::Pinhole));
        kinds.fold(first, |earlier, kind| {
            let (applies, results) = (self.kind.ge(f32::from(kind as u8)), formula(kind));
            std::array::from_fn(|i| applies.select(results[i], earlier[i]))
        })
    }
}

impl Scalar for Real<'_> {
    fn constant(self, value: f64) -> Self {
        self.constant(value as f32)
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
    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }
    fn atan2(self, x: Self) -> Self {
        self.atan2(x)
    }
}
