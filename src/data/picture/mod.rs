//! Pictures: 8-bit ones for photos, float ones for renders and data.

mod float;
pub(crate) mod format;
mod layout;

use hashfield_core::{Error, Result};

pub use float::{ColorSpace, FloatPicture};
pub(crate) use float::{linear_to_srgb, srgb_to_linear};
pub(crate) use format::Depth;
pub(crate) use layout::Layout;

/// The longest side of a picture, which is also JPEG's.
pub(crate) const MAX_SIDE: u32 = 65_535;
/// The most pixels in a picture: 1 GiB of RGBA.
const MAX_PIXELS: u64 = 1 << 28;

/// A photo: sRGB colours with straight (not premultiplied) alpha, 8 bits each, row by row from the top left.
///
/// Alpha says that nothing is there. The optional mask says something else: that a pixel is not to be believed,
/// because it shows a passer-by, say, or the tripod.
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    pub(crate) size: [u32; 2],
    pub(crate) pixels: Vec<[u8; 4]>,
    pub(crate) mask: Option<Vec<bool>>,
}

impl Picture {
    /// A picture of width × height RGBA pixels.
    ///
    /// # Errors
    /// If a side is outside 1 to 65,535, there are more than 2²⁸ pixels, or `pixels` has another length.
    pub fn new(size: [u32; 2], pixels: Vec<[u8; 4]>) -> Result<Self> {
        check_length(size, 1, pixels.len(), "pixels")?;
        Ok(Self { size, pixels, mask: None })
    }

    /// Attaches one flag per pixel: `false` keeps it out of training and scoring.
    ///
    /// # Errors
    /// If `mask` has another length than the pixels.
    pub fn with_mask(self, mask: Vec<bool>) -> Result<Self> {
        check_length(self.size, 1, mask.len(), "mask flags")?;
        Ok(Self { mask: Some(mask), ..self })
    }

    /// Width and height.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// The RGBA pixels.
    pub fn pixels(&self) -> &[[u8; 4]] {
        &self.pixels
    }

    /// For each pixel, whether to use it; `None` if all are to be used.
    pub fn mask(&self) -> Option<&[bool]> {
        self.mask.as_deref()
    }

    /// Whether no mask hides the pixel with this index.
    pub(crate) fn is_shown(&self, index: usize) -> bool {
        self.mask().is_none_or(|shown| shown[index])
    }

    /// Averages each block of `factor` × `factor` pixels, weighting colours by alpha. Rows and columns left over
    /// at the bottom and right are cut off. A block with a masked pixel is masked.
    ///
    /// # Errors
    /// If `factor` is 0 or leaves no pixel.
    pub fn downscaled(self, factor: u32) -> Result<Self> {
        let size = downscaled_size(self.size, factor)?;
        if factor == 1 {
            return Ok(self);
        }
        let (k, stride, width) = (factor as usize, self.size[0] as usize, size[0] as usize);
        let blocks = (0..area(size)).map(|i| {
            let corner = (i / width * stride + i % width) * k;
            (0..k).map(move |row| corner + row * stride..corner + row * stride + k)
        });
        let pixels = blocks.clone().map(|rows| average(rows.map(|row| &self.pixels[row]))).collect();
        let mask = self.mask.map(|mask| blocks.map(|mut rows| rows.all(|row| !mask[row].contains(&false))).collect());
        Ok(Self { size, pixels, mask })
    }

    /// The same picture as four float channels in sRGB, without the mask.
    pub fn to_float(&self) -> FloatPicture {
        let mut values = Vec::with_capacity(4 * self.pixels.len());
        for &[r, g, b, a] in &self.pixels {
            let alpha = f32::from(a) / 255.0;
            let weight = alpha / 255.0;
            values.extend_from_slice(&[f32::from(r) * weight, f32::from(g) * weight, f32::from(b) * weight, alpha]);
        }
        FloatPicture::unchecked(self.size, 4, ColorSpace::Srgb, values)
    }

