//! A scene as a `transforms.json` that opens as the same scene.

use std::collections::HashMap;
use std::path::Path;

use hashfield_core::{Error, Result};

use super::depth::DepthFile;
use super::photo::ImageFile;
use crate::formats::{self, SavedDepth, SavedFrame, SavedScene};
use crate::{Camera, Frame, Pose, Scene};

impl Scene {
    /// Writes a `transforms.json` that opens as this scene, with its photos, masks, depth maps, held-out views and
    /// [bounds](Self::bounds), but with other `poses` for the frames of these names. The cameras are those of the
    /// photos on disk, however they were downscaled, and the paths lead from the file to them. It is replaced
    /// atomically.
    ///
    /// # Errors
    /// As [`check_poses_path`](Self::check_poses_path) and [`bounds`](Self::bounds), if a pose is not rigid, or if the
    /// file cannot be written.
    pub fn save_poses(&self, path: impl AsRef<Path>, poses: &[(String, Pose)]) -> Result<()> {
        Self::check_poses_path(&path)?;
        let poses: HashMap<_, _> = poses.iter().map(|(name, pose)| (name.as_str(), *pose)).collect();
        let posed =
            |frame: &Frame| poses.get(frame.name()).map_or(Ok(frame.clone()), |&it| frame.clone().with_pose(it));
        let [train, test] = [self.train(), self.test()].map(|side| side.iter().map(posed).collect::<Result<Vec<_>>>());
        let (train, test) = (train?, test?);
        let key_colors = ImageFile::of(&self.surveyed()[0]).map_or(&[][..], |file| &file.key_colors);
        let scene = SavedScene {
            train: train.iter().map(saved).collect(),
            test: test.iter().map(saved).collect(),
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

fn saved(frame: &Frame) -> SavedFrame<'_> {
    let file = ImageFile::of(frame);
    let camera = file.map_or(frame.camera, |file| enlarged(frame.camera, file.size, file.downscale));
    let depth = frame.depth.as_ref().and_then(|map| {
        let file = DepthFile::of(map)?;
        let own = enlarged(map.camera, file.size, file.downscale);
        let is_in_place = own.pose.eye().distance(camera.pose.eye()) <= 1e-12 * camera.pose.eye().length()
            && own.pose.rotation().abs_diff_eq(camera.pose.rotation(), 1e-12);
        let is_photos = is_in_place && own.is_calibrated_as(&camera);
        Some(SavedDepth { path: &file.path, unit: map.unit, camera: (!is_photos).then_some(own) })
    });
    let (image, mask) = (file.map(|file| file.path.as_path()), file.and_then(|file| file.mask.as_ref()));
    SavedFrame { name: &frame.name, camera, image, mask, depth }
}

/// The camera of a file of this `size`, from that of its picture, which is smaller by a `factor`.
fn enlarged(camera: Camera, size: [u32; 2], factor: u32) -> Camera {
    let enlarged = |pair: [f64; 2]| pair.map(|pixels| pixels * f64::from(factor));
    Camera { size, focal: enlarged(camera.focal), principal: enlarged(camera.principal), ..camera }
}
