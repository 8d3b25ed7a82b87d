//! A frame's picture on disk.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use hashfield_core::{Error, Result};

use super::border::Border;
use crate::data::scene::{Lit, Photo, cut_out};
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
        match self.is_linear && self.downscale > 1 {
            true => Ok(self.load_lit()?.picture),
            false => self.decode()?.downscaled(self.downscale),
        }
    }

    fn is_hdr(&self) -> bool {
        self.is_linear
    }

    fn is_jpeg(&self) -> bool {
        has_extension(&self.path, &["jpg", "jpeg", "jfif"])
    }

    fn load_lit(&self) -> Result<Lit> {
        if !self.is_linear {
            return self.load().map(Lit::of);
        }
        let stored = Stored::read(&self.path, self.upright)?.into_float();
        let stored = stored.framed();
        let picture = self.masked(stored.to_picture())?.downscaled(self.downscale)?;
        let light = stored.downscaled_light(self.downscale);
        // Light is averaged before it is clipped.
        Ok(Lit { picture: if self.downscale > 1 { picture.relit(&light, 1.0) } else { picture }, light })
    }
}

impl ImageFile {
    /// That of a frame, unless its picture is in memory.
    pub fn of(frame: &Frame) -> Option<&Self> {
        (&*frame.photo as &dyn Any).downcast_ref()
    }

    /// The picture before it is downscaled.
    pub fn decode(&self) -> Result<Picture> {
        self.masked(Stored::read(&self.path, self.upright)?.into_picture())
    }

    /// The file's `picture` with its key colours, its mask and its border.
    fn masked(&self, mut picture: Picture) -> Result<Picture> {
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

/// Whether the smaller size is the larger one shrunk, with each side then rounded either way.
pub(super) fn same_shape(a: [u32; 2], b: [u32; 2]) -> bool {
    let ([w, h], [width, height]) = (a.min(b).map(u64::from), a.max(b).map(u64::from));
    (w * height).abs_diff(h * width) < width + height
}
