//! `hashfield train`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use hashfield::export::Compact;
use hashfield::fit::{Fit, Signal};
use hashfield::nerf::Nerf;
use hashfield::sdf::Sdf;
use hashfield::train::Peers;
use hashfield::{Device, Error, FloatPicture, Result};

use super::eval;
use crate::outputs::{Kind, Outputs};
use crate::refining::PoseArgs;
use crate::report::{Report, mebibytes};
use crate::resuming::{self, Origin, Scores};
use crate::setup::Setup;
use crate::task::Task;
use crate::training::{self, SAVE_INTERVAL, Saving, Trainer};
use crate::{args, interrupt, surfaces};

const EXAMPLES: &str = "\
Examples:
  hashfield train lego/ -o lego.safetensors --seconds 15 --eval
  hashfield train fox/transforms.json -o fox.safetensors --downscale 4 --backend cpu
  hashfield train lego/ -o lego.safetensors --resume lego.safetensors --steps 5000
  hashfield train phone/ -o phone.safetensors --refine poses,exposure --save-poses refined.json
  hashfield train lego/ --task neus -o surface.safetensors
  hashfield train statue.obj -o statue.safetensors --seconds 5 --eval
  hashfield train photo.png -o photo.safetensors --steps 1000
  hashfield train brick/material.json -o brick.safetensors --size 400kB
  hashfield train scan.raw --dims 256x256x128 --dtype u16 -o scan.safetensors

Without --steps or --seconds, training takes a minute. Ctrl-C, SIGTERM or SIGHUP stops it and saves the model. \
An earlier model of the same name is kept as MODEL.~1~.";

/// Train a radiance field or a surface on posed photos, or fit a field to a mesh, a point cloud, an image or a volume
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Train {
    /// Posed photos (a folder or its pose file), a mesh or point cloud (.obj, .ply, .stl, .glb, .gltf, .xyz), an image (.png, .jpg, .tif, .webp, .exr), a volume (.nrrd, .nii, .tif, .vol, .npy, .raw) or a material.json
    input: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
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
    setup: Setup,
    #[command(flatten)]
    poses: PoseArgs,
}

/// What all tasks share.
struct Run {
    start: Instant,
    outputs: Outputs,
}

impl Train {
    pub fn run(&self) -> Result<Report> {
        let run = Run { start: Instant::now(), outputs: self.setup.outputs(&self.input) };
        run.outputs.check(&self.output, Kind::Model)?;
        let task = self.setup.task(&self.input)?;
        self.poses.check(task, &self.input)?;
        let mut report = match task {
            Task::Nerf | Task::Neus => self.nerf(&run),
            Task::Sdf => self.sdf(&run),
            Task::Image => self.fit(Task::Image, &FloatPicture::open(&self.input)?, &run),
            Task::Volume => self.fit(Task::Volume, &self.setup.reading.volume(&self.input)?, &run),
            Task::Series => self.fit(task, &self.setup.series(&self.input, &run.outputs)?, &run),
            Task::Material => self.fit(task, &self.setup.material(&self.input, &run.outputs)?, &run),
        }?;
        run.outputs.report(&mut report);
        Ok(report)
    }

    /// The same as one of `peers`.
    pub fn among(mut self, peers: Arc<dyn Peers>) -> Result<Self> {
        if self.profile {
            return Err(Error::invalid("--profile times one process, and cannot be used on several ranks"));
        }
        self.setup.peers = Some(peers);
        Ok(self)
    }

    /// Takes the steps of the first of its peers, and writes nothing.
    pub fn follow(&self) -> Result<()> {
        let (Self { setup, input, .. }, outputs) = (self, Outputs::default());
        match setup.task(input)? {
            Task::Nerf | Task::Neus => training::follow(&mut setup.nerf(&setup.scene(input, &outputs)?)?.1),
            Task::Sdf => training::follow(&mut setup.sdf(&surfaces::open(input)?)?.1),
            task @ Task::Image => training::follow(&mut setup.fit(task, &FloatPicture::open(input)?)?.1),
            task @ Task::Volume => training::follow(&mut setup.fit(task, &setup.reading.volume(input)?)?.1),
            task @ Task::Series => training::follow(&mut setup.fit(task, &setup.series(input, &outputs)?)?.1),
            task @ Task::Material => training::follow(&mut setup.fit(task, &setup.material(input, &outputs)?)?.1),
        }
    }

