//! Pictures of floats.

use std::borrow::Cow;

use hashfield_core::{Error, Result};

use super::format::{Depth, Format, Windows};
use super::{Picture, area, check_length};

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
///
/// One that was read from a file also keeps what it takes to write the file's contents again: its bit depth, the
/// colours under transparent pixels, any [extra channels](Self::extra_channels), and an EXR's names and windows.
#[derive(Clone)]
pub struct FloatPicture {
    pub(crate) size: [u32; 2],
    pub(crate) channels: usize,
    pub(crate) space: ColorSpace,
    pub(crate) values: Vec<f32>,
    /// The values before they were premultiplied, if they ever were not.
    pub(crate) straight: Option<Vec<f32>>,
    /// Those of the format's extra channels, pixel by pixel.
    pub(crate) extras: Vec<f32>,
    pub(crate) format: Format,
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
        Ok(Self::unchecked(size, channels, space, values))
    }

    pub(crate) fn unchecked(size: [u32; 2], channels: usize, space: ColorSpace, values: Vec<f32>) -> Self {
        Self { size, channels, space, values, straight: None, extras: Vec::new(), format: Format::default() }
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

    /// The name and the values of each channel besides colour and alpha, such as an EXR's depth or normals.
    pub fn extra_channels(&self) -> impl Iterator<Item = (&str, Vec<f32>)> {
        let names = &self.format.extras;
        let plane = |column| self.extras.iter().skip(column).step_by(names.len()).copied().collect();
        names.iter().enumerate().map(move |(column, channel)| (channel.name.as_str(), plane(column)))
    }

    /// Whether saving it as a PNG would lose range or channels.
    pub fn needs_exr(&self) -> bool {
        self.space == ColorSpace::Linear || self.format.depth == Depth::Unbounded || !self.extras.is_empty()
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
        for pixel in picture.straight.iter_mut().flat_map(|values| values.chunks_exact_mut(self.channels)) {
            pixel[..self.color_channels()].iter_mut().for_each(|color| *color = curve(*color));
        }
        picture
    }

    /// The opaque RGB picture that results from laying this one over a colour of its own space.
    #[must_use]
    pub fn on_background(&self, background: [f32; 3]) -> Self {
        let over = |pixel: [f32; 4]| [0, 1, 2].map(|c| pixel[c] + (1.0 - pixel[3]) * background[c]);
        let values = self.values.chunks_exact(self.channels).flat_map(|pixel| over(rgba(pixel, 1.0))).collect();
        let format = Format { depth: self.format.depth, windows: self.format.windows, ..Format::default() };
        Self { format, ..Self::unchecked(self.size, 3, self.space, values) }
    }

    /// Rounds to 8-bit sRGB. Values outside [0, 1] are clipped, and NaN becomes 0.
    pub fn to_picture(&self) -> Picture {
        let bytes: Vec<_> = self.straight_srgb().map(|v| (v * 255.0).round() as u8).collect();
        let pixels = bytes.chunks_exact(self.channels).map(|pixel| rgba(pixel, u8::MAX)).collect();
        Picture { size: self.size, pixels, mask: None }
    }

    /// Its colours, which alpha does not multiply, in the blocks that [`Picture::downscaled`] averages.
    pub(crate) fn downscaled_light(&self, factor: u32) -> Vec<[f32; 3]> {
        let ([width, height], factor) = (self.size.map(|side| side as usize), factor as usize);
        let block = |[left, top]: [usize; 2]| {
            let indices = (0..factor * factor).map(|at| (top + at / factor) * width + left + at % factor);
            let pixel = |index: usize| rgba(&self.values[index * self.channels..][..self.channels], 1.0);
            let sum: glam::Vec4 = indices.map(|index| glam::Vec4::from(pixel(index))).sum();
            if sum.w > 0.0 { (sum.truncate() / sum.w).into() } else { [0.0; 3] }
        };
        let rows = (0..height / factor).map(|y| (0..width / factor).map(move |x| [x * factor, y * factor]));
        rows.flatten().map(block).collect()
    }

    /// The channels that are not alpha.
    pub(crate) fn color_channels(&self) -> usize {
        if self.channels < 3 { 1 } else { 3 }
    }

    /// The picture whose values so far had straight alpha.
    pub(crate) fn premultiplied(mut self) -> Self {
        if self.channels > self.color_channels() {
            self.straight = Some(self.values.clone());
            self.map_colors(|color, alpha| color * alpha);
        }
        self
    }

    /// The values as a PNG has them.
    pub(crate) fn straight_srgb(&self) -> impl Iterator<Item = f32> {
        let (colors, is_linear) = (self.color_channels(), self.space == ColorSpace::Linear);
        let pixels = self.straight.as_ref().unwrap_or(&self.values).chunks_exact(self.channels);
        pixels.flat_map(move |pixel| {
            let alpha = pixel.get(colors).copied();
            let weight = alpha.filter(|_| self.straight.is_none()).unwrap_or(1.0);
            let straight = pixel[..colors].iter().map(move |color| if weight > 0.0 { color / weight } else { 0.0 });
            straight.map(move |color| if is_linear { linear_to_srgb(color) } else { color }).chain(alpha)
        })
    }

    /// Its colour and alpha within its display window, with zeros where it has no data.
    pub(crate) fn framed(&self) -> Cow<'_, Self> {
        let Some(Windows { data, display }) = self.format.windows else { return Cow::Borrowed(self) };
        let (channels, mut values) = (self.channels, vec![0.0; area(display.size) * self.channels]);
        for (from, to) in data.overlap(display) {
            values[to * channels..][..channels].copy_from_slice(&self.values[from * channels..][..channels]);
        }
        Cow::Owned(Self::unchecked(display.size, channels, self.space, values))
    }

    /// Replaces each colour value by a function of it and its pixel's alpha.
    pub(crate) fn map_colors(&mut self, f: impl Fn(f32, f32) -> f32) {
        let colors = self.color_channels();
        for pixel in self.values.chunks_exact_mut(self.channels) {
            let alpha = pixel.get(colors).copied().unwrap_or(1.0);
            pixel[..colors].iter_mut().for_each(|color| *color = f(*color, alpha));
        }
    }
}

/// A pixel of any layout as RGBA.
fn rgba<T: Copy>(pixel: &[T], opaque: T) -> [T; 4] {
    match *pixel {
        [grey] => [grey, grey, grey, opaque],
        [grey, a] => [grey, grey, grey, a],
        [r, g, b] => [r, g, b, opaque],
        _ => [pixel[0], pixel[1], pixel[2], pixel[3]],
    }
}

/// Pictures are equal if their values are, whatever files they came from.
impl PartialEq for FloatPicture {
    fn eq(&self, other: &Self) -> bool {
        (self.size, self.space, &self.values, &self.extras) == (other.size, other.space, &other.values, &other.extras)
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

pub(crate) fn linear_to_srgb(v: f32) -> f32 {
    if v <= 0.003_130_8 { v * 12.92 } else { 1.055 * v.powf(1.0 / 2.4) - 0.055 }
}
