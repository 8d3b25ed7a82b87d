//! Cameras as a `transforms.json`, in the keys that both instant-ngp and nerfstudio read where they share any.

use std::path::Path;

use hashfield_core::{Error, Result};
use serde_json::{Value, json};

use crate::{Camera, Lens};

pub(crate) fn write(path: &Path, cameras: &[(String, Camera)]) -> Result<()> {
    let frame = |(name, camera): &(String, Camera)| {
        camera.validate().map_err(|cause| Error::invalid(format!("{name}: {cause}")))?;
        Ok(frame(name, camera))
    };
    let document = json!({ "frames": cameras.iter().map(frame).collect::<Result<Vec<_>>>()? });
    hashfield_core::file::replace(path, |file| writeln!(file, "{document:#}")).map_err(|cause| Error::file(path, cause))
}

fn frame(name: &str, Camera { size, focal, principal, lens, pose }: &Camera) -> Value {
    let [x, y, z] = pose.to_opengl();
    let mut frame = json!({
        "file_path": name, "transform_matrix": [x, y, z, [0, 0, 0, 1]],
        "w": size[0], "h": size[1], "fl_x": focal[0], "fl_y": focal[1], "cx": principal[0], "cy": principal[1],
    });
    let (model, flag, k, p): (_, _, &[f64], &[f64]) = match lens {
        Lens::Pinhole => (Some("OPENCV"), None, &[], &[]),
        Lens::OpenCv { k, p } => (Some("OPENCV"), None, k, p),
        Lens::FullOpenCv { k, p } => (Some("FULL_OPENCV"), None, k, p),
        Lens::Fisheye { k } => (Some("OPENCV_FISHEYE"), Some("is_fisheye"), k, &[]),
        Lens::Equirectangular => (Some("EQUIRECTANGULAR"), Some("latlong"), &[], &[]),
        Lens::EqualArea => (None, Some("equirectangular"), &[], &[]),
    };
    model.iter().for_each(|&model| frame["camera_model"] = model.into());
    flag.iter().for_each(|&flag| frame[flag] = true.into());
    for (letter, terms) in [('k', k), ('p', p)] {
        for (number, &term) in (1..).zip(terms).filter(|(_, term)| **term != 0.0) {
            frame[format!("{letter}{number}")] = term.into();
        }
    }
    frame
}
