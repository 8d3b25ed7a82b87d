//! `hashfield eval`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use hashfield::export::Sheet;
use hashfield::fit::{self, Fit, Signal};
use hashfield::nerf::{Evaluation, Nerf};
use hashfield::sdf::Sdf;
use hashfield::{Error, FloatPicture, Frame, Material, Result, Scene, Series};
use serde_json::json;

use crate::args::{DeviceArgs, InputArgs};
use crate::console::{self, Meter};
use crate::files;
use crate::outputs::{Kind, Outputs};
use crate::report::Report;
use crate::surfaces;
use crate::task::Task;

const EXAMPLES: &str = "\
Examples:
  hashfield eval lego.safetensors lego/
  hashfield eval fox.safetensors fox/ --downscale 4 --sheet worst.png --json
  hashfield eval statue.safetensors statue.obj
  hashfield eval photo.safetensors photo.png

Views are rendered on black, and their scores are averaged. \
They are those that training held out, unless --holdout chooses others.";

/// What stands in the JSON for the PSNR of an exact match.
const EXACT_PSNR: f64 = 999.0;

/// A sheet shows at most so many views.
const SHEET_VIEWS: usize = 16;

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
    /// Also write a PNG of the truth, the rendering and the error, with the worst view first
    #[arg(long, value_name = "FILE")]
    sheet: Option<PathBuf>,
    #[command(flatten)]
    reading: InputArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Eval {
    pub fn run(&self) -> Result<Report> {
        if let Some(sheet) = self.sheet.as_ref().filter(|sheet| files::extension(sheet) != "png") {
            return Err(Error::file(sheet, "a sheet's name must end in .png"));
        }
        match (Task::of_model(&self.model)?, self.reading.task(&self.input)?) {
            (model, input) if model.input() != input.input() => Err(Error::file(
                &self.model,
                format!("this is a model of {}, but {} holds {}", model.input(), self.input.display(), input.input()),
            )),
            (Task::Nerf | Task::Neus, _) => self.nerf(),
            (_, input) if self.align => {
                Err(Error::file(&self.input, format!("--align is for posed photos, and this is {}", input.input())))
            }
            (Task::Image, _) => self.image(),
            (_, input) if self.sheet.is_some() => Err(Error::file(
                &self.input,
                format!("--sheet is for photos and images, and this is {}", input.input()),
            )),
            (Task::Sdf, _) => self.sdf(),
            (task @ Task::Series, _) => Ok(self.fit(task, &Series::open(&self.input)?)?.1),
            (task @ Task::Material, _) => Ok(self.fit(task, &Material::open(&self.input)?)?.1),
            (task @ Task::Volume, _) => Ok(self.fit(task, &self.reading.volume(&self.input)?)?.1),
        }
    }

    fn image(&self) -> Result<Report> {
        let (outputs, truth) = (self.outputs(&[])?, FloatPicture::open(&self.input)?);
        let (model, mut report) = self.fit(Task::Image, &truth)?;
        self.write_sheet(&outputs, &mut report, |sheet| sheet.add(&truth, &model.render(truth.size())?))?;
        Ok(report)
    }

    /// Fails now if the sheet would be refused. `files` are read besides the model and the input.
    fn outputs(&self, files: &[PathBuf]) -> Result<Outputs> {
        let outputs = Outputs::default();
        outputs.reading(files.iter().chain([&self.model, &self.input]));
        self.sheet.iter().try_for_each(|sheet| outputs.check(sheet, Kind::Result)).map(|()| outputs)
    }

    /// Has `fill` add the rows, if a sheet is wanted.
    fn write_sheet(
        &self,
        outputs: &Outputs,
        report: &mut Report,
        fill: impl FnOnce(&mut Sheet) -> Result<()>,
    ) -> Result<()> {
        let (Some(path), mut sheet) = (&self.sheet, Sheet::new()) else { return Ok(()) };
        fill(&mut sheet)?;
        files::prepare_folder(files::folder_of(path))?;
        outputs.write(path, Kind::Result, |path| sheet.picture()?.save(path))?;
        outputs.report(report.path("sheet", path));
        Ok(())
    }

    fn fit<S: Signal>(&self, task: Task, truth: &S) -> Result<(Fit<S>, Report)> {
        let device = self.device.open()?;
        let model = Fit::load(&device, &self.model)?;
        let evaluation = model.evaluate(truth).map_err(|error| match error {
            Error::Invalid(cause) => Error::file(&self.input, cause),
            error => error,
        })?;
        let mut report = Report::on(&device);
        add_fit(report.set("task", task), evaluation);
        Ok((model, report))
    }

    fn sdf(&self) -> Result<Report> {
        let (reference, device) = (surfaces::open(&self.input)?, self.device.open()?);
        let (model, mut report) = (Sdf::load(&device, &self.model)?, Report::on(&device));
        surfaces::add_scores(report.set("task", Task::Sdf), &model, &reference)?;
        Ok(report)
    }

    fn nerf(&self) -> Result<Report> {
        let scene = self.reading.scene.open_and_warn(&self.input)?;
        let (outputs, device) = (self.outputs(scene.files())?, self.device.open()?);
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
        let Views(mut views) =
            add_aligned_views(report.set("task", Task::of_nerf(&model)), &model, frames, self.align)?;
        views.sort_by(|a, b| a.1.psnr.total_cmp(&b.1.psnr));
        let worst = || views.iter().take(SHEET_VIEWS).map(|(frame, _)| frame);
        if self.sheet.is_some() {
            report.set("sheet_views", worst().map(Frame::name).collect::<Vec<_>>());
        }
        self.write_sheet(&outputs, &mut report, |sheet| {
            let frames = model.refined(&worst().cloned().collect::<Vec<_>>())?;
            frames.iter().try_for_each(|frame| sheet.add_photo(&frame.load()?, &model.render(frame.camera())?.color))
        })?;
        Ok(report)
    }
}

