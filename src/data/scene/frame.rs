//! One posed picture, decoded on demand.

use std::any::Any;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use glam::DVec3;
use hashfield_core::{Error, Result};
use rayon::prelude::*;

use super::Lit;
use super::depth_map::{DepthMap, registered};
use crate::{Camera, ColorSpace, FloatPicture, Picture, Pose};

/// A camera and the way to its picture. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Frame {
    pub(crate) name: String,
    pub(crate) camera: Camera,
    pub(crate) photo: Arc<dyn Photo>,
    pub(crate) depth: Option<DepthMap>,
    /// The points of the scene that structure from motion found in the picture.
    pub(super) points: Arc<[DVec3]>,
    /// Whether what the mask hides is loaded as transparent.
    pub(super) is_cut_out: bool,
}

/// Where a frame's pixels come from.
pub(crate) trait Photo: Any + Debug + Send + Sync + RefUnwindSafe {
    /// The picture, at the size of the frame's camera.
    fn load(&self) -> Result<Picture>;

    /// Whether it is kept as linear light, of any brightness.
    fn is_hdr(&self) -> bool {
        false
    }

    /// Whether it is in the format that cameras write.
    fn is_jpeg(&self) -> bool {
        false
    }

    /// The picture and its light, from one decoding.
    fn load_lit(&self) -> Result<Lit> {
        self.load().map(Lit::of)
    }
}

impl Photo for FloatPicture {
    fn load(&self) -> Result<Picture> {
        Ok(self.to_picture())
    }

    fn is_hdr(&self) -> bool {
        true
    }

    fn load_lit(&self) -> Result<Lit> {
        Ok(Lit { picture: self.to_picture(), light: self.downscaled_light(1) })
    }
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
        Self::checked(name.into(), camera, picture.size(), picture)
    }

    /// A frame of high dynamic range: its picture is trained on as linear light, however bright.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn hdr(name: impl Into<String>, camera: Camera, picture: &FloatPicture) -> Result<Self> {
        let picture = picture.framed().to_space(ColorSpace::Linear);
        Self::checked(name.into(), camera, picture.size(), picture)
    }

    fn checked(name: String, camera: Camera, size: [u32; 2], picture: impl Photo) -> Result<Self> {
        camera.validate().map_err(|cause| Error::invalid(format!("{name}: {cause}")))?;
        if camera.size != size {
            let ([w, h], [width, height]) = (camera.size, size);
            return Err(Error::invalid(format!("{name}: the camera is {w}×{h}, but the picture is {width}×{height}")));
        }
        Ok(Self::of(name, camera, picture, &[]))
    }

    pub(crate) fn of(name: String, camera: Camera, photo: impl Photo, points: &[DVec3]) -> Self {
        Self { name, camera, photo: Arc::new(photo), depth: None, points: points.into(), is_cut_out: false }
    }

    /// The same with a depth map of the photo's view, at any size: one channel of distances along the camera's axis, in
    /// the units of the pose. A value that is not positive and finite is a hole.
    ///
    /// # Errors
    /// If the map has several channels, or another shape than the photo.
    pub fn with_depth(self, map: FloatPicture) -> Result<Self> {
        let camera = match map.channels() {
            1 => registered(&self.camera, map.size()),
            channels => Err(format!("a depth map has one channel, not {channels}")),
        };
        let camera = camera.map_err(|cause| Error::invalid(format!("{}: {cause}", self.name)))?;
        Ok(Self { depth: Some(DepthMap { camera, source: Arc::new(map), unit: 1.0, is_along_rays: false }), ..self })
    }

    /// The same picture, taken from another place.
    ///
    /// # Errors
    /// If the pose is not finite, or its axes are not orthonormal.
    pub fn with_pose(self, pose: Pose) -> Result<Self> {
        let camera = self.camera.with_pose(pose);
        camera.validate().map_err(|cause| Error::invalid(format!("{}: {cause}", self.name)))?;
        let carried = |own: Pose| {
            let turn = pose.rotation() * self.camera.pose.rotation().transpose();
            Pose::new(turn * own.rotation(), pose.eye() + turn * (own.eye() - self.camera.pose.eye()))
        };
        let depth_camera = self.depth_camera().map(|own| own.with_pose(carried(own.pose)));
        // The new pose may be in another frame of reference than the points.
        Ok(Self { points: Arc::default(), ..self.with_cameras(camera, depth_camera) })
    }

    /// The cameras are valid, and have the sizes of its own.
    pub(crate) fn with_cameras(self, camera: Camera, depth_camera: Option<Camera>) -> Self {
        let depth = self.depth.map(|map| DepthMap { camera: depth_camera.unwrap_or(map.camera), ..map });
        Self { camera, depth, ..self }
    }

    /// The same, with its mask taken for what that of the `other` is.
    pub(crate) fn masked_as(self, other: &Self) -> Self {
        Self { is_cut_out: other.is_cut_out, ..self }
    }

    /// The image's name as the input lists it, with forward slashes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The camera, whose size is that of the loaded picture.
    pub fn camera(&self) -> &Camera {
        &self.camera
    }

    /// The camera of its depth map, if it has one. Its size is that of the loaded map.
    pub fn depth_camera(&self) -> Option<&Camera> {
        self.depth.as_ref().map(|map| &map.camera)
    }

    /// Whether its picture is linear light of any brightness, as an EXR's is.
    pub fn is_hdr(&self) -> bool {
        self.photo.is_hdr()
    }

    /// Decodes the picture and its mask, and downscales them. Nothing is cached. [Linear light](Self::is_hdr) is
    /// clipped.
    ///
    /// # Errors
    /// If a file is unreadable or malformed, or has changed size since the scene was opened.
    pub fn load(&self) -> Result<Picture> {
        self.shown(self.photo.load()?)
    }

    /// The same with its light.
    pub(crate) fn load_lit(&self) -> Result<Lit> {
        let Lit { picture, light } = self.photo.load_lit()?;
        Ok(Lit { picture: self.shown(picture)?, light })
    }

    fn shown(&self, picture: Picture) -> Result<Picture> {
        if self.is_cut_out { outlined(picture) } else { Ok(picture) }
    }

    /// Decodes its depth map, if it has one: distances along the axis of the [map's camera](Self::depth_camera), in the
    /// input's units. They are 0 in its holes, and where the photo is masked or transparent.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn load_depth(&self) -> Result<Option<FloatPicture>> {
        self.depth.as_ref().map(|map| Ok(map.load()?.within(&self.load()?).into_picture())).transpose()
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
