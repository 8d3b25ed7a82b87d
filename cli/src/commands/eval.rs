//! `hashfield eval`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use hashfield::fit::{self, Fit, Signal};
use hashfield::nerf::{Evaluation, Nerf};
use hashfield::sdf::Sdf;
use hashfield::{Error, FloatPicture, Frame, Result, Scene};
use serde_json::json;

use crate::args::{DeviceArgs, InputArgs};
use crate::console::{self, Meter};
use crate::report::Report;
use crate::surfaces;
use crate::task::Task;

const EXAMPLES: &str = "\
Examples:
  hashfield eval lego.safetensors lego/
  hashfield eval fox.safetensors fox/ --downscale 4 --json
  hashfield eval statue.safetensors statue.obj
  hashfield eval photo.safetensors photo.png

Views are rendered on black, with one ray through each pixel's centre, and their scores are averaged. \
They are those that training held out, unless --holdout chooses others.";

/// What stands in the JSON for the PSNR of an exact match.
const EXACT_PSNR: f64 = 999.0;

/// How long a GPU renders before its frames are timed.
const WARM_UP: Duration = Duration::from_millis(500);

/// Score a model against held-out views, or against all of a mesh, an image or a volume
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Eval {
    /// A model that `hashfield train` wrote, or a snapshot of instant-ngp's
    model: PathBuf,
    /// The posed photos, the mesh, the image or the volume
    input: PathBuf,
    /// Fit the poses of the views to the model first, as suits one that was trained with --refine poses
    #[arg(long)]
    align: bool,
    #[command(flatten)]
    reading: InputArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Eval {
    pub fn run(&self) -> Result<Report> {
        match (Task::of_model(&self.model)?, self.reading.task(&self.input)?) {
            (model, input) if model.input() != input.input() => Err(Error::file(
                &self.model,
                format!("this is a model of {}, but {} holds {}", model.input(), self.input.display(), input.input()),
            )),
            (Task::Nerf | Task::Neus, _) => self.nerf(),
            (_, input) if self.align => {
                Err(Error::file(&self.input, format!("--align is for posed photos, and this is {}", input.input())))
            }
            (Task::Sdf, _) => self.sdf(),
            (task @ Task::Image, _) => self.fit(task, &FloatPicture::open(&self.input)?),
            (task @ Task::Volume, _) => self.fit(task, &self.reading.volume(&self.input)?),
        }
    }

    fn fit<S: Signal>(&self, task: Task, truth: &S) -> Result<Report> {
        let device = self.device.open()?;
        let evaluation = Fit::load(&device, &self.model)?.evaluate(truth).map_err(|error| match error {
            Error::Invalid(cause) => Error::file(&self.input, cause),
            error => error,
        })?;
        let mut report = Report::on(&device);
        add_fit(report.set("task", task), evaluation);
        Ok(report)
    }

    fn sdf(&self) -> Result<Report> {
        let (reference, device) = (surfaces::open(&self.input)?, self.device.open()?);
        let (model, mut report) = (Sdf::load(&device, &self.model)?, Report::on(&device));
        surfaces::add_scores(report.set("task", Task::Sdf), &model, &reference)?;
        Ok(report)
    }

    fn nerf(&self) -> Result<Report> {
        let scene = self.reading.scene.open_and_warn(&self.input)?;
        let device = self.device.open()?;
        let model = Nerf::load(&device, &self.model)?;
        let restored = match model.split() {
            _ if self.reading.scene.has_holdout() => None,
            Some(split) => Some(split.restore(&scene)),
            None if scene.report().states_split => None,
            None => {
                log::warn!(
                    "the model does not say which views it was trained on; give the --holdout that training had"
                );
                None
            }
        };
        let mut frames = restored.as_ref().map(Scene::test).filter(|test| !test.is_empty()).unwrap_or(scene.test());
        if frames.is_empty() {
            frames = scene.train();
            if model.split().is_none() {
                log::warn!("no view is held out, so these are the scores of the training views");
            }
        }
        let mut report = Report::on(&device);
        add_aligned_views(report.set("task", Task::of_nerf(&model)), &model, frames, self.align)?;
        Ok(report)
    }
}

/// The scores of some named views. There is at least one.
pub struct Views(Vec<(String, Evaluation)>);

impl Views {
    pub fn mean(&self, score: impl Fn(&Evaluation) -> f64) -> f64 {
        self.0.iter().map(|(_, view)| score(view)).sum::<f64>() / self.0.len() as f64
    }
}

pub fn views(model: &Nerf, frames: &[Frame]) -> Result<Views> {
    let mut meter = Meter::new("evaluating");
    let score = |(done, frame): (usize, &Frame)| {
        meter.count(done, frames.len());
        Ok((frame.name().to_owned(), model.evaluate(std::slice::from_ref(frame))?))
    };
    let mut views = Views(frames.iter().enumerate().map(score).collect::<Result<_>>()?);
    // Scoring leaves a GPU idle between views, so it lowers its clocks. The frames are timed again without a pause.
    if model.device().info().is_gpu {
        warm_up(model, frames)?;
        for ((_, view), frame) in views.0.iter_mut().zip(frames) {
            view.ms_per_frame = 1e3 * model.time_frame(frame.camera())?.as_secs_f64();
        }
    }
    Ok(views)
}

fn warm_up(model: &Nerf, frames: &[Frame]) -> Result<()> {
    let start = Instant::now();
    let mut turns = frames.iter().cycle().take_while(|_| start.elapsed() < WARM_UP);
    turns.try_for_each(|frame| model.time_frame(frame.camera()).map(drop))
}

/// Adds the scores of `frames`, whose poses are first fitted to the model if they are to `align`.
pub fn add_aligned_views(report: &mut Report, model: &Nerf, frames: &[Frame], align: bool) -> Result<()> {
    let trained = model.split().map(|split| frames.iter().filter(|it| split.is_trained(it) == Some(true)).count());
    if let Some(trained @ 1..) = trained {
        log::warn!("the model was trained on {trained} of these {} views, which flatters its scores", frames.len());
    }
    report.set("trained_views", trained);
    let aligned = align.then(|| {
        console::status("aligning the views");
        model.align(frames)
    });
    add_views(report.set("aligned", align), &views(model, aligned.transpose()?.as_deref().unwrap_or(frames))?);
    Ok(())
}

pub fn add_views(report: &mut Report, views: &Views) {
    let (psnr, ssim) = (views.mean(|view| view.psnr), views.mean(|view| view.ssim));
    let milliseconds = views.mean(|view| view.ms_per_frame);
    let each = views.0.iter().map(|(name, view)| json!({ "name": name, "psnr": view.psnr, "ssim": view.ssim }));
    report.fact("views", views.0.len()).set("per_view", each.collect::<Vec<_>>());
    add_scores(report, psnr, Some(ssim), milliseconds);
}

pub fn add_fit(report: &mut Report, evaluation: fit::Evaluation) {
    add_scores(report.set("views", 1), evaluation.psnr, evaluation.ssim, evaluation.ms_per_frame);
}

fn add_scores(report: &mut Report, psnr: f64, ssim: Option<f64>, milliseconds: f64) {
    // JSON has no infinity, and null would read as a failure.
    report.set("psnr", if psnr == f64::INFINITY { EXACT_PSNR } else { psnr });
    report.set("ssim", ssim).line("PSNR", format_args!("{psnr:.2} dB"));
    if let Some(ssim) = ssim {
        report.line("SSIM", format_args!("{ssim:.4}"));
    }
    report.set("ms_per_frame", milliseconds).line("frame", format_args!("{milliseconds:.2} ms"));
}
