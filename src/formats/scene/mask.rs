//! From a mask's file to a flag for each pixel of its photo.

use hashfield_core::{Error, Result};

use super::photo::same_shape;
use crate::data::picture::nearest_pixels;
use crate::formats::picture::Stored;
use crate::formats::{Mask, MaskKind, has_extension};

impl Mask {
    /// Whether each pixel of a photo of this size is white in the mask. Tools shrink a folder of photos and leave its
    /// masks alone, so the sizes may differ.
    pub(super) fn read(&self, size: [u32; 2], upright: bool) -> Result<Vec<bool>> {
        let (own_size, levels) = levels(Stored::read(&self.path, upright)?);
        if !same_shape(own_size, size) {
            let ([w, h], [width, height]) = (own_size, size);
            return Err(Error::file(&self.path, format!("the mask is {w}×{h}, but its image is {width}×{height}")));
        }
        // White may be 1 as well as 255.
        let white = levels.iter().copied().max().unwrap_or(0);
        let black = match self.kind {
            // Lossy compression leaves a ripple in what was black.
            MaskKind::BlackHides if has_extension(&self.path, &["jpg", "jpeg", "webp"]) => white / 4,
            MaskKind::BlackHides => 0,
            MaskKind::WhiteHides | MaskKind::Silhouette => white / 2,
        };
        Ok(nearest_pixels(size, own_size).map(|at| levels[at] > black).collect())
    }
}

/// The size, and each pixel's brightest channel in front of black. 16 bits keep a 1 in a 16-bit file from rounding to 0.
fn levels(stored: Stored) -> ([u32; 2], Vec<u16>) {
    match stored {
        Stored::Integer(image) => {
            let (size, color) = ([image.width(), image.height()], image.color());
            match color.bytes_per_pixel() == color.channel_count() {
                true => (size, integer_levels(&image.into_rgba8())),
                false => (size, integer_levels(&image.into_rgba16())),
            }
        }
        Stored::Float(picture) => {
            let colors = if picture.channels() < 3 { 1 } else { 3 };
            let level = |pixel: &[f32]| (pixel[..colors].iter().copied().fold(0.0, f32::max) * 65_535.0).round() as u16;
            (picture.size(), picture.values().chunks(picture.channels()).map(level).collect())
        }
    }
}

fn integer_levels<T: Copy + Into<u16>>(rgba: &[T]) -> Vec<u16> {
    let pixels = rgba.as_chunks().0.iter().map(|pixel: &[T; 4]| pixel.map(T::into));
    let pixels = pixels.map(|[red, green, blue, alpha]| (red.max(green).max(blue), alpha));
    // An editor's selection is saved as alpha alone, on black.
    let is_in_alpha = pixels.clone().all(|(level, _)| level == 0) && pixels.clone().any(|(_, alpha)| alpha == 0);
    pixels.map(|(level, alpha)| if is_in_alpha { alpha } else { level.min(alpha) }).collect()
}
