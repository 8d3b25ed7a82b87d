//! `hashfield train`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use hashfield::fit::{Fit, FitConfig, FitOptions, Signal};
use hashfield::nerf::{NerfConfig, NerfTrainer};
use hashfield::sdf::{SdfConfig, SdfTrainer};
use hashfield::{Device, Error, FloatPicture, Result};

use super::eval;
use crate::args::{self, BudgetArgs, DeviceArgs, InputArgs};
use crate::config::{self, Overrides};
use crate::report::{Report, describe, mebibytes};
use crate::task::Task;
use crate::training::{self, SAVE_INTERVAL, Saving, Trainer};
use crate::{console, files, interrupt, surfaces};

const EXAMPLES: &str = "\
Examples:
  hashfield train lego/ -o lego.safetensors --seconds 15 --eval
  hashfield train fox/transforms.json -o fox.safetensors --downscale 4 --backend cpu
  hashfield train lego/ -o lego.safetensors --resume lego.safetensors --steps 5000
  hashfield train lego/ --task neus -o surface.safetensors
  hashfield train statue.obj -o statue.safetensors --seconds 5 --eval
  hashfield train photo.png -o photo.safetensors --steps 1000
  hashfield train scan.raw --dims 256x256x128 --dtype u16 -o scan.safetensors

Without --steps or --seconds, training takes a minute. Ctrl-C stops it and saves the model.";

