//! Finding where photos stand relative to a finished model.

use std::ops::ControlFlow;

use crate::{Error, Result, block_on};

use super::defaults::Situation;
use super::options::fresh_training;
use super::settings::Settings;
use super::trainer::Run;
use super::views::Views;
use super::{Budget, Nerf, NerfTask, NerfTrainer, photos, refine};
use crate::train::{Plan, Spent};
use crate::{FieldSpec, Frame};

const STEPS: u64 = 250;

/// A larger batch than this would draw small pictures' pixels several times in a step.
const SAMPLES_PER_PIXEL: u64 = 8;

/// The most frames that share a step's rays.
const GROUP: usize = 32;

impl Nerf {
    /// The `frames` with the poses, near their own, from which the model looks most like their pictures. They have the
    /// [refined](Self::refined) intrinsics, and their depth maps are fitted too. The model does not change. Waits for
    /// the device, about as long as 250 steps of training take for each 32 frames.
    ///
    /// Held-out views are no better placed than the training views were, so align them to [evaluate](Self::evaluate) a
    /// model whose poses were [refined](super::NerfOptions::refine). A frame that looks away from the box is left as
    /// is.
    ///
    /// # Errors
    /// If a picture cannot be loaded, or the device has no room to train a copy of the model.
    pub fn align(&self, frames: &[Frame]) -> Result<Vec<Frame>> {
        let mut frames = self.refined(frames)?;
        let mut seeing: Vec<_> = frames.iter_mut().filter(|frame| self.bounds.is_seen_by(frame.camera())).collect();
        for group in seeing.chunks_mut(GROUP) {
            let mut trainer = self.frozen(group.iter().map(|frame| Frame::clone(frame)).collect())?;
            trainer.run(|_| ControlFlow::Continue(())).map_err(|error| match error {
                Error::Diverged(cause) => Error::invalid(format!("the views cannot be aligned: {cause}")),
                error => error,
            })?;
            for (frame, view) in group.iter_mut().zip(trainer.model().learnt()?.views(&self.bounds)) {
                **frame = frame.clone().with_pose(view.camera.pose)?.with_cameras(view.camera, view.depth_camera);
            }
        }
        Ok(frames)
    }

    /// A trainer for a copy of the model, which learns nothing but the poses of `frames`.
    fn frozen(&self, frames: Vec<Frame>) -> Result<NerfTrainer> {
        let (device, horizon) = (self.device(), Budget::Steps(STEPS));
        let mut copy = Self::from_checkpoint(device, block_on(self.to_checkpoint())?)?;
        let views = Views::new(frames, &self.bounds);
        let batch = Situation::new(device.info(), &self.bounds, &views, horizon).settings().batch;
        let pixels: u64 = views.cameras.iter().map(|camera| photos::runs(camera, 1)).sum();
        let batch = (SAMPLES_PER_PIXEL * pixels).clamp((*Settings::BATCHES.start()).into(), batch.into()) as u32;
        let (settings, usual) = (copy.recipe.settings, refine::Settings::default());
        copy.recipe.settings = Settings {
            batch: batch.min(settings.batch),
            first_batch: 1.0,
            rate: 0.0,
            spread: 0.0,
            depth_prior: 0.0,
            sparsity: 0.0,
            distortion: 0.0,
            occupancy_interval: u32::MAX,
            ..settings
        };
        copy.recipe.refine = refine::Settings {
            poses: true,
            exposure: self.corrections.is_some(),
            anchor: false,
            level_ramp: 0.0,
            ..usual
        };
        copy.recipe.neus.iter_mut().for_each(|neus| (neus.eikonal, neus.points, neus.level_ramp) = (0.0, 0.0, 0.0));
        (copy.spent, copy.corrections) = (Spent::default(), None);
        let (training, run) = (fresh_training(&mut copy)?, Run::new(&copy, FieldSpec::DEFAULT_SEED, None));
        NerfTrainer::new(
            NerfTask::new(copy, training, views, Vec::new(), run, horizon)?,
            Plan::new(Spent::default(), horizon)?,
        )
    }
}
