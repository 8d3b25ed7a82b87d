//! Lines in the scene's space, drawn over its picture.

use eframe::egui::{Color32, Painter, Pos2, Rect, Stroke, vec2};
use glam::{DMat3, DVec3};
use hashfield::Camera;

const CAMERA_COLOR: Color32 = Color32::from_rgb(255, 170, 40);
const CROP_COLOR: Color32 = Color32::from_rgb(60, 200, 255);

/// The length of a camera's pyramid, over the subject's side.
const CAMERA_SIZE: f64 = 0.08;

/// Lines are cut off this near the eye, over the distance that is looked at.
const NEAR: f64 = 0.01;

pub struct Overlay<'a> {
    painter: &'a Painter,
    rect: Rect,
    eye: Camera,
    near: f64,
}

impl<'a> Overlay<'a> {
    /// Over the picture in `rect`, which the pinhole camera `eye` took of something `distance` away.
    pub fn new(painter: &'a Painter, rect: Rect, eye: Camera, distance: f64) -> Self {
        Self { painter, rect, eye, near: NEAR * distance }
    }

    /// A pyramid from the camera through the corners of its picture, in a scene of this `size`.
    pub fn camera(&self, camera: &Camera, size: f64) {
        let (apex, axes) = (DVec3::from(camera.pose.position), DMat3::from_cols_array_2d(&camera.pose.axes));
        let [x, y] = [0, 1].map(|axis| (0.5 * f64::from(camera.size[axis]) / camera.focal[axis]).min(1.0));
        let corner = |[x, y]: [f64; 2]| apex + axes * DVec3::new(x, y, 1.0) * CAMERA_SIZE * size;
        let corners = [[-x, -y], [x, -y], [x, y], [-x, y]].map(corner);
        for index in 0..4 {
            self.line([apex, corners[index]], CAMERA_COLOR);
            self.line([corners[index], corners[(index + 1) % 4]], CAMERA_COLOR);
        }
    }

    pub fn crop(&self, corners: [[f64; 3]; 2]) {
        let corner = |bits: usize| DVec3::from([0, 1, 2].map(|axis| corners[bits >> axis & 1][axis]));
        for from in 0..8 {
            for to in [1, 2, 4].map(|bit| from | bit).into_iter().filter(|&to| to != from) {
                self.line([corner(from), corner(to)], CROP_COLOR);
            }
        }
    }

    fn line(&self, ends: [DVec3; 2], color: Color32) {
        if let Some(shares) = project(&self.eye, self.near, ends) {
            let place = |[x, y]: [f64; 2]| -> Pos2 { self.rect.min + self.rect.size() * vec2(x as f32, y as f32) };
            self.painter.line_segment(shares.map(place), Stroke::new(1.0, color));
        }
    }
}

/// The part of a line that is at least `near` in front of `eye`, in shares of its picture's sides.
fn project(eye: &Camera, near: f64, ends: [DVec3; 2]) -> Option<[[f64; 2]; 2]> {
    let to_local = DMat3::from_cols_array_2d(&eye.pose.axes).transpose();
    let [a, b] = ends.map(|end| to_local * (end - DVec3::from(eye.pose.position)));
    let cut = |end: DVec3| if end.z < near { a.lerp(b, (near - a.z) / (b.z - a.z)) } else { end };
    let share =
        |end: DVec3| [0, 1].map(|i| (end[i] / end.z * eye.focal[i] + eye.principal[i]) / f64::from(eye.size[i]));
    (a.z.max(b.z) > near).then(|| [a, b].map(cut).map(share))
}

#[cfg(test)]
mod tests {
    use hashfield::Lens;

    use super::*;

    #[test]
    fn a_line_is_cut_where_it_passes_the_eye() {
        let eye = Camera::new([200, 100], [100.0; 2], Lens::Pinhole);
        let [ahead, behind] = [DVec3::new(1.0, 1.0, 4.0), DVec3::new(1.0, 1.0, -4.0)];
        assert_eq!(project(&eye, 1.0, [ahead, behind]), Some([[0.625, 0.75], [1.0, 1.5]]));
        assert_eq!(project(&eye, 1.0, [behind, ahead]), Some([[1.0, 1.5], [0.625, 0.75]]));
        assert_eq!(project(&eye, 1.0, [behind, behind + DVec3::X]), None);
    }
}
