//! Picture files. A file's kind is told by its first bytes, since extensions lie.

mod openexr;
mod pages;
mod tiff;

use std::io::{BufRead, BufReader, Cursor};
use std::path::Path;

use hashfield_core::{Error, Result, file};
use image::codecs::{png::PngDecoder, webp::WebPDecoder};
use image::metadata::Orientation;
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageFormat, ImageReader};

pub(super) use self::pages::{Pages, Shape};
use self::tiff::Tiff;
use crate::data::picture::format::{Depth, Format};
use crate::data::picture::{ColorSpace, FloatPicture, Picture, area, check_size};
use crate::formats::MAX_FILE_BYTES;

/// A file that claims more pixels per byte than this is lying: deflate at one bit a pixel reaches 8,256.
pub(crate) const MAX_PIXELS_PER_BYTE: u64 = 10_000;
/// WebP stores a plain colour in a few bytes at any size, so it is believed up to this many pixels.
const PLAIN_WEBP_PIXELS: u64 = 1 << 26;

/// Over all channels: 60 at 8K.
const MAX_VALUES: u64 = 1 << 31;

/// A failure that does not yet name its file.
pub(crate) type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

impl Picture {
    /// The extensions of the files that [`open`](Self::open) reads.
    pub const READS: &[&str] = &["png", "jpg", "jpeg", "exr", "tif", "tiff", "webp"];

    /// Reads a PNG, JPEG, TIFF, WebP or EXR file of any depth, grey or in colour, and turns it upright by its EXIF tag.
    /// Linear light, as in an EXR, is encoded as sRGB and clipped. An EXR's picture is its display window.
    ///
    /// # Errors
    /// If the file is missing, truncated, malformed or too large.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Stored::read(path.as_ref(), true)?.into_picture())
    }

    /// Writes a `.png` or `.exr` file, without the mask. The file is replaced atomically.
    ///
    /// # Errors
    /// If the extension is another, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save_picture(self, path.as_ref())
    }
}

impl FloatPicture {
    /// Reads a file as [`Picture::open`] does, but keeps its precision, its channels and its colour space. Of an EXR,
    /// it has the pixels of the data window.
    ///
    /// # Errors
    /// If the file is missing, truncated, malformed or too large.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Stored::read(path.as_ref(), true)?.into_float())
    }

    /// Writes a `.png` file (sRGB, clipped to [0, 1]; 16 bits for data or if the picture was read with 16, and else 8) or
    /// an `.exr` file (32-bit linear). The file is replaced atomically.
    ///
    /// # Errors
    /// If the extension is another, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save_float(self, path.as_ref())
    }
}

/// What a photo's file says about itself before its pixels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// Width and height as stored, before any EXIF rotation.
    pub size: [u32; 2],
    /// Whether it holds linear light, of any brightness.
    pub is_linear: bool,
    /// The EXIF orientation: 1 is upright, and 5 to 8 swap width and height.
    pub orientation: u8,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || -> Fallible<Self> {
            let mut file = BufReader::new(file::open(path, MAX_FILE_BYTES)?);
            let bytes = file.get_ref().length();
            match sniff(file.fill_buf()?)? {
                ImageFormat::OpenExr => openexr::Contents::read(file, bytes)?.header(),
                ImageFormat::Tiff => Tiff::new(Pages::survey(file)?, bytes)?.header(),
                format => Self::of(&mut ImageReader::with_format(file, format).into_decoder()?, format, bytes),
            }
        };
        read().map_err(|cause| Error::file(path, cause))
    }

    fn of(decoder: &mut impl ImageDecoder, format: ImageFormat, bytes: u64) -> Fallible<Self> {
        let size = decoder.dimensions().into();
        let believed = if format == ImageFormat::WebP { PLAIN_WEBP_PIXELS } else { 0 };
        check_values(size, 1, bytes.saturating_mul(MAX_PIXELS_PER_BYTE).max(believed))?;
        // A damaged EXIF block is no reason to lose the photo.
        let orientation = decoder.orientation().map_or(1, Orientation::to_exif);
        Ok(Self { size, is_linear: false, orientation })
    }
}

/// Refuses a size past the limits, or past the pixels that the file has `room` for.
fn check_values(size @ [width, height]: [u32; 2], channels: usize, room: u64) -> Fallible<()> {
    check_size(size)?;
    let (pixels, most) = (area(size) as u64, room.min(MAX_VALUES));
    if channels > 4 && pixels.saturating_mul(channels as u64) > most {
        return Err(
            format!("it claims {channels} channels of {width}×{height}, but may hold at most {most} values").into()
        );
    }
    if pixels > room {
        return Err(format!("so small a file cannot hold the {width}×{height} pixels that it claims").into());
    }
    Ok(())
}

/// A file's pixels at their own depth.
pub(crate) enum Stored {
    Integer(DynamicImage),
    Float(Box<FloatPicture>),
}

impl Stored {
    /// Decodes a file, applying its EXIF orientation if `upright`.
    pub fn read(path: &Path, upright: bool) -> Result<Self> {
        let read = || -> Fallible<Self> {
            let bytes = file::read(path, MAX_FILE_BYTES)?;
            let (format, length) = (sniff(&bytes)?, bytes.len() as u64);
            let is_animated = match format {
                ImageFormat::OpenExr => return Ok(Self::Float(openexr::read(&bytes)?.into())),
                ImageFormat::Tiff => {
                    let tiff = Tiff::new(Pages::survey(Cursor::new(&bytes))?, length)?;
                    return Ok(Self::Float(tiff.read(bytes, upright, path)?.into()));
                }
                ImageFormat::Jpeg if !jpeg_is_whole(&bytes) => return Err("the JPEG data is cut short".into()),
                ImageFormat::Png => PngDecoder::new(Cursor::new(&bytes))?.is_apng()?,
                ImageFormat::WebP => WebPDecoder::new(Cursor::new(&bytes))?.has_animation(),
                _ => false,
            };
            let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
            let header = Header::of(&mut decoder, format, length)?;
            let mut image = DynamicImage::from_decoder(decoder)?;
            if let Some(orientation) = Orientation::from_exif(header.orientation).filter(|_| upright) {
                image.apply_orientation(orientation);
            }
            if is_animated {
                log::warn!("{}: this is an animation, of which only the first frame is read", path.display());
            }
            Ok(Self::Integer(image))
        };
        read().map_err(|cause| Error::file(path, cause))
    }

