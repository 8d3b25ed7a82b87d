//! Photos of linear light, whose unit may be any, as pictures of 8 bits.

use std::ops::Range;

use glam::Vec3;
use hashfield_core::Result;
use rayon::prelude::*;

use super::surroundings::{Surroundings, edge, has_color};
use super::{Frame, quantile};
use crate::Picture;

/// Light that is typically within this range shows well as it is. Any other is brought to middle grey.
const DISPLAYABLE: Range<f32> = 0.02..2.0;
const MIDDLE_GREY: f32 = 0.18;

/// To look for a backdrop, the light along the pictures' edges is dimmed to this.
const BRIGHTEST_EDGE: f32 = 0.5;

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
    fn exposed(self, gain: Option<f32>) -> Picture {
        gain.into_iter().fold(self.picture, |picture, gain| picture.relit(&self.light, gain))
    }
}

/// What a few photos of linear light show.
pub(super) struct Lighting {
    pub surroundings: Surroundings,
    /// That of the subject, without any backdrop.
    pub typical: f32,
    /// The light of the backdrop.
    pub backdrop: Option<[f32; 3]>,
}

impl Lighting {
    pub fn of(photos: Vec<Lit>) -> Self {
        let edges = || photos.iter().flat_map(|photo| edge(&photo.picture).map(|at| photo.light[at]));
        let behind = [0, 1, 2].map(|channel| quantile(edges().map(|it| it[channel].into()), 0.5).max(0.0) as f32);
        let overall = typical_light(photos.iter().flat_map(|photo| sampled(&photo.light).map(|it| it.1)));
        // Clipped, any bright surroundings would look plain.
        let gain = gain(overall).unwrap_or(1.0).min(BRIGHTEST_EDGE / Vec3::from(behind).max_element());
        let (pictures, lights): (Vec<_>, Vec<_>) =
            photos.into_par_iter().map(|Lit { picture, light }| (picture.relit(&light, gain), light)).unzip();
        let surroundings = Surroundings::of(&pictures);
        let Some(color) = surroundings.backdrop else { return Self { surroundings, typical: overall, backdrop: None } };
        let subject = pictures.iter().zip(&lights).flat_map(|(picture, light)| {
            sampled(light).filter(move |(at, _)| !has_color(picture, *at, color)).map(|it| it.1)
        });
        Self { surroundings, typical: typical_light(subject), backdrop: Some(behind) }
    }
}

/// Some of a photo's pixels, with their indices.
fn sampled(light: &[[f32; 3]]) -> impl Iterator<Item = (usize, [f32; 3])> {
    light.iter().copied().enumerate().step_by(1 + light.len() / 10_000)
}

/// The median of the brightest channel, over the `pixels` that are not black.
fn typical_light(pixels: impl Iterator<Item = [f32; 3]>) -> f32 {
    let levels = pixels.map(|color| f64::from(Vec3::from(color).max_element()));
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
        let gain = gain(typical_light(sampled(&photo.light).map(|it| it.1)));
        Ok(photo.exposed(gain))
    }
}
