//! Cameras on the device: a row of words each, and the kernel code that reads one.
//!
//! Which kinds of lens occur is part of a kernel, so a pinhole scene pays for no other. All numbers are in the row.

use std::collections::BTreeSet;

use glam::DVec3;
use hashfield_core::Result;
use hashfield_core::kernel::{Flag, Int, Real, Row};
use hashfield_core::rays::{CameraModel, Frustum, Ray};

use super::Camera;
use super::calibration::{Calibration, CalibrationDelta};
use super::optics::{self, LensKind, Scalar};
use super::pose_delta::{PoseDelta, PoseOf};

/// The length of a camera's row.
pub(crate) const CAMERA_WORDS: u32 = 40;

/// Where each part starts in a row. All are `f32`.
const POSITION: u32 = 0;
const AXES: u32 = 3;
const FOCAL: u32 = 12;
const PRINCIPAL: u32 = 14;
const SIZE: u32 = 16;
const KIND: u32 = 18;
const TERMS: u32 = 20;
const MOTION: u32 = 29;
const SWEEP: u32 = 35;
const EXPOSURE: u32 = 37;

impl Camera {
    /// The row that [`DeviceCamera::load`] reads. It holds `f32`s, so the camera should stand near the origin.
    pub fn to_words(self) -> [u32; CAMERA_WORDS as usize] {
        let (kind, terms) = self.lens.terms();
        let parts: [(u32, &[f64]); 8] = [
            (POSITION, &self.pose.position),
            (AXES, self.pose.axes.as_flattened()),
            (FOCAL, &self.focal),
            (PRINCIPAL, &self.principal),
            (SIZE, &self.size.map(f64::from)),
            (KIND, &[f64::from(kind as u8)]),
            (TERMS, &terms),
            (MOTION, &self.shutter.map_or([0.0; 9], |shutter| shutter.numbers())),
        ];
        let mut words = [0; CAMERA_WORDS as usize];
        for (start, values) in parts {
            words[start as usize..].iter_mut().zip(values).for_each(|(word, &v)| *word = (v as f32).to_bits());
        }
        words
    }
}

/// Rays less steep than this cosine cannot be bounded by planes.
const WIDEST: f64 = 0.05;

impl CameraModel for Camera {
    fn pixels(&self) -> Result<usize> {
        self.validate().map(|()| self.size[0] as usize * self.size[1] as usize)
    }

    fn words(&self) -> Vec<u32> {
        self.to_words().into()
    }

    fn pixel_ray<'t>(&self, words: Row<'t>, pixel: Int<'t>) -> Ray<'t> {
        let camera = DeviceCamera::load(words, &LensKinds::of([self]));
        let width = camera.size[0].to_int();
        let middle = [pixel % width, pixel / width].map(|i| i.to_real() + 0.5);
        let (ray, is_imaged) = camera.timed_ray(middle, middle[0].constant(0.5));
        ray.only_if(is_imaged)
    }

    fn frustum(&self) -> Frustum {
        let slope = |pixel| self.local_ray(pixel).filter(|ray| ray.z > WIDEST).map(|ray| ray / ray.z);
        let slopes: Option<Vec<_>> = self.lattice(9).map(slope).collect();
        let normals = slopes.map_or(Vec::new(), |slopes| {
            let low = slopes.iter().copied().fold(DVec3::MAX, DVec3::min);
            let high = slopes.iter().copied().fold(DVec3::MIN, DVec3::max);
            let sides = [[1.0, 0.0, -low.x], [-1.0, 0.0, high.x], [0.0, 1.0, -low.y], [0.0, -1.0, high.y]];
            sides.map(|normal| (self.pose.rotation() * DVec3::from(normal)).into()).into()
        });
        Frustum::new(self.pose.position, &normals)
    }
}

/// The kinds of lens that a kernel must handle, and whether it must handle shutters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LensKinds {
    kinds: BTreeSet<LensKind>,
    has_shutter: bool,
}

impl LensKinds {
    /// Those of `cameras`.
    pub fn of<'a>(cameras: impl IntoIterator<Item = &'a Camera>) -> Self {
        let (kinds, shutters): (_, Vec<_>) = cameras.into_iter().map(|it| (it.lens.terms().0, it.shutter)).unzip();
        Self { kinds, has_shutter: shutters.iter().any(Option::is_some) }
    }

    /// Those of the same cameras once they are [recalibrated](Camera::recalibrated).
    pub(crate) fn recalibrated(mut self) -> Self {
        if self.kinds.remove(&LensKind::Pinhole) {
            self.kinds.insert(LensKind::Distorted);
        }
        self
    }
}

