//! Volume files. Each format's header becomes one [`Layout`](layout::Layout), which is checked before any voxel is
//! read.

mod layout;
mod mitsuba;
mod nifti;
mod nrrd;
mod numpy;
mod raw;
mod scalar;
mod series;
mod stack;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use hashfield_core::{Error, Result, file};

pub use scalar::Scalar;

use crate::Volume;
use crate::data::volume::needs_f64;

/// The largest volume in f64, and room for a header.
const MAX_BYTES: u64 = 17 << 30;

impl Volume {
    /// Whether a file is named as one that [`open`](Self::open) reads. A TIFF file must also have several pages.
    pub fn recognises(path: impl AsRef<Path>) -> bool {
        recognises(path.as_ref())
    }

    /// Reads NRRD, NIfTI, a TIFF stack, Mitsuba's `.vol` (version 3), NumPy's `.npy` of shape (z, y, x) or
    /// (z, y, x, channels), or bare numbers in a file whose name gives their size, as `skull_256x256x128_uint8.raw`
    /// does.
    ///
    /// # Errors
    /// [`Error::File`] if the file is missing, truncated or malformed, or holds what [`new`](Self::new) refuses.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        read(path.as_ref())
    }

    /// Reads a file of one number for each voxel. Its name may give their type, if `scalar` does not, and their byte
    /// order, as `_be` or `_le`. What nothing gives is told from the file's length and from which reading is smooth,
    /// with a warning if that is other than little-endian `u8`, `f32` or `f64`.
    ///
    /// # Errors
    /// As [`open`](Self::open), and if the file's length does not fit.
    pub fn open_raw(path: impl AsRef<Path>, size: [u32; 3], scalar: Option<Scalar>) -> Result<Self> {
        read_raw(path.as_ref(), size, scalar)
    }

    /// Writes a `.vol`, `.npy` or `.raw` file of `f32`. The last two hold `f64` if the volume [does](Self::values_f64).
    ///
    /// # Errors
    /// [`Error::File`] if the extension is another, the file cannot be written, or a `.vol` file's `f32` would lose how
    /// the values vary.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write(self, path.as_ref())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Mitsuba,
    Numpy,
    Nrrd,
    Nifti,
    Tiff,
    Raw,
}

impl Kind {
    fn named(path: &Path) -> Option<Self> {
        Some(match extension(path).as_str() {
            "vol" => Self::Mitsuba,
            "npy" => Self::Numpy,
            "nrrd" | "nhdr" => Self::Nrrd,
            "nii" | "hdr" => Self::Nifti,
            "gz" if extension(&path.with_extension("")) == "nii" => Self::Nifti,
            "tif" | "tiff" => Self::Tiff,
            "raw" => Self::Raw,
            _ => return None,
        })
    }
}

/// Whether the file is named as a volume and, where pictures have the same extension, holds one.
fn recognises(path: &Path) -> bool {
    match Kind::named(path) {
        Some(Kind::Tiff) => open(path).is_ok_and(|(file, _)| stack::has_slices(file)),
        Some(Kind::Nifti) if extension(path) == "hdr" => nifti::data_file(path).is_some(),
        kind => kind.is_some(),
    }
}

/// The size and the values of a NumPy array of the shape (y, x), with or without further axes of length 1.
pub(super) fn read_plane(path: &Path) -> Result<([u32; 2], Vec<f32>)> {
    let plane = parse_file(path, numpy::parse_plane)?;
    Ok(([plane.size()[0], plane.size()[1]], plane.values().to_vec()))
}

fn read(path: &Path) -> Result<Volume> {
    parse_file(path, |mut file, length| {
        let is_numpy = file.fill_buf().map_err(unreadable)?.starts_with(numpy::MAGIC);
        match if is_numpy { Kind::Numpy } else { Kind::named(path).unwrap_or(Kind::Raw) } {
            Kind::Mitsuba => mitsuba::parse(file, length),
            Kind::Numpy => numpy::parse(file, length),
            Kind::Nrrd => nrrd::parse(file, path),
            Kind::Nifti => nifti::parse(file, path),
            Kind::Tiff => stack::parse(file, length, path),
            Kind::Raw => raw::parse(file, length, path, None, None),
        }
    })
}

fn read_raw(path: &Path, size: [u32; 3], scalar: Option<Scalar>) -> Result<Volume> {
    parse_file(path, |file, length| raw::parse(file, length, path, Some(size), scalar))
}

fn write(volume: &Volume, path: &Path) -> Result<()> {
    let (header, doubles) = match Kind::named(path) {
        Some(Kind::Mitsuba) => (mitsuba::header(volume), None),
        Some(Kind::Numpy) => (numpy::header(volume), volume.values_f64()),
        Some(Kind::Raw) => (Vec::new(), volume.values_f64()),
        _ => return Err(Error::file(path, "a volume's name must end in .vol, .npy or .raw")),
    };
    if doubles.is_none() && volume.values_f64().is_some_and(|values| needs_f64(values.iter().copied())) {
        return Err(Error::file(
            path,
            "a .vol file holds f32, which would lose how these values vary: write .npy or .raw",
        ));
    }
    let written = file::replace(path, |file| {
        file.write_all(&header)?;
        match doubles {
            Some(values) => values.iter().try_for_each(|value| file.write_all(&value.to_le_bytes())),
            None => volume.values().iter().try_for_each(|value| file.write_all(&value.to_le_bytes())),
        }
    });
    written.map_err(|cause| Error::file(path, cause))
}

/// A file and its length.
fn open(path: &Path) -> Result<(BufReader<file::Reader>, u64)> {
    let opened = file::open(path, MAX_BYTES).map(|file| (file.length(), file));
    opened.map(|(length, file)| (BufReader::new(file), length)).map_err(|cause| Error::file(path, cause))
}

fn parse_file(path: &Path, parse: impl FnOnce(BufReader<file::Reader>, u64) -> Result<Volume>) -> Result<Volume> {
    let (file, length) = open(path)?;
    parse(file, length).map_err(|cause| Error::file(path, cause))
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => Error::invalid("the file is cut short"),
        _ => Error::invalid(cause),
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Gives a volume the box that voxels of this size fill, from the origin. A side that is no length counts as 1.
fn spaced(volume: Volume, spacing: [f64; 3]) -> Result<Volume> {
    let step = |axis: usize| if spacing[axis].is_normal() { spacing[axis].abs() } else { 1.0 };
    let far = [0, 1, 2].map(|axis| (f64::from(volume.size()[axis]) * step(axis)) as f32);
    volume.with_bounds([[0.0; 3], far])
}
