//! A frame's depth map, which has a camera of its own.

use std::any::Any;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use glam::DVec3;
use hashfield_core::Result;

use super::quantile;
use crate::data::picture::nearest_pixels;
use crate::{Camera, ColorSpace, FloatPicture, Picture};

/// Renderers write depths beyond this where a ray meets nothing.
const ENDLESS: f32 = 1e9;

/// Further from the axis than this cosine, a depth along it says little of the distance.
pub(crate) const LEAST_COSINE: f32 = 0.1;

/// A photo and its depth map may differ in shape by this much, as ScanNet's do.
const MOST_STRETCH: f64 = 1.03;

/// Noise is judged and removed among so many pixels along a map's longer side, at most: a sensor's adjacent ones err alike.
const DENOISED_SIDE: u32 = 96;

/// About the longer side of a thinned map.
const THINNED_SIDE: u32 = 256;

/// The median second difference, as a share of the depth, of a map with 1.2% of noise.
const NOISY_BEND: f64 = 0.02;

#[derive(Clone, Debug)]
pub(crate) struct DepthMap {
    pub camera: Camera,
    pub source: Arc<dyn DepthSource>,
    /// The length in the input's units that a stored 1 stands for.
    pub unit: f64,
    /// Whether it stores distances along each pixel's ray, and not along the camera's axis.
    pub is_along_rays: bool,
}

/// Where a depth map's values come from.
pub(crate) trait DepthSource: Any + Debug + Send + Sync + RefUnwindSafe {
    /// One for each pixel of the map's camera.
    fn load(&self) -> Result<Vec<f32>>;
}

impl DepthSource for FloatPicture {
    fn load(&self) -> Result<Vec<f32>> {
        Ok(self.values().to_vec())
    }
}

/// A depth map in memory: distances along its camera's axis, and 0 in its holes.
#[derive(Clone)]
pub(crate) struct Measured {
    pub camera: Camera,
    pub depths: Vec<f32>,
}

impl DepthMap {
    pub fn load(&self) -> Result<Measured> {
        let depth = |stored: f32| if is_measured(stored) { stored * self.unit as f32 } else { 0.0 };
        let map = Measured { camera: self.camera, depths: self.source.load()?.into_iter().map(depth).collect() };
        Ok(if self.is_along_rays { map.projected() } else { map })
    }
}

impl Measured {
    /// Makes holes where the `photo` of the same view is masked or transparent.
    pub(super) fn within(mut self, photo: &Picture) -> Self {
        for (depth, there) in self.depths.iter_mut().zip(nearest_pixels(self.camera.size, photo.size())) {
            if !photo.is_shown(there) || photo.pixels()[there][3] < 128 {
                *depth = 0.0;
            }
        }
        self
    }

    /// Makes holes of the greatest depth. It may be a renderer's far plane, which moves with the camera.
    pub(super) fn without_farthest(mut self) -> Self {
        let farthest = self.depths.iter().copied().fold(0.0, f32::max);
        self.depths.iter_mut().filter(|depth| **depth == farthest).for_each(|depth| *depth = 0.0);
        self
    }

    /// The map, if its values so far were distances along each pixel's ray.
    pub(super) fn projected(mut self) -> Self {
        let width = self.camera.size[0];
        for (at, depth) in (0..).zip(&mut self.depths).filter(|(_, depth)| **depth > 0.0) {
            let ray = self.camera.local_ray([at % width, at / width].map(|at| f64::from(at) + 0.5));
            *depth *= ray.map_or(0.0, |ray| ray.z.max(0.0) as f32);
        }
        self
    }

    /// See [`sparse_share`].
    pub(super) fn sparse_share(&self) -> Option<f64> {
        sparse_share(self.camera.size[0] as usize, &self.depths)
    }

    /// A sparse map in blocks so large that most have a depth: that which is nearest their middle. Any other as it is.
    pub(super) fn pooled(self) -> Self {
        let Some(side) = self.sparse_share().map(|share| (2.0 / share).sqrt() as u32) else { return self };
        let Ok(camera) = self.camera.downscaled(side) else { return self };
        let mut block: Vec<_> = (0..side * side).map(|at| [at % side, at / side]).collect();
        block.sort_by_key(|offset| offset.map(|at| (2 * at + 1).abs_diff(side).pow(2)).iter().sum::<u32>());
        let depth = |at: u32| {
            let [left, top] = [at % camera.size[0] * side, at / camera.size[0] * side];
            block.iter().find_map(|[x, y]| self.at([left + x, top + y].map(f64::from))).unwrap_or(0.0) as f32
        };
        Self { camera, depths: (0..camera.size[0] * camera.size[1]).map(depth).collect() }
    }

