//! Chooses a scene's bounds from what its file states and what its cameras and pictures show.

use glam::DVec3;
use hashfield_core::Result;
use rayon::prelude::*;

use super::bounds::MAX_AABB_SCALE;
use super::rig::{Layout, Rig, quantile};
use super::{Bounds, Frame};
use crate::{Camera, Picture};

/// `transforms.json` files are made for this scale, with their cameras about 4 units from the origin.
pub(crate) const USUAL_SCALE: f64 = 0.33;
/// Where that puts the cameras in grid space. Step sizes and grid resolutions are tuned for it.
const CAMERA_DISTANCE: f64 = 4.0 * USUAL_SCALE;
/// The extent for photos of unknown depth: the background may be six times as far as the cameras.
const OPEN_AABB_SCALE: u32 = 16;
/// The most pictures decoded to look for transparency.
const SAMPLED_PICTURES: usize = 4;

/// What a pose file says about the scene's extent.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hints {
    pub aabb_scale: Option<u32>,
    /// With `offset`, the map `scale`·p + `offset` to grid space.
    pub scale: Option<f64>,
    pub offset: Option<DVec3>,
    /// Whether the format's convention is an object at the origin, 4 units from the cameras.
    pub usual_units: bool,
    pub depths: Option<Depths>,
}

/// How far the scene's surfaces are from the cameras, in the input's units: 0 < near ≤ typical ≤ far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Depths {
    /// Nothing is closer than this.
    pub near: f64,
    pub typical: f64,
    pub far: f64,
}

/// What is around the subject in the pictures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Backdrop {
    /// Transparency, all the way round.
    Clear,
    /// Transparency, but the subject runs out of the picture.
    Cropped,
    /// The rest of the world.
    Opaque,
}

/// `frames` is not empty.
pub(super) fn bounds(frames: &[Frame], hints: &Hints) -> Result<Bounds> {
    let cameras: Vec<_> = frames.iter().map(|frame| frame.camera).collect();
    let rig = Rig::of(&cameras, hints.depths);
    let backdrop = match hints.aabb_scale {
        Some(1) => Backdrop::Clear,
        Some(_) => Backdrop::Opaque,
        None => backdrop(frames)?,
    };
    let is_object = backdrop != Backdrop::Opaque && rig.layout != Layout::Outward;
    // An object fills the pictures, give or take; 4% more reproduces the usual box for the Blender scenes.
    let side = if is_object { 1.04 * view_width(&cameras, rig.center) } else { rig.distance / CAMERA_DISTANCE };

    let is_stated = hints.scale.is_some() || hints.offset.is_some();
    let is_usual = hints.usual_units
        && is_arranged_as_usual(&cameras, &rig)
        && (hints.aabb_scale.is_some() || (0.6..1.25).contains(&(side * USUAL_SCALE)));
    let (center, side) = if is_stated || is_usual {
        let side = hints.scale.unwrap_or(USUAL_SCALE).recip();
        ((0.5 - hints.offset.unwrap_or(DVec3::splat(0.5))) * side, side)
    } else {
        (rig.center, side)
    };

    let aabb_scale = hints.aabb_scale.unwrap_or_else(|| match (is_object, backdrop) {
        (true, Backdrop::Cropped) if !is_stated && !is_usual => 2,
        (true, _) => 1,
        (false, _) => enclosing_scale(&cameras, hints.depths, center, side),
    });
    Bounds::new(center.into(), side, aabb_scale)?.with_near(hints.depths.map_or(0.0, |depths| depths.near))
}

/// Whether the cameras stand about 4 units from the origin and look at it.
fn is_arranged_as_usual(cameras: &[Camera], rig: &Rig) -> bool {
    let distance = quantile(cameras.iter().map(|camera| camera.pose.eye().length()), 0.5);
    let watching = cameras.iter().filter(|camera| camera.sees([0.0; 3])).count();
    let is_centered = rig.layout != Layout::Inward || rig.center.length() <= 0.25 * distance;
    (2.5..=6.5).contains(&distance) && 2 * watching > cameras.len() && is_centered
}

