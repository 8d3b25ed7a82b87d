//! One posed picture, decoded on demand.

use std::path::PathBuf;
use std::sync::Arc;

use glam::DVec3;
use hashfield_core::{Error, Result};
use rayon::prelude::*;

use super::border::Border;
use crate::data::picture::Stored;
use crate::formats::{Mask, MaskKind};
use crate::{Camera, Picture, Pose};

/// A camera and the way to its picture. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Frame {
    pub(super) name: String,
    pub(super) camera: Camera,
    pub(super) source: Source,
    /// The points of the scene that structure from motion found in the picture.
    pub(super) points: Arc<[DVec3]>,
    /// Whether what the mask hides is loaded as transparent.
    pub(super) is_cut_out: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Memory(Arc<Picture>),
    File(ImageFile),
}

/// An image on disk, and what to do to it after decoding.
#[derive(Clone, Debug)]
pub(super) struct ImageFile {
    pub path: PathBuf,
    /// The size that the camera was fitted to, before `downscale`.
    pub size: [u32; 2],
    /// Whether the pose is that of the image turned by its EXIF tag.
    pub upright: bool,
    /// The colours that stand for transparency.
    pub key_colors: Vec<[u8; 3]>,
    pub mask: Option<Mask>,
    pub border: Option<Arc<Border>>,
    pub downscale: u32,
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
        Ok(Self { name, camera, source: Source::Memory(Arc::new(picture)), points: Arc::default(), is_cut_out: false })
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
        let picture = match &self.source {
            Source::Memory(picture) => Picture::clone(picture),
            Source::File(file) => file.load()?.downscaled(file.downscale)?,
        };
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

impl ImageFile {
    /// The picture before it is downscaled.
    pub fn load(&self) -> Result<Picture> {
        let mut picture = Stored::read(&self.path, self.upright)?.into_picture();
        if picture.size() != self.size {
            return Err(Error::file(&self.path, "its size has changed since the scene was opened"));
        }
        self.key_colors.iter().for_each(|&color| picture.key_out(color));
        if let Some(mask) = &self.mask {
            let is_white = mask.read(self.size, self.upright)?;
            picture = match mask.kind {
                MaskKind::BlackHides => picture.with_mask(is_white)?,
                MaskKind::WhiteHides => picture.with_mask(is_white.into_iter().map(|is_white| !is_white).collect())?,
                MaskKind::Silhouette => cut_out(&picture, &is_white)?,
            };
        }
        match &self.border {
            Some(border) => border.hide(picture),
            None => Ok(picture),
        }
    }
}

/// The picture, transparent where it is not `inside`.
fn cut_out(picture: &Picture, inside: &[bool]) -> Result<Picture> {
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

/// Whether the smaller size is the larger one shrunk, with each side then rounded either way.
pub(super) fn same_shape(a: [u32; 2], b: [u32; 2]) -> bool {
    let ([w, h], [width, height]) = (a.min(b).map(u64::from), a.max(b).map(u64::from));
    (w * height).abs_diff(h * width) < width + height
}
