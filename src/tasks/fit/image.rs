//! Pictures are fitted in sRGB, where equal errors look about equal. Light above 1 follows the same curve.

use std::borrow::Cow;

use hashfield_core::{Error, Result};

use super::raster::{Raster, Signal};
use crate::picture::check_size;
use crate::{ColorSpace, FloatPicture, metrics};

/// The largest f16. An EXR holds infinity where something was brighter still.
const BRIGHTEST: f32 = 65_504.0;

impl Signal for FloatPicture {}

impl Raster for FloatPicture {
    const KIND: &'static str = "image";
    const IS_NORMALISED: bool = false;
    type Size = [u32; 2];
    type Label = ColorSpace;

    fn shape(&self) -> ([u32; 2], usize, ColorSpace) {
        (self.size(), self.channels(), self.space())
    }

    fn count(size: [u32; 2], _: usize) -> Result<usize> {
        check_size(size).map_err(Error::invalid)?;
        Ok(size[0] as usize * size[1] as usize)
    }

    fn samples(&self) -> Result<Cow<'_, [f32]>> {
        Ok(match encoded(self)? {
            Cow::Borrowed(picture) => picture.values().into(),
            Cow::Owned(picture) => picture.values().to_vec().into(),
        })
    }

    fn assemble(size: [u32; 2], channels: usize, space: ColorSpace, samples: Vec<f32>) -> Result<Self> {
        Ok(Self::new(size, channels, ColorSpace::Srgb, samples)?.to_space(space))
    }

    fn scores(&self, truth: &Self) -> Result<(f64, Option<f64>)> {
        let (rendered, truth) = (self.to_space(ColorSpace::Srgb), encoded(truth)?);
        Ok((metrics::psnr(&rendered, &truth)?, Some(metrics::ssim(&rendered, &truth)?)))
    }
}

/// The picture in sRGB, with every value in bounds.
fn encoded(picture: &FloatPicture) -> Result<Cow<'_, FloatPicture>> {
    let strays = picture.values().iter().filter(|value| !(-BRIGHTEST..=BRIGHTEST).contains(*value)).count();
    if strays == 0 && picture.space() == ColorSpace::Srgb {
        return Ok(Cow::Borrowed(picture));
    }
    if strays > 0 {
        log::warn!("{strays} of the picture's values are NaN or beyond ±{BRIGHTEST}, and are taken as 0 or clipped");
    }
    let bounded = |value: &f32| if value.is_nan() { 0.0 } else { value.clamp(-BRIGHTEST, BRIGHTEST) };
    let (size, channels, space) = picture.shape();
    let picture = FloatPicture::new(size, channels, space, picture.values().iter().map(bounded).collect())?;
    Ok(Cow::Owned(picture.to_space(ColorSpace::Srgb)))
}
