//! Photos of linear light, whose unit may be any, as pictures of 8 bits.

use std::ops::Range;

use hashfield_core::Result;
use rayon::prelude::*;

use super::{Frame, quantile};
use crate::Picture;

/// Light that is typically within this range shows well as it is. Any other is brought to middle grey.
const DISPLAYABLE: Range<f32> = 0.02..2.0;
const MIDDLE_GREY: f32 = 0.18;

/// The median of the brightest channel, over the pixels that are not black.
pub(super) fn typical_light(frames: &[Frame]) -> Result<f32> {
    let pictures: Vec<_> = frames.par_iter().map(|frame| frame.photo.light()).collect::<Result<_>>()?;
    Ok(median_light(&pictures))
}

fn median_light(pictures: &[Vec<[f32; 3]>]) -> f32 {
    let pixels = pictures.iter().flat_map(|pixels| pixels.iter().step_by(1 + pixels.len() / 10_000));
    let levels = pixels.map(|&color| f64::from(glam::Vec3::from(color).max_element()));
    let levels: Vec<_> = levels.filter(|level| (1e-9..1e9).contains(level)).collect();
    if levels.is_empty() { 1.0 } else { quantile(levels, 0.5) as f32 }
}

/// What light is multiplied by before it is clipped to be judged, unless it can stay as it is.
pub(crate) fn gain(typical_light: f32) -> Option<f32> {
    (!DISPLAYABLE.contains(&typical_light)).then(|| MIDDLE_GREY / typical_light)
}

impl Frame {
    /// As [`load`](Self::load), with the light multiplied by any `gain`.
    pub(crate) fn load_with(&self, gain: Option<f32>) -> Result<Picture> {
        let picture = self.load()?;
        Ok(if let Some(gain) = gain { picture.relit(&self.photo.light()?, gain) } else { picture })
    }

    /// The same with the [`gain`] that suits this frame alone.
    pub(super) fn load_exposed(&self) -> Result<Picture> {
        let picture = self.load()?;
        if !self.is_hdr() {
            return Ok(picture);
        }
        let light = self.photo.light()?;
        Ok(match gain(median_light(std::slice::from_ref(&light))) {
            Some(gain) => picture.relit(&light, gain),
            None => picture,
        })
    }
}
