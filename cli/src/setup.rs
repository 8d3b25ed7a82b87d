//! From the command line to a trainer of any task.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use hashfield::fit::{FitConfig, FitOptions, FitTrainer, Signal};
use hashfield::nerf::{NerfConfig, NerfTrainer, Split};
use hashfield::sdf::{SdfConfig, SdfTrainer};
use hashfield::train::Peers;
use hashfield::{Device, Error, Material, Mesh, Result, Scene, Series};

use crate::args::{self, BudgetArgs, DeviceArgs, InputArgs};
use crate::config::{self, Overrides};
use crate::console;
use crate::outputs::Outputs;
use crate::refining::Refined;
use crate::report::describe;
use crate::task::Task;

#[derive(Args)]
pub struct Setup {
    /// What to train. Photos give nerf, for views, or neus, for a mesh [default: by the input]
    #[arg(long)]
    task: Option<Task>,
    #[command(flatten)]
    budget: BudgetArgs,
    /// Sections to use instead of the defaults, in the format of tiny-cuda-nn or instant-ngp
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
    /// The samples in a step, such as 65536 or 2^16 [default: to suit the device]
    #[arg(long, value_name = "N", value_parser = args::batch, allow_negative_numbers = true)]
    batch: Option<u32>,
    /// Choose the model that fills a compact file of this size, such as 200kB or 2MB, and write that file
    #[arg(long, value_name = "BYTES", value_parser = args::bytes, allow_negative_numbers = true)]
    pub size: Option<u64>,
    /// Decides the initial parameters and the samples that are drawn
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<u32>,
    /// Give the same model to the bit in every run on this device, interrupted or not. Slower; needs --steps
    #[arg(long, conflicts_with = "seconds")]
    deterministic: bool,
    /// The most device memory to take for the model, its training and its data, in GiB [default: all]
    #[arg(long, value_name = "GIB", value_parser = args::gibibytes, allow_negative_numbers = true)]
    memory: Option<u64>,
    /// Go on from this model: for --steps or --seconds more, or else to the end of an interrupted run
    #[arg(long, value_name = "MODEL")]
    resume: Option<PathBuf>,
    /// Let --resume take the model of another subject as its starting point
    #[arg(long, requires = "resume")]
    warm_start: bool,
    /// Learn these about each training photo, along with the scene
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    refine: Vec<Refined>,
    #[command(flatten)]
    pub reading: InputArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[arg(skip)]
    pub peers: Option<Arc<dyn Peers>>,
}

/// Applies the options that the builders of all tasks have.
macro_rules! configured {
    ($setup:expr, $options:expr) => {{
        let mut options = $options;
        if let Some(budget) = $setup.budget.get() {
            options = options.budget(budget);
        }
        if let Some(batch) = $setup.batch {
            options = options.batch(batch);
        }
        if let Some(seed) = $setup.seed {
            options = options.seed(seed);
        }
        if let Some(bytes) = $setup.size {
            options = options.size(bytes);
        }
        if let Some(peers) = &$setup.peers {
            options = options.peers(peers.clone());
        }
        if $setup.warm_start {
            options = options.warm_start();
        }
        options
    }};
}

impl Setup {
    /// The task for an input.
    pub fn task(&self, input: &Path) -> Result<Task> {
        let implied = self.reading.task(input)?;
        match self.task.unwrap_or(implied) {
            task if task.input() != implied.input() => Err(Error::file(
                input,
                format!("--task {} needs {}, and this is {}", task.name(), task.input(), implied.input()),
            )),
            _ if implied != Task::Nerf && !self.refine.is_empty() => {
                Err(Error::file(input, format!("--refine is for posed photos, and this is {}", implied.input())))
            }
            task => Ok(task),
        }
    }

