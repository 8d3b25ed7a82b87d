//! Mitsuba's `.vol`: `VOL`, the byte 3, then as little-endian words the encoding, x, y, z, channels and the box.

use hashfield_core::{Error, Result};

use super::{Layout, Scalar};
use crate::Volume;

const MAGIC: &[u8] = b"VOL";
const VERSION: u8 = 3;
const HEADER_WORDS: usize = 11;

/// The encodings. Bytes stand for 0 to 1.
const FLOAT: u32 = 1;
const HALF: u32 = 2;
const BYTE: u32 = 3;

pub(super) fn parse(bytes: &[u8]) -> Result<Volume> {
    let short = || Error::invalid("the file ends within its header");
    let rest = bytes
        .strip_prefix(MAGIC)
        .ok_or_else(|| Error::invalid("this is not a Mitsuba volume, which starts with VOL"))?;
    let (&version, rest) = rest.split_first().ok_or_else(short)?;
    if version != VERSION {
        return Err(Error::invalid(format!("its version is {version}, and only {VERSION} is known")));
    }
    let (header, data) = rest.split_first_chunk::<{ 4 * HEADER_WORDS }>().ok_or_else(short)?;
    let words: [u32; HEADER_WORDS] = std::array::from_fn(|i| u32::from_le_bytes(header.as_chunks().0[i]));
    let [encoding, x, y, z, channels, corners @ ..] = words;
    let scalar = match encoding {
        FLOAT => Scalar::F32,
        HALF => Scalar::F16,
        BYTE => Scalar::U8,
        _ => {
            return Err(Error::invalid(format!("its encoding is {encoding}, but must be 1 (f32), 2 (f16) or 3 (u8)")));
        }
    };
    let layout = Layout { size: [x, y, z], channels: channels as usize, scalar, is_big_endian: false };
    let mut values = layout.decode(data)?;
    if encoding == BYTE {
        values.iter_mut().for_each(|value| *value /= 255.0);
    }
    Volume::new(layout.size, layout.channels, values)?.with_bounds(bytemuck::cast(corners))
}

pub(super) fn header(volume: &Volume) -> Vec<u8> {
    let corners: [u32; 6] = bytemuck::cast(volume.bounds());
    let words = [&[FLOAT][..], &volume.size(), &[volume.channels() as u32], &corners].concat();
    MAGIC.iter().copied().chain([VERSION]).chain(words.into_iter().flat_map(u32::to_le_bytes)).collect()
}
