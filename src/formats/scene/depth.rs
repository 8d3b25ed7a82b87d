//! A frame's depth map on disk.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashfield_core::{Error, Result};

use crate::Camera;
use crate::data::picture::format::Depth;
use crate::data::scene::{DepthMap, DepthSource, is_measured, registered};
use crate::formats::picture::{Header, Stored};
use crate::formats::{ListedDepth, has_extension, volume};

/// The unit of whole numbers, and of nerfstudio's arrays, unless one is stated: millimetres, for poses in metres.
const USUAL_UNIT: f64 = 1e-3;

/// Neighbouring depths that differ by this factor are of different surfaces.
const EDGE: f32 = 1.1;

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
        let size = if has_extension(path, &["npy"]) { read(path)?.0 } else { Header::read(path)?.size };
        let camera = match self.intrinsics {
            Some(own) => {
                own.camera(size).map(|own| Camera { pose: self.pose.unwrap_or(photo.pose), time: photo.time, ..own })
            }
            None => registered(photo, size).map_err(Error::invalid),
        };
        let downscale = (downscale * size[0] / photo.size[0]).clamp(1, downscale.min(size[1]));
        let camera = camera.and_then(|it| it.downscaled(downscale)).map_err(|cause| Error::file(path, cause))?;
        let unit = self.unit.unwrap_or(if has_extension(path, &["exr"]) { 1.0 } else { USUAL_UNIT });
        Ok(DepthMap { camera, source: Arc::new(DepthFile { path: path.clone(), size, downscale }), unit })
    }
}

impl DepthFile {
    /// That of a map, unless it is in memory.
    pub fn of(map: &DepthMap) -> Option<&Self> {
        (&*map.source as &dyn Any).downcast_ref()
    }
}

impl DepthSource for DepthFile {
    /// A block's depth is its median, since the mean across an edge is on neither side. It is a hole if most of it is.
    fn load(&self) -> Result<Vec<f32>> {
        let (size, values) = read(&self.path)?;
        if size != self.size {
            return Err(Error::file(&self.path, "its size has changed since the scene was opened"));
        }
        let ([width, height], side) = (size.map(|side| side as usize), self.downscale as usize);
        if side == 1 {
            return Ok(values);
        }
        let median = |corner: usize| {
            let block = (0..side * side).map(|at| values[corner + at / side * width + at % side]);
            let mut block: Vec<_> = block.filter(|&value| is_measured(value)).collect();
            if 2 * block.len() < side * side {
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

/// A file's size, and the numbers of its first channel as they are stored. The greatest that 16 bits hold is a hole.
fn read(path: &Path) -> Result<([u32; 2], Vec<f32>)> {
    if has_extension(path, &["npy"]) {
        return volume::read_plane(path);
    }
    let picture = Stored::read(path, false)?.into_float();
    let stored = |value: f32| match picture.format.depth {
        Depth::Unbounded => value,
        Depth::Eight => (value * 255.0).round(),
        _ => (value * 65_535.0).round() % 65_535.0,
    };
    let framed = picture.framed();
    Ok((framed.size(), framed.values().iter().copied().step_by(framed.channels()).map(stored).collect()))
}
