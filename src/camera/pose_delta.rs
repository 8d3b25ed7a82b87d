//! Small changes of a pose in grid space, written once for the host's `f64` and for values on a tape.
//!
//! A camera that steps sideways sees nearly what it would by turning, so as unknowns the two would be hard to tell
//! apart. Here a step comes with the turn that keeps the subject in place, and shows only as parallax.

use super::Pose;
use super::optics::Scalar;

/// The least distance of the subject. A camera at the centre looks outward, at things about this far away.
const MIN_DEPTH: f64 = 0.75;

/// A turn in radians and a step, both in the camera's own axes.
pub(crate) type PoseDelta<T> = [[T; 3]; 2];

/// A [`Pose`] of any scalar.
#[derive(Clone, Copy)]
pub(crate) struct PoseOf<T> {
    pub position: [T; 3],
    pub axes: [[T; 3]; 3],
}

impl<T: Scalar> PoseOf<T> {
    pub fn corrected(self, [turn, step]: PoseDelta<T>) -> Self {
        let number = |value| turn[0].constant(value);
        // Cayley's rotation, which needs no special case for no turn at all.
        let half = add(turn, self.follow(step)).map(|angle| angle * number(0.5));
        let scale = number(2.0) / (number(1.0) + dot(half, half));
        let axis = |index| {
            let unit = [0, 1, 2].map(|i| number(f64::from(i == index)));
            let across = cross(half, unit);
            self.to_world(add(unit, add(across, cross(half, across)).map(|x| x * scale)))
        };
        Self { position: add(self.position, self.to_world(step)), axes: [0, 1, 2].map(axis) }
    }

    /// The pose delta by which the camera goes along when all of space is shifted, and turned and enlarged about its
    /// middle, to first order.
    pub fn carried(self, shift: [T; 3], turn: [T; 3], growth: T) -> PoseDelta<T> {
        let arm = self.arm();
        let step = self.to_local(add(shift, add(cross(turn, arm), arm.map(|x| x * growth))));
        let (turn, follow) = (self.to_local(turn), self.follow(step));
        [[0, 1, 2].map(|i| turn[i] - follow[i]), step]
    }

    /// A direction of the camera's own axes in grid space.
    pub fn to_world(self, local: [T; 3]) -> [T; 3] {
        [0, 1, 2].map(|i| dot(self.axes.map(|axis| axis[i]), local))
    }

    /// A direction of grid space in the camera's own axes.
    pub fn to_local(self, direction: [T; 3]) -> [T; 3] {
        self.axes.map(|axis| dot(axis, direction))
    }

    /// The turn that keeps the subject in place after `step`.
    fn follow(self, [right, down, _]: [T; 3]) -> [T; 3] {
        let zero = right.constant(0.0);
        let depth = (zero - dot(self.arm(), self.axes[2])).max(zero.constant(MIN_DEPTH));
        [down / depth, (zero - right) / depth, zero]
    }

    /// From the middle of grid space to the camera.
    fn arm(self) -> [T; 3] {
        self.position.map(|x| x - x.constant(0.5))
    }
}

impl Pose {
    pub(crate) fn corrected(self, delta: PoseDelta<f64>) -> Self {
        let PoseOf { position, axes } = PoseOf { position: self.position, axes: self.axes }.corrected(delta);
        Self { position, axes }
    }
}

pub(super) fn add<T: Scalar>(a: [T; 3], b: [T; 3]) -> [T; 3] {
    [0, 1, 2].map(|i| a[i] + b[i])
}

pub(super) fn dot<T: Scalar>(a: [T; 3], b: [T; 3]) -> T {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub(super) fn cross<T: Scalar>(a: [T; 3], b: [T; 3]) -> [T; 3] {
    [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i])
}

#[cfg(test)]
mod tests {
    use glam::{DQuat, DVec3};

    use super::*;

    fn posed() -> PoseOf<f64> {
        let Pose { position, axes } = Pose::look_at([1.7, -0.2, 1.1], [0.5; 3], [0.0, 0.1, 1.0]);
        PoseOf { position, axes }
    }

    #[test]
    fn a_step_keeps_the_subject_in_the_middle() {
        let PoseOf { position, axes } = posed().corrected([[0.0; 3], [0.02, -0.01, 0.0]]);
        assert!(Pose { position, axes }.is_rigid());
        let local = Pose { position, axes }.to_local(DVec3::splat(0.5));
        assert!(local.truncate().length() <= 1e-5, "{local}");
    }

    #[test]
    fn a_carried_camera_follows_the_similarity() {
        let (shift, turn, growth) = (DVec3::new(1e-4, -2e-4, 3e-4), DVec3::new(2e-4, 1e-4, -3e-4), 2e-4);
        let (before, rotation) = (posed(), DQuat::from_scaled_axis(turn));
        let after = before.corrected(before.carried(shift.into(), turn.into(), growth));
        let position = rotation * (DVec3::from(before.position) - 0.5) * (1.0 + growth) + 0.5 + shift;
        // What is left is of second order.
        assert!(position.distance(after.position.into()) <= 1e-6);
        for (old, new) in before.axes.into_iter().zip(after.axes) {
            assert!((rotation * DVec3::from(old)).distance(new.into()) <= 1e-6);
        }
    }
}