    /// Its colours as linear light, which alpha does not multiply.
    pub(crate) fn light(&self) -> Vec<[f32; 3]> {
        let levels: [f32; 256] = std::array::from_fn(|level| srgb_to_linear(level as f32 / 255.0));
        self.pixels.iter().map(|&[color @ .., _]| color.map(|level| levels[usize::from(level)])).collect()
    }

    /// The picture with other colours: this `light` times `gain`, clipped.
    pub(crate) fn relit(mut self, light: &[[f32; 3]], gain: f32) -> Self {
        for (pixel, light) in self.pixels.iter_mut().zip(light) {
            pixel[..3].copy_from_slice(&light.map(|light| (255.0 * linear_to_srgb(gain * light)).round() as u8));
        }
        self
    }

    /// Makes every pixel of exactly this colour transparent.
    pub(crate) fn key_out(&mut self, color: [u8; 3]) {
        self.pixels.iter_mut().filter(|pixel| pixel[..3] == color).for_each(|pixel| pixel[3] = 0);
    }
}

impl std::fmt::Debug for Picture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Picture")
            .field("size", &self.size)
            .field("masked", &self.mask.is_some())
            .finish_non_exhaustive()
    }
}

/// The rounded mean of some pixels. A transparent pixel's colour is arbitrary, so it has no weight.
fn average<'a>(rows: impl Iterator<Item = &'a [[u8; 4]]>) -> [u8; 4] {
    let (mut red, mut green, mut blue, mut alpha, mut count) = (0, 0, 0, 0, 0);
    for row in rows {
        for &[r, g, b, a] in row {
            red += r as u64 * a as u64;
            green += g as u64 * a as u64;
            blue += b as u64 * a as u64;
            alpha += a as u64;
        }
        count += row.len() as u64;
    }
    let mean = |sum: u64, weight: u64| (sum + weight / 2).checked_div(weight).unwrap_or(0) as u8;
    [mean(red, alpha), mean(green, alpha), mean(blue, alpha), mean(alpha, count)]
}

pub(crate) fn area([width, height]: [u32; 2]) -> usize {
    width as usize * height as usize
}

/// For each pixel of a picture of this `size`, the index of the nearest pixel of one that is `other` in size.
pub(crate) fn nearest_pixels(size: [u32; 2], other: [u32; 2]) -> impl Iterator<Item = usize> {
    let along = move |axis: usize| {
        let (own, other) = (size[axis] as usize, other[axis] as usize);
        (0..own).map(move |at| (2 * at + 1) * other / (2 * own))
    };
    let columns: Vec<_> = along(0).collect();
    along(1).flat_map(move |y| columns.clone().into_iter().map(move |x| y * other[0] as usize + x))
}

pub(crate) fn check_size([width, height]: [u32; 2]) -> Result<(), String> {
    let sides = 1..=MAX_SIDE;
    if sides.contains(&width) && sides.contains(&height) && u64::from(width) * u64::from(height) <= MAX_PIXELS {
        return Ok(());
    }
    Err(format!(
        "the size is {width}×{height}; each side must be 1 to {MAX_SIDE}, with at most {MAX_PIXELS} pixels in all"
    ))
}

fn check_length(size: [u32; 2], per_pixel: usize, length: usize, what: &str) -> Result<()> {
    check_size(size).map_err(Error::invalid)?;
    let ([width, height], expected) = (size, area(size) * per_pixel);
    if length != expected {
        return Err(Error::invalid(format!("a {width}×{height} picture takes {expected} {what}, not {length}")));
    }
    Ok(())
}

pub(crate) fn downscaled_size([width, height]: [u32; 2], factor: u32) -> Result<[u32; 2]> {
    let most = width.min(height);
    if !(1..=most).contains(&factor) {
        return Err(Error::invalid(format!(
            "downscale is {factor}; for a {width}×{height} picture it must be 1 to {most}"
        )));
    }
    Ok([width / factor, height / factor])
}
