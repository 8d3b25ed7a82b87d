//! The options that refine the photos' poses and colours, and the report on what they found.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use hashfield::nerf::{Nerf, Refine, Summary};
use hashfield::{Error, Result, Scene};

use crate::outputs::{Kind, Outputs};
use crate::report::Report;
use crate::task::Task;
use crate::{args, files};

#[derive(Args)]
#[command(next_help_heading = "Refined poses")]
pub struct PoseArgs {
    /// Afterwards, write the scene with its refined cameras to this file, as a transforms.json in the input's frame
    #[arg(long, value_name = "FILE")]
    save_poses: Option<PathBuf>,
    /// For --eval, fit the poses of the held-out views to the model first
    #[arg(long, requires = "eval")]
    pub align: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Refined {
    /// A small turn and shift of its camera
    #[value(alias = "pose")]
    Poses,
    /// The focal length, centre, lens and rolling shutter of the camera that took it
    Intrinsics,
    /// Its brightness
    Exposure,
    /// An affine map of its colours, for white balance, tint and haze
    Appearance,
}

impl From<Refined> for Refine {
    fn from(what: Refined) -> Self {
        match what {
            Refined::Poses => Self::Poses,
            Refined::Intrinsics => Self::Intrinsics,
            Refined::Exposure => Self::Exposure,
            Refined::Appearance => Self::Appearance,
        }
    }
}

impl PoseArgs {
    /// Refuses what would fail only after training on `input`.
    pub fn check(&self, task: Task, input: &Path) -> Result<()> {
        let given = [("--save-poses", self.save_poses.is_some()), ("--align", self.align)];
        if let Some(option) = args::first_given(given).filter(|_| !matches!(task, Task::Nerf | Task::Neus)) {
            return Err(Error::file(input, format!("{option} is for posed photos, and this is {}", task.input())));
        }
        let Some(path) = &self.save_poses else { return Ok(()) };
        if files::extension(path) != "json" || path.is_dir() {
            return Err(Error::file(path, "--save-poses needs the name of a .json file"));
        }
        Scene::check_poses_path(path).map_err(|cause| Error::invalid(format!("--save-poses {cause}")))
    }

    /// Refuses a `--save-poses` that may not be written.
    pub fn check_output(&self, outputs: &Outputs) -> Result<()> {
        let Some(path) = &self.save_poses else { return Ok(()) };
        outputs.check(path, Kind::Poses)?;
        files::prepare_folder(files::folder_of(path))
    }

    /// Refuses `--save-poses` for a model that has none to save.
    pub fn check_model(&self, summary: &Summary) -> Result<()> {
        match self.save_poses.is_some()
            && ["poses", "intrinsics"].iter().all(|key| summary.config["refine"][key] != true)
        {
            true => Err(Error::invalid(
                "--save-poses needs --refine poses or intrinsics, or a resumed model that was refined",
            )),
            false => Ok(()),
        }
    }

    pub fn report(&self, model: &Nerf, scene: &Scene, outputs: &Outputs, report: &mut Report) -> Result<()> {
        let summary = model.summary()?;
        add_summary(report, &summary);
        if let Some(path) = &self.save_poses {
            outputs.write(path, Kind::Poses, |path| model.refined_scene(scene)?.save_poses(path, &[]))?;
            report.path("poses", path);
        }
        Ok(())
    }
}

/// A line on the corrections, if there are any.
pub fn add_summary(report: &mut Report, Summary { refined, config, .. }: &Summary) {
    let kinds = Refined::value_variants().iter().map(|&what| args::name(what));
    let kinds: Vec<_> = kinds.filter(|kind| config["refine"][kind] == true).collect();
    if !refined.is_empty() {
        let kinds = if kinds.is_empty() { "earlier corrections".to_owned() } else { kinds.join(", ") };
        report.line("refined", format_args!("{kinds} of {} photos", refined.len()));
    }
    let focal = refined.first().map(|view| view.camera.focal).filter(|_| config["refine"]["intrinsics"] == true);
    if let Some(focal @ [x, y]) = focal.filter(|focal| refined.iter().all(|view| view.camera.focal == *focal)) {
        report.set("focal", focal).line("focal", format_args!("{x:.1} and {y:.1} pixels"));
    }
}
