//! A TIFF file of one page as a picture.

use std::path::Path;

use tiff::tags::{PhotometricInterpretation as Photometric, SampleFormat};

use super::pages::{Page, Pages, Shape};
use super::{Fallible, Header, MAX_PIXELS_PER_BYTE, check_values};
use crate::data::picture::format::{Channel, Depth, Format};
use crate::data::picture::{ColorSpace, FloatPicture, area};

/// The values of the tag ExtraSamples that stand for alpha.
const PREMULTIPLIED: u16 = 1;
const STRAIGHT: u16 = 2;

/// What a page's samples mean.
pub(super) struct Tiff {
    pages: Pages,
    /// How many of the samples are colour.
    colors: usize,
    /// What kind of alpha the next one is, if it is any.
    alpha: Option<u16>,
    space: ColorSpace,
}

impl Tiff {
    /// `bytes` is the file's length.
    pub fn new(pages: Pages, bytes: u64) -> Fallible<Self> {
        let Shape { size, samples, bits, format, photometric } = pages.shape;
        if pages.count() > 1 {
            return Err(format!("it has {} pages, and so is a volume, not a picture", pages.count()).into());
        }
        check_values(size, samples, bytes.saturating_mul(MAX_PIXELS_PER_BYTE))?;
        let is_brightness = format == SampleFormat::Uint && bits <= 16;
        let colors = match photometric {
            Photometric::BlackIsZero | Photometric::WhiteIsZero => 1,
            Photometric::RGBPalette if is_brightness && pages.color_map.len() == 3 << bits => 1,
            Photometric::RGB => 3,
            Photometric::YCbCr if is_brightness && samples == 3 => 3,
            Photometric::CMYK if is_brightness => 4,
            _ => {
                return Err(
                    format!("its {photometric:?} colours of {bits} bits cannot be read: convert them to RGB").into()
                );
            }
        };
        let alpha = match pages.extra_samples.first() {
            _ if samples < colors => {
                return Err(format!("{photometric:?} needs {colors} samples, not {samples}").into());
            }
            _ if samples == colors => None,
            // Many programs write RGBA without the tag.
            None => (photometric == Photometric::RGB && samples == 4).then_some(STRAIGHT),
            Some(&kind) => matches!(kind, PREMULTIPLIED | STRAIGHT).then_some(kind),
        };
        let space = match format {
            _ if photometric == Photometric::BlackIsZero && samples > 1 + usize::from(alpha.is_some()) => {
                ColorSpace::Data
            }
            SampleFormat::IEEEFP => ColorSpace::Linear,
            _ if is_brightness => ColorSpace::Srgb,
            _ => ColorSpace::Data,
        };
        Ok(Self { pages, colors, alpha: alpha.filter(|_| space != ColorSpace::Data), space })
    }

    pub fn header(&self) -> Fallible<Header> {
        let Pages { shape: Shape { size, samples, bits, format, .. }, orientation, .. } = self.pages;
        if self.space == ColorSpace::Data {
            return Err(
                format!("it holds measurements ({samples} of {bits}-bit {format:?} a pixel), and no photo").into()
            );
        }
        Ok(Header { size, is_linear: self.space == ColorSpace::Linear, orientation })
    }

    /// Decodes the whole file's `bytes`, applying its orientation if `upright`.
    pub fn read(&self, bytes: Vec<u8>, upright: bool, path: &Path) -> Fallible<FloatPicture> {
        let Pages { shape: Shape { size, samples, bits, .. }, orientation, others, .. } = self.pages;
        let mut decoded = None;
        self.pages.decode(bytes, |page| {
            decoded = Some(page);
            Ok(())
        })?;
        let page = decoded.ok_or("it has no page")?;
        if others > 0 {
            log::warn!("{}: only the first page is read, and not the {others} of another shape", path.display());
        }
        if bits > 16
            && (0..samples)
                .any(|sample| crate::data::volume::needs_f64((0..area(size)).map(|pixel| page.sample(pixel, sample))))
        {
            log::warn!(
                "{}: its values vary too little for the f32 that a picture holds; a volume keeps them",
                path.display()
            );
        }

        let white = if self.space == ColorSpace::Srgb { f64::from((1u32 << bits) - 1) } else { 1.0 };
        let shown = if self.colors == 1 && self.pages.shape.photometric != Photometric::RGBPalette { 1 } else { 3 };
        let used = self.colors + usize::from(self.alpha.is_some());
        let (size, stored) = turned(size, if upright { orientation } else { 1 });
        let (mut values, mut extras) = (Vec::new(), Vec::new());
        for pixel in (0..area(size)).map(stored) {
            let share = |sample| (page.sample(pixel, sample) / white) as f32;
            values.extend(&self.color(&page, pixel, share)[..shown]);
            values.extend((self.colors..used).map(share));
            extras.extend((used..samples).map(share));
        }

        let depth = match self.space {
            ColorSpace::Srgb if bits <= 8 => Depth::Eight,
            ColorSpace::Srgb => Depth::Sixteen,
            _ => Depth::Unbounded,
        };
        let names = (used..samples).map(|sample| Channel { part: 0, name: format!("sample{:02}", sample + 1) });
        let format = Format { depth, extras: names.collect(), ..Format::default() };
        let picture = FloatPicture::new(size, shown + used - self.colors, self.space, values)?;
        let picture = FloatPicture { extras, format, ..picture };
        Ok(if self.alpha == Some(STRAIGHT) { picture.premultiplied() } else { picture })
    }

    /// A pixel's red, green and blue, or its grey. `share` gives one of its samples, from 0 to 1.
    fn color(&self, page: &Page, pixel: usize, share: impl Fn(usize) -> f32) -> [f32; 3] {
        match self.pages.shape.photometric {
            Photometric::RGB => [0, 1, 2].map(share),
            Photometric::RGBPalette => {
                let (map, index) = (&self.pages.color_map, page.sample(pixel, 0) as usize);
                // Programs widen a byte by 257 or by 256, and its high half is the byte either way.
                [0, 1, 2].map(|channel| f32::from(map[channel * map.len() / 3 + index] >> 8) / 255.0)
            }
            Photometric::CMYK => [0, 1, 2].map(|ink| (1.0 - share(ink)) * (1.0 - share(3))),
            Photometric::YCbCr => {
                // TIFF 6.0, section 21, with the default coefficients.
                let (luma, [blue, red]) = (share(0), [1, 2].map(|sample| share(sample) - 128.0 / 255.0));
                [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue]
                    .map(|x| x.clamp(0.0, 1.0))
            }
            _ => [share(0); 3],
        }
    }
}

/// The upright size under an EXIF orientation, and for each upright pixel's index that of the stored one.
fn turned(stored: [u32; 2], orientation: u8) -> ([u32; 2], impl Fn(usize) -> usize) {
    let size = if orientation >= 5 { [stored[1], stored[0]] } else { stored };
    let [width, height] = stored.map(|side| side as usize);
    let index = move |pixel: usize| {
        let (x, y) = (pixel % size[0] as usize, pixel / size[0] as usize);
        let (x, y) = if orientation >= 5 { (y, x) } else { (x, y) };
        let x = if matches!(orientation, 2 | 3 | 7 | 8) { width - 1 - x } else { x };
        let y = if matches!(orientation, 3 | 4 | 6 | 7) { height - 1 - y } else { y };
        y * width + x
    };
    (size, index)
}
