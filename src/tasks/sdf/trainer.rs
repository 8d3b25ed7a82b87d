//! Training: a step draws its samples on the device, and learns from them in one kernel.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use hashfield_core::kernel::{Real, Tape};
use hashfield_core::model::Set;
use hashfield_core::op::{Count, Op};
use hashfield_core::optimize::{Stage, State, Training};
use hashfield_core::{Program, Result};
use serde::{Deserialize, Serialize};

use super::file::RUN;
use super::samples::{self, SAMPLE_WORDS, Sample};
use super::{Budget, Sdf, SdfOptions};
use crate::data::mesh::Solid;
use crate::tasks::levels::ramp_levels;
use crate::tasks::pacer::{Pacer, Progress};
use crate::triple::{dot, length};

/// The slope of the default loss at the surface, which the gradient's terms are weighed against.
const SURFACE_SLOPE: f32 = 100.0;
/// Beyond this, an error of the gradient costs only in proportion. At creases and across holes it cannot vanish.
const SMALL_ERROR: f32 = 0.2;

/// What a checkpoint holds of a run, besides the optimizer.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Run {
    /// Counted from the model's first step.
    pub horizon: Budget,
    pub is_finished: bool,
    pub is_gpu: bool,
    pub seed: u32,
}

/// Trains an [`Sdf`].
pub struct SdfTrainer {
    model: Sdf,
    training: Training,
    step: Program,
    run: Run,
    pacer: Pacer,
}

impl SdfTrainer {
    /// The options, from which a trainer starts or resumes.
    pub fn options() -> SdfOptions {
        SdfOptions::default()
    }

    /// Trains until the budget is spent or `report`, which is called many times a second, breaks. It can be called
    /// again after that. Waits for the device.
    ///
    /// # Errors
    /// [`Error::Diverged`](crate::Error::Diverged) if gradients stay non-finite.
    pub fn run(&mut self, mut report: impl FnMut(&Progress) -> ControlFlow<()>) -> Result<Progress> {
        loop {
            let progress = self.advance()?;
            if report(&progress).is_break() || progress.finished {
                return self.progress();
            }
        }
    }

    /// Queues some 25 ms of the budget's steps, at least one, and waits for those of the call before, so that the device
    /// always has work. Does nothing once [`Progress::finished`] is true.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn advance(&mut self) -> Result<Progress> {
        let steps = self.pacer.slice();
        (0..steps).try_for_each(|_| self.step())?;
        match steps > 0 && self.run.is_gpu {
            true => self.pacer.overlap(self.training.status()?),
            false => self.progress(),
        }
    }

    /// Queues one step, even past the budget. Never waits for it. The clock runs from here until a call that does.
    pub fn step(&mut self) -> Result<()> {
        self.begin_step()?;
        self.step.run()
    }

    /// Waits for the queued steps, and says how they went.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn progress(&mut self) -> Result<Progress> {
        let progress = self.pacer.wait(self.training.status()?);
        self.model.spent = self.pacer.spent();
        progress
    }

    /// The model as the queued steps leave it.
    pub fn model(&self) -> &Sdf {
        &self.model
    }

    /// Ends training, and frees the samples and the optimizer's state.
    pub fn into_model(self) -> Sdf {
        self.model
    }

    /// Saves the model with all that [resuming](SdfOptions::resume) needs. The file is replaced atomically. Waits for
    /// the device.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if it cannot be written.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.model.parameters.device().finish()?;
        self.pacer.settle();
        self.model.spent = self.pacer.spent();
        let mut checkpoint = self.model.begin_checkpoint()?;
        checkpoint.set(RUN, &Run { is_finished: self.pacer.is_finished(), ..self.run })?;
        self.training.save(&self.model.parameters, &mut checkpoint)?;
        checkpoint.write(path)
    }

    /// Runs a step, and gives each launch's name and time. Waits for the device.
    pub fn profile(&mut self) -> Result<Vec<(String, Duration)>> {
        self.begin_step()?;
        let launches = self.step.profile()?;
        self.progress()?;
        Ok(launches.into_iter().map(|launch| (launch.label, launch.time)).collect())
    }

    /// Compiles the step and waits for the set-up, so that none of it counts as training.
    pub(super) fn new(mut model: Sdf, mut training: Training, solid: &Solid, run: Run) -> Result<Self> {
        let settings = model.recipe.settings;
        ramp_levels(&mut model.parameters, settings.level_ramp, 0.0)?;
        training.set_row_weight(1.0 / settings.batch as f32)?;
        let device = model.parameters.device();
        let samples = device.zeros("the batch's samples", (settings.batch * SAMPLE_WORDS).into())?;
        let views = [&[("samples", &samples)][..], &model.parameters.views(Set::Training), &training.views()].concat();
        let pass = [
            samples::draw(device, solid, &settings, run.seed, &views)?,
            Op::rows(&learn(&model).finish("sdf_learn")?, Count::fixed(settings.batch), &views)?,
        ];
        let step = device.prepare(&[&pass, training.ops()].concat())?;
        let mut this = Self { pacer: Pacer::new(run.horizon, model.spent), model, training, step, run };
        this.progress().map(|_| this)
    }

    /// Counts a step that is about to be queued, and follows the schedule.
    fn begin_step(&mut self) -> Result<()> {
        self.model.bvh.take();
        let (due, settings) = (self.pacer.queue(), &self.model.recipe.settings);
        self.model.spent = self.pacer.spent();
        let Some(fraction) = due else { return Ok(()) };
        ramp_levels(&mut self.model.parameters, settings.level_ramp, fraction)?;
        self.training.set_rate_multiplier(settings.rate_at(fraction))
    }
}

/// Per sample: the loss, and its gradient.
fn learn(model: &Sdf) -> Tape {
    fn robust(squared_error: Real<'_>) -> Real<'_> {
        (squared_error + SMALL_ERROR * SMALL_ERROR).sqrt() - SMALL_ERROR
    }
    let (tape, settings) = (Tape::new(), &model.recipe.settings);
    let truth = Sample::of_row(&tape);
    let (distance, slope) = model.distance_and_slope(&tape, truth.position);
    let mut loss = model.recipe.loss.trace(&[distance], &[truth.distance], None)[0];

    let (excess, miss) = (length(slope) - 1.0, [0, 1, 2].map(|i| slope[i] - truth.gradient[i]));
    for (weight, squared_error) in [(settings.eikonal, excess * excess), (settings.alignment, dot(miss, miss))] {
        // Without either term, the step is of first order.
        if weight > 0.0 {
            loss = loss + robust(squared_error) * (weight * SURFACE_SLOPE / settings.finest_resolution as f32);
        }
    }
    State::on(&tape).check(&[(Stage::Outputs, &[distance]), (Stage::Loss, &[loss])]);
    State::on(&tape).minimize(loss);
    tape
}
