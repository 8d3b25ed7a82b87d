//! What a COLMAP model holds, whichever way it is stored.

use glam::{DMat3, DQuat, DVec3};

use crate::data::picture::check_size;
use crate::formats::values::Parsed;
use crate::formats::{Focal, Intrinsics};
use crate::{Lens, Pose};

/// A registered image. In a rig too, its pose is the camera's own, so `rigs` and `frames` files add nothing.
pub(super) struct Image {
    pub id: u32,
    pub name: String,
    pub camera: u32,
    pub pose: Parsed<Pose>,
}

/// A triangulated point.
pub(super) struct Point {
    pub position: DVec3,
    /// The ids of the images in which it was found. Scripts often leave them out.
    pub track: Vec<u32>,
}

/// From a world-to-camera quaternion (w, x, y, z) and translation.
pub(super) fn pose([w, x, y, z, tx, ty, tz]: [f64; 7]) -> Parsed<Pose> {
    let rotation = DMat3::from_quat(DQuat::from_xyzw(x, y, z, w).normalize()).transpose();
    let pose = Pose::new(rotation, -(rotation * DVec3::new(tx, ty, tz)));
    if !pose.is_rigid() {
        return Err("the pose must be finite, and its quaternion not zero".to_owned());
    }
    Ok(pose)
}

/// One of COLMAP's camera models. Its parameters are the focal lengths, the principal point, then the lens's terms.
#[derive(Clone, Copy)]
pub(super) struct CameraModel {
    name: &'static str,
    focals: usize,
    terms: usize,
    lens: fn([f64; 8]) -> Lens,
}

fn radial([k1, k2, p1, p2, ..]: [f64; 8]) -> Lens {
    Lens::radial([k1, k2, 0.0, 0.0], [p1, p2])
}

fn rational([k1, k2, p1, p2, k3, k4, k5, k6]: [f64; 8]) -> Lens {
    Lens::FullOpenCv { k: [k1, k2, k3, k4, k5, k6], p: [p1, p2] }
}

fn fisheye([k1, k2, k3, k4, ..]: [f64; 8]) -> Lens {
    Lens::Fisheye { k: [k1, k2, k3, k4] }
}

const fn model(
    name: &'static str,
    focals: usize,
    terms: usize,
    lens: fn([f64; 8]) -> Lens,
) -> Result<CameraModel, &'static str> {
    Ok(CameraModel { name, focals, terms, lens })
}

/// The models by their ids, or just the name of one that is not supported.
const MODELS: [Result<CameraModel, &str>; 18] = [
    model("SIMPLE_PINHOLE", 1, 0, radial),
    model("PINHOLE", 2, 0, radial),
    model("SIMPLE_RADIAL", 1, 1, radial),
    model("RADIAL", 1, 2, radial),
    model("OPENCV", 2, 4, radial),
    model("OPENCV_FISHEYE", 2, 4, fisheye),
    model("FULL_OPENCV", 2, 8, rational),
    Err("FOV"),
    model("SIMPLE_RADIAL_FISHEYE", 1, 1, fisheye),
    model("RADIAL_FISHEYE", 1, 2, fisheye),
    Err("THIN_PRISM_FISHEYE"),
    Err("RAD_TAN_THIN_PRISM_FISHEYE"),
    Err("SIMPLE_DIVISION"),
    Err("DIVISION"),
    model("SIMPLE_FISHEYE", 1, 0, fisheye),
    model("FISHEYE", 2, 0, fisheye),
    Err("EUCM"),
    model("EQUIRECTANGULAR", 0, 0, |_| Lens::Equirectangular),
];

impl CameraModel {
    pub fn with_id(id: u32) -> Parsed<Self> {
        let known = MODELS.get(id as usize).ok_or_else(|| unsupported(&format!("with id {id}")))?;
        known.map_err(unsupported)
    }

    pub fn named(name: &str) -> Parsed<Self> {
        let mut supported = MODELS.into_iter().flatten();
        supported.find(|model| model.name.eq_ignore_ascii_case(name)).ok_or_else(|| unsupported(name))
    }

    pub fn parameters(self) -> usize {
        self.focals + 2 + self.terms
    }

    pub fn intrinsics(self, size: [u64; 2], parameters: &[f64]) -> Parsed<Intrinsics> {
        let size = size.map(|side| u32::try_from(side).unwrap_or(u32::MAX));
        check_size(size)?;
        if parameters.len() != self.parameters() {
            return Err(format!("{} takes {} parameters, not {}", self.name, self.parameters(), parameters.len()));
        }
        let (focals, rest) = parameters.split_at(self.focals);
        let lens = (self.lens)(std::array::from_fn(|i| rest.get(2 + i).copied().unwrap_or(0.0)));
        let focal = [0, 1].map(|i| focals.get(i).copied().map(Focal::Pixels));
        let stated = Intrinsics { size: Some(size), focal, principal: [Some(rest[0]), Some(rest[1])], lens };
        Ok(Intrinsics::panorama(Some(size), lens).unwrap_or(stated))
    }
}

fn unsupported(name: &str) -> String {
    let supported = MODELS.into_iter().flatten().map(|model| model.name).collect::<Vec<_>>().join(", ");
    format!(
        "the camera model {name} is not supported; `colmap image_undistorter` converts it to PINHOLE. Supported: {supported}"
    )
}
