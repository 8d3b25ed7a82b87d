//! Cameras and scenes as a `transforms.json`, in the keys that both instant-ngp and nerfstudio read where they share
//! any.

use std::path::Path;

use hashfield_core::{Error, Result, file};
use serde_json::{Map, Value, json};

use super::{DEPTH_UNITS, DEPTHS, END, KEY_COLORS, MASKS, POSE, START};
use crate::data::scene::Depths;
use crate::formats::Mask;
use crate::formats::locate::folder_of;
use crate::{Bounds, Camera, Lens, Pose};

pub(crate) struct SavedScene<'a> {
    pub train: Vec<SavedFrame<'a>>,
    pub test: Vec<SavedFrame<'a>>,
    pub key_colors: &'a [[u8; 3]],
    pub bounds: Bounds,
    pub depths: Option<Depths>,
}

pub(crate) struct SavedFrame<'a> {
    /// What is written for an image that is not on disk.
    pub name: &'a str,
    pub camera: Camera,
    pub image: Option<&'a Path>,
    pub mask: Option<&'a Mask>,
    pub depth: Option<SavedDepth<'a>>,
}

pub(crate) struct SavedDepth<'a> {
    pub path: &'a Path,
    pub unit: f64,
    /// Unless that is the photo's.
    pub camera: Option<Camera>,
}

pub(crate) fn write_cameras(path: &Path, cameras: &[(String, Camera)]) -> Result<()> {
    save(path, &document(cameras)?)
}

pub(crate) fn write_scene(path: &Path, scene: &SavedScene) -> Result<()> {
    let frames = || scene.train.iter().chain(&scene.test);
    let named = |frame: &SavedFrame| {
        Ok((frame.image.map_or(Ok(frame.name.to_owned()), |image| way_to(image, path))?, frame.camera))
    };
    let cameras: Vec<_> = frames().map(named).collect::<Result<_>>()?;
    let mut document = document(&cameras)?;

    // instant-ngp's masks have no key, and are found again beside their photos.
    for (i, mask) in frames().enumerate().filter_map(|(i, frame)| Some((i, frame.mask?))) {
        for (key, ..) in MASKS.iter().filter(|(.., kind)| *kind == mask.kind) {
            document["frames"][i][key] = way_to(&mask.path, path)?.into();
        }
    }
    for (i, depth) in frames().enumerate().filter_map(|(i, frame)| Some((i, frame.depth.as_ref()?))) {
        let keys = &mut document["frames"][i];
        keys[DEPTHS[0].0] = way_to(depth.path, path)?.into();
        keys[DEPTH_UNITS[0]] = depth.unit.into();
        if let Some(camera) = &depth.camera {
            keys["depth_camera"] = intrinsics(camera).into();
            keys["depth_camera"][POSE] = matrix(camera.pose);
        }
    }
    if frames().all(|frame| frame.mask.is_none()) {
        document["has_mask"] = false.into();
    }
    for (key, _) in KEY_COLORS.iter().filter(|(_, color)| scene.key_colors.contains(color)) {
        document[key] = true.into();
    }
    if !scene.test.is_empty() {
        // nerfstudio needs all three lists or none.
        let (train, test) = cameras.split_at(scene.train.len());
        for (key, cameras) in [("train_filenames", train), ("val_filenames", test), ("test_filenames", test)] {
            document[key] = cameras.iter().map(|(name, _)| name.as_str()).collect();
        }
    }

    let scale = scene.bounds.scale();
    document["scale"] = scale.into();
    document["offset"] = json!(scene.bounds.center().map(|center| 0.5 - scale * center));
    document["aabb_scale"] = scene.bounds.aabb_scale().into();
    if let Some(Depths { near, typical, far }) = scene.depths {
        document["scene_depths"] = json!([near, typical, far]);
    }
    save(path, &document)
}

fn save(path: &Path, document: &Value) -> Result<()> {
    file::replace(path, |file| writeln!(file, "{document:#}")).map_err(|cause| Error::file(path, cause))
}

/// The path of `target` as the file at `path` must give it.
fn way_to(target: &Path, path: &Path) -> Result<String> {
    let folder = folder_of(path).canonicalize().map_err(|cause| Error::file(path, cause))?;
    let real = target.canonicalize().map_err(|cause| Error::file(target, cause))?;
    // A way through the project's own links survives moving it, but `..` may lead elsewhere after a link.
    let written = std::path::absolute(target).ok().zip(std::path::absolute(folder_of(path)).ok());
    let written = written.and_then(|(target, folder)| pathdiff::diff_paths(target, folder));
    let written = written.filter(|way| folder.join(way).canonicalize().is_ok_and(|end| end == real));
    let way = written.or_else(|| pathdiff::diff_paths(&real, &folder)).unwrap_or(real);
    let way = way.to_str().ok_or_else(|| Error::file(target, "its path is not UTF-8, as JSON requires"))?;
    Ok(way.replace(std::path::MAIN_SEPARATOR, "/"))
}

