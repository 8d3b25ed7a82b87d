//! The camera that the mouse moves. Offsets on the screen are in units of the view's height, right and down.

use std::f64::consts::PI;

use glam::{DMat3, DVec3};
use hashfield::{Camera, Lens, Pose};

/// The turn of a drag over the view's height, in radians.
const TURN: f64 = PI;

/// How close the line of sight gets to straight up or down, in radians.
const POLE: f64 = 0.02;

/// The distance stays within this factor of the scene's size, either way.
const ZOOM_RANGE: f64 = 1e3;

/// A pinhole camera that turns about a point in front of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Navigator {
    pivot: DVec3,
    distance: f64,
    /// Right, down and forward.
    axes: DMat3,
    /// The focal length, over the view's height.
    focal: f64,
    up: DVec3,
    /// The middle and the side of the subject.
    center: DVec3,
    size: f64,
}

impl Navigator {
    /// At the first of two cameras that stand upright, and look at a subject from different sides.
    pub fn around(center: DVec3, size: f64, cameras: [&Camera; 2]) -> Self {
        let [[right, down, _], [other_right, ..]] = cameras.map(|camera| camera.pose.axes.map(DVec3::from));
        let vertical = right.cross(other_right);
        let up = if vertical.length() > 1e-3 { vertical.normalize() * -vertical.dot(down).signum() } else { -down };
        let mut navigator = Self { up, center, size, ..Self::facing(1.0, 1.0) };
        navigator.look_through(cameras[0]);
        navigator
    }

    /// Squarely in front of a picture in the plane z = 0, whose height fills the view.
    pub fn facing(width: f64, height: f64) -> Self {
        let center = DVec3::new(width, height, 0.0) / 2.0;
        Self {
            pivot: center,
            distance: height,
            axes: DMat3::IDENTITY,
            focal: 1.0,
            up: -DVec3::Y,
            center,
            size: width.max(height),
        }
    }

    /// Takes a camera's place and its vertical field of view, as far as a pinhole can.
    pub fn look_through(&mut self, camera: &Camera) {
        let eye = DVec3::from(camera.pose.position);
        self.axes = DMat3::from_cols_array_2d(&camera.pose.axes);
        self.focal = (camera.focal[1] / f64::from(camera.size[1])).max(0.5);
        self.distance = (self.center - eye).dot(self.axes.z_axis).max(0.05 * self.size);
        self.pivot = eye + self.axes.z_axis * self.distance;
    }

    /// Turns the scene with a drag, and never over a pole.
    pub fn orbit(&mut self, [right, down]: [f64; 2]) {
        let from_up = self.axes.z_axis.angle_between(self.up);
        let tilt = (from_up + TURN * down).clamp(POLE.min(from_up), (PI - POLE).max(from_up)) - from_up;
        let level = self.axes.z_axis.cross(self.up).normalize_or(self.axes.x_axis);
        // In a mirrored frame, every turn is the other way round.
        let turn = DMat3::from_axis_angle(self.up, -TURN * right * self.axes.determinant().signum());
        self.axes = turn * DMat3::from_axis_angle(level, -tilt) * self.axes;
    }

    /// Moves what is at the pivot's distance with a drag.
    pub fn pan(&mut self, [right, down]: [f64; 2]) {
        self.pivot -= self.axes * DVec3::new(right, down, 0.0) * self.distance / self.focal;
    }

    /// Magnifies by `factor`. What is at the pivot's distance, and `fixed` away from the view's middle, stays there.
    pub fn zoom(&mut self, factor: f64, fixed: [f64; 2]) {
        self.pan(fixed.map(|offset| -offset));
        self.distance = (self.distance / factor).clamp(self.size / ZOOM_RANGE, self.size * ZOOM_RANGE);
        self.pan(fixed);
    }

    pub fn distance(&self) -> f64 {
        self.distance
    }

    /// The side of the subject.
    pub fn size(&self) -> f64 {
        self.size
    }

    pub fn camera(&self, size: [u32; 2]) -> Camera {
        let position = (self.pivot - self.axes.z_axis * self.distance).into();
        Camera::new(size, [self.focal * f64::from(size[1]); 2], Lens::Pinhole)
            .with_pose(Pose { axes: self.axes.to_cols_array_2d(), position })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CENTER: DVec3 = DVec3::new(4e6, -2.0, 30.0);

    fn standing(offset: [f64; 3]) -> Camera {
        let pose = Pose::look_at((CENTER + DVec3::from(offset)).into(), CENTER.into(), [0.0, 0.0, 1.0]);
        Camera::pinhole([100, 100], 0.8).with_pose(pose)
    }

    fn navigator() -> Navigator {
        Navigator::around(CENTER, 2.0, [&standing([4.0, 0.0, 3.0]), &standing([0.0, 4.0, 3.0])])
    }

    fn assert_shows(navigator: &Navigator, point: DVec3, pixel: [f64; 2]) {
        let shown = navigator.camera([100, 100]).project(point.into()).unwrap();
        assert!((0..2).all(|axis| (shown[axis] - pixel[axis]).abs() <= 1e-4), "{shown:?}, not {pixel:?}");
    }

    #[test]
    fn it_starts_as_the_first_camera() {
        let point = CENTER + DVec3::new(0.3, -0.5, 0.4);
        assert_shows(&navigator(), point, standing([4.0, 0.0, 3.0]).project(point.into()).unwrap());
        assert!(navigator().up.abs_diff_eq(DVec3::Z, 1e-9));
    }

    #[test]
    fn the_near_side_follows_a_drag() {
        let mut navigator = navigator();
        let near_side = CENTER - navigator.axes.z_axis;
        navigator.orbit([0.05, 0.05]);
        let [x, y] = navigator.camera([100, 100]).project(near_side.into()).unwrap();
        assert!(x > 51.0 && y > 51.0, "{x}, {y}");
        assert_shows(&navigator, CENTER, [50.0, 50.0]);
    }

    #[test]
    fn panning_and_zooming_keep_a_point_under_the_pointer() {
        let mut navigator = navigator();
        navigator.pan([0.2, -0.1]);
        assert_shows(&navigator, CENTER, [70.0, 40.0]);
        navigator.zoom(2.5, [0.2, -0.1]);
        assert_shows(&navigator, CENTER, [70.0, 40.0]);
        assert!((navigator.distance - 2.0).abs() <= 1e-6);
    }

    #[test]
    fn no_input_breaks_the_camera_or_turns_it_over() {
        let mut navigator = navigator();
        for step in (0..5000).map(f64::from) {
            navigator.orbit([step.sin(), 3.0 * (0.1 * step).cos()]);
            navigator.zoom([0.0, 0.5, f64::INFINITY, 3.0][step as usize % 4], [0.0; 2]);
            navigator.camera([7, 5]).validate().unwrap();
            assert!(navigator.axes.y_axis.z < 0.0 && navigator.axes.x_axis.z.abs() <= 1e-6, "at step {step}");
        }
    }
}
