//! The camera paths that the viewers of hashfield, nerfstudio and instant-ngp save for rendering a video.

mod instant_ngp;
mod keyframes;
mod nerfstudio;

use std::path::Path;

use hashfield_core::config::read_json;
use hashfield_core::{Error, Result};
use serde_json::Value;

use super::values::{Parsed, Section, number};
use super::{Focal, Intrinsics, Listing, View};
use crate::data::path::MAX_FRAMES;
use crate::{Bounds, Pose};

type Cameras = Vec<Parsed<(Intrinsics, Pose)>>;

/// Whether a JSON file is a camera path, and no list of photos.
pub(super) fn is_one(json: &Value) -> bool {
    json.get("frames").is_none() && ["camera_path", "path", "keyframes"].iter().any(|&key| json[key].is_array())
}

/// The frames of a JSON file, if it is a camera path. `bounds` are those of the model that it is for.
pub(super) fn read(path: &Path, bounds: Option<&Bounds>) -> Result<Option<Listing>> {
    let json = read_json(path)?;
    let Some(object) = json.as_object().filter(|_| is_one(&json)) else { return Ok(None) };
    let file = Section::of(object, "");
    let cameras = match (json["camera_path"].is_array(), json["path"].is_array()) {
        (true, _) => nerfstudio::cameras(&file, path),
        (_, true) => instant_ngp::cameras(&file, bounds),
        _ => keyframes::cameras(&file),
    };
    let cameras = cameras.map_err(|cause| Error::file(path, cause))?;
    let digits = cameras.len().to_string().len().max(4);
    let views = cameras.into_iter().enumerate().map(|(i, camera)| View::new(&format!("frame_{i:0digits$}"), camera));
    Listing::new("camera path", vec![path.to_owned()], views.collect()).map(Some)
}

/// The objects in the array at `key`, of which there must be 1 to `most`.
fn stops<'a>(file: &Section<'a>, key: &'static str, most: usize) -> Parsed<Vec<Section<'a>>> {
    let stops = file.objects(key)?.unwrap_or_default();
    if !(1..=most).contains(&stops.len()) {
        return Err(format!("{key} has {} cameras; it must have 1 to {most}", stops.len()));
    }
    stops.into_iter().collect()
}

/// Both viewers give the angle from the top of the picture to its bottom, in degrees.
fn vertical_fov(stop: &Section) -> Parsed<f64> {
    let radians = |value| Some(number(value)?.to_radians()).filter(|&fov| Focal::of_angle(fov).is_some());
    stop.read_required("fov", "an angle between 0 and 180 degrees", radians)
}

fn seeing(vertical_fov: f64) -> Intrinsics {
    Intrinsics { focal: [None, Focal::of_angle(vertical_fov)], ..Intrinsics::UNKNOWN }
}
