//! A scene as a `transforms.json` that opens as the same scene.

use std::collections::HashMap;
use std::path::Path;

use hashfield_core::{Error, Result};

use super::photo::ImageFile;
use crate::formats::{self, SavedFrame, SavedScene};
use crate::{Camera, Frame, Pose, Scene};

impl Scene {
    /// Writes a `transforms.json` that opens as this scene, with its photos, masks, held-out views and
    /// [bounds](Self::bounds), but with other `poses` for the frames of these names. The cameras are those of the photos
    /// on disk, however they were downscaled, and the paths lead from the file to them. It is replaced atomically.
    ///
    /// # Errors
    /// As [`check_poses_path`](Self::check_poses_path) and [`bounds`](Self::bounds), if a pose is not rigid, or if the
    /// file cannot be written.
    pub fn save_poses(&self, path: impl AsRef<Path>, poses: &[(String, Pose)]) -> Result<()> {
        Self::check_poses_path(&path)?;
        let poses: HashMap<_, _> = poses.iter().map(|(name, pose)| (name.as_str(), *pose)).collect();
        let saved = |frame| saved(frame, poses.get(Frame::name(frame)).copied());
        let key_colors = ImageFile::of(&self.surveyed()[0]).map_or(&[][..], |file| &file.key_colors);
        let scene = SavedScene {
            train: self.train().iter().map(saved).collect(),
            test: self.test().iter().map(saved).collect(),
            key_colors,
            bounds: self.bounds()?,
            depths: self.hints.depths,
        };
        formats::write_scene(path.as_ref(), &scene)
    }

    /// Checks that [`save_poses`](Self::save_poses) can use a path, before the poses take long to find.
    ///
    /// # Errors
    /// If a file of this name would be read as a part of a scene: as test views, or together with or in place of
    /// another `transforms.json` in its folder.
    pub fn check_poses_path(path: impl AsRef<Path>) -> Result<()> {
        let cause = match formats::rival_file(path.as_ref()) {
            Some(rival) => {
                format!("the scene's own poses are in {}, and would be mixed up with these", rival.display())
            }
            None if formats::is_test_file(path.as_ref()) => "a file of this name is read as test views".to_owned(),
            None => return Ok(()),
        };
        Err(Error::file(path.as_ref(), format!("{cause}; choose another name")))
    }
}

fn saved(frame: &Frame, pose: Option<Pose>) -> SavedFrame<'_> {
    let camera = frame.camera.with_pose(pose.unwrap_or(frame.camera.pose));
    let Some(file) = ImageFile::of(frame) else {
        return SavedFrame { name: &frame.name, camera, image: None, mask: None };
    };
    let enlarged = |pair: [f64; 2]| pair.map(|pixels| pixels * f64::from(file.downscale));
    let camera =
        Camera { size: file.size, focal: enlarged(camera.focal), principal: enlarged(camera.principal), ..camera };
    SavedFrame { name: &frame.name, camera, image: Some(&file.path), mask: file.mask.as_ref() }
}
