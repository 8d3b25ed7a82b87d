//! `hashfield eval`.

use std::path::PathBuf;

use clap::Args;
use hashfield::nerf::{Evaluation, Nerf};
use hashfield::{Frame, Result};
use serde_json::json;

use crate::args::{DeviceArgs, SceneArgs};
use crate::console::Meter;
use crate::report::Report;

const EXAMPLES: &str = "\
Examples:
  hashfield eval lego.safetensors lego/
  hashfield eval fox.safetensors fox/ --downscale 4 --json

Views are rendered on black, with one ray through each pixel's centre, and their scores are averaged.
Give the --holdout that training had, or some of the views will be ones that the model has seen.";

/// Score a model against held-out views
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Eval {
    /// A model that `hashfield train` wrote
    model: PathBuf,
    /// The posed photos
    input: PathBuf,
    #[command(flatten)]
    scene: SceneArgs,
    #[command(flatten)]
    device: DeviceArgs,
}

impl Eval {
    pub fn run(&self) -> Result<Report> {
        self.nerf()
    }

    fn nerf(&self) -> Result<Report> {
        let scene = self.scene.open_and_warn(&self.input)?;
        let device = self.device.open()?;
        let model = Nerf::load(&device, &self.model)?;
        let mut frames = scene.test();
        if frames.is_empty() {
            log::warn!("no view is held out, so these are the scores of the training views");
            frames = scene.train();
        }
        let mut report = Report::on(&device);
        add_views(report.set("task", "nerf"), &views(&model, frames)?);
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
    frames.iter().enumerate().map(score).collect::<Result<_>>().map(Views)
}

pub fn add_views(report: &mut Report, views: &Views) {
    let (psnr, ssim) = (views.mean(|view| view.psnr), views.mean(|view| view.ssim));
    let milliseconds = views.mean(|view| view.ms_per_frame);
    let each = views
        .0
        .iter()
        .map(|(name, view)| json!({ "name": name, "psnr": view.psnr, "ssim": view.ssim }));
    report.fact("views", views.0.len()).set("per_view", each.collect::<Vec<_>>());
    report.set("psnr", psnr).line("PSNR", format_args!("{psnr:.2} dB"));
    report.set("ssim", ssim).line("SSIM", format_args!("{ssim:.4}"));
    report.set("ms_per_frame", milliseconds).line("frame", format_args!("{milliseconds:.2} ms"));
}
