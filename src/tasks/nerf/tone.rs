//! What a model's colours are: sRGB values from 0 to 1, or linear light of any brightness.

use half::bf16;

use crate::data::picture::{linear_to_srgb, srgb_to_linear};
use crate::data::scene::gain;
use crate::spec::Activation;
use crate::{ColorSpace, Frame, Int, Real, Result};

/// A pixel that is not to be trained on. No other has this first word.
pub(super) const IGNORED: u32 = 1;

/// sRGB values go with about this root of the light.
const GAMMA: f32 = 2.2;

/// The most that the logarithm of a colour is above or below that of the typical light.
const LOG_RANGE: f32 = 20.0;

/// Errors in light count relative to it, down to this share of the typical light, and weigh as they do in sRGB's greys.
const DARK: f32 = 0.1;
const LOG_SCALE: f32 = 0.25;

/// A sample may be this many times as bright as its ray's pixel, or as white, before [`Tone::glow`] holds it back.
const MOST_CONTRAST: f32 = 16.0;
const GLOW_WEIGHT: f32 = 1e-4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tone {
    Srgb,
    /// sRGB values that may exceed 1, as instant-ngp learns from EXR photos.
    Unclipped,
    /// With the light that an untrained field gives.
    Linear(f32),
}

impl Tone {
    pub fn space(self) -> ColorSpace {
        if self.is_linear() { ColorSpace::Linear } else { ColorSpace::Srgb }
    }

    /// A colour from the network's output.
    pub fn activate(self, raw: Real<'_>) -> Real<'_> {
        let unbounded = || raw.with_value(raw.clamp(-LOG_RANGE, LOG_RANGE)).exp();
        match self {
            Self::Srgb => Activation::Sigmoid.trace(raw),
            Self::Unclipped => unbounded(),
            Self::Linear(typical) => typical * unbounded(),
        }
    }

    /// What the loss compares of a colour. Otherwise the lamps would be all that counts (Mildenhall et al. 2022).
    pub fn perceived(self, color: Real<'_>) -> Real<'_> {
        match self {
            Self::Srgb | Self::Unclipped => color,
            Self::Linear(typical) => LOG_SCALE * (color.with_value(color.max(0.0)) / (DARK * typical) + 1.0).ln(),
        }
    }

    /// The loss of a sample's unbounded colour, on a ray whose pixel has this `brightness`. Haze that fades as it brightens
    /// looks the same, and would drift on until its colours swamp the network.
    pub fn glow<'t>(self, color: Real<'t>, brightness: Real<'t>) -> Real<'t> {
        let excess = (color / (MOST_CONTRAST * brightness.max(self.white()))).max(1.0).ln();
        GLOW_WEIGHT * excess * excess
    }

    /// A bright colour, as 1 is in sRGB.
    pub fn white(self) -> f32 {
        match self {
            Self::Srgb | Self::Unclipped => 1.0,
            Self::Linear(typical) => 2.0 * typical,
        }
    }

    /// What its colours are multiplied by before they are clipped to be judged, if anything.
    pub fn gain(self) -> Option<f32> {
        if let Self::Linear(typical) = self { gain(typical) } else { None }
    }

    /// What a stop of exposure adds to the logarithm of a colour.
    pub fn stop(self) -> f32 {
        std::f32::consts::LN_2 / if self.is_linear() { 1.0 } else { GAMMA }
    }

    /// The colour with this sRGB value.
    pub fn of_srgb(self, value: f32) -> f32 {
        if self.is_linear() { srgb_to_linear(value) } else { value }
    }

    /// The colour of this linear light.
    pub fn of_light(self, light: f32) -> f32 {
        match self {
            Self::Srgb => linear_to_srgb(light).min(1.0),
            Self::Unclipped => linear_to_srgb(light),
            Self::Linear(_) => light,
        }
    }

    /// The sRGB value of a `color`. Both are multiplied by an `opacity`.
    pub fn to_srgb<'t>(self, color: Real<'t>, opacity: Real<'t>) -> Real<'t> {
        if !self.is_linear() {
            return color;
        }
        let light = color / opacity.max(f32::MIN_POSITIVE);
        opacity * light.gt(0.003_130_8).select(1.055 * (light.ln() / 2.4).exp() - 0.055, 12.92 * light)
    }

    /// The byte of sRGB that is nearest to a colour.
    pub fn to_byte(self, color: f32) -> u8 {
        (255.0 * if self.is_linear() { linear_to_srgb(color) } else { color }).round() as u8
    }

    /// How many words a pixel takes on the device: RGBA in bytes, or in bfloat16s.
    pub fn words(self) -> usize {
        if self == Self::Srgb { 1 } else { 2 }
    }

    /// Decodes a frame's photo, and gives the words of the pixel with an index.
    pub fn pack(self, frame: &Frame) -> Result<impl Fn(usize) -> [u32; 2] + use<>> {
        let (picture, light) = match self {
            Self::Srgb => (frame.load()?, None),
            _ => frame.load_lit().map(|photo| (photo.picture, Some(photo.light)))?,
        };
        let pair =
            |values: [f32; 2]| bytemuck::cast(values.map(|it| bf16::from_f32(if it > 1e-30 { it } else { 0.0 })));
        Ok(move |index: usize| match (picture.pixels()[index], light.as_ref().map(|light| light[index])) {
            _ if !picture.is_shown(index) => [IGNORED, 0],
            ([.., 0], _) => [0, 0],
            (pixel, None) => [u32::from_le_bytes(pixel), 0],
            // A renderer's stray NaN or infinity says nothing.
            (_, Some(light)) if !light.iter().all(|channel| channel.abs() < 1e30) => [IGNORED, 0],
            ([.., alpha], Some(light)) => {
                let [red, green, blue] = light.map(|light| self.of_light(light));
                [pair([red, green]), pair([blue, f32::from(alpha) / 255.0])]
            }
        })
    }

    /// The RGBA of such words.
    pub fn unpack(self, words: [Int<'_>; 2]) -> [Real<'_>; 4] {
        [0, 1, 2, 3].map(|channel: u32| match self {
            Self::Srgb => ((words[0] >> (8 * channel)) & 255).to_real() / 255.0,
            _ => (words[channel as usize / 2] >> (16 * (channel % 2)) << 16).as_real_bits(),
        })
    }

    fn is_linear(self) -> bool {
        matches!(self, Self::Linear(_))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::data::scene::Photo;
    use crate::{Camera, Picture};

    #[derive(Debug)]
    struct Counted(Arc<AtomicUsize>);

    impl Photo for Counted {
        fn load(&self) -> Result<Picture> {
            self.0.fetch_add(1, Relaxed);
            Picture::new([1, 1], vec![[255; 4]])
        }
    }

    #[test]
    fn light_takes_one_decoding() -> Result<()> {
        let count = Arc::default();
        let frame = Frame::of(String::new(), Camera::pinhole([1, 1], 1.0), Counted(Arc::clone(&count)), &[]);
        _ = Tone::Linear(1.0).pack(&frame)?;
        assert_eq!(count.swap(0, Relaxed), 1, "to train on it");
        frame.load_with(Some(2.0))?;
        assert_eq!(count.load(Relaxed), 1, "to score it");
        Ok(())
    }
}
