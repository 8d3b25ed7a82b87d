//! PNG, JPEG and EXR files. A file's kind is told by its first bytes, since extensions lie.

use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;

use exr::prelude::{AnyChannel, AnyChannels, FlatSamples, Image, MetaData, ReadChannels, ReadLayers, WritableImage};
use hashfield_core::{Error, Result, file};
use image::metadata::Orientation;
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageFormat, ImageReader};

use super::{ColorSpace, FloatPicture, Picture, area, check_size};
use crate::formats::MAX_FILE_BYTES;

/// A file that claims more pixels per byte than this is lying: deflate at one bit a pixel reaches 8,256.
const MAX_PIXELS_PER_BYTE: u64 = 10_000;

/// Over all of a layer's channels: 60 at 8K.
const MAX_EXR_VALUES: u64 = 1 << 31;

/// What a file says about itself before its pixels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// Width and height as stored, before any EXIF rotation.
    pub size: [u32; 2],
    pub has_alpha: bool,
    /// Whether it holds linear light, of any brightness.
    pub is_linear: bool,
    /// The EXIF orientation: 1 is upright, and 5 to 8 swap width and height.
    pub orientation: u8,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || -> Fallible<Self> {
            let mut file = BufReader::new(file::open(path, MAX_FILE_BYTES)?);
            let bytes = file.get_ref().metadata()?.len();
            let header = match sniff(file.fill_buf()?)? {
                ImageFormat::OpenExr => exr_header(file, bytes)?,
                format => image_header(&mut ImageReader::with_format(file, format).into_decoder()?),
            };
            header.checked(bytes)
        };
        read().map_err(|cause| Error::file(path, cause))
    }

    fn checked(self, bytes: u64) -> Fallible<Self> {
        check_size(self.size)?;
        if area(self.size) as u64 > bytes.saturating_mul(MAX_PIXELS_PER_BYTE) {
            let [width, height] = self.size;
            return Err(format!("{bytes} bytes cannot hold the {width}×{height} pixels that it claims").into());
        }
        Ok(self)
    }
}

/// A file's pixels at their own depth.
pub(crate) enum Stored {
    Integer(DynamicImage),
    Float(FloatPicture),
}

impl Stored {
    /// Decodes a file, applying its EXIF orientation if `upright`.
    pub fn read(path: &Path, upright: bool) -> Result<Self> {
        let read = || -> Fallible<Self> {
            let bytes = file::read(path, MAX_FILE_BYTES)?;
            let format = sniff(&bytes)?;
            if format == ImageFormat::OpenExr {
                exr_header(&bytes[..], bytes.len() as u64)?.checked(bytes.len() as u64)?;
                return Ok(Self::Float(read_exr(&bytes)?));
            }
            if format == ImageFormat::Jpeg && !jpeg_is_whole(&bytes) {
                return Err("the JPEG data is cut short".into());
            }
            let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
            let header = image_header(&mut decoder).checked(bytes.len() as u64)?;
            let mut image = DynamicImage::from_decoder(decoder)?;
            if let Some(orientation) = Orientation::from_exif(header.orientation).filter(|_| upright) {
                image.apply_orientation(orientation);
            }
            Ok(Self::Integer(image))
        };
        read().map_err(|cause| Error::file(path, cause))
    }

    pub fn into_picture(self) -> Picture {
        match self {
            Self::Float(picture) => picture.to_picture(),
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
            Self::Float(picture) => picture,
            Self::Integer(image) => {
                let (color, bytes) = (image.color(), image.as_bytes());
                let values = if color.bytes_per_pixel() == color.channel_count() {
                    bytes.iter().map(|&v| f32::from(v) / 255.0).collect()
                } else {
                    bytes.as_chunks().0.iter().map(|&v| f32::from(u16::from_ne_bytes(v)) / 65_535.0).collect()
                };
                let (size, channels) = ([image.width(), image.height()], color.channel_count().into());
                let mut picture = FloatPicture { size, channels, space: ColorSpace::Srgb, values };
                picture.map_colors(|color, alpha| color * alpha);
                picture
            }
        }
    }
}

/// A failure that does not yet name its file.
type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

fn sniff(start: &[u8]) -> Fallible<ImageFormat> {
    match image::guess_format(start) {
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::OpenExr)) => Ok(format),
        Ok(format) => Err(format!("this is a {format:?} image; convert it to PNG, JPEG or EXR").into()),
        Err(_) if start.is_empty() => Err("the file is empty".into()),
        Err(_) => Err("this is not a PNG, JPEG or EXR image".into()),
    }
}

