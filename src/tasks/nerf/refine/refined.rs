//! Frames with the cameras that a model has learnt for them.

use super::Learnt;
use super::corrections::Given;
use crate::nerf::{Nerf, RefinedView};
use crate::{Bounds, Camera, Frame, Result, Scene};

impl Nerf {
    /// The `frames` with what was [refined](crate::nerf::NerfOptions::refine) of their cameras: the pose of a photo
    /// that was trained on, and the intrinsics of any that was given the same ones as such a photo. Waits for the
    /// device.
    pub fn refined(&self, frames: &[Frame]) -> Result<Vec<Frame>> {
        Ok(self.learnt()?.applied_to(frames, &self.bounds))
    }

    /// Any `cameras`, with the refined intrinsics of the photos that were given the same ones. Waits for the device.
    pub fn recalibrated(&self, cameras: &[Camera]) -> Result<Vec<Camera>> {
        let unnamed = cameras.iter().map(|&camera| Given { name: String::new(), camera, is_depth: false });
        Ok(self.learnt()?.of(unnamed.collect()).views(&self.bounds).into_iter().map(|view| view.camera).collect())
    }

    /// What [`refined`](Self::refined) gives for all of a scene, in the model's bounds: what to [save](Scene::save_poses).
    /// Waits for the device.
    pub fn refined_scene(&self, scene: &Scene) -> Result<Scene> {
        let learnt = self.learnt()?;
        Ok(scene.with_frames(|frames| learnt.applied_to(frames, &self.bounds)).with_bounds(self.bounds))
    }
}

impl Learnt {
    pub fn applied_to(&self, frames: &[Frame], bounds: &Bounds) -> Vec<Frame> {
        let images = |frame: &Frame| {
            let given = |(is_depth, camera): (_, Option<&_>)| {
                Some(Given { name: frame.name().into(), camera: *camera?, is_depth })
            };
            [(false, Some(frame.camera())), (true, frame.depth_camera())].map(given)
        };
        let views = self.of(frames.iter().flat_map(images).flatten().collect()).views(bounds);
        let refined = |(frame, view): (&Frame, RefinedView)| frame.clone().with_cameras(view.camera, view.depth_camera);
        frames.iter().zip(views).map(refined).collect()
    }
}
