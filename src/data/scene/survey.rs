//! Chooses a scene's bounds from what its file states and what its cameras and pictures show.

use glam::DVec3;
use hashfield_core::Result;

use super::bounds::MAX_AABB_SCALE;
use super::rig::{Layout, Rig, mean, quantile};
use super::surroundings::Framing;
use super::{Bounds, Depths, Evidence};
use crate::Camera;

/// `transforms.json` files are made for this scale, with their cameras about 4 units from the origin.
pub(crate) const USUAL_SCALE: f64 = 0.33;
/// Where that puts the cameras in grid space. Step sizes and grid resolutions are tuned for it.
pub(crate) const CAMERA_DISTANCE: f64 = 4.0 * USUAL_SCALE;
/// The least extent for photos from the usual distance: the background may be six times as far as the cameras.
const OPEN_AABB_SCALE: u32 = 16;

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

pub(super) fn bounds(evidence: &Evidence, hints: &Hints) -> Result<Bounds> {
    let Evidence { rig, depths, .. } = *evidence;
    let cameras: Vec<_> = evidence.frames.iter().map(|frame| frame.camera).collect();
    let framing = match hints.aabb_scale {
        Some(1) => Framing::Whole,
        Some(_) => Framing::Open,
        None => evidence.surroundings.framing,
    };
    let is_object = framing != Framing::Open && rig.layout != Layout::Outward;
    let (center, side) = match is_object {
        // An object fills the pictures, give or take; 4% more reproduces the usual box for the Blender scenes.
        true => (rig.center, 1.04 * view_width(&cameras, rig.center)),
        false => subject_cube(evidence, &cameras),
    };

    let is_stated = hints.scale.is_some() || hints.offset.is_some();
    // An object's box has nothing around it, so the convention must fit closely.
    let is_usual = hints.usual_units
        && is_arranged_as_usual(&cameras, &rig, if is_object { 0.03 } else { 0.25 })
        && (hints.aabb_scale.is_some() || (0.6..1.25).contains(&(side * USUAL_SCALE)));
    let (center, side) = if is_stated || is_usual {
        let side = hints.scale.unwrap_or(USUAL_SCALE).recip();
        ((0.5 - hints.offset.unwrap_or(DVec3::splat(0.5))) * side, side)
    } else {
        (center, side)
    };

    let aabb_scale = hints.aabb_scale.unwrap_or_else(|| match (is_object, framing) {
        (true, Framing::Cropped) if !is_stated && !is_usual => 2,
        (true, _) => 1,
        (false, _) => enclosing_scale(&cameras, depths, center, side).max(least_scale(rig.distance / side)),
    });
    Bounds::new(center.into(), side, aabb_scale)?.with_near(depths.map_or(0.0, |depths| depths.near))
}

/// The centre and side of the cube that holds what the photos mainly show, where they show its surroundings too.
fn subject_cube(evidence: &Evidence, cameras: &[Camera]) -> (DVec3, f64) {
    let (rig, targets) = (evidence.rig, evidence.targets());
    let center =
        if rig.layout == Layout::Outward && !targets.is_empty() { mean(targets.iter().copied()) } else { rig.center };
    // A long lens shows far less than its distance would suggest.
    let widest = if rig.layout == Layout::Outward { f64::INFINITY } else { 1.5 * view_width(cameras, center) };
    // Along a strip, round a building or in a room, each photo shows another part.
    let extent = 2.2 * quantile(targets.iter().map(|target| target.distance(center)), 0.9);
    (center, (rig.distance / CAMERA_DISTANCE).min(widest).max(extent))
}

/// Whether the cameras stand about 4 units from the origin and look at it, to within the share `slack` of that.
fn is_arranged_as_usual(cameras: &[Camera], rig: &Rig, slack: f64) -> bool {
    let distance = quantile(cameras.iter().map(|camera| camera.pose.eye().length()), 0.5);
    let watching = cameras.iter().filter(|camera| camera.sees([0.0; 3])).count();
    let is_centered = rig.layout != Layout::Inward || rig.center.length() <= slack * distance;
    (2.5..=6.5).contains(&distance) && 2 * watching > cameras.len() && is_centered
}

/// How wide the pictures typically are at the distance of `center`, along their longer side; at most 90°.
fn view_width(cameras: &[Camera], center: DVec3) -> f64 {
    let width = |camera: &Camera| camera.pose.eye().distance(center) * camera.spans().max_element().min(2.0);
    quantile(cameras.iter().map(width), 0.5)
}

/// The smallest `aabb_scale` that holds what the cameras see, or without `depths` the cameras.
fn enclosing_scale(cameras: &[Camera], depths: Option<Depths>, center: DVec3, side: f64) -> u32 {
    let range = depths.map_or([0.0; 2], |depths| [depths.near, depths.far]);
    let reach = |camera: &Camera| {
        let rays = camera.lattice(3).filter_map(|pixel| camera.ray(pixel));
        let ends = rays.flat_map(|ray| range.map(|distance| camera.pose.eye() + DVec3::from(ray.direction) * distance));
        ends.map(|end| (end - center).abs().max_element()).fold(0.0, f64::max)
    };
    let needed = (2.0 * quantile(cameras.iter().map(reach), 0.9) / side).ceil() as u32;
    needed.min(MAX_AABB_SCALE).next_power_of_two()
}

/// The least `aabb_scale` for photos of things this far away in grid space.
fn least_scale(distance: f64) -> u32 {
    let needed = f64::from(OPEN_AABB_SCALE) * distance / CAMERA_DISTANCE;
    (needed.round() as u32).clamp(2, OPEN_AABB_SCALE).next_power_of_two()
}
