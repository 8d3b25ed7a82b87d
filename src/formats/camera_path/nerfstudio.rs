//! nerfstudio's `camera_path.json`: a camera for each frame of the video.
//!
//! Its viewer works in a frame of its own, in which the training cameras are centred, upright and scaled to fit ±1.

use std::path::Path;

use glam::{DMat3, DQuat, DVec3};
use hashfield_core::config::read_json;
use serde_json::Value;

use super::{Cameras, MAX_FRAMES, seeing, stops, vertical_fov};
use crate::data::picture::MAX_SIDE;
use crate::file;
use crate::formats::locate::folder_of;
use crate::formats::values::{Parsed, Section, count, matrix};
use crate::formats::{Intrinsics, matrices};
use crate::{Lens, Pose};

pub(super) fn cameras(file: &Section, path: &Path) -> Parsed<Cameras> {
    let side = |key| file.read(key, "a whole number from 1 to 65535", |value| count(value, MAX_SIDE));
    let size = side("render_width")?.zip(side("render_height")?).map(<[u32; 2]>::from);
    let lens = file.read("camera_type", "perspective, fisheye or equirectangular", |name| {
        match name.as_str()?.trim().to_lowercase().as_str() {
            "perspective" => Some(Lens::Pinhole),
            "fisheye" => Some(Lens::Fisheye { k: [0.0; 4] }),
            "equirectangular" => Some(Lens::Equirectangular),
            _ => None,
        }
    })?;
    let lens = lens.unwrap_or(Lens::Pinhole);

    // Only the viewer has keyframes to record.
    let is_from_viewer = file.value("keyframes").and_then(Value::as_array).is_some_and(|list| !list.is_empty());
    let frame = is_from_viewer.then(|| ViewerFrame::beside(path)).flatten();
    let camera = |stop: &Section| {
        let intrinsics = match Intrinsics::panorama(size, lens) {
            Some(panorama) => panorama,
            None => Intrinsics { size, lens, ..seeing(vertical_fov(stop)?) },
        };
        let values = stop.read_required("camera_to_world", "3 or 4 rows of 4 finite numbers", matrix)?;
        let pose = matrices::pose(&values, Pose::from_opengl)?;
        Ok((intrinsics, frame.as_ref().map_or(pose, |frame| frame.to_input(pose))))
    };
    Ok(stops(file, "camera_path", MAX_FRAMES)?.iter().map(camera).collect())
}

/// The viewer's frame, as the input's frame has it.
struct ViewerFrame {
    origin: DVec3,
    axes: DMat3,
    unit: f64,
}

impl ViewerFrame {
    /// That of the scene beside a path. The viewer saves paths in the scene's folder `camera_paths`.
    fn beside(path: &Path) -> Option<Self> {
        let folder = file::absolute(folder_of(path)).ok()?;
        let project = folder.parent().filter(|_| folder.ends_with("camera_paths")).unwrap_or(&folder);
        let frame = read_json(project.join("transforms.json")).ok().and_then(|scene| Self::of(&scene));
        if frame.is_none() {
            log::warn!(
                "{}: nerfstudio's viewer has moved and scaled these cameras, and they are taken as they stand; \
                 to undo that, put the file beside the transforms.json that it was made for",
                path.display()
            );
        }
        frame
    }

    /// The frame that nerfstudio's default settings give a `transforms.json`.
    fn of(scene: &Value) -> Option<Self> {
        let pose = |frame: &Value| matrices::pose(&matrix(&frame["transform_matrix"])?, Pose::from_opengl).ok();
        let poses: Vec<_> = scene["frames"].as_array()?.iter().filter_map(pose).collect();
        let origin = poses.iter().map(Pose::eye).sum::<DVec3>() / poses.len() as f64;
        let up = match scene["orientation_override"].as_str() {
            None | Some("up") => -poses.iter().map(|pose| DVec3::from(pose.axes[1])).sum::<DVec3>().try_normalize()?,
            Some("none") => DVec3::Z,
            Some(_) => return None,
        };
        let axes = DMat3::from_quat(DQuat::from_rotation_arc(DVec3::Z, up));
        let reaches = poses.iter().map(|pose| (axes.transpose() * (pose.eye() - origin)).abs().max_element());
        Some(Self { origin, axes, unit: reaches.reduce(f64::max)? })
    }

    fn to_input(&self, pose: Pose) -> Pose {
        Pose::new(self.axes * pose.rotation(), self.origin + self.axes * pose.eye() * self.unit)
    }
}
