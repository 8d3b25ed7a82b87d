//! Images, volumes and meshes.

use std::path::PathBuf;
use std::sync::Arc;

use hashfield::{ColorSpace, Error, FloatPicture};
use pyo3::prelude::*;

use super::arrays::{Array, ArrayLike, array, array_of_picture, array_of_rows, misshapen, picture, rows, side, values};
use super::interruptible;
use crate::error::Result;

/// A picture of one to four channels. A fourth is straight alpha, and so is the second of two.
///
/// Args:
///     pixels: `[height, width, channels]`. uint8 and uint16 become shares of their range.
///     space: "srgb", "linear", or "data" for what is no colour.
#[pyclass(frozen, from_py_object, module = "hashfield")]
#[derive(Clone)]
pub struct Image(pub Arc<FloatPicture>);

#[pymethods]
impl Image {
    #[new]
    #[pyo3(signature = (pixels, space="srgb"))]
    fn new(pixels: &Bound<PyAny>, space: &str) -> Result<Self> {
        let space = match space {
            "srgb" => ColorSpace::Srgb,
            "linear" => ColorSpace::Linear,
            "data" => ColorSpace::Data,
            _ => return Err(Error::invalid(format!("`space` is {space:?}, but must be srgb, linear or data")).into()),
        };
        Ok(Self(picture(pixels, space)?.into()))
    }

    /// Reads a PNG, JPEG, TIFF, WebP or EXR.
    #[staticmethod]
    fn open(py: Python, path: PathBuf) -> Result<Self> {
        interruptible(py, || Ok(Self(FloatPicture::open(path)?.into())))
    }

    /// Writes it in the format that the name ends in.
    fn save(&self, py: Python, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    /// A copy, as float32 `[height, width, channels]`.
    #[getter]
    fn array<'py>(&self, py: Python<'py>) -> Result<Array<'py, f32>> {
        array_of_picture(py, &self.0)
    }
}

/// A box of voxels, from `[z, y, x]` or `[z, y, x, channels]`.
#[pyclass(frozen, from_py_object, module = "hashfield")]
#[derive(Clone)]
pub struct Volume(pub Arc<hashfield::Volume>);

#[pymethods]
impl Volume {
    #[new]
    fn new(voxels: ArrayLike<f64>) -> Result<Self> {
        let (values, shape) = values(&voxels);
        match shape[..] {
            [z, y, x, ref channels @ ..] if channels.len() <= 1 => {
                Ok(Self(hashfield::Volume::from_f64([x, y, z].map(side), channels.iter().product(), values)?.into()))
            }
            _ => Err(misshapen("voxels", "[z, y, x] or [z, y, x, channels]", &shape)),
        }
    }

    /// Reads NRRD, NIfTI, TIFF, Mitsuba's `.vol` or `.npy`.
    #[staticmethod]
    fn open(py: Python, path: PathBuf) -> Result<Self> {
        interruptible(py, || Ok(Self(hashfield::Volume::open(path)?.into())))
    }

    /// Writes it in the format that the name ends in.
    fn save(&self, py: Python, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    /// A copy, as `[z, y, x, channels]`: float32, unless that would lose how the values vary.
    #[getter]
    fn array<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let [x, y, z] = self.0.size().map(|side| side as usize);
        let shape = [z, y, x, self.0.channels()];
        Ok(match self.0.values_f64() {
            Some(values) => array(py, values, &shape)?.into_any(),
            None => array(py, self.0.values(), &shape)?.into_any(),
        })
    }
}

/// Triangles, or a point cloud if there are none. Each argument has three columns; `colors` are uint8.
#[pyclass(frozen, from_py_object, module = "hashfield")]
#[derive(Clone)]
pub struct Mesh(pub Arc<hashfield::Mesh>);

#[pymethods]
impl Mesh {
    #[new]
    #[pyo3(signature = (positions, triangles=None, *, normals=None, colors=None))]
    fn new(
        positions: ArrayLike<f64>,
        triangles: Option<ArrayLike<i64>>,
        normals: Option<ArrayLike<f32>>,
        colors: Option<numpy::PyArrayLike2<u8>>,
    ) -> Result<Self> {
        let triangles = triangles.map_or(Ok(Vec::new()), |triangles| rows::<_, 3>("triangles", &triangles))?;
        // An index that is out of range stays so, for the library to refuse.
        let triangles = triangles.into_iter().map(|corners| corners.map(|index| index.try_into().unwrap_or(u32::MAX)));
        let mut mesh = hashfield::Mesh::new(rows("positions", &positions)?, triangles.collect())?;
        if let Some(normals) = normals {
            mesh = mesh.with_normals(rows("normals", &normals)?)?;
        }
        if let Some(colors) = colors {
            mesh = mesh.with_colors(rows("colors", &colors.as_any().extract()?)?)?;
        }
        Ok(Self(mesh.into()))
    }

    /// Reads OBJ, PLY, STL, glTF or a list of points.
    #[staticmethod]
    fn open(py: Python, path: PathBuf) -> Result<Self> {
        interruptible(py, || Ok(Self(hashfield::Mesh::open(path)?.into())))
    }

    /// Writes OBJ, PLY or GLB, as the name ends.
    fn save(&self, py: Python, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    #[getter]
    fn positions<'py>(&self, py: Python<'py>) -> Result<Array<'py, f64>> {
        array_of_rows(py, self.0.positions())
    }

    #[getter]
    fn triangles<'py>(&self, py: Python<'py>) -> Result<Array<'py, u32>> {
        array_of_rows(py, self.0.triangles())
    }

    /// One for each vertex, or none.
    #[getter]
    fn normals<'py>(&self, py: Python<'py>) -> Result<Array<'py, f32>> {
        array_of_rows(py, self.0.normals())
    }

    /// One in sRGB for each vertex, or none.
    #[getter]
    fn colors<'py>(&self, py: Python<'py>) -> Result<Array<'py, u8>> {
        array_of_rows(py, self.0.colors())
    }

    fn __repr__(&self) -> String {
        format!("Mesh({} vertices, {} triangles)", self.0.positions().len(), self.0.triangles().len())
    }
}
