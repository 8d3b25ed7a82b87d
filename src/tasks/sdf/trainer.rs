//! Training: a step draws its samples on the device, and learns from them in one kernel.

use serde::{Deserialize, Serialize};

use super::samples::{self, Sample};
use super::{Sdf, SdfOptions};
use crate::data::mesh::Solid;
use crate::graph::{Launch, Program, Thread};
use crate::model::Training;
use crate::rays::{dot, length};
use crate::tasks::levels::ramp_levels;
use crate::train::{Moment, RUN, Spent, Task, TrainLoop, own_seed};
use crate::{Checkpoint, Graph, Real, Result, Stage};

/// The slope of the default loss at the surface, which the gradient's terms are weighed against.
const SURFACE_SLOPE: f32 = 100.0;
/// Beyond this, an error of the gradient costs only in proportion. At creases and across holes it cannot vanish.
const SMALL_ERROR: f32 = 0.2;

/// What a checkpoint holds of a run, besides the optimizer and the plan.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Run {
    pub is_gpu: bool,
    pub seed: u32,
}

/// Trains an [`Sdf`].
pub type SdfTrainer = TrainLoop<SdfTask>;

/// What an [`SdfTrainer`] trains.
pub struct SdfTask {
    model: Sdf,
    training: Training,
    step: Program,
    run: Run,
}

impl SdfTrainer {
    /// The options, from which a trainer starts or resumes.
    pub fn options() -> SdfOptions {
        SdfOptions::default()
    }

    /// The model as the queued steps leave it.
    pub fn model(&self) -> &Sdf {
        &self.task().model
    }

    /// Ends training, and frees the samples and the optimizer's state.
    pub fn into_model(self) -> Sdf {
        self.into_task().model
    }

    /// As [`profile_step`](Self::profile_step).
    pub fn profile(&mut self) -> Result<Vec<Launch>> {
        self.profile_step()
    }
}

impl SdfTask {
    pub(super) fn new(mut model: Sdf, training: Training, solid: &Solid, run: Run, rank: u32) -> Result<Self> {
        let settings = model.recipe.settings;
        ramp_levels(&mut model.parameters, settings.level_ramp, 0.0)?;
        training.set_loss_weight(1.0 / settings.batch as f32)?;
        let graph = Graph::training(&training);
        let batch = samples::draw(&graph, solid, &settings, own_seed(run.seed, rank))?;
        graph.for_each("sdf_learn", &batch, |thread| add_loss(&model, thread, Sample::of(thread.row(&batch))))?;
        graph.backward(&[], &[])?;
        graph.apply()?;
        Ok(Self { step: graph.compile()?, model, training, run })
    }
}

impl Task for SdfTask {
    type Metrics = ();

    fn training(&self) -> &Training {
        &self.training
    }

    fn step(&self) -> &Program {
        &self.step
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = self.model.begin_checkpoint()?;
        checkpoint.set(RUN, &self.run)?;
        self.training.save(&self.model.parameters, &mut checkpoint).map(|()| checkpoint)
    }

    fn before_step(&mut self, moment: Moment) -> Result<()> {
        self.model.bvh.take();
        let (Some(fraction), settings) = (moment.fraction, self.model.recipe.settings) else { return Ok(()) };
        ramp_levels(&mut self.model.parameters, settings.level_ramp, fraction)?;
        self.training.set_learning_rate_factor(settings.rate_at(fraction))
    }

    fn set_spent(&mut self, spent: Spent) {
        self.model.spent = spent;
    }
}

fn add_loss<'t>(model: &Sdf, thread: Thread<'t>, truth: Sample<'t>) {
    fn robust(squared_error: Real<'_>) -> Real<'_> {
        (squared_error + SMALL_ERROR * SMALL_ERROR).sqrt() - SMALL_ERROR
    }
    let settings = &model.recipe.settings;
    let (distance, slope) = model.distance_and_slope(truth.position);
    let mut loss = model.recipe.loss.trace(&[distance], &[truth.distance], None)[0];

    let (excess, miss) = (length(slope) - 1.0, [0, 1, 2].map(|i| slope[i] - truth.gradient[i]));
    for (weight, squared_error) in [(settings.eikonal, excess * excess), (settings.alignment, dot(miss, miss))] {
        // Without either term, the step is of first order.
        if weight > 0.0 {
            loss = loss + robust(squared_error) * (weight * SURFACE_SLOPE / settings.finest_resolution as f32);
        }
    }
    thread.check_finite(&[(Stage::Outputs, &[distance]), (Stage::Loss, &[loss])]);
    thread.add_loss(loss);
}
