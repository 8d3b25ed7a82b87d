//! Trained models.

use std::path::PathBuf;
use std::sync::Arc;

use hashfield::{Checkpoint, Error, FloatPicture, MeshOptions, RenderOptions, fit, nerf, sdf};
use pyo3::prelude::*;

use super::arrays::{Array, ArrayLike, array, array_of_picture, array_of_rows, rows};
use super::camera::Camera;
use super::scene::{Frame, unwrap};
use super::signals::{Image, Mesh, Volume};
use super::{device, interruptible, plain};
use crate::error::Result;

/// The lowest and the highest corner of a box.
type Crop = Option<[[f64; 3]; 2]>;

#[derive(IntoPyObject)]
pub enum Model {
    Nerf(Nerf),
    Sdf(Sdf),
    Image(ImageFit),
    Volume(VolumeFit),
}

/// Opens a saved model of any task, or one of instant-ngp's snapshots.
#[pyfunction]
#[pyo3(signature = (path, device=None))]
pub fn load(py: Python, path: PathBuf, device: Option<Bound<PyAny>>) -> Result<Model> {
    let device = device::open(py, device)?;
    interruptible(py, move || {
        let kind = if Checkpoint::sniff(&path) { Checkpoint::read(&path)?.kind().to_owned() } else { "nerf".into() };
        Ok(match &*kind {
            "nerf" | "neus" => nerf::Nerf::load(&device, path)?.into(),
            "sdf" => sdf::Sdf::load(&device, path)?.into(),
            "image" => fit::Fit::<FloatPicture>::load(&device, path)?.into(),
            "volume" => fit::Fit::<hashfield::Volume>::load(&device, path)?.into(),
            _ => return Err(Error::file(path, format!("the model's kind is {kind}, which Python cannot open"))),
        })
    })
}

/// What a camera sees, as float32 arrays.
#[pyclass(frozen, get_all, module = "hashfield")]
pub struct Rendering {
    /// `[height, width, 4]`: sRGB, or linear light if the photos were that, and straight alpha.
    color: Py<PyAny>,
    /// `[height, width]`, from 0 to 1.
    opacity: Py<PyAny>,
    /// `[height, width]`: the distance along the ray, in the input's units; 0 where it meets nothing.
    depth: Py<PyAny>,
}

impl Rendering {
    fn new(py: Python, rendering: &nerf::Rendering) -> Result<Self> {
        let [width, height] = rendering.color.size().map(|side| side as usize);
        let plane = |picture: &FloatPicture| {
            array(py, picture.values(), &[height, width]).map(|plane| plane.into_any().unbind())
        };
        let color = array_of_picture(py, &rendering.color)?.into_any().unbind();
        Ok(Self { color, opacity: plane(&rendering.opacity)?, depth: plane(&rendering.depth)? })
    }
}

fn render_options(crop: Crop, normals: bool, transparent: bool) -> RenderOptions {
    let options = crop.into_iter().fold(RenderOptions::new(), |options, [low, high]| options.crop(low, high));
    let options = if normals { options.normals() } else { options };
    if transparent { options.transparent() } else { options }
}

fn mesh_options(resolution: u32, crop: Crop, min_piece: f64) -> MeshOptions {
    let options = MeshOptions::new().resolution(resolution).min_piece(min_piece);
    crop.into_iter().fold(options, |options, [low, high]| options.crop(low, high))
}

