//! Photos of linear light, whose unit may be any, as pictures of 8 bits.

use std::ops::Range;

use hashfield_core::Result;

use super::{Frame, quantile};
use crate::Picture;

/// Light that is typically within this range shows well as it is. Any other is brought to middle grey.
const DISPLAYABLE: Range<f32> = 0.02..2.0;
const MIDDLE_GREY: f32 = 0.18;

/// A picture, and its colours as linear light, in three channels that alpha does not multiply.
pub(crate) struct Lit {
    pub picture: Picture,
    pub light: Vec<[f32; 3]>,
}

impl Lit {
    /// For a picture that has no more range than its own.
    pub fn of(picture: Picture) -> Self {
        Self { light: picture.light(), picture }
    }

    /// The picture, with the light multiplied by any `gain`.
    pub fn exposed(self, gain: Option<f32>) -> Picture {
        gain.into_iter().fold(self.picture, |picture, gain| picture.relit(&self.light, gain))
    }
}

/// The median of the brightest channel, over the pixels that are not black.
pub(super) fn typical_light(photos: &[Lit]) -> f32 {
    let pixels = photos.iter().flat_map(|Lit { light, .. }| light.iter().step_by(1 + light.len() / 10_000));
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
        if gain.is_some() { Ok(self.load_lit()?.exposed(gain)) } else { self.load() }
    }

    /// The same with the [`gain`] that suits this frame alone.
    pub(super) fn load_exposed(&self) -> Result<Picture> {
        if !self.is_hdr() {
            return self.load();
        }
        let photo = self.load_lit()?;
        let gain = gain(typical_light(std::slice::from_ref(&photo)));
        Ok(photo.exposed(gain))
    }
}
