//! Pictures of floats.

use std::path::Path;

use hashfield_core::{Error, Result};

use super::{Picture, Stored, check_length, codec};

/// What the numbers of a [`FloatPicture`] mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ColorSpace {
    /// Colours with the sRGB curve applied, as PNG and JPEG store them.
    Srgb,
    /// Linear light, as EXR stores it.
    Linear,
    /// Not colours: depth or opacity, say. Never converted.
    Data,
}

/// A picture of `f32` values, pixel by pixel from the top left.
///
/// It has 1 (grey), 2 (grey, alpha), 3 (RGB) or 4 (RGBA) channels. Alpha is premultiplied in the picture's own
/// colour space, so the colour channels alone are the picture on black.
#[derive(Clone, PartialEq)]
pub struct FloatPicture {
    pub(super) size: [u32; 2],
    pub(super) channels: usize,
    pub(super) space: ColorSpace,
    pub(super) values: Vec<f32>,
}

impl FloatPicture {
    /// A picture of width × height × `channels` values.
    ///
    /// # Errors
    /// If the size is one that [`Picture::new`] refuses, `channels` is not 1 to 4, or `values` has another length.
    pub fn new(size: [u32; 2], channels: usize, space: ColorSpace, values: Vec<f32>) -> Result<Self> {
        if !(1..=4).contains(&channels) {
            return Err(Error::invalid(format!("a picture has 1 to 4 channels, not {channels}")));
        }
        check_length(size, channels, values.len(), "values")?;
        Ok(Self { size, channels, space, values })
    }

    /// Reads a file as [`Picture::open`] does, but keeps its precision, its channels and its colour space.
    ///
    /// # Errors
    /// If the file is missing, truncated, malformed or too large.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Stored::read(path.as_ref(), true)?.into_float())
    }

    /// Writes a `.png` file (8-bit sRGB, or 16-bit for data; clipped to [0, 1]) or an `.exr` file (32-bit linear).
    ///
    /// # Errors
    /// If the extension is another, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        codec::save_float(self, path.as_ref())
    }

    /// Width and height.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// The number of values per pixel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// What the values mean.
    pub fn space(&self) -> ColorSpace {
        self.space
    }

    /// All values, with a pixel's channels side by side.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The same colours in another space. To or from [`ColorSpace::Data`], only the label changes.
    #[must_use]
    pub fn to_space(&self, space: ColorSpace) -> Self {
        let mut picture = Self { space, ..self.clone() };
        let curve = match (self.space, space) {
            (ColorSpace::Srgb, ColorSpace::Linear) => srgb_to_linear,
            (ColorSpace::Linear, ColorSpace::Srgb) => linear_to_srgb,
            _ => return picture,
        };
        picture.map_colors(|color, alpha| if alpha > 0.0 { curve(color / alpha) * alpha } else { 0.0 });
        picture
    }

    /// The opaque RGB picture that results from laying this one over a colour of its own space.
    #[must_use]
    pub fn on_background(&self, background: [f32; 3]) -> Self {
        let over = |pixel: [f32; 4]| [0, 1, 2].map(|c| pixel[c] + (1.0 - pixel[3]) * background[c]);
        Self { channels: 3, values: self.rgba().flat_map(over).collect(), ..*self }
    }

    /// Rounds to 8-bit sRGB. Values outside [0, 1] are clipped, and NaN becomes 0.
    pub fn to_picture(&self) -> Picture {
        let mut straight = self.to_space(ColorSpace::Srgb);
        straight.unpremultiply();
        let pixels = straight.rgba().map(|pixel| pixel.map(|v| (v * 255.0).round() as u8)).collect();
        Picture { size: self.size, pixels, mask: None }
    }

    /// The channels that are not alpha.
    pub(crate) fn color_channels(&self) -> usize {
        if self.channels < 3 { 1 } else { 3 }
    }

    pub(super) fn unpremultiply(&mut self) {
        self.map_colors(|color, alpha| if alpha > 0.0 { color / alpha } else { 0.0 });
    }

    /// Replaces each colour value by a function of it and its pixel's alpha.
    pub(super) fn map_colors(&mut self, f: impl Fn(f32, f32) -> f32) {
        let colors = self.color_channels();
        for pixel in self.values.chunks_exact_mut(self.channels) {
            let alpha = pixel.get(colors).copied().unwrap_or(1.0);
            pixel[..colors].iter_mut().for_each(|color| *color = f(*color, alpha));
        }
    }

    fn rgba(&self) -> impl Iterator<Item = [f32; 4]> {
        self.values.chunks_exact(self.channels).map(|pixel| match *pixel {
            [grey] => [grey, grey, grey, 1.0],
            [grey, a] => [grey, grey, grey, a],
            [r, g, b] => [r, g, b, 1.0],
            _ => [pixel[0], pixel[1], pixel[2], pixel[3]],
        })
    }
}

impl std::fmt::Debug for FloatPicture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { size, channels, space, .. } = self;
        f.debug_struct("FloatPicture")
            .field("size", size)
            .field("channels", channels)
            .field("space", space)
            .finish_non_exhaustive()
    }
}

pub(crate) fn srgb_to_linear(v: f32) -> f32 {
    if v <= 0.04045 { v / 12.92 } else { ((v + 0.055) / 1.055).powf(2.4) }
}

fn linear_to_srgb(v: f32) -> f32 {
    if v <= 0.003_130_8 { v * 12.92 } else { 1.055 * v.powf(1.0 / 2.4) - 0.055 }
}
