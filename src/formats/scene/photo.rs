//! A frame's picture on disk.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use hashfield_core::{Error, Result};

use super::border::Border;
use crate::data::scene::{Photo, cut_out};
use crate::formats::picture::Stored;
use crate::formats::{Mask, MaskKind, has_extension};
use crate::{Frame, Picture};

/// An image on disk, and what to do to it after decoding.
#[derive(Clone, Debug)]
pub(super) struct ImageFile {
    pub path: PathBuf,
    /// The size that the camera was fitted to, before `downscale`.
    pub size: [u32; 2],
    /// Whether the pose is that of the image turned by its EXIF tag.
    pub upright: bool,
    pub is_linear: bool,
    /// The colours that stand for transparency.
    pub key_colors: Vec<[u8; 3]>,
    pub mask: Option<Mask>,
    pub border: Option<Arc<Border>>,
    pub downscale: u32,
}

impl Photo for ImageFile {
    fn load(&self) -> Result<Picture> {
        let picture = self.decode()?.downscaled(self.downscale)?;
        // Light is averaged before it is clipped.
        Ok(if self.is_linear && self.downscale > 1 { picture.relit(&self.light()?, 1.0) } else { picture })
    }

    fn is_hdr(&self) -> bool {
        self.is_linear
    }

    fn is_jpeg(&self) -> bool {
        has_extension(&self.path, &["jpg", "jpeg", "jfif"])
    }

    fn light(&self) -> Result<Vec<[f32; 3]>> {
        if !self.is_linear {
            return Ok(self.load()?.light());
        }
        let picture = Stored::read(&self.path, self.upright)?.into_float();
        let picture = picture.framed();
        self.check_size(picture.size()).map(|()| picture.downscaled_light(self.downscale))
    }
}

impl ImageFile {
    /// That of a frame, unless its picture is in memory.
    pub fn of(frame: &Frame) -> Option<&Self> {
        (&*frame.photo as &dyn Any).downcast_ref()
    }

    /// The picture before it is downscaled.
    pub fn decode(&self) -> Result<Picture> {
        let mut picture = Stored::read(&self.path, self.upright)?.into_picture();
        self.check_size(picture.size())?;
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

    fn check_size(&self, size: [u32; 2]) -> Result<()> {
        let changed = || Error::file(&self.path, "its size has changed since the scene was opened");
        (size == self.size).then_some(()).ok_or_else(changed)
    }
}

/// Whether the smaller size is the larger one shrunk, with each side then rounded either way.
pub(super) fn same_shape(a: [u32; 2], b: [u32; 2]) -> bool {
    let ([w, h], [width, height]) = (a.min(b).map(u64::from), a.max(b).map(u64::from));
    (w * height).abs_diff(h * width) < width + height
}
