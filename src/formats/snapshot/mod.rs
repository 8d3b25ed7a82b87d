//! instant-ngp's NeRF snapshots: `.msgpack`, and `.ingp`, which is the same compressed.

mod document;
#[cfg(test)]
mod tests;

use std::path::Path;

use glam::{DMat3, DVec3};
use half::f16;
use hashfield_core::{Error, Result, file};
use serde_json::Value;

use self::document::Document;
use super::transforms;
use super::values::{Parsed, Section, count, number, numbers};
use crate::data::scene::{MAX_AABB_SCALE, USUAL_SCALE};
use crate::formats::MAX_FILE_BYTES;
use crate::{Bounds, Camera, Lens, Orbit, Pose};

/// Cells along each side of a cascade.
const GRID_SIZE: u32 = 128;

/// What a snapshot holds that rendering needs.
pub(crate) struct Snapshot {
    /// The config that it was trained with. A `per_level_scale` that was derived is not in it.
    pub config: Value,
    /// The averaged weights, padded as tiny-cuda-nn pads them: density network, colour network, position encoding,
    /// direction encoding.
    pub parameters: Vec<f32>,
    /// 128³ values for each cascade in Morton order, or none. Cells that no camera saw are negative, and some
    /// may be +∞.
    pub density_grid: Vec<f32>,
    /// Includes instant-ngp's permutation of the axes: its weights expect positions and directions in grid space.
    pub bounds: Bounds,
    /// The part of grid space to render.
    pub crop: Crop,
    /// Whether its sRGB colours are the exponential of the network's outputs, and not their sigmoid.
    pub is_hdr: bool,
    /// The first image's learned inputs, which follow the direction. Usually empty.
    pub latent: Vec<f32>,
    /// How many steps it was trained for.
    pub steps: u64,
    /// The training cameras in the input's frame, without those whose lens is not supported.
    pub cameras: Vec<Camera>,
}

/// The points p of grid space with `min` ≤ `to_local`·p ≤ `max`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Crop {
    pub min: [f64; 3],
    pub max: [f64; 3],
    /// By rows.
    pub to_local: [[f64; 3]; 3],
}

impl Snapshot {
    /// Whether a file is named as snapshots are.
    pub fn is_named(path: &Path) -> bool {
        super::has_extension(path, &["ingp", "msgpack"])
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = file::read(path, MAX_FILE_BYTES).map_err(|cause| Error::file(path, cause))?;
        Document::parse(&bytes).and_then(Self::from_document).map_err(|cause| Error::file(path, cause))
    }

    /// A path among the training cameras or, if the file has none, around the box.
    pub fn orbit(&self) -> Orbit {
        // instant-ngp's up is +y of grid space.
        let around = [[2.0, 0.5], [0.5, 2.0], [-1.0, 0.5], [0.5, -1.0]].map(|[x, z]| {
            let pose = Pose::look_at([x, 1.2, z], [0.5; 3], [0.0, 1.0, 0.0]);
            self.bounds.camera_from_grid(&Camera::pinhole([800; 2], 0.69).with_pose(pose))
        });
        Orbit::among(if self.cameras.is_empty() { &around } else { &self.cameras }, None)
    }

    fn from_document(Document { json: mut config, binaries }: Document) -> Parsed<Self> {
        let state = config.as_object_mut().and_then(|config| config.remove("snapshot"));
        let state = state
            .as_ref()
            .and_then(Value::as_object)
            .ok_or("it is no instant-ngp snapshot: the key \"snapshot\" is missing")?;
        let state = Section::of(state, "snapshot");
        state.read("version", "1", |version| (version == 1).then_some(()))?;
        state.read("mode", "\"nerf\", the only kind that can be opened", |mode| {
            mode.as_str()?.eq_ignore_ascii_case("nerf").then_some(())
        })?;
        let nerf = state.child("nerf")?;
        let dataset = nerf.child("dataset")?;
        if dataset.flag("from_mitsuba")? == Some(true) {
            return Err(format!("{} is true; that axis convention is not supported", dataset.name("from_mitsuba")));
        }

        let bounds = bounds(&nerf, &dataset)?;
        let binary = |key| state.read(key, "a binary", |index| binaries.get(usize::try_from(index.as_u64()?).ok()?));
        let latent = nerf.value("extra_dims_opt").and_then(|all| all[0]["variable"].as_array());
        Ok(Self {
            parameters: parameters(&state, binary("params_binary")?.ok_or("snapshot.params_binary is missing")?)?,
            density_grid: density_grid(&state, binary("density_grid_binary")?.map_or(&[], Vec::as_slice), &bounds)?,
            crop: crop(&state, &bounds)?,
            is_hdr: dataset.flag("is_hdr")?.unwrap_or(false),
            latent: latent.into_iter().flatten().map(|value| number(value).unwrap_or(0.0) as f32).collect(),
            steps: state.read("training_step", "a whole number", Value::as_u64)?.unwrap_or(0),
            cameras: cameras(&dataset).map(|camera| bounds.camera_from_grid(&camera)).collect(),
            bounds,
            config,
        })
    }
}

