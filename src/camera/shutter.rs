//! A camera that moves while it takes its picture.

use glam::{DMat3, DQuat, DVec3};
use serde::{Deserialize, Serialize};

use super::Pose;
use super::optics::Scalar;
use super::pose_delta::{PoseOf, add, cross, dot};

/// How a camera moves while its sensor is read row by row, or is exposed for long enough to blur.
///
/// Time is in any one unit. It is 0 in the middle of the principal point's exposure, when the camera has its pose.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shutter {
    /// How the camera turns in a unit of time: an axis among its own, times the angle in radians.
    pub turn: [f64; 3],
    /// How far it moves in that time, along its own axes.
    pub shift: [f64; 3],
    /// How much later a pixel is exposed for each focal length that it lies to the right, and further down.
    pub sweep: [f64; 2],
    /// For how long each pixel is exposed.
    pub exposure: f64,
}

impl Shutter {
    /// The same timing for a camera that goes `from` one pose `to` another in a unit of time.
    #[must_use]
    pub fn moving(self, from: Pose, to: Pose) -> Self {
        let turn = DQuat::from_mat3(&(from.rotation().transpose() * to.rotation()));
        let turn = if turn.w < 0.0 { -turn } else { turn };
        Self { turn: turn.to_scaled_axis().into(), shift: from.to_local(to.eye()).into(), ..self }
    }

    /// Where a camera is at a `time`, if it has this `pose` at time 0.
    pub fn pose_at(&self, pose: Pose, time: f64) -> Pose {
        let turn = DMat3::from_quat(DQuat::from_scaled_axis(DVec3::from(self.turn) * time));
        Pose::new(pose.rotation() * turn, pose.eye() + pose.rotation() * DVec3::from(self.shift) * time)
    }

    /// The same in a space whose lengths are `factor` times as long.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { shift: self.shift.map(|length| length * factor), ..self }
    }

    pub(super) fn numbers(&self) -> [f64; 9] {
        let ([a, b, c], [d, e, f], [g, h]) = (self.turn, self.shift, self.sweep);
        [a, b, c, d, e, f, g, h, self.exposure]
    }
}

impl<T: Scalar> PoseOf<T> {
    /// The origin and the direction at a `time` of a ray that is `local` to the camera, by Rodrigues's formula.
    pub(super) fn ray_at(self, [turn, shift]: [[T; 3]; 2], time: T, local: [T; 3]) -> [[T; 3]; 2] {
        let times = |vector: [T; 3], factor: T| vector.map(|x| x * factor);
        let speed = (dot(turn, turn) + time.constant(1e-24)).sqrt();
        let (axis, (sin, cos)) = (turn.map(|x| x / speed), (speed * time).sin_cos());
        let across = cross(axis, local);
        let turned = add(local, add(times(across, sin), times(cross(axis, across), time.constant(1.0) - cos)));
        [add(self.position, self.to_world(times(shift, time))), self.to_world(turned)]
    }
}
