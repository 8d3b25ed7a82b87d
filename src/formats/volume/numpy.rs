//! NumPy's `.npy`, indexed as `[z, y, x]` or `[z, y, x, channel]`.

use std::io::Read;

use hashfield_core::{Error, Result};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::layout::{Axis, Encoding, Layout};
use super::{Scalar, unreadable};
use crate::Volume;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy pads a header to a multiple of this.
const ALIGNMENT: usize = 64;
/// NumPy itself refuses headers of more than 10,000 bytes.
const MAX_HEADER_BYTES: u64 = 1 << 14;

pub(super) fn parse(file: impl Read, length: u64) -> Result<Volume> {
    parse_as(file, length, |sides| match sides.len() {
        3 | 4 => Ok(sides.to_vec()),
        _ => Err(format!("its shape is {sides:?}, but a volume's is (z, y, x) or (z, y, x, channels)")),
    })
}

/// A volume of one slice.
pub(super) fn parse_plane(file: impl Read, length: u64) -> Result<Volume> {
    parse_as(file, length, |sides| match *sides {
        [y, x] | [y, x, 1] | [1, y, x] => Ok(vec![1, y, x]),
        _ => Err(format!("its shape is {sides:?}, but a depth map's is (y, x)")),
    })
}

/// `shape` gives the volume's sides for the array's.
fn parse_as(mut file: impl Read, length: u64, shape: fn(&[u64]) -> Result<Vec<u64>, String>) -> Result<Volume> {
    let mut start = Vec::new();
    file.by_ref().take(MAX_HEADER_BYTES).read_to_end(&mut start).map_err(unreadable)?;
    check_header(&start)?;
    let mut rest = &start[..];
    let header = NpyHeader::from_reader(&mut rest).map_err(|_| Error::invalid("its header is malformed"))?;
    let sides = shape(header.shape()).map_err(Error::invalid)?;
    let (scalar, is_big_endian) = scalar(&header.dtype())
        .ok_or_else(|| Error::invalid(format!("it holds {}, and not real numbers", header.dtype().descr())))?;
    let axes = [Axis::Z, Axis::Y, Axis::X, Axis::Channel].into_iter().zip(sides.iter().copied());
    let layout = if header.order() == Order::C { Layout::new(axes.rev()) } else { Layout::new(axes) }?;
    let length = length - (start.len() - rest.len()) as u64;
    layout.read_exactly(rest.chain(file), length, Encoding::new(scalar, is_big_endian))
}

pub(super) fn header(volume: &Volume) -> Vec<u8> {
    let [x, y, z] = volume.size();
    let channels = if volume.channels() > 1 { format!(", {}", volume.channels()) } else { String::new() };
    let width = if volume.values_f64().is_some() { 8 } else { 4 };
    let text = format!("{{'descr': '<f{width}', 'fortran_order': False, 'shape': ({z}, {y}, {x}{channels}), }}");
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
    let header = match bytes.strip_prefix(MAGIC).ok_or_else(|| Error::invalid("this is not a NumPy array"))? {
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
