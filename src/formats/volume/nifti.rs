//! NIfTI-1 and NIfTI-2, in either byte order, as one file, compressed or not, or as a `.hdr` beside an `.img`.

use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use hashfield_core::{Error, Result, file};

use super::Scalar::{self, F32, F64, I16, I32, I64};
use super::layout::{Axis, Encoding, Layout};
use super::{open, spaced, unreadable};
use crate::Volume;

/// A field of the header: its offset and its type.
type Field = (usize, Scalar);

/// Where one version keeps what is needed, by the names in `nifti1.h` and `nifti2.h`.
struct Version {
    sizeof_hdr: usize,
    magic: usize,
    dim: Field,
    datatype: Field,
    pixdim: Field,
    vox_offset: Field,
    /// `scl_inter` follows it.
    scl_slope: Field,
    sform_code: Field,
    /// `srow_y` and `srow_z` follow it.
    srow_x: Field,
}

const VERSIONS: [Version; 2] = [
    Version {
        sizeof_hdr: 348,
        magic: 344,
        dim: (40, I16),
        datatype: (70, I16),
        pixdim: (76, F32),
        vox_offset: (108, F32),
        scl_slope: (112, F32),
        sform_code: (254, I16),
        srow_x: (280, F32),
    },
    Version {
        sizeof_hdr: 540,
        magic: 4,
        dim: (16, I64),
        datatype: (12, I16),
        pixdim: (104, F64),
        vox_offset: (168, I64),
        scl_slope: (176, F64),
        sform_code: (348, I32),
        srow_x: (400, F64),
    },
];

pub(super) fn parse(file: impl BufRead, path: &Path) -> Result<Volume> {
    let (mut file, mut header) = (inflated(file)?, vec![0; 4]);
    file.read_exact(&mut header).map_err(unreadable)?;
    let foreign = || Error::invalid("this is not a NIfTI file");
    let fits = |&(version, is_big): &(&Version, bool)| I32.decode(&header, is_big) == [version.sizeof_hdr as f64];
    let (version, is_big_endian) =
        VERSIONS.iter().flat_map(|v| [(v, false), (v, true)]).find(fits).ok_or_else(foreign)?;
    header.resize(version.sizeof_hdr, 0);
    file.read_exact(&mut header[4..]).map_err(unreadable)?;
    let get = |(at, scalar): Field, count: usize| scalar.decode(&header[at..][..count * scalar.bytes()], is_big_endian);

    let (dim, (scalar, colors)) = (get(version.dim, 8), datatype(get(version.datatype, 1)[0] as i32)?);
    let lengths = dim.get(1..=dim[0] as usize).filter(|lengths| !lengths.is_empty());
    let lengths = lengths.ok_or_else(|| Error::invalid(format!("it has {} axes, but must have 1 to 7", dim[0])))?;
    let axes = [Axis::X, Axis::Y, Axis::Z].into_iter().chain(std::iter::repeat(Axis::Channel));
    let layout = Layout::new([(Axis::Channel, colors)].into_iter().chain(axes.zip(lengths.iter().map(|&n| n as u64))))?;

    let (mut encoding, scale) = (Encoding::new(scalar, is_big_endian), get(version.scl_slope, 2));
    // The standard's mark for "not scaled" is a slope of 0, and nibabel's is NaN. Colours never are.
    if scale[0].is_normal() && colors == 1 {
        (encoding.slope, encoding.intercept) = (scale[0], if scale[1].is_finite() { scale[1] } else { 0.0 });
    }
    let offset = get(version.vox_offset, 1)[0] as u64;
    let (mut data, gap) = match header[version.magic..][..2] {
        // Four bytes that announce extensions follow the header, even where the offset forgets them.
        [b'n', b'+'] => (file, offset.saturating_sub(version.sizeof_hdr as u64).max(4)),
        [b'n', b'i'] => {
            let data =
                data_file(path).ok_or_else(|| Error::invalid("its voxels are in an .img file, which is missing"))?;
            (inflated(open(&data)?.0)?, offset)
        }
        _ => return Err(Error::invalid("it lacks NIfTI's magic, as Analyze 7.5 does: convert it to NIfTI")),
    };
    io::copy(&mut data.by_ref().take(gap), &mut io::sink()).map_err(unreadable)?;

    let (pixdim, rows) = (get(version.pixdim, 4), get(version.srow_x, 12));
    let column = |axis: usize| glam::DVec3::new(rows[axis], rows[4 + axis], rows[8 + axis]).length();
    let has_sform = get(version.sform_code, 1)[0] > 0.0 && (0..3).all(|axis| column(axis).is_normal());
    spaced(layout.read(data, encoding)?, [0, 1, 2].map(|axis| if has_sform { column(axis) } else { pixdim[1 + axis] }))
}

/// The file with the voxels of a `.hdr` file.
pub(super) fn data_file(header: &Path) -> Option<PathBuf> {
    ["img", "img.gz", "IMG"]
        .into_iter()
        .map(|extension| header.with_extension(extension))
        .find(|path| file::is_file(path))
}

fn inflated<'a>(mut file: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
    let is_gzip = file.fill_buf().map_err(unreadable)?.starts_with(&[0x1f, 0x8b, 8]);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// The type of a voxel's numbers, and how many it has.
fn datatype(code: i32) -> Result<(Scalar, u64)> {
    Ok(match code {
        2 => (Scalar::U8, 1),
        4 => (I16, 1),
        8 => (I32, 1),
        16 => (F32, 1),
        64 => (F64, 1),
        256 => (Scalar::I8, 1),
        512 => (Scalar::U16, 1),
        768 => (Scalar::U32, 1),
        1024 => (I64, 1),
        1280 => (Scalar::U64, 1),
        // Complex numbers, RGB and RGBA.
        32 => (F32, 2),
        1792 => (F64, 2),
        128 => (Scalar::U8, 3),
        2304 => (Scalar::U8, 4),
        _ => {
            return Err(Error::invalid(format!(
                "its datatype is {code}, which is no integer or float of 8 to 64 bits"
            )));
        }
    })
}
