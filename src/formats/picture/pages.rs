//! The pages of a TIFF file as plain samples, for pictures and for volumes.

use std::io::{Cursor, Read, Seek};

use tiff::decoder::ifd::Value;
use tiff::decoder::{ChunkType, Decoder, DecodingResult, Limits};
use tiff::tags::{PhotometricInterpretation as Photometric, SampleFormat, Tag};

use super::Fallible;

/// OME's metadata has a line for each page.
const MAX_DESCRIPTION: u64 = 1 << 26;

/// What the pages of one stack have in common.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Shape {
    pub size: [u32; 2],
    /// For each pixel.
    pub samples: usize,
    pub bits: u8,
    pub format: SampleFormat,
    pub photometric: Photometric,
}

/// The first page that is no thumbnail, and all that are shaped like it.
pub(crate) struct Pages {
    pub shape: Shape,
    /// Each one's number, and where its directory is.
    places: Vec<(usize, u64)>,
    /// How many pages have another shape, and are not marked as smaller copies.
    pub others: usize,
    /// These are the first one's tags.
    pub description: String,
    pub extra_samples: Vec<u16>,
    pub orientation: u8,
    pub color_map: Vec<u16>,
    /// Pixels per unit along x and y.
    pub resolution: Option<[f64; 2]>,
    pub first_strip: Option<u64>,
    pub is_compressed: bool,
    /// Whether the decoder is told that the pages are [grey](call_grey).
    is_relabelled: bool,
}

/// A decoded page.
pub(crate) struct Page {
    shape: Shape,
    data: DecodingResult,
    /// The samples from one plane to the next, if each sample has a plane of its own.
    plane: Option<usize>,
}