/// A camera in a kernel, for drawing rays from many. Whatever the kernel does not use of it is never loaded.
pub struct DeviceCamera<'t> {
    /// Where it stands.
    pub position: [Real<'t>; 3],
    /// Right, down and forward.
    pub axes: [[Real<'t>; 3]; 3],
    /// Width and height in pixels.
    pub size: [Real<'t>; 2],
    calibration: Calibration<Real<'t>>,
    kind: Real<'t>,
    /// Its shutter's turn and shift.
    motion: [[Real<'t>; 3]; 2],
    exposure: Real<'t>,
    kinds: LensKinds,
}

impl<'t> DeviceCamera<'t> {
    /// Reads a row that starts with [`Camera::to_words`] of a camera whose lens is among `kinds`.
    pub fn load(row: Row<'t>, kinds: &LensKinds) -> Self {
        let PoseOf { position, axes } = PoseOf::load(row);
        let (focal, principal) = (row.reals(FOCAL), row.reals(PRINCIPAL));
        Self {
            position,
            axes,
            size: row.reals(SIZE),
            calibration: Calibration { focal, principal, terms: row.reals(TERMS), sweep: row.reals(SWEEP) },
            kind: row.real(KIND),
            motion: [row.reals(MOTION), row.reals(MOTION + 3)],
            exposure: row.real(EXPOSURE),
            kinds: kinds.clone(),
        }
    }

    /// The unit direction through a continuous pixel position if the camera stands still, and whether the lens forms an
    /// image there. If it does not, the direction is the camera's axis.
    pub fn ray(&self, pixel: [Real<'t>; 2]) -> ([Real<'t>; 3], Flag<'t>) {
        let (local, is_imaged) = self.local_ray(pixel);
        (self.pose().to_world(local), is_imaged)
    }

    /// The whole ray, when a `share` of the pixel's exposure has passed: see [`Shutter`](crate::Shutter).
    pub fn timed_ray(&self, pixel: [Real<'t>; 2], share: Real<'t>) -> (Ray<'t>, Flag<'t>) {
        let (local, is_imaged) = self.local_ray(pixel);
        let ([x, y], [across, down]) = (self.on_plane(pixel), self.calibration.sweep);
        let [origin, direction] = match self.kinds.has_shutter {
            true => self.pose().ray_at(self.motion, x * across + y * down + (share - 0.5) * self.exposure, local),
            false => [self.position, self.pose().to_world(local)],
        };
        (Ray::new(origin, direction), is_imaged)
    }

    /// As [`Pose::corrected`](crate::Pose::corrected) and [`Camera::recalibrated`].
    pub(crate) fn corrected(self, pose: PoseDelta<Real<'t>>, calibration: CalibrationDelta<Real<'t>>) -> Self {
        let is = |kind: LensKind| (self.kind - f32::from(kind as u8)).abs().lt(0.5);
        let calibration =
            calibration.map(|it| (is(LensKind::Equirectangular) | is(LensKind::EqualArea)).select(0.0, it));
        let PoseOf { position, axes } = self.pose().corrected(pose);
        Self { position, axes, calibration: self.calibration.corrected(self.size, calibration), ..self }
    }

    /// Replaces the pose and the calibration in a row that starts with [`Camera::to_words`].
    pub(crate) fn store(&self, row: Row<'t>) {
        let Calibration { focal, principal, terms, sweep } = &self.calibration;
        let parts: [(u32, &[Real]); 6] = [
            (POSITION, &self.position),
            (AXES, self.axes.as_flattened()),
            (FOCAL, focal),
            (PRINCIPAL, principal),
            (TERMS, terms),
            (SWEEP, sweep),
        ];
        parts.into_iter().for_each(|(first, values)| row.set_reals(first, values));
    }

    fn pose(&self) -> PoseOf<Real<'t>> {
        PoseOf { position: self.position, axes: self.axes }
    }

    fn on_plane(&self, pixel: [Real<'t>; 2]) -> [Real<'t>; 2] {
        [0, 1].map(|i| (pixel[i] - self.calibration.principal[i]) / self.calibration.focal[i])
    }

    fn local_ray(&self, pixel: [Real<'t>; 2]) -> ([Real<'t>; 3], Flag<'t>) {
        let [x, y, z, error] = self.by_kind(|kind| {
            let ([x, y, z], error) = optics::unproject(kind, &self.calibration.terms, self.on_plane(pixel));
            [x, y, z, error]
        });
        let valid = error.is_finite() & error.le(optics::TOLERANCE as f32);
        ([valid.select(x, 0.0), valid.select(y, 0.0), valid.select(z, 1.0)], valid)
    }

    /// Records `formula` for each kind in use, and selects the results for this row's.
    fn by_kind<const N: usize>(&self, formula: impl Fn(LensKind) -> [Real<'t>; N]) -> [Real<'t>; N] {
        let mut kinds = self.kinds.kinds.iter().copied();
        let first = formula(kinds.next().unwrap_or(LensKind::Pinhole));
        kinds.fold(first, |earlier, kind| {
            let (applies, results) = (self.kind.ge(f32::from(kind as u8)), formula(kind));
            std::array::from_fn(|i| applies.select(results[i], earlier[i]))
        })
    }
}

impl<'t> PoseOf<Real<'t>> {
    /// The pose in a row that starts with [`Camera::to_words`].
    pub fn load(row: Row<'t>) -> Self {
        Self { position: row.reals(POSITION), axes: [0, 3, 6].map(|axis| row.reals(AXES + axis)) }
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
    fn exp(self) -> Self {
        self.exp()
    }
    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }
    fn atan2(self, x: Self) -> Self {
        self.atan2(x)
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use glam::DVec3;
    use hashfield_core::kernel::Tape;
    use hashfield_core::op::{Count, Op};

    use super::*;
    use crate::rays::Cells;
    use crate::{Lens, Pose, Shutter};

    /// One of each lens. The barrel lens's image ends inside its picture, and folds back into it.
    fn cameras() -> Vec<Camera> {
        let lenses = [
            (Lens::Pinhole, [300.0, 310.0]),
            (Lens::OpenCv { k: [-0.11, 0.03, 0.01, 0.002], p: [0.004, -0.007] }, [300.0, 310.0]),
            (Lens::OpenCv { k: [-0.25, 0.0, 0.0, 0.0], p: [0.0; 2] }, [280.0, 280.0]),
            (Lens::FullOpenCv { k: [-0.11, 0.03, 0.02, 0.1, -0.04, 0.015], p: [0.004, -0.007] }, [300.0, 310.0]),
            (Lens::Fisheye { k: [0.05, -0.01, 0.001, 0.0] }, [120.0, 125.0]),
            (Lens::TangentialFisheye { k: [0.05, -0.01, 0.001, 0.0], p: [0.004, -0.007] }, [120.0, 125.0]),
            (Lens::Equirectangular, [200.0 / PI, 300.0 / PI]),
            (Lens::EqualArea, [200.0 / PI, 150.0]),
        ];
        let pose = Pose::look_at([1.5, -0.4, 0.9], [0.5; 3], [0.0, 0.1, 1.0]);
        lenses.map(|(lens, focal)| Camera::new([400, 300], focal, lens).with_pose(pose)).to_vec()
    }

    /// For each camera's index and three numbers, the four that `kernel` makes of them.
    fn run(
        cameras: &[Camera],
        queries: &[(usize, [f64; 3])],
        kernel: impl for<'t> Fn(DeviceCamera<'t>, [Real<'t>; 3]) -> ([Real<'t>; 3], Flag<'t>),
    ) -> Vec<(DVec3, bool)> {
        let tape = Tape::new();
        let (query, result) = (tape.row(tape.slot("queries", 4)), tape.row(tape.slot("results", 4)));
        let row = tape.row_at(tape.slot("cameras", CAMERA_WORDS), query.real(3).to_int());
        let ([x, y, z], flag) = kernel(DeviceCamera::load(row, &LensKinds::of(cameras)), query.reals(0));
        result.set_reals(0, &[x, y, z, flag.select(1.0, 0.0)]);

        let device = hashfield_cpu::open();
        let rows: Vec<_> = cameras.iter().map(|camera| camera.to_words()).collect();
        let queries: Vec<_> = queries.iter().map(|&(i, [x, y, z])| [x, y, z, i as f64].map(|v| v as f32)).collect();
        let results = device.zeros("results", 4 * queries.len() as u64).unwrap();
        let views = [
            ("cameras", &device.upload("cameras", &rows).unwrap()),
            ("queries", &device.upload("queries", &queries).unwrap()),
            ("results", &results),
        ];
        let op = Op::rows(&tape.finish("camera").unwrap(), Count::fixed(queries.len() as u32), &views);
        device.run(&[op.unwrap()]).unwrap();
        let words = device.read::<f32>(&results).unwrap().wait().unwrap();
        words.chunks(4).map(|row| (glam::Vec3::from_slice(row).as_dvec3(), row[3] == 1.0)).collect()
    }

    #[test]
    fn rays_match_the_hosts() {
        let all = cameras();
        for cameras in all.chunks(1).chain([&all[..]]) {
            let pixels = |(i, camera): (usize, &Camera)| camera.lattice(9).map(move |[x, y]| (i, [x, y, 0.0]));
            let queries: Vec<_> = cameras.iter().enumerate().flat_map(pixels).collect();
            let results = run(cameras, &queries, |camera, [x, y, _]| camera.ray([x, y]));
            for (&(i, [x, y, _]), (direction, valid)) in queries.iter().zip(results) {
                let (camera, ray) = (cameras[i], cameras[i].ray([x, y]));
                assert_eq!(valid, ray.is_some(), "{:?} at {x}, {y}", camera.lens);
                let expected = ray.map_or(camera.pose.axes[2], |ray| ray.direction);
                // Some tens of f32 roundings; a pixel is 3e-3.
                assert!(direction.distance(expected.into()) <= 1e-5, "{:?} at {x}, {y}: {direction}", camera.lens);
            }
        }
    }

    #[test]
    fn corrected_rays_of_moving_cameras_match_the_hosts() {
        let shutter = Shutter { turn: [0.05, -0.1, 0.02], shift: [0.1, 0.0, -0.05], sweep: [0.1, 0.9], exposure: 0.5 };
        let cameras: Vec<_> = cameras().into_iter().map(|camera| camera.with_shutter(shutter)).collect();
        let delta = [0.05, 0.01, 0.02, -0.01, 0.03, -0.01, 0.0, 0.0, 0.05, -0.2];
        // But for the pinhole, which needs the kernel of a lens that distorts.
        let (queries, pixel) = (Vec::from_iter((1..cameras.len()).map(|i| (i, [130.0, 60.0, 0.5]))), [130.0, 60.0]);
        let results = run(&cameras, &queries, |camera, [x, y, share]| {
            let camera = camera.corrected([[x.constant(0.0); 3]; 2], delta.map(|it| x.constant(it as f32)));
            let (ray, is_imaged) = camera.timed_ray([x, y], share);
            (ray.at(x.constant(2.0)), is_imaged)
        });
        for (camera, (point, _)) in cameras[1..].iter().map(|camera| camera.recalibrated(delta)).zip(results) {
            let ray = camera.ray(pixel).unwrap();
            let expected = DVec3::from(ray.origin) + 2.0 * DVec3::from(ray.direction);
            assert!(point.distance(expected) <= 2e-5, "{:?}: {point}, not {expected}", camera.lens);
            let back = glam::DVec2::from(camera.project(expected.into()).unwrap());
            assert!(back.distance(pixel.into()) <= 1e-3, "{:?}: {back}", camera.lens);
        }
    }

    fn cells() -> Cells {
        Cells::new(16, 2).unwrap()
    }

    fn is_set(seen: &[u32], cascade: u32, cell: [u32; 3]) -> bool {
        let bit = cells().bit(cascade, cell);
        seen[bit as usize / 32] >> (bit % 32) & 1 == 1
    }

    #[test]
    fn cells_are_seen_where_the_camera_sees_their_middles_and_not_far_beyond() {
        let pose = Pose::look_at([1.2, 0.9, 0.7], [0.4, 0.5, 0.5], [0.0, 0.0, 1.0]);
        let camera = Camera::pinhole([40, 30], 0.6).with_pose(pose);
        let seen = cells().seen_by(&[camera], 0.0);
        let (mut exact, mut marked) = (0, 0);
        for cell in (0..16u32.pow(3)).map(|i| [i % 16, i / 16 % 16, i / 256]) {
            let sees = camera.sees(cell.map(|i| (f64::from(i) + 0.5) / 16.0));
            assert!(!sees || is_set(&seen, 0, cell), "{cell:?}");
            exact += u32::from(sees);
            marked += u32::from(is_set(&seen, 0, cell));
        }
        assert!(exact > 300 && marked < 2 * exact, "{marked} cells for {exact}");
    }

    #[test]
    fn a_panorama_sees_all_but_what_is_near_or_covered() {
        let pose = Pose { position: [0.5; 3], ..Pose::IDENTITY };
        let seen = cells().seen_by(&[Camera::panorama([64, 32]).with_pose(pose)], 0.2);
        assert!(is_set(&seen, 0, [0, 8, 8]) && !is_set(&seen, 0, [8, 8, 8]));
        assert!(is_set(&seen, 1, [3, 8, 8]) && !is_set(&seen, 1, [4, 8, 8]));
    }
}