/// The scores of some views. There is at least one.
pub struct Views(Vec<(Frame, Evaluation)>);

impl Views {
    pub fn mean(&self, score: impl Fn(&Evaluation) -> f64) -> f64 {
        self.0.iter().map(|(_, view)| score(view)).sum::<f64>() / self.0.len() as f64
    }
}

pub fn views(model: &Nerf, frames: &[Frame]) -> Result<Views> {
    let mut meter = Meter::new("evaluating");
    let score = |(done, frame): (usize, &Frame)| {
        meter.count(done, frames.len());
        Ok((frame.clone(), model.evaluate(std::slice::from_ref(frame))?))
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
pub fn add_aligned_views(report: &mut Report, model: &Nerf, frames: &[Frame], align: bool) -> Result<Views> {
    let trained = model.split().map(|split| frames.iter().filter(|it| split.is_trained(it) == Some(true)).count());
    if let Some(trained @ 1..) = trained {
        log::warn!("the model was trained on {trained} of these {} views, which flatters its scores", frames.len());
    }
    report.set("trained_views", trained);
    let aligned = align.then(|| {
        console::status("aligning the views");
        model.align(frames)
    });
    let views = views(model, aligned.transpose()?.as_deref().unwrap_or(frames))?;
    add_views(report.set("aligned", align), &views);
    Ok(views)
}

pub fn add_views(report: &mut Report, views: &Views) {
    let (psnr, ssim) = (views.mean(|view| view.psnr), views.mean(|view| view.ssim));
    let milliseconds = views.mean(|view| view.ms_per_frame);
    let each = views.0.iter().map(|(frame, view)| {
        let mut scores = json!({ "name": frame.name(), "psnr": view.psnr, "ssim": view.ssim });
        view.depth_error.into_iter().for_each(|error| scores["depth_error"] = error.into());
        scores
    });
    report.fact("views", views.0.len()).set("per_view", each.collect::<Vec<_>>());
    add_scores(report, psnr, Some(ssim), milliseconds);
    let errors: Vec<_> = views.0.iter().filter_map(|(_, view)| view.depth_error).collect();
    if let Some(error) = errors.iter().map(|error| error / errors.len() as f64).reduce(|a, b| a + b) {
        report.set("depth_error", error).line("depth", format_args!("a median error of {error:.4}"));
    }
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