impl Pages {
    /// Whether a file that starts so is a TIFF or a BigTIFF.
    pub fn sniff(start: &[u8]) -> bool {
        matches!(start, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
    }

    /// Reads the directories, and no pixel.
    pub fn survey(file: impl Read + Seek) -> Fallible<Self> {
        let (mut decoder, mut found) = (Decoder::new(file)?, None::<Self>);
        for number in 0.. {
            let is_copy = decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.unwrap_or(0) & 1 == 1;
            if !is_copy {
                let shape = shape(&mut decoder)?;
                let pages = match &mut found {
                    Some(pages) => pages,
                    None => found.insert(Self::new(&mut decoder, shape)?),
                };
                match decoder.ifd_pointer().filter(|_| shape == pages.shape) {
                    Some(directory) => pages.places.push((number, directory.0)),
                    None => pages.others += 1,
                }
            }
            if !decoder.more_images() {
                break;
            }
            decoder.next_image()?;
        }
        Ok(found.ok_or("it holds only thumbnails")?)
    }

    fn new(decoder: &mut Decoder<impl Read + Seek>, shape: Shape) -> Fallible<Self> {
        let resolution = [Tag::XResolution, Tag::YResolution].map(|tag| match decoder.find_tag(tag) {
            Ok(Some(Value::Rational(pixels @ 1.., units @ 1..))) => Some(f64::from(pixels) / f64::from(units)),
            _ => None,
        });
        // The description is meant to be ASCII, and is often in some other encoding.
        let mut description = vec![
            0;
            decoder
                .image_ifd()
                .find_entry(Tag::ImageDescription)
                .map_or(0, |entry| entry.count().min(MAX_DESCRIPTION) as usize)
        ];
        let length = decoder.image_ifd().find_tag_bytes(Tag::ImageDescription, &mut description, 0)?.unwrap_or(0);
        Ok(Self {
            shape,
            places: Vec::new(),
            others: 0,
            description: String::from_utf8_lossy(&description[..length.min(description.len())])
                .trim_end_matches('\0')
                .to_owned(),
            extra_samples: decoder.find_tag_unsigned_vec(Tag::ExtraSamples)?.unwrap_or_default(),
            orientation: decoder
                .find_tag_unsigned(Tag::Orientation)
                .ok()
                .flatten()
                .filter(|tag| (1..=8).contains(tag))
                .unwrap_or(1),
            color_map: decoder.find_tag_unsigned_vec(Tag::ColorMap)?.unwrap_or_default(),
            resolution: resolution[0].zip(resolution[1]).map(Into::into),
            first_strip: decoder.find_tag_unsigned_vec(Tag::StripOffsets)?.and_then(|strips| strips.first().copied()),
            is_compressed: decoder.find_tag_unsigned::<u16>(Tag::Compression)?.is_some_and(|method| method != 1),
            is_relabelled: matches!(shape.photometric, Photometric::RGB | Photometric::RGBPalette | Photometric::CMYK),
        })
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    /// Has [`decode`](Self::decode) give the stored numbers even where zero is white, as it is under ImageJ's inverting
    /// lookup table. For a picture, the decoder turns those into brightness.
    pub fn for_data(mut self) -> Self {
        self.is_relabelled |= self.shape.photometric == Photometric::WhiteIsZero;
        self
    }

    /// Decodes the pages one by one, from the whole file. The caller has checked that their size is plausible.
    pub fn decode(&self, mut bytes: Vec<u8>, mut each: impl FnMut(Page) -> Fallible<()>) -> Fallible<()> {
        if self.is_relabelled {
            self.places.iter().for_each(|&(_, directory)| call_grey(&mut bytes, directory as usize));
        }
        let mut decoder = Decoder::new(Cursor::new(&bytes))?;
        let mut limits = Limits::default();
        let Shape { size: [width, height], samples, bits, .. } = self.shape;
        if !(matches!(bits, 8 | 16 | 32 | 64) || (bits < 8 && samples == 1)) {
            return Err(format!("its samples are packed in {bits} bits: save it with 8, 16 or 32").into());
        }
        limits.decoding_buffer_size = limits.decoding_buffer_size.max(8 * width as usize * height as usize * samples);
        limits.intermediate_buffer_size = bytes.len();
        decoder = decoder.with_limits(limits.clone());
        for &(number, _) in &self.places {
            decoder.seek_to_image(number)?;
            let (layout, mut data) = (decoder.image_buffer_layout()?, DecodingResult::U8(Vec::new()));
            let plane = (layout.planes > 1).then_some(width as usize * height as usize);
            if plane.is_some() && decoder.get_chunk_type() == ChunkType::Tile {
                data.resize_to(&layout, &limits)?;
                read_planar_tiles(&mut decoder, self.shape, data.as_buffer(0).as_bytes_mut())?;
            } else {
                decoder.read_image_to_buffer(&mut data)?;
            }
            each(Page { shape: self.shape, data, plane })?;
        }
        Ok(())
    }
}

/// Fills `planes` a tile at a time. Reading them at once, the decoder lets one plane's last tiles run into the next.
fn read_planar_tiles(decoder: &mut Decoder<impl Read + Seek>, shape: Shape, planes: &mut [u8]) -> Fallible<()> {
    let (tile, bytes) = (<[u32; 2]>::from(decoder.chunk_dimensions()), usize::from(shape.bits / 8));
    let [across, down] = [0, 1].map(|axis| shape.size[axis].div_ceil(tile[axis]));
    let row_bytes = shape.size[0] as usize * bytes;
    for (number, plane) in (0..).zip(planes.chunks_exact_mut(row_bytes * shape.size[1] as usize)) {
        for index in 0..across * down {
            let [left, top] = [index % across * tile[0], index / across * tile[1]];
            let width = tile[0].min(shape.size[0] - left) as usize * bytes;
            let mut data = decoder.read_chunk(number * across * down + index)?;
            let rows = plane.chunks_exact_mut(row_bytes).skip(top as usize);
            for (row, part) in rows.zip(data.as_buffer(0).as_bytes().chunks_exact(width)) {
                row[left as usize * bytes..][..width].copy_from_slice(part);
            }
        }
    }
    Ok(())
}

fn shape(decoder: &mut Decoder<impl Read + Seek>) -> Fallible<Shape> {
    let size = decoder.dimensions()?.into();
    let mut first = |tag, default| -> Fallible<u16> {
        Ok(decoder.find_tag_unsigned_vec(tag)?.and_then(|values| values.first().copied()).unwrap_or(default))
    };
    Ok(Shape {
        size,
        samples: first(Tag::SamplesPerPixel, 1)?.into(),
        bits: first(Tag::BitsPerSample, 1)? as u8,
        format: SampleFormat::from_u16_exhaustive(first(Tag::SampleFormat, 1)?),
        photometric: Photometric::from_u16(first(Tag::PhotometricInterpretation, 1)?)
            .ok_or("its colours are of an unknown kind")?,
    })
}

/// Sets a page's PhotometricInterpretation to BlackIsZero, under which the decoder hands over every sample as it is
/// stored. Otherwise it refuses a palette's indices, and drops the samples that follow colour and alpha.
fn call_grey(bytes: &mut [u8], directory: usize) {
    // TIFF 6.0, section 2: a count, then entries of a tag, a type, a count and a value. BigTIFF's counts are wider.
    let short = if bytes[0] == b'I' { u16::to_le_bytes } else { u16::to_be_bytes };
    let (first, length, value) = if bytes[2..4] == short(43) { (8, 20, 12) } else { (2, 12, 8) };
    let wanted = [Tag::PhotometricInterpretation.to_u16(), tiff::tags::Type::SHORT.to_u16()].map(short);
    let mut entries = bytes.get_mut(directory + first..).unwrap_or_default().chunks_exact_mut(length).take(1 << 10);
    if let Some(entry) = entries.find(|entry| entry.starts_with(wanted.as_flattened())) {
        entry[value..][..2].copy_from_slice(&short(Photometric::BlackIsZero.to_u16()));
    }
}

impl Page {
    /// One sample of the pixel with this index, unscaled.
    pub fn sample(&self, pixel: usize, sample: usize) -> f64 {
        let Shape { size: [width, _], samples, bits, .. } = self.shape;
        let index = self.plane.map_or(pixel * samples + sample, |plane| sample * plane + pixel);
        match &self.data {
            DecodingResult::U8(bytes) if bits < 8 => {
                // Rows start on whole bytes, and the first pixel has the highest bits.
                let (width, bits) = (width as usize, usize::from(bits));
                let bit = pixel / width * (width * bits).next_multiple_of(8) + pixel % width * bits;
                let pair = u16::from_be_bytes([bytes[bit / 8], bytes.get(bit / 8 + 1).copied().unwrap_or(0)]);
                (pair << (bit % 8) >> (16 - bits)).into()
            }
            DecodingResult::U8(values) => values[index].into(),
            DecodingResult::U16(values) => values[index].into(),
            DecodingResult::U32(values) => values[index].into(),
            DecodingResult::U64(values) => values[index] as f64,
            DecodingResult::I8(values) => values[index].into(),
            DecodingResult::I16(values) => values[index].into(),
            DecodingResult::I32(values) => values[index].into(),
            DecodingResult::I64(values) => values[index] as f64,
            DecodingResult::F16(values) => values[index].into(),
            DecodingResult::F32(values) => values[index].into(),
            DecodingResult::F64(values) => values[index],
        }
    }
}