    /// The first option that was given and means nothing without training.
    #[cfg(feature = "viewer")]
    pub fn given(&self) -> Option<&'static str> {
        args::first_given([
            ("--task", self.task.is_some()),
            ("a budget", self.budget.get().is_some()),
            ("a config", self.config.is_some() || !self.overrides.assignments.is_empty()),
            ("--batch", self.batch.is_some()),
            ("--seed", self.seed.is_some()),
            ("--deterministic", self.deterministic),
            ("--memory", self.memory.is_some()),
            ("--resume", self.resume.is_some()),
            ("--refine", !self.refine.is_empty()),
        ])
        .or(self.reading.scene.given())
    }

    fn open_device(&self) -> Result<Device> {
        if self.deterministic && self.budget.get().is_none() && self.resume.is_none() {
            return Err(Error::invalid("--deterministic needs --steps: a minute holds another number in each run"));
        }
        let device = self.device.open()?;
        let device = if self.deterministic { device.deterministic() } else { device };
        Ok(self.memory.into_iter().fold(device, Device::with_memory_limit))
    }

    pub fn fit<S: Signal>(&self, task: Task, signal: &S) -> Result<(Device, FitTrainer<S>)> {
        let config = self.overrides.read(self.config.as_deref(), FitConfig::from_document)?;
        config::warn(self.config.as_deref(), config.warnings());
        let device = self.open_device()?;
        console::status(format_args!("fitting {} on {}", task.input(), describe(&device)));
        let options = configured!(self, FitOptions::new().config(config));
        let trainer = match &self.resume {
            Some(model) => options.resume(&device, signal, model)?,
            None => options.start(&device, signal)?,
        };
        Ok((device, trainer))
    }

    pub fn material(&self, input: &Path, outputs: &Outputs) -> Result<Material> {
        outputs.training_on(Material::files_of(input)?);
        Material::open(input)
    }

    pub fn series(&self, input: &Path, outputs: &Outputs) -> Result<Series> {
        outputs.training_on(Series::files_of(input)?);
        Series::open(input)
    }

    pub fn sdf(&self, mesh: &Mesh) -> Result<(Device, SdfTrainer)> {
        let config = self.overrides.read(self.config.as_deref(), SdfConfig::from_document)?;
        config::warn(self.config.as_deref(), config.warnings());
        let device = self.open_device()?;
        console::status(format_args!("fitting a signed distance on {}", describe(&device)));
        let options = configured!(self, SdfTrainer::options().config(config));
        let trainer = match &self.resume {
            Some(model) => options.resume(&device, mesh, model)?,
            None => options.start(&device, mesh)?,
        };
        Ok((device, trainer))
    }

    /// The outputs of a run on `input`.
    pub fn outputs(&self, input: &Path) -> Outputs {
        let outputs = Outputs::default();
        outputs.training_on([input]);
        outputs.reading(&self.config);
        outputs
    }

    /// The model that the run goes on with. That of a warm start stays a model in its own right.
    pub fn continued(&self) -> Option<&Path> {
        self.resume.as_deref().filter(|_| !self.warm_start)
    }

    /// Opens a scene, which must have a frame to train on. A run that goes on holds out what it did before.
    pub fn scene(&self, input: &Path, outputs: &Outputs) -> Result<Scene> {
        let scene = self.reading.scene.open_and_warn(input)?;
        outputs.training_on(scene.files());
        let model = self.continued().filter(|_| !self.reading.scene.has_holdout());
        let scene = model.map_or(Ok(None), Split::read)?.map(|split| split.restore(&scene)).unwrap_or(scene);
        if scene.train().is_empty() {
            return Err(Error::file(input, "all its frames are test views or held out; see --holdout"));
        }
        Ok(scene)
    }

    pub fn nerf(&self, scene: &Scene) -> Result<(Device, NerfTrainer)> {
        let config = self.overrides.read(self.config.as_deref(), NerfConfig::from_document)?;
        config::warn(self.config.as_deref(), config.warnings());
        let device = self.open_device()?;
        console::status(format_args!(
            "training on {} views, with {} held out, on {}",
            scene.train().len(),
            scene.test().len(),
            describe(&device)
        ));
        let options = configured!(self, NerfTrainer::options().config(config));
        let options = self.refine.iter().fold(options, |options, &what| options.refine(what.into()));
        let options = if self.task == Some(Task::Neus) { options.neus() } else { options };
        let trainer = match &self.resume {
            Some(model) => options.resume(&device, scene, model)?,
            None => options.start(&device, scene)?,
        };
        if self.task.is_some_and(|asked| asked != Task::of_nerf(trainer.model())) {
            return Err(Error::invalid("--task is nerf, but the config or the resumed model is a neus"));
        }
        Ok((device, trainer))
    }
}
