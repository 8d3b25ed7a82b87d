//! `cameras.bin`, `images.bin` and `points3D.bin`: a count, then that many little-endian records.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use hashfield_core::file;

use super::model::{self, CameraModel, Image, Point};
use crate::formats::values::Parsed;
use crate::formats::{Intrinsics, MAX_FILE_BYTES};

/// The longest image name, in bytes.
const MAX_NAME: u64 = 4096;

pub(super) fn cameras(path: &Path) -> Parsed<Vec<(u32, Intrinsics)>> {
    records(path, "camera", |file| {
        let (id, model) = (file.u32()?, CameraModel::with_id(file.u32()?)?);
        let size = [file.u64()?, file.u64()?];
        let parameters: Vec<_> = (0..model.parameters()).map(|_| file.f64s().map(|[v]| v)).collect::<Parsed<_>>()?;
        Ok((id, model.intrinsics(size, &parameters)?))
    })
}

pub(super) fn images(path: &Path) -> Parsed<Vec<Image>> {
    records(path, "image", |file| {
        let image = Image { id: file.u32()?, pose: model::pose(file.f64s()?), camera: file.u32()?, name: file.name()? };
        // Keypoints: x, y and the id of a point.
        file.skip_list(24)?;
        Ok(image)
    })
}

pub(super) fn points(path: &Path) -> Parsed<Vec<Point>> {
    records(path, "point", |file| {
        let (_id, position, _color_and_error) = (file.u64()?, file.f64s()?, file.bytes::<11>()?);
        // Each entry is the ids of an image and of a keypoint.
        let track = (0..file.u64()?).map(|_| file.u32().and_then(|image| file.u32().map(|_| image)));
        Ok(Point { position: position.into(), track: track.collect::<Parsed<_>>()? })
    })
}

/// Nothing is allocated on the strength of a count, so a false one just runs into the end of the file.
fn records<T>(path: &Path, what: &str, record: impl Fn(&mut Reader) -> Parsed<T>) -> Parsed<Vec<T>> {
    let file = file::open(path, MAX_FILE_BYTES).map_err(|cause| cause.to_string())?;
    let left = file.length();
    let mut reader = Reader { file: BufReader::new(file), left };
    let count = reader.u64()?;
    let mut records = Vec::new();
    for i in 0..count {
        records.push(record(&mut reader).map_err(|cause| format!("{what} {} of {count}: {cause}", i + 1))?);
    }
    match reader.left {
        0 => Ok(records),
        left => Err(format!("{left} bytes follow the {count} {what}s that it announces")),
    }
}

struct Reader {
    file: BufReader<file::Reader>,
    left: u64,
}

impl Reader {
    fn claim(&mut self, bytes: u64) -> Parsed<()> {
        self.left = self.left.checked_sub(bytes).ok_or("the file is cut short")?;
        Ok(())
    }

    fn bytes<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        self.claim(N as u64)?;
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes).map_err(|cause| cause.to_string())?;
        Ok(bytes)
    }

    fn u32(&mut self) -> Parsed<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Parsed<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn f64s<const N: usize>(&mut self) -> Parsed<[f64; N]> {
        let mut values = [0.0; N];
        for value in &mut values {
            *value = f64::from_le_bytes(self.bytes()?);
        }
        Ok(values)
    }

    fn name(&mut self) -> Parsed<String> {
        let mut bytes = Vec::new();
        (&mut self.file).take(MAX_NAME).read_until(0, &mut bytes).map_err(|cause| cause.to_string())?;
        self.claim(bytes.len() as u64)?;
        match bytes.pop() {
            Some(0) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            _ if self.left == 0 => Err("the file is cut short".to_owned()),
            _ => Err(format!("its name is longer than {MAX_NAME} bytes")),
        }
    }

    /// Passes over a count and that many items.
    fn skip_list(&mut self, item_bytes: u64) -> Parsed<()> {
        let bytes = self.u64()?.saturating_mul(item_bytes);
        self.claim(bytes)?;
        self.file.seek_relative(bytes as i64).map_err(|cause| cause.to_string())
    }
}
