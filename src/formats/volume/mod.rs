//! Volume files. Each format's header becomes one [`Layout`], by which the numbers after it are decoded.

mod mitsuba;
mod numpy;
mod scalar;
#[cfg(test)]
mod tests;

use std::path::Path;

use hashfield_core::{Error, Result, file};

pub use scalar::Scalar;

use crate::Volume;

/// The largest volume in f64, and room for a header.
const MAX_BYTES: u64 = 17 << 30;

/// How a volume's values are stored.
struct Layout {
    size: [u32; 3],
    channels: usize,
    scalar: Scalar,
    is_big_endian: bool,
}

impl Layout {
    /// The values in `bytes`, in the file's order. Nothing is allocated unless the length fits.
    fn decode(&self, bytes: &[u8]) -> Result<Vec<f32>> {
        let Self { size: [x, y, z], channels, scalar, .. } = self;
        let needed = Volume::count(self.size, *channels)? as u64 * scalar.bytes() as u64;
        if bytes.len() as u64 != needed {
            return Err(Error::invalid(format!(
                "{x}×{y}×{z} voxels of {channels} {scalar} take {needed} bytes, but it has {}",
                bytes.len()
            )));
        }
        Ok(scalar.decode(bytes, self.is_big_endian))
    }
}

pub(crate) fn read(path: &Path) -> Result<Volume> {
    parse_file(path, |bytes| match (extension(path).as_str(), size_in_name(path)) {
        _ if bytes.starts_with(numpy::MAGIC) => numpy::parse(bytes),
        ("vol", _) => mitsuba::parse(bytes),
        ("npy", _) => Err(Error::invalid("this is not a NumPy array")),
        (_, Some(size)) => parse_raw(bytes, size, scalar_in_name(path)),
        _ => {
            Err(Error::invalid("bare numbers need their size: give it (--dims 64x64x32), or put it in the file's name"))
        }
    })
}

pub(crate) fn read_raw(path: &Path, size: [u32; 3], scalar: Option<Scalar>) -> Result<Volume> {
    parse_file(path, |bytes| parse_raw(bytes, size, scalar.or_else(|| scalar_in_name(path))))
}

pub(crate) fn write(volume: &Volume, path: &Path) -> Result<()> {
    let header = match extension(path).as_str() {
        "vol" => mitsuba::header(volume),
        "npy" => numpy::header(volume),
        "raw" => Vec::new(),
        _ => return Err(Error::file(path, "a volume's name must end in .vol, .npy or .raw")),
    };
    let written = file::replace(path, |file| {
        file.write_all(&header)?;
        volume.values().iter().try_for_each(|value| file.write_all(&value.to_le_bytes()))
    });
    written.map_err(|cause| Error::file(path, cause))
}

fn parse_file(path: &Path, parse: impl FnOnce(&[u8]) -> Result<Volume>) -> Result<Volume> {
    let bytes = file::read(path, MAX_BYTES).map_err(|cause| Error::file(path, cause))?;
    parse(&bytes).map_err(|cause| Error::file(path, cause))
}

fn parse_raw(bytes: &[u8], size @ [x, y, z]: [u32; 3], scalar: Option<Scalar>) -> Result<Volume> {
    let voxels = Volume::count(size, 1)?;
    let usual = [Scalar::U8, Scalar::U16, Scalar::F32, Scalar::F64];
    let fits = |scalar: &Scalar| voxels.checked_mul(scalar.bytes()) == Some(bytes.len());
    let scalar = scalar.or(usual.into_iter().find(fits)).ok_or_else(|| {
        Error::invalid(format!("its {} bytes are not 1, 2, 4 or 8 for each of {x}×{y}×{z} voxels", bytes.len()))
    })?;
    Volume::new(size, 1, Layout { size, channels: 1, scalar, is_big_endian: false }.decode(bytes)?)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// What `parse` makes of the last word of the file's name that it accepts.
fn in_name<T>(path: &Path, parse: impl FnMut(&str) -> Option<T>) -> Option<T> {
    path.file_name()?.to_str()?.rsplit(['_', '-', '.', ' ']).find_map(parse)
}

fn size_in_name(path: &Path) -> Option<[u32; 3]> {
    in_name(path, |word| word.split('x').map(|side| side.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok())
}

fn scalar_in_name(path: &Path) -> Option<Scalar> {
    in_name(path, |word| word.parse().ok())
}