/// How wide the pictures typically are at the distance of `center`, along their longer side; at most 90°.
fn view_width(cameras: &[Camera], center: DVec3) -> f64 {
    let width = |camera: &Camera| {
        let [x, y] = [0, 1].map(|i| f64::from(camera.size[i]) / camera.focal[i]);
        camera.pose.eye().distance(center) * x.max(y).min(2.0)
    };
    quantile(cameras.iter().map(width), 0.5)
}

/// The smallest `aabb_scale` that holds the cameras and what they see.
fn enclosing_scale(cameras: &[Camera], depths: Option<Depths>, center: DVec3, side: f64) -> u32 {
    let far = depths.map_or(0.0, |depths| depths.far);
    let reach = |camera: &Camera| {
        let rays = camera.lattice(3).filter_map(|pixel| camera.ray(pixel));
        let ends = rays.map(|ray| camera.pose.eye() + DVec3::from(ray.direction) * far);
        ends.chain([camera.pose.eye()]).map(|end| (end - center).abs().max_element()).fold(0.0, f64::max)
    };
    let needed = (2.0 * quantile(cameras.iter().map(reach), 0.9) / side).ceil() as u32;
    let least = if depths.is_some() { 4 } else { OPEN_AABB_SCALE };
    needed.clamp(least, MAX_AABB_SCALE).next_power_of_two()
}

fn backdrop(frames: &[Frame]) -> Result<Backdrop> {
    let sample: Vec<_> = frames.iter().step_by(frames.len().div_ceil(SAMPLED_PICTURES)).collect();
    if !sample.iter().all(|frame| frame.may_be_transparent()) {
        return Ok(Backdrop::Opaque);
    }
    let backdrops = sample.par_iter().map(|frame| Ok(Backdrop::of(&frame.load()?)));
    backdrops.try_reduce(|| Backdrop::Clear, |a, b| Ok(a.max(b)))
}

impl Backdrop {
    fn of(picture: &Picture) -> Self {
        let [width, height] = picture.size().map(|side| side as usize);
        let clear_share = |indices: Vec<usize>| {
            indices.iter().filter(|&&i| picture.pixels()[i][3] < 128).count() as f64 / indices.len() as f64
        };
        let rows = (0..width).flat_map(|x| [x, (height - 1) * width + x]);
        let columns = (0..height).flat_map(|y| [y * width, y * width + width - 1]);
        let border = clear_share(rows.chain(columns).collect());
        let whole = clear_share((0..width * height).step_by(1 + width * height / 10_000).collect());
        // A removed sky clears only part of the border, and the rim left by undistortion little of the whole.
        match (border, whole) {
            (0.98.., 0.15..) => Self::Clear,
            (0.6.., 0.15..) => Self::Cropped,
            _ => Self::Opaque,
        }
    }
}

impl Depths {
    /// From the sparse points of structure from motion, if enough of them are in view.
    pub fn from_points(cameras: &[Camera], points: &[DVec3]) -> Option<Self> {
        let points: Vec<_> = points.iter().step_by(1 + points.len() / 2000).collect();
        let ranges = cameras.par_iter().step_by(1 + cameras.len() / 64).filter_map(|camera| {
            let seen = points.iter().filter(|point| camera.sees(point.to_array()));
            let distances: Vec<_> = seen.map(|point| point.distance(camera.pose.eye())).collect();
            // The extremes are mismatches, as a rule.
            (distances.len() >= 10).then(|| [0.01, 0.5, 0.97].map(|q| quantile(distances.iter().copied(), q)))
        });
        // Plain surfaces yield no points, so something may well be closer than the closest.
        Self::from_ranges(&ranges.collect::<Vec<_>>(), 0.4)
    }

    /// From each camera's nearest, typical and farthest depth. `margin` is the share of the nearest to trust.
    pub fn from_ranges(ranges: &[[f64; 3]], margin: f64) -> Option<Self> {
        let over_cameras = |i: usize, fraction: f64| quantile(ranges.iter().map(|range| range[i]), fraction);
        let (near, typical, far) = (margin * over_cameras(0, 0.0), over_cameras(1, 0.5), over_cameras(2, 0.75));
        (0.0 < near && near <= typical && typical <= far && far.is_finite()).then_some(Self { near, typical, far })
    }
}
