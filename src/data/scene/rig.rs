//! What the poses alone say about a capture: what it looks at, from how far, and which way is up.
//!
//! Every rule here is a ratio or an angle, so none depends on the input's units, origin or orientation.

use glam::{DMat3, DVec3};

use super::Depths;
use crate::Camera;

/// Cameras whose forward vectors average at least this length (about 18° of scatter) face one way.
const PARALLEL: f64 = 0.95;

/// With no other evidence, the subject's distance as a multiple of how far the cameras are spread.
/// LLFF's guidance for hand-held forward-facing captures gives 4 to 10; a room is walked more widely.
const FORWARD_DISTANCE: f64 = 6.0;
const OUTWARD_DISTANCE: f64 = 2.0;

/// A camera is a stray if it is this many times as far from the middle as most are.
const STRAY_DISTANCE: f64 = 30.0;

/// How the cameras are arranged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// Around a subject, or part of the way around.
    Inward,
    /// Side by side, facing one way.
    Forward,
    /// Inside the scene, with no common subject.
    Outward,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rig {
    pub layout: Layout,
    /// The subject, or for [`Layout::Outward`] the middle of the cameras.
    pub center: DVec3,
    /// The typical distance from the cameras to what they see, or for [`Layout::Inward`] to `center`. Positive.
    pub distance: f64,
    pub up: DVec3,
}

impl Rig {
    /// `cameras` is not empty.
    pub fn of(cameras: &[Camera], depths: Option<Depths>) -> Self {
        let eyes = || cameras.iter().map(|camera| camera.pose.eye());
        let middle = mean(eyes());
        let spread = quantile(eyes().map(|eye| eye.distance(middle)), 0.9);
        // A tripod's poses differ by rounding alone, and give no scale.
        let spread = if spread > 1e-12 * middle.length() { spread } else { 1.0 };
        let heading = mean(cameras.iter().map(|camera| camera.pose.forward()));
        let from = |center: DVec3| quantile(eyes().map(|eye| eye.distance(center)), 0.5);

        let focus = convergence(cameras, middle).filter(|&focus| {
            let watching = cameras.iter().filter(|camera| is_facing(camera, focus)).count();
            let plausible = depths.map_or(0.1 * spread..20.0 * spread, |depths| depths.near / 2.0..2.0 * depths.far);
            3 * watching >= 2 * cameras.len() && plausible.contains(&from(focus))
        });
        let typical = depths.map(|depths| depths.typical);
        let (layout, center, distance) = if heading.length() >= PARALLEL {
            let depth = typical.or(focus.map(from)).unwrap_or(FORWARD_DISTANCE * spread);
            (Layout::Forward, middle + heading.normalize() * depth, depth)
        } else if let Some(focus) = focus {
            (Layout::Inward, focus, from(focus))
        } else {
            (Layout::Outward, middle, typical.map_or(OUTWARD_DISTANCE * spread, |depth| depth.max(spread)))
        };
        Self { layout, center, distance, up: up(cameras) }
    }
}

/// A test for cameras that stand so far from most of `cameras` that structure from motion must have misplaced them.
pub(super) fn strays(cameras: &[Camera]) -> impl Fn(&Camera) -> bool + use<> {
    let median = |axis: usize| quantile(cameras.iter().map(|camera| camera.pose.position[axis]), 0.5);
    let middle = DVec3::from([0, 1, 2].map(median));
    let spread = quantile(cameras.iter().map(|camera| camera.pose.eye().distance(middle)), 0.85);
    move |camera| spread > 1e-9 * middle.length() && camera.pose.eye().distance(middle) > STRAY_DISTANCE * spread
}

/// The point nearest to all optical axes in the least-squares sense, unless they are parallel.
fn convergence(cameras: &[Camera], origin: DVec3) -> Option<DVec3> {
    let (mut normal, mut target) = (DMat3::ZERO, DVec3::ZERO);
    for Camera { pose, .. } in cameras {
        let across = (DMat3::IDENTITY - outer(pose.forward())) / cameras.len() as f64;
        normal += across;
        target += across * (pose.eye() - origin);
    }
    (normal.determinant() > 1e-6).then(|| origin + normal.inverse() * target)
}

/// Whether a point is in view and within 60° of the axis: a panorama sees everything, but faces little of it.
fn is_facing(camera: &Camera, point: DVec3) -> bool {
    camera.pose.to_local(point).normalize_or_zero().z > 0.5 && camera.sees(point.into())
}

/// People tilt a camera but seldom roll it, so up is across every picture's x axis. Where that leaves a choice,
/// the mean of the pictures' own up vectors decides.
fn up(cameras: &[Camera]) -> DVec3 {
    let axis = |camera: &Camera, i: usize| DVec3::from(camera.pose.axes[i]);
    let level: DMat3 = cameras.iter().map(|camera| outer(axis(camera, 0)) / cameras.len() as f64).sum();
    let own = -mean(cameras.iter().map(|camera| axis(camera, 1)));
    ((level + DMat3::IDENTITY * 0.02).inverse() * own).normalize_or(-axis(&cameras[0], 1))
}

fn outer(v: DVec3) -> DMat3 {
    DMat3::from_cols(v * v.x, v * v.y, v * v.z)
}

pub(super) fn mean(vectors: impl ExactSizeIterator<Item = DVec3>) -> DVec3 {
    let count = vectors.len() as f64;
    vectors.map(|vector| vector / count).sum()
}

/// The value that this fraction of the values lies below; 0 if there are none.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((last as f64 * fraction).round() as usize, f64::total_cmp).1
}