/// The frames, with a camera that all share at the top. nerfstudio reads `camera_model` only there.
fn document(cameras: &[(String, Camera)]) -> Result<Value> {
    let lenses: Vec<_> = cameras.iter().map(|(_, camera)| intrinsics(camera)).collect();
    let mut top = lenses.first().cloned().unwrap_or_default();
    if lenses.iter().any(|keys| *keys != top) {
        top.retain(|key, model| key == "camera_model" && lenses.iter().all(|keys| keys.get(key) == Some(model)));
    }
    let mut frames = Vec::new();
    for ((name, camera), mut keys) in cameras.iter().zip(lenses) {
        camera.validate().map_err(|cause| Error::invalid(format!("{name}: {cause}")))?;
        keys.retain(|key, _| !top.contains_key(key));
        keys.insert("file_path".to_owned(), name.as_str().into());
        keys.insert(POSE.to_owned(), matrix(camera.pose));
        keys.extend(readout(camera).into_iter().flatten().map(|(key, value)| (key.to_owned(), value)));
        keys.extend(camera.time.map(|time| ("time".to_owned(), time.into())));
        frames.push(Value::Object(keys));
    }
    top.insert("frames".to_owned(), frames.into());
    Ok(top.into())
}

fn matrix(pose: Pose) -> Value {
    let [x, y, z] = pose.to_opengl();
    json!([x, y, z, [0, 0, 0, 1]])
}

/// instant-ngp's keys for a shutter, with the camera's pose halfway between the two.
fn readout(camera: &Camera) -> Option<[(&'static str, Value); 3]> {
    let shutter = camera.shutter?;
    let per_pixel = [0, 1].map(|axis| shutter.sweep[axis] / camera.focal[axis]);
    let first = 0.5 - per_pixel[0] * camera.principal[0] - per_pixel[1] * camera.principal[1] - shutter.exposure / 2.0;
    let [across, down] = [0, 1].map(|axis| per_pixel[axis] * f64::from(camera.size[axis]));
    let [start, end] = [-0.5, 0.5].map(|time| matrix(shutter.pose_at(camera.pose, time)));
    Some([(START, start), (END, end), ("rolling_shutter", json!([first, across, down, shutter.exposure]))])
}

fn intrinsics(Camera { size, focal, principal, lens, .. }: &Camera) -> Map<String, Value> {
    let mut keys: Vec<(String, Value)> = Vec::new();
    keys.extend(["w", "h"].into_iter().zip(size).map(|(key, &side)| (key.to_owned(), side.into())));
    let pixels = ["fl_x", "fl_y", "cx", "cy"].into_iter().zip(focal.iter().chain(principal));
    keys.extend(pixels.map(|(key, &value)| (key.to_owned(), value.into())));
    let (model, flag, k, p): (_, _, &[f64], &[f64]) = match lens {
        Lens::Pinhole => (Some("OPENCV"), None, &[], &[]),
        Lens::OpenCv { k, p } => (Some("OPENCV"), None, k, p),
        Lens::FullOpenCv { k, p } => (Some("FULL_OPENCV"), None, k, p),
        Lens::Fisheye { k } => (Some("OPENCV_FISHEYE"), Some("is_fisheye"), k, &[]),
        Lens::TangentialFisheye { k, p } => (Some("OPENCV_FISHEYE"), Some("is_fisheye"), k, p),
        Lens::Equirectangular => (Some("EQUIRECTANGULAR"), Some("latlong"), &[], &[]),
        Lens::EqualArea => (None, Some("equirectangular"), &[], &[]),
    };
    keys.extend(model.map(|model| ("camera_model".to_owned(), model.into())));
    keys.extend(flag.map(|flag| (flag.to_owned(), true.into())));
    for (letter, terms) in [('k', k), ('p', p)] {
        let terms = (1..).zip(terms).filter(|(_, term)| **term != 0.0);
        keys.extend(terms.map(|(number, &term)| (format!("{letter}{number}"), term.into())));
    }
    keys.into_iter().collect()
}
