//! `--resume M -o M`: the run replaces the model that it began with only if it has done that no harm.
//!
//! The first save keeps the earlier model, as over any other. At the end both are scored on the run's data. Training's
//! own loss would not do, since the config can change what it measures.

use std::path::Path;

use file_id::{FileId, get_file_id};
use hashfield::Checkpoint;
use hashfield::nerf::Nerf;
use hashfield::sdf::Sdf;
use hashfield::{Device, Error, Frame, Mesh, Result};

use crate::outputs::Outputs;

/// A model that loses less than this, in dB, supersedes the earlier one.
const HARMLESS: f64 = 1.0;

/// One that has twice the error is much worse, unless it is still within [`RUINOUS`] of a score that is [`AMPLE`].
const RUINOUS: f64 = 6.0;
const AMPLE: f64 = 50.0;

/// A radiance field is scored on so many training views, shrunk to about this side.
const VIEWS: usize = 3;
const VIEW_SIDE: u32 = 384;

/// A surface is scored on so many points.
const POINTS: u32 = 1 << 16;

/// Measures of a model's quality, in dB. Each must hold up.
pub type Scores = Vec<f64>;

/// The file that a run goes on from, under whatever name it has by the end.
pub struct Origin(FileId);

impl Origin {
    pub fn of(model: &Path) -> Option<Self> {
        get_file_id(model).ok().map(Self)
    }

    /// If the run was saved over it, decides which of the two keeps the name, and whether the other is still needed.
    /// `score` gives a model file's quality.
    ///
    /// # Errors
    /// If the run `has_ended` much worse than it began. One that is interrupted may be at a high learning rate, and must
    /// be able to go on.
    pub fn settle(self, outputs: &Outputs, has_ended: bool, score: impl Fn(&Path) -> Result<Scores>) -> Result<()> {
        let is_origin = |copy: &Path| get_file_id(copy).is_ok_and(|id| id == self.0);
        let Some(kept) = outputs.kept().into_iter().find(|kept| is_origin(&kept.copy)) else { return Ok(()) };
        let pairs: Vec<_> = match score(&kept.copy).and_then(|before| Ok(before.into_iter().zip(score(&kept.output)?)))
        {
            Ok(pairs) => pairs.collect(),
            Err(error) => {
                log::info!("the earlier model stays, as the two cannot be compared: {error}");
                return Ok(());
            }
        };
        let is_ruined = |(before, after): &&(f64, f64)| after.is_nan() || *after < before.min(AMPLE) - RUINOUS;
        if let Some((before, after)) = pairs.iter().find(is_ruined).filter(|_| has_ended) {
            let cause = format!(
                "the run made the model much worse, {after:.1} dB where it had {before:.1}, so the file is as it was. \
                 What the run gave is in {}",
                outputs.restore(&kept)?.display()
            );
            return Err(Error::file(&kept.output, cause));
        }
        if pairs.iter().all(|&(before, after)| after >= before - HARMLESS) && knows_its_subject(&kept.copy) {
            outputs.discard(&kept);
        }
        Ok(())
    }
}

/// A model of the first release does not, so a better score may be that on another subject.
fn knows_its_subject(model: &Path) -> bool {
    Checkpoint::read(model).is_ok_and(|checkpoint| checkpoint.has_tensor("thumbnail"))
}

/// The PSNR on a few of the training `frames`, each from where the model has it.
pub fn score_nerf(device: &Device, model: &Path, frames: &[Frame]) -> Result<Scores> {
    let model = Nerf::load(device, model)?;
    let refined = model.summary()?.refined;
    let score = |frame: &Frame| {
        let own = refined.iter().find(|view| view.name == frame.name());
        let camera = frame.camera().with_pose(own.map_or(frame.camera().pose, |view| view.camera.pose));
        let factor = (camera.size[0].min(camera.size[1]) / VIEW_SIDE).max(1);
        let small = Frame::new(frame.name(), camera.downscaled(factor)?, frame.load()?.downscaled(factor)?)?;
        Ok(model.evaluate(&[small])?.psnr)
    };
    let scores = frames.iter().step_by(frames.len().div_ceil(VIEWS)).map(score).collect::<Result<Vec<_>>>()?;
    Ok(vec![scores.iter().sum::<f64>() / scores.len() as f64])
}

/// The Chamfer distance to `mesh` and, if that has a sure inside, the share of the volume that is wrong. A field of noise has
/// a surface near every point, so the first alone is lenient.
pub fn score_sdf(device: &Device, model: &Path, mesh: &Mesh) -> Result<Scores> {
    let found = Sdf::load(device, model)?.evaluate_on(mesh, POINTS)?;
    let errors = [found.chamfer].into_iter().chain(mesh.is_closed().then_some(1.0 - found.iou));
    Ok(errors.map(|error| -20.0 * error.log10()).collect())
}