fn halves(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&pair| f16::from_le_bytes(pair).to_f32()).collect()
}

fn parameters(state: &Section, bytes: &[u8]) -> Parsed<Vec<f32>> {
    let width = state.read("params_type", "\"__half\" or \"float\"", |name| match name.as_str()? {
        "__half" | "half" => Some(2),
        "float" => Some(4),
        _ => None,
    })?;
    let width = width.unwrap_or(2);
    let count = state.read("n_params", "a whole number", Value::as_u64)?.ok_or("snapshot.n_params is missing")?;
    if count.checked_mul(width) != Some(bytes.len() as u64) {
        return Err(format!(
            "snapshot.params_binary has {} bytes, not {width} for each of {count} parameters",
            bytes.len()
        ));
    }
    let values = if width == 2 {
        halves(bytes)
    } else {
        bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
    };
    match values.iter().position(|value| !value.is_finite()) {
        Some(i) => Err(format!("parameter {i} of snapshot.params_binary is {}", values[i])),
        None => Ok(values),
    }
}

fn density_grid(state: &Section, bytes: &[u8], bounds: &Bounds) -> Parsed<Vec<f32>> {
    state.read("density_grid_size", "128", |size| (size == GRID_SIZE).then_some(()))?;
    let expected = 2 * (bounds.cascades() * GRID_SIZE.pow(3)) as usize;
    if ![0, expected].contains(&bytes.len()) {
        let (found, aabb_scale) = (bytes.len(), bounds.aabb_scale());
        return Err(format!(
            "snapshot.density_grid_binary has {found} bytes, but aabb_scale {aabb_scale} takes {expected}"
        ));
    }
    Ok(halves(bytes))
}

fn bounds(nerf: &Section, dataset: &Section) -> Parsed<Bounds> {
    let aabb_scale =
        |keys: &Section| keys.read("aabb_scale", "a power of two from 1 to 128", |value| count(value, MAX_AABB_SCALE));
    let aabb_scale = aabb_scale(nerf)?.or(aabb_scale(dataset)?).ok_or("snapshot.nerf.aabb_scale is missing")?;
    let side = dataset.positive("scale")?.unwrap_or(USUAL_SCALE).recip();
    let offset = dataset.read("offset", "three numbers", numbers)?.map_or(DVec3::splat(0.5), DVec3::from);
    let bounds = Bounds::new(((0.5 - offset) * side).into(), side, aabb_scale).map_err(|cause| cause.to_string())?;
    // The input's (x, y, z) become (y, z, x).
    Ok(bounds.turned(DMat3::from_cols(DVec3::Z, DVec3::X, DVec3::Y)))
}

fn crop(state: &Section, bounds: &Bounds) -> Parsed<Crop> {
    let (corners, half) = (state.child("render_aabb")?, f64::from(bounds.aabb_scale()) / 2.0);
    // A box that was never set has infinite corners, which read as `null`.
    let corner = |key, unset| corners.value(key).and_then(numbers).unwrap_or([unset; 3]);
    let to_local = state.read("render_aabb_to_local", "3 rows of 3 numbers", rows)?.unwrap_or(Pose::IDENTITY.axes);
    Ok(Crop { min: corner("min", 0.5 - half), max: corner("max", 0.5 + half), to_local })
}

fn rows<const N: usize>(matrix: &Value) -> Option<[[f64; N]; 3]> {
    Some([numbers(&matrix[0])?, numbers(&matrix[1])?, numbers(&matrix[2])?])
}

/// The cameras in grid space. They only suggest views, so one that cannot be read is no reason to refuse a model.
fn cameras<'a>(dataset: &Section<'a>) -> impl Iterator<Item = Camera> + 'a {
    let list = |key| dataset.value(key).and_then(Value::as_array).into_iter().flatten();
    list("xforms").zip(list("metadata")).filter_map(|(transform, metadata)| {
        let size = numbers::<2>(&metadata["resolution"])?;
        let lens = metadata["lens"].as_object().map_or(Ok(Lens::Pinhole), transforms::lens).ok()?;
        let mut camera = Camera::new(size.map(|side| side as u32), numbers(&metadata["focal_length"])?, lens);
        let principal = numbers::<2>(&metadata["principal_point"])?;
        camera.principal = [0, 1].map(|i| principal[i] * size[i]);
        camera.pose = Pose::from_opencv(rows(&transform["start"])?).ok()?;
        camera.validate().ok().map(|()| camera)
    })
}