/// Declares the class of a model, with what all have and then its own methods.
macro_rules! model {
    ($(#[$doc:meta])* $class:ident($inner:ty) as $variant:ident { $($methods:tt)* }) => {
        $(#[$doc])*
        #[pyclass(frozen, module = "hashfield")]
        pub struct $class(Arc<$inner>);

        impl From<$inner> for Model {
            fn from(model: $inner) -> Self {
                Self::$variant($class(model.into()))
            }
        }

        #[pymethods]
        impl $class {
            /// Writes the model as one safetensors file, which replaces any other at once or not at all.
            fn save(&self, py: Python, path: PathBuf) -> Result<()> {
                Ok(py.detach(|| self.0.save(path))?)
            }

            /// Its size, the training that it has had, and its config.
            fn summary<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
                plain(py, &py.detach(|| self.0.summary())?)
            }

            $($methods)*
        }
    };
}

model! {
    /// A radiance field, or a surface that was learnt from photos.
    Nerf(nerf::Nerf) as Nerf {
        /// What `camera` sees: inside the box `crop`, with `normals` for colours, or `transparent` where there is nothing.
        #[pyo3(signature = (camera, *, crop=None, normals=false, transparent=false))]
        fn render(&self, py: Python, camera: Camera, crop: Crop, normals: bool, transparent: bool) -> Result<Rendering> {
            let (model, options) = (self.0.clone(), render_options(crop, normals, transparent));
            Rendering::new(py, &interruptible(py, move || model.render_with(&camera.0, &options))?)
        }

        /// The densities (`[N]`) and the sRGB colours (`[N, 3]`) at `points`, for rays along `directions`; both are `[N, 3]`.
        fn query<'py>(
            &self,
            py: Python<'py>,
            points: ArrayLike<f64>,
            directions: ArrayLike<f64>,
        ) -> Result<(Array<'py, f32>, Array<'py, f32>)> {
            let (model, points, directions) = (self.0.clone(), rows("points", &points)?, rows("directions", &directions)?);
            let found = interruptible(py, move || model.query(&points, &directions))?;
            let (densities, colors): (Vec<_>, Vec<_>) = found.iter().map(|it| (it.density, it.color)).unzip();
            Ok((array(py, &densities, &[found.len()])?, array_of_rows(py, &colors)?))
        }

        /// The mean `psnr` and `ssim` of `frames`, on black.
        fn evaluate<'py>(&self, py: Python<'py>, frames: Vec<Frame>) -> Result<Bound<'py, PyAny>> {
            let model = self.0.clone();
            plain(py, &interruptible(py, move || model.evaluate(&unwrap(frames)))?)
        }

        /// Cameras that circle the subject.
        fn orbit(&self, count: u16) -> Vec<Camera> {
            self.0.orbit(count.into()).into_iter().map(Camera).collect()
        }

        /// Its surface, or that of a `density`, without pieces of less than `min_piece` of the area.
        #[pyo3(signature = (resolution=256, *, crop=None, min_piece=0.0, density=None))]
        fn mesh(&self, py: Python, resolution: u32, crop: Crop, min_piece: f64, density: Option<f32>) -> Result<Mesh> {
            let options = density.into_iter().fold(mesh_options(resolution, crop, min_piece), MeshOptions::density);
            let model = self.0.clone();
            interruptible(py, move || Ok(Mesh(model.mesh(&options)?.into())))
        }
    }
}

model! {
    /// A signed distance field, in the frame and units of its input.
    Sdf(sdf::Sdf) as Sdf {
        /// For `points` (`[N, 3]`): the distances (`[N]`), which are negative inside, and the unit normals (`[N, 3]`).
        fn query<'py>(&self, py: Python<'py>, points: ArrayLike<f64>) -> Result<(Array<'py, f64>, Array<'py, f64>)> {
            let (model, points) = (self.0.clone(), rows("points", &points)?);
            let found = interruptible(py, move || model.query(&points))?;
            let (distances, normals): (Vec<_>, Vec<_>) = found.iter().map(|near| (near.distance, near.normal)).unzip();
            Ok((array(py, &distances, &[found.len()])?, array_of_rows(py, &normals)?))
        }

        /// Its shaded surface, as `camera` sees it.
        #[pyo3(signature = (camera, *, crop=None, normals=false))]
        fn render(&self, py: Python, camera: Camera, crop: Crop, normals: bool) -> Result<Rendering> {
            let (model, options) = (self.0.clone(), render_options(crop, normals, false));
            Rendering::new(py, &interruptible(py, move || model.render_with(&camera.0, &options))?)
        }

        /// Cameras that circle the body.
        fn orbit(&self, count: u16) -> Vec<Camera> {
            self.0.orbit(count.into()).into_iter().map(Camera).collect()
        }

        /// Its surface, without pieces of less than `min_piece` of the area.
        #[pyo3(signature = (resolution=256, *, crop=None, min_piece=0.0))]
        fn mesh(&self, py: Python, resolution: u32, crop: Crop, min_piece: f64) -> Result<Mesh> {
            let (model, options) = (self.0.clone(), mesh_options(resolution, crop, min_piece));
            interruptible(py, move || Ok(Mesh(model.mesh(&options)?.into())))
        }
    }
}

model! {
    /// A field that stands for an image.
    ImageFit(fit::Fit<FloatPicture>) as Image {
        /// The image at any width and height; by default its own.
        #[pyo3(signature = (size=None))]
        fn render(&self, py: Python, size: Option<[u32; 2]>) -> Result<Image> {
            let model = self.0.clone();
            interruptible(py, move || Ok(Image(model.render(size.unwrap_or(model.size()))?.into())))
        }

        /// Its `psnr` and `ssim` against `truth`.
        fn evaluate<'py>(&self, py: Python<'py>, truth: Image) -> Result<Bound<'py, PyAny>> {
            let model = self.0.clone();
            plain(py, &interruptible(py, move || model.evaluate(&truth.0))?)
        }
    }
}

model! {
    /// A field that stands for a volume.
    VolumeFit(fit::Fit<hashfield::Volume>) as Volume {
        /// The volume with any number of voxels along x, y and z; by default its own.
        #[pyo3(signature = (size=None))]
        fn render(&self, py: Python, size: Option<[u32; 3]>) -> Result<Volume> {
            let model = self.0.clone();
            interruptible(py, move || Ok(Volume(model.render(size.unwrap_or(model.size()))?.into())))
        }

        /// Its `psnr` against `truth`.
        fn evaluate<'py>(&self, py: Python<'py>, truth: Volume) -> Result<Bound<'py, PyAny>> {
            let model = self.0.clone();
            plain(py, &interruptible(py, move || model.evaluate(&truth.0))?)
        }
    }
}
