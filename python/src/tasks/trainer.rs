//! A training run of any task. `hashfield.Trainer` adds the loop and the progress bar.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashfield::fit::{FitKind, FitTrainer};
use hashfield::nerf::{NerfKind, NerfTrainer};
use hashfield::sdf::{SdfKind, SdfTrainer};
use hashfield::train::{Budget, Config, Kind, Options};
use hashfield::{Error, FloatPicture};
use pyo3::prelude::*;
use serde_json::Value;

use super::models::Model;
use super::scene::{Frame, Scene, unwrap};
use super::signals::{Image, Mesh, Volume};
use super::{device, interruptible, plain};
use crate::error::Result;

/// What is trained on, which decides the task.
#[derive(FromPyObject)]
enum Subject {
    Scene(Scene),
    Mesh(Mesh),
    Image(Image),
    Volume(Volume),
}

/// `hashfield.Trainer`'s keywords. `config` is JSON text, and `config_file` a path.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    steps: Option<u64>,
    seconds: Option<f64>,
    config: Option<String>,
    config_file: Option<PathBuf>,
    seed: Option<u32>,
    batch: Option<u32>,
    neus: bool,
    resume: Option<PathBuf>,
}

/// The trainers of all tasks, as one type.
trait Run: Any + Send {
    fn advance(&mut self) -> hashfield::Result<Value>;
    fn save(&mut self, path: &Path) -> hashfield::Result<()>;
    fn finish(self: Box<Self>) -> Model;
}

macro_rules! runs {
    ($($trainer:ty),*) => {$(
        impl Run for $trainer {
            fn advance(&mut self) -> hashfield::Result<Value> {
                serde_json::to_value(Self::advance(self)?).map_err(Error::invalid)
            }

            fn save(&mut self, path: &Path) -> hashfield::Result<()> {
                Self::save(self, path)
            }

            fn finish(self: Box<Self>) -> Model {
                self.into_model().into()
            }
        }
    )*};
}
runs!(NerfTrainer, SdfTrainer, FitTrainer<FloatPicture>, FitTrainer<hashfield::Volume>);

impl Settings {
    fn options<K: Kind>(&self) -> hashfield::Result<Options<K>> {
        let config = self.config.as_deref().map(Config::parse).or(self.config_file.as_ref().map(Config::read));
        let budget = self.steps.map(Budget::Steps).or(self.seconds.map(Budget::Seconds));
        let options = config.transpose()?.into_iter().fold(Options::new(), Options::config);
        let options = budget.into_iter().fold(options, Options::budget);
        let options = self.seed.into_iter().fold(options, Options::seed);
        Ok(self.batch.into_iter().fold(options, Options::batch))
    }
}

#[pyclass(frozen, module = "hashfield._native")]
pub struct Training(Mutex<Option<Box<dyn Run>>>);

#[pymethods]
impl Training {
    #[new]
    fn new(py: Python, subject: Subject, device: Option<Bound<PyAny>>, settings: Settings) -> Result<Self> {
        if settings.steps.is_some() && settings.seconds.is_some() {
            return Err(Error::invalid("give `steps` or `seconds`, not both").into());
        }
        if settings.neus && !matches!(subject, Subject::Scene(_)) {
            return Err(Error::invalid("`neus` is for a scene of posed photos").into());
        }
        let device = device::open(py, device)?;
        interruptible(py, move || {
            // Each task's options have their own `start` and `resume`.
            macro_rules! begin {
                ($options:expr, $subject:expr) => {
                    Box::new(match &settings.resume {
                        Some(path) => $options.resume(&device, $subject, path)?,
                        None => $options.start(&device, $subject)?,
                    })
                };
            }
            let run: Box<dyn Run> = match subject {
                Subject::Scene(scene) if settings.neus => begin!(settings.options::<NerfKind>()?.neus(), &scene.0),
                Subject::Scene(scene) => begin!(settings.options::<NerfKind>()?, &scene.0),
                Subject::Mesh(mesh) => begin!(settings.options::<SdfKind>()?, &mesh.0),
                Subject::Image(image) => begin!(settings.options::<FitKind>()?, &*image.0),
                Subject::Volume(volume) => begin!(settings.options::<FitKind>()?, &*volume.0),
            };
            Ok(Self(Mutex::new(Some(run))))
        })
    }

    /// Trains for some 25 ms, and gives the progress as a dict.
    fn advance<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        plain(py, &py.detach(|| self.run().as_mut().ok_or_else(ended)?.advance())?)
    }

    fn add_frames(&self, py: Python, frames: Vec<Frame>) -> Result<()> {
        let add = |run: &mut dyn Any| match run.downcast_mut::<NerfTrainer>() {
            Some(trainer) => trainer.add_frames(&unwrap(frames)),
            None => Err(Error::invalid("frames can be added only to a scene of posed photos")),
        };
        Ok(py.detach(|| add(self.run().as_deref_mut().ok_or_else(ended)?))?)
    }

    fn save(&self, py: Python, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| self.run().as_mut().ok_or_else(ended)?.save(&path))?)
    }

    fn finish(&self, py: Python) -> Result<Model> {
        Ok(py.detach(|| self.run().take().map(Run::finish).ok_or_else(ended))?)
    }
}

impl Training {
    /// Only ever waited for without the GIL.
    fn run(&self) -> MutexGuard<'_, Option<Box<dyn Run>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn ended() -> Error {
    Error::invalid("this trainer has given up its model")
}
