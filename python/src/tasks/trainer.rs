//! A training run of any task. `hashfield.Trainer` adds the loop and the progress bar.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hashfield::fit::{FitConfig, FitOptions, FitTrainer};
use hashfield::nerf::{Budget, NerfConfig, NerfTrainer};
use hashfield::sdf::{SdfConfig, SdfTrainer};
use hashfield::{Error, FloatPicture};
use pyo3::prelude::*;
use serde_json::Value;

use super::models::Model;
use super::scene::Scene;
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
trait Run: Send {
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

/// Starts or resumes a task from its default `$options`.
macro_rules! start {
    ($options:expr, $config:ty, $settings:ident, $device:ident, $subject:expr) => {{
        let budgets = $settings.steps.map(Budget::Steps).into_iter().chain($settings.seconds.map(Budget::Seconds));
        let config = $settings.config.as_deref().map(<$config>::parse).or($settings.config_file.map(<$config>::read));
        let options = budgets.fold($options, |options, budget| options.budget(budget));
        let options = config.transpose()?.into_iter().fold(options, |options, config| options.config(config));
        let options = $settings.seed.into_iter().fold(options, |options, seed| options.seed(seed));
        let options = $settings.batch.into_iter().fold(options, |options, batch| options.batch(batch));
        Box::new(match $settings.resume {
            Some(path) => options.resume(&$device, $subject, path)?,
            None => options.start(&$device, $subject)?,
        })
    }};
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
            let nerf = if settings.neus { NerfTrainer::options().neus() } else { NerfTrainer::options() };
            let run: Box<dyn Run> = match subject {
                Subject::Scene(scene) => start!(nerf, NerfConfig, settings, device, &scene.0),
                Subject::Mesh(mesh) => start!(SdfTrainer::options(), SdfConfig, settings, device, &mesh.0),
                Subject::Image(image) => start!(FitOptions::new(), FitConfig, settings, device, &*image.0),
                Subject::Volume(volume) => start!(FitOptions::new(), FitConfig, settings, device, &*volume.0),
            };
            Ok(Self(Mutex::new(Some(run))))
        })
    }

    /// Trains for some 25 ms, and gives the progress as a dict.
    fn advance<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        plain(py, &py.detach(|| self.run().as_mut().ok_or_else(ended)?.advance())?)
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