fn image_header(decoder: &mut impl ImageDecoder) -> Header {
    Header {
        size: decoder.dimensions().into(),
        has_alpha: decoder.color_type().has_alpha(),
        is_linear: false,
        // A damaged EXIF block is no reason to lose the photo.
        orientation: decoder.orientation().map_or(1, Orientation::to_exif),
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

/// Which of an EXR layer's channels make the picture: colour or a lone grey one, then alpha if there is one.
fn exr_channels(names: &[String]) -> Fallible<Vec<usize>> {
    // Blender writes names such as `ViewLayer.Combined.R`.
    let find = |letter: &str| {
        let rank = |name: &str| (name != letter, !name.contains("Combined"));
        let named = (0..names.len())
            .filter(|&i| names[i].rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(letter)));
        named.min_by_key(|&i| rank(&names[i]))
    };
    let mut chosen = match (find("R"), find("G"), find("B"), find("Y")) {
        (Some(r), Some(g), Some(b), _) => vec![r, g, b],
        (.., Some(grey)) => vec![grey],
        _ if names.len() == 1 => return Ok(vec![0]),
        _ => {
            return Err(format!("its channels are {names:?}; expected R, G and B, or Y, or only one").into());
        }
    };
    chosen.extend(find("A"));
    Ok(chosen)
}

fn exr_header(file: impl Read, bytes: u64) -> Fallible<Header> {
    let meta = MetaData::read_from_buffered(file, false)?;
    let layer = meta.headers.iter().find(|layer| !layer.deep).ok_or("it holds no flat image")?;
    let names: Vec<_> = layer.channels.list.iter().map(|channel| channel.name.to_string()).collect();
    let size = [layer.layer_size.0, layer.layer_size.1].map(|side| u32::try_from(side).unwrap_or(u32::MAX));
    // Every channel is decoded, used or not.
    let [width, height] = size;
    let values = (u64::from(width) * u64::from(height)).saturating_mul(names.len() as u64);
    if names.len() > 4 && values > bytes.saturating_mul(MAX_PIXELS_PER_BYTE).min(MAX_EXR_VALUES) {
        let limit = format!("at most {MAX_EXR_VALUES} values, and {MAX_PIXELS_PER_BYTE} for each of its {bytes} bytes");
        return Err(format!("it claims {} channels of {width}×{height}, but may hold {limit}", names.len()).into());
    }
    Ok(Header { size, has_alpha: exr_channels(&names)?.len() % 2 == 0, is_linear: true, orientation: 1 })
}

fn read_exr(bytes: &[u8]) -> Fallible<FloatPicture> {
    fn read(source: impl Read + Seek) -> exr::error::Result<exr::prelude::Layer<AnyChannels<FlatSamples>>> {
        let layers = exr::prelude::read().no_deep_data().largest_resolution_level().all_channels();
        Ok(layers.first_valid_layer().all_attributes().from_buffered(source)?.layer_data)
    }
    let layer = read(Cursor::new(bytes))?;
    let planes = &layer.channel_data.list;
    let chosen = exr_channels(&planes.iter().map(|plane| plane.name.to_string()).collect::<Vec<_>>())?;
    let mut values = vec![0.0; layer.size.area() * chosen.len()];
    for (channel, &plane) in chosen.iter().enumerate() {
        let slots = values.iter_mut().skip(channel).step_by(chosen.len());
        slots.zip(planes[plane].sample_data.values_as_f32()).for_each(|(slot, value)| *slot = value);
    }
    Ok(FloatPicture::new([layer.size.0 as u32, layer.size.1 as u32], chosen.len(), ColorSpace::Linear, values)?)
}

pub(super) fn save_picture(picture: &Picture, path: &Path) -> Result<()> {
    let png = || encode_png(picture.size, picture.pixels.as_flattened(), ExtendedColorType::Rgba8);
    save(path, png, || encode_exr(&picture.to_float()))
}

pub(super) fn save_float(picture: &FloatPicture, path: &Path) -> Result<()> {
    use ExtendedColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgba8, Rgba16};
    let png = || {
        let mut straight = picture.to_space(ColorSpace::Srgb);
        straight.unpremultiply();
        let (values, layout) = (straight.values.iter(), picture.channels - 1);
        if picture.space == ColorSpace::Data {
            let bytes: Vec<_> = values.flat_map(|v| ((v * 65_535.0).round() as u16).to_ne_bytes()).collect();
            encode_png(picture.size, &bytes, [L16, La16, Rgb16, Rgba16][layout])
        } else {
            let bytes: Vec<_> = values.map(|v| (v * 255.0).round() as u8).collect();
            encode_png(picture.size, &bytes, [L8, La8, Rgb8, Rgba8][layout])
        }
    };
    save(path, png, || encode_exr(picture))
}

fn save(path: &Path, png: impl Fn() -> Fallible<Vec<u8>>, exr: impl Fn() -> Fallible<Vec<u8>>) -> Result<()> {
    let bytes = match ImageFormat::from_path(path) {
        Ok(ImageFormat::Png) => png(),
        Ok(ImageFormat::OpenExr) => exr(),
        _ => Err("a picture's name must end in .png or .exr".into()),
    };
    bytes.and_then(|bytes| Ok(std::fs::write(path, bytes)?)).map_err(|cause| Error::file(path, cause))
}

fn encode_png([width, height]: [u32; 2], bytes: &[u8], color: ExtendedColorType) -> Fallible<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    image::write_buffer_with_format(&mut file, bytes, width, height, color, ImageFormat::Png)?;
    Ok(file.into_inner())
}

fn encode_exr(picture: &FloatPicture) -> Fallible<Vec<u8>> {
    let FloatPicture { size, channels, values, .. } = picture.to_space(ColorSpace::Linear);
    let names: &[&str] = if channels < 3 { &["Y", "A"] } else { &["R", "G", "B", "A"] };
    let planes = (0..channels).map(|channel| {
        let plane = values.iter().skip(channel).step_by(channels).copied().collect();
        AnyChannel::new(names[channel], FlatSamples::F32(plane))
    });
    let image = Image::from_channels((size[0] as usize, size[1] as usize), AnyChannels::sort(planes.collect()));
    let mut file = Cursor::new(Vec::new());
    image.write().to_buffered(&mut file)?;
    Ok(file.into_inner())
}