    pub fn into_picture(self) -> Picture {
        match self {
            Self::Float(picture) => picture.framed().to_picture(),
            Self::Integer(image) => {
                let size = [image.width(), image.height()];
                let bytes = image.into_rgba8().into_raw();
                let pixels = bytemuck::try_cast_vec(bytes).unwrap_or_else(|(_, bytes)| bytes.as_chunks().0.to_vec());
                Picture { size, pixels, mask: None }
            }
        }
    }

    pub fn into_float(self) -> FloatPicture {
        match self {
            Self::Float(picture) => *picture,
            Self::Integer(image) => {
                let (color, bytes) = (image.color(), image.as_bytes());
                let (depth, values) = if color.bytes_per_pixel() == color.channel_count() {
                    (Depth::Eight, bytes.iter().map(|&v| f32::from(v) / 255.0).collect())
                } else {
                    let shorts = bytes.as_chunks().0.iter().map(|&v| u16::from_ne_bytes(v));
                    (Depth::Sixteen, shorts.map(|v| f32::from(v) / 65_535.0).collect())
                };
                let (size, channels) = ([image.width(), image.height()], color.channel_count().into());
                let picture = FloatPicture::unchecked(size, channels, ColorSpace::Srgb, values);
                FloatPicture { format: Format { depth, ..Format::default() }, ..picture }.premultiplied()
            }
        }
    }
}

fn sniff(start: &[u8]) -> Fallible<ImageFormat> {
    use ImageFormat::{Jpeg, OpenExr, Png, Tiff, WebP};
    match image::guess_format(start) {
        _ if Pages::sniff(start) => Ok(Tiff),
        Ok(format @ (Png | Jpeg | OpenExr | WebP)) => Ok(format),
        Ok(format) => Err(format!("this is a {format:?} image; convert it to PNG, JPEG, TIFF, WebP or EXR").into()),
        Err(_) if start.is_empty() => Err("the file is empty".into()),
        Err(_) => Err("this is not a PNG, JPEG, TIFF, WebP or EXR image".into()),
    }
}

/// Whether the end marker follows the first scan. The decoder would fill a missing part with grey.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    // Segments are stepped over, as a thumbnail inside one has its own end marker.
    let mut at = 2;
    while let Some(&[0xFF, marker, high, low]) = bytes.get(at..at + 4) {
        match marker {
            0xDA => break,
            0xFF => at += 1,
            _ => at += 2 + usize::from(u16::from_be_bytes([high, low])),
        }
    }
    bytes.get(at..).is_some_and(|scans| scans.windows(2).rev().any(|pair| pair == [0xFF, 0xD9]))
}

fn save_picture(picture: &Picture, path: &Path) -> Result<()> {
    let png = || encode_png(picture.size, picture.pixels.as_flattened(), ExtendedColorType::Rgba8);
    save(path, png, || openexr::encode(&picture.to_float()))
}

fn save_float(picture: &FloatPicture, path: &Path) -> Result<()> {
    use ExtendedColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgba8, Rgba16};
    let png = || {
        if !picture.format.extras.is_empty() {
            let count = picture.format.extras.len();
            log::warn!("{}: a PNG has no room for the {count} extra channels, which an EXR keeps", path.display());
        }
        if picture.format.depth == Depth::Unbounded && picture.values.iter().any(|value| !(0.0..=1.0).contains(value)) {
            log::warn!("{}: a PNG clips the values to 0 and 1, which an EXR does not", path.display());
        }
        let picture = picture.framed();
        let (values, layout) = (picture.straight_srgb(), picture.channels - 1);
        if picture.space == ColorSpace::Data || picture.format.depth == Depth::Sixteen {
            let bytes: Vec<_> = values.flat_map(|v| ((v * 65_535.0).round() as u16).to_ne_bytes()).collect();
            encode_png(picture.size, &bytes, [L16, La16, Rgb16, Rgba16][layout])
        } else {
            let bytes: Vec<_> = values.map(|v| (v * 255.0).round() as u8).collect();
            encode_png(picture.size, &bytes, [L8, La8, Rgb8, Rgba8][layout])
        }
    };
    save(path, png, || openexr::encode(picture))
}

fn save(path: &Path, png: impl Fn() -> Fallible<Vec<u8>>, exr: impl Fn() -> Fallible<Vec<u8>>) -> Result<()> {
    let bytes = match ImageFormat::from_path(path) {
        Ok(ImageFormat::Png) => png(),
        Ok(ImageFormat::OpenExr) => exr(),
        _ => Err("a picture's name must end in .png or .exr".into()),
    };
    let written = bytes.and_then(|bytes| Ok(file::replace(path, |file| file.write_all(&bytes))?));
    written.map_err(|cause| Error::file(path, cause))
}

fn encode_png([width, height]: [u32; 2], bytes: &[u8], color: ExtendedColorType) -> Fallible<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    image::write_buffer_with_format(&mut file, bytes, width, height, color, ImageFormat::Png)?;
    Ok(file.into_inner())
}
