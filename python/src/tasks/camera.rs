//! Cameras.

use hashfield::{Error, Lens, Pose};
use pyo3::prelude::*;

use super::arrays::{Array, ArrayLike, array_of_rows, misshapen, rows};
use super::plain;
use crate::error::Result;

/// A camera in the frame and units of the input.
///
/// Args:
///     size: The width and the height, in pixels.
///     focal: The focal length in pixels, or one for each axis.
///     pose: The camera-to-world matrix, `[3, 4]` or `[4, 4]`.
///     axes: "opengl" if the camera looks along its −z with y up, as in `transforms.json`; "opencv" for +z with y down.
///     principal: Where the optical axis meets the picture; by default its middle.
///     lens: As `Camera.lens` gives it, such as `{"open_cv": {"k": [k1, k2, k3, k4], "p": [p1, p2]}}`; by default a pinhole.
#[pyclass(frozen, from_py_object, module = "hashfield")]
#[derive(Clone)]
pub struct Camera(pub hashfield::Camera);

#[derive(FromPyObject)]
enum Focal {
    Both(f64),
    Each([f64; 2]),
}

#[pymethods]
impl Camera {
    #[new]
    #[pyo3(signature = (size, focal, pose, *, axes="opengl", principal=None, lens=None))]
    fn new(
        size: [u32; 2],
        focal: Focal,
        pose: ArrayLike<f64>,
        axes: &str,
        principal: Option<[f64; 2]>,
        lens: Option<Bound<PyAny>>,
    ) -> Result<Self> {
        let matrix = match rows::<_, 4>("pose", &pose)?[..] {
            [x, y, z] | [x, y, z, _] => [x, y, z],
            ref other => return Err(misshapen("pose", "[3, 4] or [4, 4]", &[other.len(), 4])),
        };
        let pose = match axes {
            "opengl" => Pose::from_opengl(matrix)?,
            "opencv" => Pose::from_opencv(matrix)?,
            _ => return Err(Error::invalid(format!("`axes` is {axes:?}, but must be \"opengl\" or \"opencv\"")).into()),
        };
        let focal = match focal {
            Focal::Both(focal) => [focal; 2],
            Focal::Each(focal) => focal,
        };
        let lens = lens.map_or(Ok(Lens::Pinhole), |lens| pythonize::depythonize(&lens));
        let lens = lens.map_err(|cause| Error::invalid(format!("`lens`: {cause}")))?;
        let mut camera = hashfield::Camera::new(size, focal, lens).with_pose(pose);
        camera.principal = principal.unwrap_or(camera.principal);
        camera.validate()?;
        Ok(Self(camera))
    }

    #[getter]
    fn size(&self) -> (u32, u32) {
        self.0.size.into()
    }

    #[getter]
    fn focal(&self) -> (f64, f64) {
        self.0.focal.into()
    }

    #[getter]
    fn principal(&self) -> (f64, f64) {
        self.0.principal.into()
    }

    #[getter]
    fn lens<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        plain(py, &self.0.lens)
    }

    /// `[3, 4]`, with OpenGL's axes.
    #[getter]
    fn pose<'py>(&self, py: Python<'py>) -> Result<Array<'py, f64>> {
        array_of_rows(py, &self.0.pose.to_opengl())
    }

    /// The same view over another number of pixels.
    fn resized(&self, size: [u32; 2]) -> Self {
        Self(self.0.resized(size))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}
