//! The frames that a run trains on, in grid space.

use crate::{Error, Result};
use glam::DVec3;
use rayon::prelude::*;

use super::prior;
use crate::data::scene::clearance;
use crate::rays::{CameraModel, Cells};
use crate::{Bounds, Camera, Frame, Scene};

/// A frame's photo, or its depth map.
#[derive(Clone)]
pub(super) struct Image {
    pub frame: Frame,
    pub is_depth: bool,
    /// As it is given, and in grid space.
    pub given: Camera,
    pub camera: Camera,
    /// Lengths of grid space for one of the input's.
    pub scale: f32,
}

/// The training frames that see some of the box. There is at least one.
#[derive(Clone)]
pub(super) struct Views {
    pub frames: Vec<Frame>,
    /// Theirs, in grid space.
    pub cameras: Vec<Camera>,
    /// How far each is from what it mainly shows, in grid space. Empty if nothing is known of depths.
    pub distances: Vec<f64>,
    /// Whether they show a subject among its surroundings, and not cut out.
    pub has_surroundings: bool,
    /// Whether a real camera seems to have taken them.
    pub are_photographs: bool,
    /// Whether most have a depth map, which measures more than scattered pixels.
    pub has_dense_depth: bool,
    /// If they are of high dynamic range, how bright most of it is.
    pub typical_light: Option<f32>,
    /// The sparse points that each shows, in grid space.
    points: Vec<Vec<DVec3>>,
}

impl Views {
    pub fn of(scene: &Scene, bounds: &Bounds) -> Result<Self> {
        if scene.train().is_empty() {
            return Err(Error::invalid("the scene has only test frames, and none to train on"));
        }
        let evidence = scene.evidence()?;
        let (frames, blind): (Vec<_>, Vec<_>) =
            evidence.frames.iter().cloned().partition(|frame| bounds.is_seen_by(frame.camera()));
        if frames.is_empty() {
            return Err(Error::Diverged(format!(
                "no ray meets the scene: all {} training cameras look away from its box; check the poses' convention, \
                 and scale, offset and aabb_scale",
                blind.len()
            )));
        }
        for (left_out, why) in [(&blind, "looks away from the scene"), (&evidence.strays, "stands far from all others")]
        {
            left_out.iter().for_each(|frame| log::warn!("{}: not trained on, as it {why}", frame.name()));
        }
        let distances = frames.iter().filter_map(|frame| Some(evidence.subject_distance(frame)? * bounds.scale()));
        Ok(Self {
            distances: distances.collect(),
            has_surroundings: evidence.has_surroundings(),
            are_photographs: evidence.are_photographs,
            has_dense_depth: evidence.has_dense_depth,
            typical_light: evidence.typical_light,
            ..Self::new(frames, bounds)
        })
    }

    /// Just these frames, of whose scene nothing is assumed.
    pub fn new(frames: Vec<Frame>, bounds: &Bounds) -> Self {
        let cameras = frames.iter().map(|frame| bounds.camera_to_grid(frame.camera())).collect();
        let in_grid = |frame: &Frame| {
            let points = frame.points().iter().map(|point| DVec3::from(bounds.to_grid(point.to_array())));
            points.filter(|point| point.as_vec3().is_finite()).collect()
        };
        let points = frames.iter().map(in_grid).collect();
        Self {
            frames,
            cameras,
            distances: Vec::new(),
            has_surroundings: false,
            are_photographs: false,
            has_dense_depth: false,
            typical_light: None,
            points,
        }
    }

    /// These, and then `more`.
    pub fn followed_by(mut self, more: Self) -> Self {
        self.frames.extend(more.frames);
        self.cameras.extend(more.cameras);
        self.points.extend(more.points);
        self
    }

    /// Each frame's photo, and after it any depth map if those are wanted.
    pub fn images(&self, bounds: &Bounds, with_depth: bool) -> Vec<Image> {
        let images = |frame: &Frame| {
            [(false, Some(frame.camera())), (true, frame.depth_camera().filter(|_| with_depth))].map(
                |(is_depth, given)| {
                    let (given, scale) = (*given?, bounds.scale() as f32);
                    Some(Image { frame: frame.clone(), is_depth, given, camera: bounds.camera_to_grid(&given), scale })
                },
            )
        };
        self.frames.iter().flat_map(images).flatten().collect()
    }

    /// Every `count`-th of them, from number `rank` on. With more ranks than frames, some have the same one.
    pub fn share(self, rank: usize, count: usize) -> Self {
        fn every<T>(items: Vec<T>, rank: usize, count: usize) -> Vec<T> {
            let first = rank % items.len();
            items.into_iter().skip(first).step_by(count).collect()
        }
        let (frames, cameras) = (every(self.frames, rank, count), every(self.cameras, rank, count));
        Self { frames, cameras, points: every(self.points, rank, count), ..self }
    }

    /// The cells that may hold anything: those that a camera sees beyond `near`, and not far in front of its points.
    pub fn seen(&self, cells: Cells, near: f32) -> Vec<u32> {
        let clear =
            |(camera, points): (&Camera, &Vec<_>)| camera.frustum().beyond(clearance(camera, points).max(near.into()));
        cells.seen_in(&self.cameras.iter().zip(&self.points).map(clear).collect::<Vec<_>>())
    }

    /// The [depth prior](prior::ranges) of each frame's photo.
    pub fn ranges(&self) -> Vec<u32> {
        self.cameras
            .par_iter()
            .zip(&self.points)
            .flat_map_iter(|(camera, points)| prior::ranges(camera, points))
            .collect()
    }

    /// Each point with where a camera that saw it stood.
    pub fn sightings(&self) -> Vec<[[f32; 3]; 2]> {
        let lines = self.cameras.iter().zip(&self.points);
        let lines = lines.flat_map(|(camera, points)| points.iter().map(|&point| [point, camera.pose.eye()]));
        lines.map(|ends| ends.map(|end| end.as_vec3().into())).collect()
    }
}
