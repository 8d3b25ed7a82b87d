//! One posed picture, decoded on demand.

use std::any::Any;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use glam::DVec3;
use hashfield_core::{Error, Result};
use rayon::prelude::*;

use crate::{Camera, Picture, Pose};

/// A camera and the way to its picture. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Frame {
    pub(crate) name: String,
    pub(crate) camera: Camera,
    pub(crate) photo: Arc<dyn Photo>,
    /// The points of the scene that structure from motion found in the picture.
    pub(super) points: Arc<[DVec3]>,
    /// Whether what the mask hides is loaded as transparent.
    pub(super) is_cut_out: bool,
}

/// Where a frame's pixels come from.
pub(crate) trait Photo: Any + Debug + Send + Sync + RefUnwindSafe {
    /// The picture, at the size of the frame's camera.
    fn load(&self) -> Result<Picture>;
}

impl Photo for Picture {
    fn load(&self) -> Result<Picture> {
        Ok(self.clone())
    }
}

impl Frame {
    /// A frame whose picture is already in memory.
    ///
    /// # Errors
    /// If the camera is [invalid](Camera::validate), or its size is not the picture's.
    pub fn new(name: impl Into<String>, camera: Camera, picture: Picture) -> Result<Self> {
        let name = name.into();
        camera.validate().map_err(|cause| Error::invalid(format!("{name}: {cause}")))?;
        if camera.size != picture.size() {
            let ([w, h], [width, height]) = (camera.size, picture.size());
            return Err(Error::invalid(format!("{name}: the camera is {w}×{h}, but the picture is {width}×{height}")));
        }
        Ok(Self::of(name, camera, picture, &[]))
    }

    pub(crate) fn of(name: String, camera: Camera, photo: impl Photo, points: &[DVec3]) -> Self {
        Self { name, camera, photo: Arc::new(photo), points: points.into(), is_cut_out: false }
    }

    /// The same picture, taken from another place.
    ///
    /// # Errors
    /// If the pose is not finite, or its axes are not orthonormal.
    pub fn with_pose(self, pose: Pose) -> Result<Self> {
        let camera = self.camera.with_pose(pose);
        camera.validate().map_err(|cause| Error::invalid(format!("{}: {cause}", self.name)))?;
        // The new pose may be in another frame of reference than the points.
        Ok(Self { camera, points: Arc::default(), ..self })
    }

    /// The image's name as the input lists it, with forward slashes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The camera, whose size is that of the loaded picture.
    pub fn camera(&self) -> &Camera {
        &self.camera
    }

    /// Decodes the picture and its mask, and downscales them. Nothing is cached.
    ///
    /// # Errors
    /// If a file is unreadable or malformed, or has changed size since the scene was opened.
    pub fn load(&self) -> Result<Picture> {
        let picture = self.photo.load()?;
        if self.is_cut_out { outlined(picture) } else { Ok(picture) }
    }

    /// [Loads](Self::load) several frames in parallel.
    ///
    /// # Errors
    /// If any of them fails.
    pub fn load_all(frames: &[Frame]) -> Result<Vec<Picture>> {
        frames.par_iter().map(Self::load).collect()
    }

    /// The points of the scene that the picture is known to show.
    pub(crate) fn points(&self) -> &[DVec3] {
        &self.points
    }
}

/// The picture, transparent where it is not `inside`.
pub(crate) fn cut_out(picture: &Picture, inside: &[bool]) -> Result<Picture> {
    let cut = |(&[r, g, b, a], &is_inside): (&[u8; 4], &bool)| [r, g, b, if is_inside { a } else { 0 }];
    Picture::new(picture.size(), picture.pixels().iter().zip(inside).map(cut).collect())
}

/// The picture cut out by its mask. The pixels just outside stay masked, as some of them are part of the subject.
fn outlined(picture: Picture) -> Result<Picture> {
    let Some(inside) = picture.mask() else { return Ok(picture) };
    let [width, height] = picture.size().map(|side| side as usize);
    // Each pixel's distance from the inside, across plus down: a sweep from each of two opposite corners finds it.
    let mut distances: Vec<_> = inside.iter().map(|&is_inside| if is_inside { 0 } else { u8::MAX }).collect();
    for _ in 0..2 {
        for at in 0..distances.len() {
            let before = [(at % width > 0).then(|| at - 1), at.checked_sub(width)].into_iter().flatten();
            distances[at] = before.map(|at| distances[at].saturating_add(1)).fold(distances[at], u8::min);
        }
        distances.reverse();
    }
    let fringe = 1..=1 + width.max(height) / 500;
    cut_out(&picture, inside)?.with_mask(distances.into_iter().map(|it| !fringe.contains(&it.into())).collect())
}
