//! How far a scene's surfaces are from its cameras, read robustly from sparse points.

use glam::DVec3;
use rayon::prelude::*;

use super::rig::quantile;
use crate::Camera;

/// A photo needs this many points for their distances to count.
pub(super) const LEAST_POINTS: usize = 10;

/// The shares of a photo's points that lie before its nearest, its typical and its farthest surface. The extremes are
/// mismatches as a rule, and most of those land far away.
const QUANTILES: [f64; 3] = [0.01, 0.5, 0.8];

/// Plain surfaces yield no points, so one may well be closer than the closest point: but not below this share.
const NEAR_MARGIN: f64 = 0.4;

/// Nor, in a narrow view, closer than a surface of this slope comes from one side of the picture to the other.
const STEEPEST: f64 = 2.0;

/// The distance from a camera within which the `points` that it saw leave no room for a surface.
pub(crate) fn clearance(camera: &Camera, points: &[DVec3]) -> f64 {
    if points.len() < LEAST_POINTS {
        return 0.0;
    }
    let nearest = quantile(points.iter().map(|point| point.distance(camera.pose.eye())), QUANTILES[0]);
    nearest * (1.0 - STEEPEST * camera.spans().max_element()).max(NEAR_MARGIN)
}

/// In the input's units: 0 < near ≤ typical ≤ far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Depths {
    /// Nothing is closer than this.
    pub near: f64,
    pub typical: f64,
    pub far: f64,
}

impl Depths {
    /// From points that come without a word on which cameras saw them.
    pub fn from_points(cameras: &[Camera], points: &[DVec3]) -> Option<Self> {
        let points: Vec<_> = points.iter().step_by(1 + points.len() / 2000).collect();
        let distances = |camera: &Camera| {
            let seen = points.iter().filter(|point| camera.sees(point.to_array()));
            seen.map(|point| point.distance(camera.pose.eye())).collect()
        };
        Self::from_distances(cameras.par_iter().step_by(1 + cameras.len() / 64).map(distances).collect())
    }

    /// From each camera's distances to its points, if enough are known.
    pub fn from_distances(cameras: Vec<Vec<f64>>) -> Option<Self> {
        let known = cameras.iter().filter(|distances| distances.len() >= LEAST_POINTS);
        let range = |distances: &Vec<f64>| QUANTILES.map(|share| quantile(distances.iter().copied(), share));
        Self::from_ranges(&known.map(range).collect::<Vec<_>>(), NEAR_MARGIN)
    }

    /// From each camera's nearest, typical and farthest depth. `margin` is the share of the nearest to trust.
    pub fn from_ranges(ranges: &[[f64; 3]], margin: f64) -> Option<Self> {
        let over_cameras = |i: usize, fraction: f64| quantile(ranges.iter().map(|range| range[i]), fraction);
        let (near, typical, far) = (margin * over_cameras(0, 0.0), over_cameras(1, 0.5), over_cameras(2, 0.75));
        (0.0 < near && near <= typical && typical <= far && far.is_finite()).then_some(Self { near, typical, far })
    }
}
