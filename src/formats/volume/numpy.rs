//! NumPy's `.npy`, indexed as `[z, y, x]` or `[z, y, x, channel]`.

use hashfield_core::{Error, Result};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::{Layout, Scalar};
use crate::Volume;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy pads a header to a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) fn parse(mut bytes: &[u8]) -> Result<Volume> {
    check_header(bytes)?;
    let header = NpyHeader::from_reader(&mut bytes).map_err(|_| Error::invalid("its header is malformed"))?;
    let sides: Vec<_> = header.shape().iter().map(|&side| u32::try_from(side).unwrap_or(u32::MAX)).collect();
    let (size, channels) = match sides[..] {
        [z, y, x] => ([x, y, z], 1),
        [z, y, x, channels] => ([x, y, z], channels as usize),
        _ => {
            return Err(Error::invalid(format!(
                "its shape is {sides:?}, but a volume's is (z, y, x) or (z, y, x, channels)"
            )));
        }
    };
    let (scalar, is_big_endian) = scalar(&header.dtype())
        .ok_or_else(|| Error::invalid(format!("it holds {}, and not real numbers", header.dtype().descr())))?;
    let values = Layout { size, channels, scalar, is_big_endian }.decode(bytes)?;
    if header.order() == Order::C {
        return Volume::new(size, channels, values);
    }
    let [width, height, depth] = size.map(|side| side as usize);
    let transposed = |index: usize| {
        let (voxel, channel) = (index / channels, index % channels);
        let (x, y, z) = (voxel % width, voxel / width % height, voxel / width / height);
        values[z + depth * (y + height * (x + width * channel))]
    };
    Volume::new(size, channels, (0..values.len()).map(transposed).collect())
}

pub(super) fn header(volume: &Volume) -> Vec<u8> {
    let [x, y, z] = volume.size();
    let channels = if volume.channels() > 1 { format!(", {}", volume.channels()) } else { String::new() };
    let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({z}, {y}, {x}{channels}), }}");
    let preamble = MAGIC.len() + 4;
    let length = (preamble + text.len() + 1).next_multiple_of(ALIGNMENT) - preamble;
    let padded = format!("{text:0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
}

fn scalar(dtype: &DType) -> Option<(Scalar, bool)> {
    let DType::Plain(plain) = dtype else { return None };
    let letter = match plain.type_char() {
        TypeChar::Bool | TypeChar::Uint => 'u',
        TypeChar::Int => 'i',
        TypeChar::Float => 'f',
        _ => return None,
    };
    let scalar = format!("{letter}{}", plain.size_field().checked_mul(8)?).parse().ok()?;
    Some((scalar, plain.endianness() == Endianness::Big))
}

/// Refuses a header that would make the parser allocate, recurse or multiply without bound.
fn check_header(bytes: &[u8]) -> Result<()> {
    let header = match &bytes[MAGIC.len()..] {
        [1, _, a, b, rest @ ..] => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        [_, _, a, b, c, d, rest @ ..] => rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        _ => None,
    };
    let header = header.ok_or_else(|| Error::invalid("the file ends within its header"))?;
    let count = |class: fn(&u8) -> bool| header.iter().filter(|&byte| class(byte)).count();
    if count(|byte| b"([{".contains(byte)) > 2 || count(u8::is_ascii_digit) > 18 {
        return Err(Error::invalid("its header is not that of a plain array of a possible size"));
    }
    Ok(())
}
