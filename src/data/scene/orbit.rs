//! Camera paths for turntables.

use std::f64::consts::{PI, TAU};

use glam::DVec3;
use serde::{Deserialize, Serialize};

use super::Depths;
use super::rig::{Layout, Rig, mean, quantile};
use crate::{Camera, Lens, Pose};

/// Cameras that leave a wider gap than this, in radians, did not go all the way round.
const WIDEST_GAP: f64 = TAU / 3.0;

/// A closed camera path, small enough to save with a model.
///
/// It circles a subject that was photographed from all sides, turns on the spot inside a room, and otherwise
/// swings through an ellipse of the directions that the photos cover.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Orbit {
    size: [u32; 2],
    focal: f64,
    center: [f64; 3],
    up: [f64; 3],
    /// The level direction from the centre at azimuth 0.
    front: [f64; 3],
    radius: f64,
    elevation: f64,
    /// How far azimuth and elevation swing either way, or `None` for a full turn.
    swing: Option<[f64; 2]>,
    /// Whether the cameras look away from the centre.
    outward: bool,
    /// The first and the last time of a scene that moves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) times: Option<[f64; 2]>,
}

impl Orbit {
    /// `cameras` is not empty.
    pub(crate) fn among(cameras: &[Camera], depths: Option<Depths>) -> Self {
        let Rig { layout, center, distance, up } = Rig::of(cameras, depths);
        let outward = layout == Layout::Outward;
        let bearing = |Camera { pose, .. }: &Camera| {
            if outward { pose.forward() } else { (pose.eye() - center).normalize_or(-pose.forward()) }
        };
        let bearings: Vec<_> = cameras.iter().map(bearing).collect();
        let front = mean(bearings.iter().copied()).reject_from_normalized(up);
        let front = if front.length() > 1e-6 { front.normalize() } else { up.any_orthonormal_vector() };

        let mut azimuths: Vec<_> = bearings.iter().map(|b| b.dot(up.cross(front)).atan2(b.dot(front))).collect();
        azimuths.sort_by(f64::total_cmp);
        let around_the_back = azimuths[0] + TAU - azimuths[azimuths.len() - 1];
        let gap = azimuths.windows(2).map(|pair| pair[1] - pair[0]).fold(around_the_back, f64::max);
        let elevations = || bearings.iter().map(|b| b.dot(up).clamp(-1.0, 1.0).asin());
        let elevation = quantile(elevations(), 0.5);
        let swing = (gap > WIDEST_GAP).then(|| {
            let sideways = quantile(azimuths.iter().map(|azimuth| azimuth.abs()), 0.75);
            [sideways, quantile(elevations().map(|e| (e - elevation).abs()), 0.5)]
        });

        let Camera { size, focal, lens, .. } = cameras[0];
        let focal = match lens {
            Lens::Pinhole | Lens::OpenCv { .. } | Lens::FullOpenCv { .. } => focal[0],
            _ => Camera::pinhole(size, PI / 2.0).focal[0],
        };
        let radius = if outward { 0.0 } else { distance };
        let [center, up, front] = [center, up, front].map(Into::into);
        Self { size, focal, center, up, front, radius, elevation, swing, outward, times: super::span(cameras) }
    }

    /// Which way is up, as the photos were held. Within a few degrees of an axis it is that axis, since poses from a
    /// renderer or a phone have one that is truly upright.
    pub(crate) fn up(&self) -> [f64; 3] {
        let up = DVec3::from(self.up);
        let axis = up.round();
        if axis.length_squared() == 1.0 && axis.angle_between(up) < 5f64.to_radians() { axis } else { up }.into()
    }

    /// `count` pinhole cameras, evenly spaced once round the path, in the input's frame.
    pub fn cameras(&self, count: usize) -> Vec<Camera> {
        (0..count).map(|i| self.camera(i as f64 / count as f64)).collect()
    }

    /// The camera a fraction `t` of the way round and, if the scene moves, through its time.
    pub fn camera(&self, t: f64) -> Camera {
        let [center, up, front] = [self.center, self.up, self.front].map(DVec3::from);
        let (azimuth, elevation) = match self.swing {
            None => (TAU * t, self.elevation),
            Some([sideways, upward]) => (sideways * (TAU * t).sin(), self.elevation + upward * (TAU * t).cos()),
        };
        let level = front * azimuth.cos() + up.cross(front) * azimuth.sin();
        let bearing = level * elevation.cos() + up * elevation.sin();
        let forward = if self.outward { bearing } else { -bearing };
        // This stays across the line of sight when the camera looks straight down, which `up` would not.
        let top = up * elevation.cos() - level * elevation.sin();
        let turned = Pose::look_at([0.0; 3], forward.into(), top.into());
        let pose = Pose { position: (center + bearing * self.radius).into(), ..turned };
        let time = self.times.map(|[first, last]| first + t * (last - first));
        Camera { pose, time, ..Camera::new(self.size, [self.focal; 2], Lens::Pinhole) }
    }
}
