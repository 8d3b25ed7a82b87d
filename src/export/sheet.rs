//! Truth, rendering and error side by side.

use crate::{Error, FloatPicture, Picture, Result};

/// A picture is shrunk until no side is longer.
const TILE_SIDE: u32 = 800;

/// The error that is shown as white, as a share of full brightness.
const WHITE_ERROR: f32 = 0.25;

/// Stands for the error of a pixel that is not scored.
const MASKED: [u8; 4] = [40, 50, 80, 255];

/// A picture with a row for each view: the truth, the rendering, and the error, from black through red and yellow to white.
#[derive(Clone, Debug, Default)]
pub struct Sheet {
    rows: Vec<[Picture; 3]>,
}

impl Sheet {
    /// One without rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a row below the others. Both pictures are shown on black.
    ///
    /// # Errors
    /// If their sizes differ.
    pub fn add(&mut self, truth: &FloatPicture, rendering: &FloatPicture) -> Result<()> {
        self.add_masked(truth, rendering, &[])
    }

    /// The same for a photo. Where its mask hides it, the error is a dark blue.
    ///
    /// # Errors
    /// If their sizes differ.
    pub fn add_photo(&mut self, photo: &Picture, rendering: &FloatPicture) -> Result<()> {
        self.add_masked(&photo.to_float(), rendering, photo.mask().unwrap_or_default())
    }

    fn add_masked(&mut self, truth: &FloatPicture, rendering: &FloatPicture, mask: &[bool]) -> Result<()> {
        let size @ [width, height] = truth.size();
        if rendering.size() != size {
            return Err(Error::invalid(format!(
                "the truth's size is {size:?}, and the rendering's {:?}",
                rendering.size()
            )));
        }
        let [truth, rendering] = [truth, rendering].map(|picture| picture.on_background([0.0; 3]).to_picture());
        let heat = |(a, b): (&[u8; 4], &[u8; 4])| {
            let error = (0..3).map(|channel| f32::from(a[channel].abs_diff(b[channel]))).sum::<f32>() / WHITE_ERROR;
            [error as u8, (error - 255.0) as u8, (error - 510.0) as u8, 255]
        };
        let mut errors: Vec<_> = truth.pixels().iter().zip(rendering.pixels()).map(heat).collect();
        errors.iter_mut().zip(mask).filter(|(_, is_shown)| !**is_shown).for_each(|(error, _)| *error = MASKED);
        let error = Picture::new(size, errors)?;
        let factor = width.max(height).div_ceil(TILE_SIDE).min(width.min(height));
        self.rows.push([truth.downscaled(factor)?, rendering.downscaled(factor)?, error.downscaled(factor)?]);
        Ok(())
    }

    /// The whole sheet.
    ///
    /// # Errors
    /// If it has no row, or is too tall for a picture.
    pub fn picture(&self) -> Result<Picture> {
        let (width, mut pixels) = (self.rows.iter().map(|row| row[0].size()[0]).max().unwrap_or(0), Vec::new());
        for row in &self.rows {
            let [own_width, height] = row[0].size().map(|side| side as usize);
            for (y, tile) in (0..height).flat_map(|y| row.iter().map(move |tile| (y, tile))) {
                pixels.extend(&tile.pixels()[y * own_width..][..own_width]);
                pixels.resize(pixels.len() + width as usize - own_width, [0, 0, 0, 255]);
            }
        }
        Picture::new([3 * width, self.rows.iter().map(|row| row[0].size()[1]).sum()], pixels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_mask_hides_shows_no_error() -> Result<()> {
        let (white, black) = ([255; 4], [0, 0, 0, 255]);
        let photo = Picture::new([2, 1], vec![white; 2])?.with_mask(vec![true, false])?;
        let mut sheet = Sheet::new();
        sheet.add_photo(&photo, &Picture::new([2, 1], vec![black; 2])?.to_float())?;
        assert_eq!(sheet.picture()?.pixels(), [white, white, black, black, white, MASKED]);
        Ok(())
    }
}
