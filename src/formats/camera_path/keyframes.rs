//! hashfield's own camera path: keyframes in the input's frame.

use std::path::Path;

use hashfield_core::{Error, Result, file};
use serde_json::json;

use super::{Cameras, MAX_FRAMES, seeing, stops, vertical_fov};
use crate::data::picture::MAX_SIDE;
use crate::formats::values::{Parsed, Section, count, matrix, number};
use crate::formats::{Intrinsics, matrices};
use crate::{CameraPath, Keyframe, Pose};

const FPS: f64 = 30.0;

impl CameraPath {
    /// Writes a JSON file, atomically, that [`Scene::open_cameras`](crate::Scene::open_cameras) reads as 30 frames a second
    /// of this `size`.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>, [width, height]: [u32; 2]) -> Result<()> {
        let entry = |Keyframe { time, pose, fov_y }: &Keyframe| json!({ "time": time, "fov": fov_y.to_degrees(), "transform_matrix": pose.to_opengl() });
        let keyframes: Vec<_> = self.keyframes().iter().map(entry).collect();
        let json = json!({ "w": width, "h": height, "fps": FPS, "keyframes": keyframes });
        file::replace(path.as_ref(), |file| writeln!(file, "{json:#}")).map_err(|cause| Error::file(path, cause))
    }
}

pub(super) fn cameras(file: &Section) -> Parsed<Cameras> {
    let side = |key| file.read(key, "a whole number from 1 to 65535", |value| count(value, MAX_SIDE));
    let (size, fps) = (side("w")?.zip(side("h")?).map(<[u32; 2]>::from), file.positive("fps")?.unwrap_or(FPS));
    let keyframes = stops(file, "keyframes", MAX_FRAMES)?.iter().map(keyframe).collect::<Parsed<_>>()?;
    let cameras = CameraPath::new(keyframes).and_then(|path| path.cameras(fps, [1; 2])).map_err(|it| it.to_string())?;
    let frames = cameras.iter().map(|camera| Keyframe::of(camera, 0.0));
    Ok(frames.map(|frame| Ok((Intrinsics { size, ..seeing(frame.fov_y) }, frame.pose))).collect())
}

fn keyframe(stop: &Section) -> Parsed<Keyframe> {
    let values = stop.read_required("transform_matrix", "3 or 4 rows of 4 finite numbers", matrix)?;
    let pose = matrices::pose(&values, Pose::from_opengl);
    Ok(Keyframe {
        time: stop.read_required("time", "a number of seconds", number)?,
        pose: pose.map_err(|cause| format!("{}: {cause}", stop.name("transform_matrix")))?,
        fov_y: vertical_fov(stop)?,
    })
}
