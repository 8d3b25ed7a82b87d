//! Pose files that were written in another convention than their format's: with other axes, or inverted.

use glam::{DMat3, DVec3};

use super::Frame;
use super::agreement::Trial;
use super::evidence::have_points;
use crate::{Camera, Pose};

/// If this share of the corners is matched with the poses as they are stated, nothing else is tried.
const CONVINCING_SHARE: f64 = 0.3;

/// Another convention is adopted if it matches this share, and this many times as many as the stated one.
const LEAST_SHARE: f64 = 0.15;
const LEAST_GAIN: f64 = 2.5;

/// A way to read a camera's matrix, relative to its format's.
#[derive(Clone, Copy)]
pub(crate) struct Convention {
    /// Whether it is world-to-camera, with OpenGL's axes.
    inverted: bool,
    /// What the axes right, down and forward are then multiplied by.
    signs: DVec3,
}

/// The signs between OpenCV's axes and OpenGL's.
const OPENGL: DVec3 = DVec3::new(1.0, -1.0, -1.0);

impl Convention {
    /// The one under which the photos agree with their cameras, if the stated one is not it.
    pub fn find(frames: &[Frame]) -> Option<Self> {
        if have_points(frames) {
            return None;
        }
        let mut trial = Trial::new(frames);
        let stated = trial.with(|camera| camera);
        if stated.reach(CONVINCING_SHARE) || stated.corners == 0 {
            return None;
        }
        let signs =
            (0..8).map(|bits| DVec3::from([0, 1, 2].map(|axis| if bits >> axis & 1 == 0 { 1.0 } else { -1.0 })));
        // Inverting in OpenCV's axes instead would only turn the whole world, so photos cannot tell the two apart.
        let all =
            [false, true].into_iter().flat_map(|inverted| signs.clone().map(move |signs| Self { inverted, signs }));
        let tried = all.skip(1).map(|it| (it, trial.with(|camera| it.apply(camera))));
        // Of equals, the earliest is the least change.
        let (best, matches) = tried.min_by_key(|(_, matches)| std::cmp::Reverse(matches.support()))?;
        (matches.reach(LEAST_SHARE) && matches.outdo(&stated, LEAST_GAIN)).then_some(best)
    }

    /// The true camera, from the one that was read.
    pub fn apply(self, camera: Camera) -> Camera {
        let pose = self.true_pose(camera.pose);
        let shutter = camera.shutter.map(|it| it.moving(pose, self.true_pose(it.pose_at(camera.pose, 1.0))));
        Camera { pose, shutter, ..camera }
    }

    fn true_pose(self, stated: Pose) -> Pose {
        let (rotation, eye) = match self.inverted {
            true => {
                let to_file = DMat3::from_diagonal(OPENGL);
                let inverse = (stated.rotation() * to_file).transpose();
                (inverse * to_file, -(inverse * stated.eye()))
            }
            false => (stated.rotation(), stated.eye()),
        };
        Pose::new(rotation * DMat3::from_diagonal(self.signs), eye)
    }

    /// A note for the user.
    pub fn describe(self) -> String {
        let flipped: Vec<_> = ["x", "y", "z"].into_iter().zip(self.signs.to_array()).filter(|it| it.1 < 0.0).collect();
        let flips = match flipped.iter().map(|it| it.0).collect::<Vec<_>>()[..] {
            [] => None,
            ["y", "z"] => Some("with their y and z axes reversed, as between OpenCV's and OpenGL's".to_owned()),
            [axis] => Some(format!("with their {axis} axis reversed")),
            ref axes => Some(format!("with their {} axes reversed", axes.join(" and "))),
        };
        let inversion = self.inverted.then(|| "inverted, as between world-to-camera and camera-to-world".to_owned());
        let changes: Vec<_> = inversion.into_iter().chain(flips).collect();
        format!("the photos agree with the poses only {}, so that is how they are read", changes.join(", and "))
    }
}