    /// A noisy map, shrunk, with the median around each depth in its place. Any other as it is.
    pub(super) fn denoised(self) -> Self {
        let side = self.camera.size[0].max(self.camera.size[1]).div_ceil(DENOISED_SIDE);
        let beside = |[x, y]: [f64; 2], [right, down]: [i32; 2]| {
            self.at([x + f64::from(right) * f64::from(side), y + f64::from(down) * f64::from(side)])
        };
        // Of the reciprocals, which change evenly along a plane.
        let bend = |pixel| {
            let [left, own, right] = [-1, 0, 1].map(|step| beside(pixel, [step, 0]));
            Some((own? / left? + own? / right? - 2.0).abs())
        };
        let median = |middle| {
            let window = (0..25).filter_map(|at| beside(middle, [at % 5 - 2, at / 5 - 2]));
            self.at(middle).map(|_| quantile(window, 0.5))
        };
        let is_noisy = quantile(self.lattice(32).filter_map(bend), 0.5) > NOISY_BEND;
        is_noisy.then(|| self.in_blocks(side, median)).flatten().unwrap_or(self)
    }

    /// A large map with only the middle pixel of each block.
    pub(super) fn thinned(self) -> Self {
        let side = (self.camera.size[0].max(self.camera.size[1]) / THINNED_SIDE) | 1;
        self.in_blocks(side, |middle| self.at(middle)).unwrap_or(self)
    }

    /// A map with a `depth` for the middle of each block of this `side`, unless that leaves none.
    fn in_blocks(&self, side: u32, depth: impl Fn([f64; 2]) -> Option<f64>) -> Option<Self> {
        let camera = self.camera.downscaled(side).ok()?;
        let [width, height] = camera.size;
        let middle = |at: u32| [at % width, at / width].map(|at| (f64::from(at) + 0.5) * f64::from(side));
        Some(Self { camera, depths: (0..width * height).map(|at| depth(middle(at)).unwrap_or(0.0) as f32).collect() })
    }

    /// The depth at a pixel position, unless that is in a hole or outside.
    pub(super) fn at(&self, pixel: [f64; 2]) -> Option<f64> {
        let is_inside = (0..2).all(|axis| (0.0..f64::from(self.camera.size[axis])).contains(&pixel[axis]));
        let index = is_inside.then(|| pixel[1] as usize * self.camera.size[0] as usize + pixel[0] as usize)?;
        Some(f64::from(self.depths[index])).filter(|&depth| depth > 0.0)
    }

    /// The middles of `n` × `n` pixels, spread evenly.
    pub(super) fn lattice(&self, n: u32) -> impl Iterator<Item = [f64; 2]> {
        (0..n * n).map(move |index| {
            let cell = [index % n, index / n];
            [0, 1].map(|axis| f64::from((2 * cell[axis] + 1) * self.camera.size[axis] / (2 * n)) + 0.5)
        })
    }

    /// From the camera to what it sees at such a [lattice](Self::lattice).
    pub(super) fn offsets(&self, n: u32) -> impl Iterator<Item = DVec3> {
        self.lattice(n).filter_map(move |pixel| {
            let ray = self.camera.local_ray(pixel).filter(|ray| ray.z > LEAST_COSINE.into())?;
            Some(self.camera.pose.rotation() * ray * (self.at(pixel)? / ray.z))
        })
    }

    pub(super) fn into_picture(self) -> FloatPicture {
        FloatPicture::unchecked(self.camera.size, 1, ColorSpace::Data, self.depths)
    }
}

pub(crate) fn is_measured(stored: f32) -> bool {
    stored > 0.0 && stored < ENDLESS
}

/// The share of a map's pixels that are measured, if those are scattered, as a laser's or a point cloud's are.
pub(crate) fn sparse_share(width: usize, stored: &[f32]) -> Option<f64> {
    let measured = || (0..stored.len()).filter(|&at| is_measured(stored[at]));
    let adjoined = measured().filter(|at| stored.get(at + width + 1).is_some_and(|&next| is_measured(next))).count();
    let count = measured().count();
    (2 * adjoined < count).then(|| count as f64 / stored.len() as f64)
}

/// The camera of a depth map of this `size` that shows what a photo's `camera` does.
pub(crate) fn registered(camera: &Camera, size: [u32; 2]) -> Result<Camera, String> {
    let ([w, h], [width, height]) = (size, camera.size);
    let stretch = f64::from(w) * f64::from(height) / (f64::from(h) * f64::from(width));
    // Either side of a small map may have been rounded.
    match stretch.max(stretch.recip()) <= MOST_STRETCH + f64::from(w.min(h)).recip() {
        true => Ok(camera.resized(size)),
        false => Err(format!("the depth map is {w}×{h}, but its photo is {width}×{height}, which is another shape")),
    }
}
