//! A frame's depth map on disk.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashfield_core::{Error, Result};

use crate::data::picture::format::Depth;
use crate::data::scene::{DepthMap, DepthSource, is_measured, registered, sparse_share};
use crate::formats::picture::{Header, Stored};
use crate::formats::{ListedDepth, has_extension, volume};
use crate::{Camera, FloatPicture};

/// The unit of whole numbers, and of nerfstudio's arrays, unless one is stated: millimetres, for poses in metres.
const USUAL_UNIT: f64 = 1e-3;

/// Neighbouring depths that differ by this factor are of different surfaces.
const EDGE: f32 = 1.1;

/// The greatest numbers that 16 bits hold, as an integer and as a real. They mark holes.
const SATURATED: [f32; 2] = [65_535.0, 65_504.0];

#[derive(Debug)]
pub(super) struct DepthFile {
    pub path: PathBuf,
    /// Before `downscale`.
    pub size: [u32; 2],
    pub downscale: u32,
}

impl ListedDepth {
    /// The map of a `photo` with this camera, which is then shrunk by `downscale`. So is the map, as far as it stays
    /// as large as the photo.
    pub(super) fn open(&self, photo: &Camera, downscale: u32) -> Result<DepthMap> {
        let path = &self.path;
        // Arrays, and pictures that are no photos, tell their size only when they are read.
        let size = Header::read(path).map(|header| header.size).or_else(|_| read(path).map(|(size, _)| size))?;
        let camera = match self.intrinsics {
            Some(own) => {
                let Camera { pose, time, shutter, .. } = *photo;
                own.camera(size).map(|own| Camera { pose: self.pose.unwrap_or(pose), time, shutter, ..own })
            }
            None => registered(photo, size).map_err(Error::invalid),
        };
        let downscale = (downscale * size[0] / photo.size[0]).clamp(1, downscale.min(size[1]));
        let camera = camera.and_then(|it| it.downscaled(downscale)).map_err(|cause| Error::file(path, cause))?;
        let unit = self.unit.unwrap_or(if has_extension(path, &["exr"]) { 1.0 } else { USUAL_UNIT });
        let source = Arc::new(DepthFile { path: path.clone(), size, downscale });
        Ok(DepthMap { camera, source, unit, is_along_rays: false })
    }
}

impl DepthFile {
    /// That of a map, unless it is in memory.
    pub fn of(map: &DepthMap) -> Option<&Self> {
        (&*map.source as &dyn Any).downcast_ref()
    }
}

impl DepthSource for DepthFile {
    /// A block's depth is its median, since the mean across an edge is on neither side. In a dense map, it is a hole if most
    /// of it is.
    fn load(&self) -> Result<Vec<f32>> {
        let (size, values) = read(&self.path)?;
        if size != self.size {
            return Err(Error::file(&self.path, "its size has changed since the scene was opened"));
        }
        let ([width, height], side) = (size.map(|side| side as usize), self.downscale as usize);
        if side == 1 {
            return Ok(values);
        }
        let least = if sparse_share(width, &values).is_some() { 1 } else { (side * side).div_ceil(2) };
        let median = |corner: usize| {
            let block = (0..side * side).map(|at| values[corner + at / side * width + at % side]);
            let mut block: Vec<_> = block.filter(|&value| is_measured(value)).collect();
            if block.len() < least {
                return 0.0;
            }
            block.sort_by(f32::total_cmp);
            let [near, far] = [block.len() - 1, block.len()].map(|count| block[count / 2]);
            if far > EDGE * near { near } else { near.midpoint(far) }
        };
        Ok((0..height / side)
            .flat_map(|y| (0..width / side).map(move |x| (y * width + x) * side))
            .map(median)
            .collect())
    }
}

/// A file's size, and its numbers as they are stored.
fn read(path: &Path) -> Result<([u32; 2], Vec<f32>)> {
    let (size, values) = if has_extension(path, &["npy"]) { volume::read_plane(path) } else { read_picture(path) }?;
    Ok((size, values.into_iter().map(|value| if SATURATED.contains(&value) { 0.0 } else { value }).collect()))
}

/// Those of a renderer's depth pass, or else of the first channel.
fn read_picture(path: &Path) -> Result<([u32; 2], Vec<f32>)> {
    let mut picture = Stored::read(path, false)?.into_float();
    let names = &picture.format.extras;
    if let Some(pass) = names.iter().position(|channel| channel.name == "Z" || channel.name.ends_with("Depth.Z")) {
        let values = picture.extras.iter().skip(pass).step_by(names.len()).copied().collect();
        picture = FloatPicture { channels: 1, values, ..picture };
    }
    let stored = |value: f32| match picture.format.depth {
        Depth::Unbounded => value,
        Depth::Eight => (value * 255.0).round(),
        _ => (value * 65_535.0).round(),
    };
    let framed = picture.framed();
    Ok((framed.size(), framed.values().iter().copied().step_by(framed.channels()).map(stored).collect()))
}