    fn fit<S: Signal>(&self, task: Task, signal: &S, run: &Run) -> Result<Report> {
        let (device, mut trainer) = self.setup.fit(task, signal)?;
        let parameters = trainer.field().spec().parameters()?;
        let score = |model: &Path| Ok(vec![Fit::load(&device, model)?.evaluate(signal)?.psnr]);
        let mut report = self.train(&mut trainer, task, parameters, &device, run, score)?;
        if self.profile && !interrupt::is_requested() {
            report.profile(&[("step", &trainer.profile()?)]);
        }
        drop(trainer);
        if self.eval && !interrupt::is_requested() {
            eval::add_fit(&mut report, Fit::load(&device, &self.output)?.evaluate(signal)?);
        }
        Ok(report)
    }

    fn sdf(&self, run: &Run) -> Result<Report> {
        let mesh = surfaces::open(&self.input)?;
        let (device, mut trainer) = self.setup.sdf(&mesh)?;
        let parameters = trainer.model().summary()?.parameters;
        let score = |model: &Path| resuming::score_sdf(&device, model, &mesh);
        let mut report = self.train(&mut trainer, Task::Sdf, parameters, &device, run, score)?;
        if self.eval && !interrupt::is_requested() {
            let decoded = self.setup.size.map(|_| Sdf::load(&device, &self.output)).transpose()?;
            surfaces::add_scores(&mut report, decoded.as_ref().unwrap_or(trainer.model()), &mesh)?;
        }
        if self.profile && !interrupt::is_requested() {
            report.profile(&[("step", &trainer.profile()?)]);
        }
        Ok(report)
    }

    fn nerf(&self, run: &Run) -> Result<Report> {
        let scene = self.setup.scene(&self.input, &run.outputs)?;
        self.poses.check_output(&run.outputs)?;
        if self.eval && scene.test().is_empty() {
            return Err(Error::file(&self.input, "--eval needs held-out views, and there are none; see --holdout"));
        }
        let (device, mut trainer) = self.setup.nerf(&scene)?;
        let (summary, task) = (trainer.model().summary()?, Task::of_nerf(trainer.model()));
        self.poses.check_model(&summary)?;
        let score = |model: &Path| resuming::score_nerf(&device, model, scene.train());
        let mut report = self.train(&mut trainer, task, summary.parameters, &device, run, score)?;
        self.poses.report(trainer.model(), &scene, &run.outputs, &mut report)?;
        if !interrupt::is_requested() {
            trainer.model().check(&scene)?.iter().for_each(|fault| log::warn!("{fault}"));
        }
        if self.eval && !interrupt::is_requested() {
            let decoded = self.setup.size.map(|_| Nerf::load(&device, &self.output)).transpose()?;
            eval::add_aligned_views(
                &mut report,
                decoded.as_ref().unwrap_or(trainer.model()),
                scene.test(),
                self.poses.align,
            )?;
        }
        if self.profile && !interrupt::is_requested() {
            let profile = trainer.profile(scene.test().first().unwrap_or(&scene.train()[0]).camera())?;
            let progress = profile.progress;
            report.line(
                "last step",
                format_args!("{} rays, {} samples of {} marched", progress.rays, progress.samples, progress.marched),
            );
            report.profile(&[("step", &profile.step), ("occupancy", &profile.occupancy), ("frame", &profile.frame)]);
        }
        Ok(report)
    }

    /// Replaces the saved model by its compact file, if that has at `most` so many bytes.
    fn compact(&self, most: u64, outputs: &Outputs) -> Result<()> {
        outputs.write(&self.output, Kind::Model, |path| {
            Compact::open(&self.output)?.save(path)?;
            match path.metadata().map_err(|cause| Error::file(path, cause))?.len() {
                bytes if bytes <= most => Ok(()),
                bytes => Err(Error::file(
                    path,
                    format!("the model is saved whole, as its compact file has {bytes} bytes, not {most}"),
                )),
            }
        })
    }

    /// Trains and saves. `score` gives the quality of a model file on the input.
    fn train(
        &self,
        trainer: &mut impl Trainer,
        task: Task,
        parameters: usize,
        device: &Device,
        Run { start, outputs }: &Run,
        score: impl Fn(&Path) -> Result<Scores>,
    ) -> Result<Report> {
        let mut report = Report::on(device);
        report.set("task", task).parameters(parameters);
        let saving = Saving { outputs, path: &self.output, interval: self.save_every };
        let origin = self.setup.continued().and_then(Origin::of);
        let trained = training::run_and_report(trainer, *start, saving, &mut report);
        let bytes = device.counters().bytes;
        // A run that fails may have been saved on its way down.
        let settled = origin.map_or(Ok(()), |origin| origin.settle(outputs, !interrupt::is_requested(), score));
        trained.and(settled)?;
        if let Some(most) = self.setup.size.filter(|_| !interrupt::is_requested()) {
            self.compact(most, outputs)?;
            report.file_size(&self.output)?;
        }
        report.set("device_bytes", bytes).line("memory", format_args!("{:.0} MiB on the device", mebibytes(bytes)));
        Ok(report)
    }
}
