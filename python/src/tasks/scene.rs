//! Posed photos.

use std::path::PathBuf;
use std::sync::Arc;

use hashfield::demo::Demo;
use hashfield::{ColorSpace, Error, FloatPicture};
use pyo3::prelude::*;

use super::arrays::{Array, ArrayLike, array, misshapen, picture, side, values};
use super::camera::Camera;
use super::interruptible;
use crate::error::Result;

/// Floats may leave the range of colours by this much, as filtered pictures do.
const OVERSHOOT: f32 = 0.5;

/// A photo and its camera.
///
/// Args:
///     pixels: sRGB, with or without straight alpha, as `[height, width, channels]`: uint8, uint16, or floats from 0 to 1.
///     mask: Bools `[height, width]`: the pixels to train on.
///     depth: Distances along the camera's axis, in the pose's units, as `[rows, columns]` of any size; 0 in its holes.
///     hdr: Whether `pixels` are linear light of any brightness, in place of sRGB. There is no `mask` then.
#[pyclass(frozen, from_py_object, module = "hashfield")]
#[derive(Clone)]
pub struct Frame(pub hashfield::Frame);

#[pymethods]
impl Frame {
    #[new]
    #[pyo3(signature = (name, camera, pixels, mask=None, *, depth=None, hdr=false))]
    fn new(
        name: String,
        camera: Camera,
        pixels: &Bound<PyAny>,
        mask: Option<ArrayLike<bool>>,
        depth: Option<ArrayLike<f32>>,
        hdr: bool,
    ) -> Result<Self> {
        let frame = match (hdr, mask) {
            (true, Some(_)) => return Err(Error::invalid("a frame with `hdr` has no `mask`; NaN hides a pixel").into()),
            (true, None) => hashfield::Frame::hdr(name, camera.0, &picture(pixels, ColorSpace::Linear)?)?,
            (false, mask) => hashfield::Frame::new(&name, camera.0, photo(&name, pixels, mask)?)?,
        };
        let Some((depths, shape)) = depth.as_ref().map(values) else { return Ok(Self(frame)) };
        let [rows, columns] = shape[..] else { return Err(misshapen("depth", "[rows, columns]", &shape)) };
        Ok(Self(frame.with_depth(FloatPicture::new([columns, rows].map(side), 1, ColorSpace::Data, depths)?)?))
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn camera(&self) -> Camera {
        Camera(*self.0.camera())
    }

    /// The photo as uint8 `[height, width, 4]`: sRGB and straight alpha.
    fn load<'py>(&self, py: Python<'py>) -> Result<Array<'py, u8>> {
        let frame = self.0.clone();
        let picture = interruptible(py, move || frame.load())?;
        let [width, height] = picture.size().map(|side| side as usize);
        array(py, picture.pixels().as_flattened(), &[height, width, 4])
    }

    fn __repr__(&self) -> String {
        format!("Frame({:?})", self.name())
    }
}

fn photo(name: &str, pixels: &Bound<PyAny>, mask: Option<ArrayLike<bool>>) -> Result<hashfield::Picture> {
    let floats = picture(pixels, ColorSpace::Srgb)?;
    if let Some(value) = floats.values().iter().find(|value| !(-OVERSHOOT..=1.0 + OVERSHOOT).contains(*value)) {
        let cause = format!("{name} has the value {value}, but floats must be from 0 to 1 without `hdr`");
        return Err(Error::invalid(cause).into());
    }
    let Some((mask, shape)) = mask.as_ref().map(values) else { return Ok(floats.to_picture()) };
    let [width, height] = floats.size().map(|side| side as usize);
    if shape != [height, width] {
        return Err(misshapen("mask", &format!("[{height}, {width}]"), &shape));
    }
    Ok(floats.to_picture().with_mask(mask)?)
}

/// Frames to train on, and frames that are held out.
#[pyclass(frozen, from_py_object, module = "hashfield")]
#[derive(Clone)]
pub struct Scene(pub Arc<hashfield::Scene>);

#[pymethods]
impl Scene {
    #[new]
    #[pyo3(signature = (train, test=Vec::new()))]
    fn new(train: Vec<Frame>, test: Vec<Frame>) -> Result<Self> {
        Ok(Self(hashfield::Scene::new(unwrap(train), unwrap(test))?.into()))
    }

    /// Opens a folder or a pose file in any format that the command takes. Photos are loaded when they are needed.
    ///
    /// Args:
    ///     downscale: Shrinks the photos by this factor.
    ///     holdout: Without a test split, every so-manyth photo is held out; 0 holds out none. The default is 8.
    ///     images: The folder of the photos, if it is not beside the poses.
    #[staticmethod]
    #[pyo3(signature = (path, *, downscale=1, holdout=None, images=None))]
    fn open(
        py: Python,
        path: PathBuf,
        downscale: u32,
        holdout: Option<usize>,
        images: Option<PathBuf>,
    ) -> Result<Self> {
        let options = hashfield::Scene::options().downscale(downscale);
        let options = holdout.into_iter().fold(options, |options, n| options.holdout(n));
        let options = images.into_iter().fold(options, |options, folder| options.images(folder));
        let scene = interruptible(py, move || options.open(path))?;
        scene.report().notes.iter().for_each(|note| log::warn!(target: "hashfield", "{note}"));
        for skipped in &scene.report().skipped {
            log::warn!(target: "hashfield", "{} is skipped: {}", skipped.name, skipped.cause);
        }
        Ok(Self(scene.into()))
    }

    /// A ray-traced still life, in photos of `size` pixels a side.
    #[staticmethod]
    #[pyo3(signature = (size=128))]
    fn demo(py: Python, size: u32) -> Result<Self> {
        interruptible(py, move || Ok(Self(Demo::new().size(size).scene()?.into())))
    }

    #[getter]
    fn train(&self) -> Vec<Frame> {
        self.0.train().iter().cloned().map(Frame).collect()
    }

    #[getter]
    fn test(&self) -> Vec<Frame> {
        self.0.test().iter().cloned().map(Frame).collect()
    }

    fn __repr__(&self) -> String {
        format!("Scene({} frames to train on, {} held out)", self.0.train().len(), self.0.test().len())
    }
}

pub fn unwrap(frames: Vec<Frame>) -> Vec<hashfield::Frame> {
    frames.into_iter().map(|frame| frame.0).collect()
}