/// Train a radiance field or a surface on posed photos, or fit a field to a mesh, a point cloud, an image or a volume
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Train {
    /// Posed photos (a folder or its pose file), a mesh or point cloud (.obj, .ply, .stl), an image (.png, .jpg, .exr) or a volume (.vol, .npy, .raw)
    input: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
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
    /// Decides the initial parameters and the samples that are drawn
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<u32>,
    /// Go on from this model: for --steps or --seconds more, or else to the end of an interrupted run
    #[arg(long, value_name = "MODEL")]
    resume: Option<PathBuf>,
    /// Also save after each S seconds of training; 0 saves only at the end
    #[arg(long, value_name = "S", value_parser = args::seconds, default_value_t = SAVE_INTERVAL)]
    save_every: f64,
    /// Afterwards, evaluate the model as `hashfield eval` does
    #[arg(long)]
    eval: bool,
    /// Afterwards, time each launch on the device
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    reading: InputArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

/// Applies the options that the builders of all tasks have.
macro_rules! configured {
    ($train:expr, $options:expr) => {{
        let mut options = $options;
        if let Some(budget) = $train.budget.get() {
            options = options.budget(budget);
        }
        if let Some(batch) = $train.batch {
            options = options.batch(batch);
        }
        if let Some(seed) = $train.seed {
            options = options.seed(seed);
        }
        options
    }};
}

impl Train {
    pub fn run(&self) -> Result<Report> {
        let start = Instant::now();
        files::check_model_path(&self.output)?;
        let implied = self.reading.task(&self.input)?;
        match self.task.unwrap_or(implied) {
            task if task.input() != implied.input() => Err(Error::file(
                &self.input,
                format!("--task {} needs {}, and this is {}", task.name(), task.input(), implied.input()),
            )),
            Task::Nerf | Task::Neus => self.nerf(start),
            Task::Sdf => self.sdf(start),
            Task::Image => self.fit(Task::Image, &FloatPicture::open(&self.input)?, start),
            Task::Volume => self.fit(Task::Volume, &self.reading.volume(&self.input)?, start),
        }
    }

    fn fit<S: Signal>(&self, task: Task, signal: &S, start: Instant) -> Result<Report> {
        let config = self.overrides.read(self.config.as_deref(), FitConfig::from_document)?;
        config::warn(self.config.as_deref(), config.warnings());
        let device = self.device.open()?;
        console::status(format_args!("fitting {} on {}", task.input(), describe(&device)));
        let options = configured!(self, FitOptions::new().config(config));
        let mut trainer = match &self.resume {
            Some(model) => options.resume(&device, signal, model)?,
            None => options.start(&device, signal)?,
        };
        let parameters = trainer.field().spec().parameters()?;
        let mut report = self.train(&mut trainer, task, parameters, &device, start)?;
        if self.profile && !interrupt::is_requested() {
            report.profile(&[("step", &trainer.profile()?)]);
        }
        drop(trainer);
        if self.eval && !interrupt::is_requested() {
            eval::add_fit(&mut report, Fit::load(&device, &self.output)?.evaluate(signal)?);
        }
        Ok(report)
    }

    fn sdf(&self, start: Instant) -> Result<Report> {
        let config = self.overrides.read(self.config.as_deref(), SdfConfig::from_document)?;
        config::warn(self.config.as_deref(), config.warnings());
        let (mesh, device) = (surfaces::open(&self.input)?, self.device.open()?);
        console::status(format_args!("fitting a signed distance on {}", describe(&device)));
        let options = configured!(self, SdfTrainer::options().config(config));
        let mut trainer = match &self.resume {
            Some(model) => options.resume(&device, &mesh, model)?,
            None => options.start(&device, &mesh)?,
        };
        let parameters = trainer.model().summary()?.parameters;
        let mut report = self.train(&mut trainer, Task::Sdf, parameters, &device, start)?;
        if self.eval && !interrupt::is_requested() {
            surfaces::add_scores(&mut report, trainer.model(), &mesh)?;
        }
        if self.profile && !interrupt::is_requested() {
            report.profile(&[("step", &trainer.profile()?)]);
        }
        Ok(report)
    }

    fn nerf(&self, start: Instant) -> Result<Report> {
        let config = self.overrides.read(self.config.as_deref(), NerfConfig::from_document)?;
        config::warn(self.config.as_deref(), config.warnings());
        let scene = self.reading.scene.open_and_warn(&self.input)?;
        let Some(first) = scene.train().first() else {
            let cause = "all its frames are test views or held out; see --holdout";
            return Err(Error::file(&self.input, cause));
        };
        if self.eval && scene.test().is_empty() {
            return Err(Error::file(&self.input, "--eval needs held-out views, and --holdout 0 leaves none"));
        }
        let device = self.device.open()?;
        console::status(format_args!(
            "training on {} views, with {} held out, on {}",
            scene.train().len(),
            scene.test().len(),
            describe(&device)
        ));
        let options = configured!(self, NerfTrainer::options().config(config));
        let options = if self.task == Some(Task::Neus) { options.neus() } else { options };
        let mut trainer = match &self.resume {
            Some(model) => options.resume(&device, &scene, model)?,
            None => options.start(&device, &scene)?,
        };
        let parameters = trainer.model().summary()?.parameters;
        let task = Task::of_nerf(trainer.model());
        if self.task.is_some_and(|asked| asked != task) {
            return Err(Error::invalid("--task is nerf, but the config or the resumed model is a neus"));
        }
        let mut report = self.train(&mut trainer, task, parameters, &device, start)?;
        if self.eval && !interrupt::is_requested() {
            eval::add_views(&mut report, &eval::views(trainer.model(), scene.test())?);
        }
        if self.profile && !interrupt::is_requested() {
            let profile = trainer.profile(scene.test().first().unwrap_or(first).camera())?;
            let progress = profile.progress;
            report.line(
                "last step",
                format_args!("{} rays, {} samples of {} marched", progress.rays, progress.samples, progress.marched),
            );
            report.profile(&[("step", &profile.step), ("occupancy", &profile.occupancy), ("frame", &profile.frame)]);
        }
        Ok(report)
    }

    fn train(
        &self,
        trainer: &mut impl Trainer,
        task: Task,
        parameters: usize,
        device: &Device,
        start: Instant,
    ) -> Result<Report> {
        let mut report = Report::on(device);
        report.set("task", task).parameters(parameters);
        let saving = Saving { path: &self.output, interval: self.save_every };
        training::run_and_report(trainer, start, saving, &mut report)?;
        let bytes = device.counters().bytes;
        report.set("device_bytes", bytes).line("memory", format_args!("{:.0} MiB on the device", mebibytes(bytes)));
        Ok(report)
    }
}
