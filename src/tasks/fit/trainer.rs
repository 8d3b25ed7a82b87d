//! A step of fitting, and its schedule.

use serde::{Deserialize, Serialize};

use super::raster::Values;
use super::samples::{Draws, MAX_PART, Samples};
use super::{Account, Fit, Signal};
use crate::graph::{Launch, Program};
use crate::model::Training;
use crate::spec::Wrapper;
use crate::train::{Moment, RUN, Spent, Task, TrainLoop};
use crate::{Checkpoint, Field, Graph, Result, Stage, Trainer, block_on};

/// The rate falls in a straight line over this last share of the budget, to this share of itself.
const ANNEALED: f32 = 0.5;
const FINAL_RATE: f32 = 0.01;

/// What a checkpoint holds of a run, besides the optimizer and the plan.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Run {
    pub seed: u32,
    /// Unless it is the device's default.
    pub batch: Option<u32>,
}

/// Trains a [`Fit`] on random samples, which the device draws. Made by [`FitOptions`](super::FitOptions).
///
/// The learning rate falls over the second half of the budget, unless the optimizer has a decay of its own.
pub type FitTrainer<S> = TrainLoop<FitTask<S>>;

/// What a [`FitTrainer`] trains.
pub struct FitTask<S: Signal> {
    trainer: Trainer,
    account: Account<S>,
    step: Program,
    run: Run,
    /// The factor of the rate that the device has.
    rate: Option<f32>,
}

impl<S: Signal> FitTrainer<S> {
    /// The [field](Fit::field) as the queued steps leave it.
    pub fn field(&self) -> &Field {
        self.task().trainer.field()
    }

    /// As [`Fit::colors`], after the queued steps.
    ///
    /// # Errors
    /// If `positions` is not whole rows.
    pub fn colors(&self, positions: &[f32]) -> Result<Vec<[f32; 4]>> {
        block_on(self.colors_async(positions))
    }

    /// As [`colors`](Self::colors), without blocking.
    pub async fn colors_async(&self, positions: &[f32]) -> Result<Vec<[f32; 4]>> {
        self.task().account.colors(self.field(), positions).await
    }

    /// As [`Fit::to_checkpoint`], after the queued steps.
    pub async fn model_checkpoint(&self) -> Result<Checkpoint> {
        self.task().account.checkpoint(self.field()).await
    }

    /// Ends training, and frees the signal and the optimizer's state.
    pub fn into_model(self) -> Fit<S> {
        let FitTask { trainer, account, .. } = self.into_task();
        Fit { field: trainer.into_field(), account }
    }

    /// As [`profile_step`](Self::profile_step).
    pub fn profile(&mut self) -> Result<Vec<Launch>> {
        self.profile_step()
    }
}

impl<S: Signal> FitTask<S> {
    pub(super) fn new(
        trainer: Trainer,
        account: Account<S>,
        signal: (S::Size, &Values),
        draws: Draws,
        run: Run,
    ) -> Result<Self> {
        let graph = Graph::training(trainer.training());
        let Samples { positions, targets } = Samples::draw(&graph, &account.domain, signal, draws, MAX_PART)?;
        graph.for_each("train", &positions, |thread| {
            let (outputs, targets) =
                (trainer.field().at(&thread.row(&positions).values()), thread.row(&targets).values());
            let losses = account.config.loss.trace(&outputs, &targets, None);
            let loss = losses.into_iter().fold(thread.real(0.0), |sum, loss| sum + loss) * (1.0 / outputs.len() as f32);
            thread.check_finite(&[(Stage::Targets, &targets), (Stage::Outputs, &outputs), (Stage::Loss, &[loss])]);
            thread.add_loss(loss);
        })?;
        graph.backward(&[], &[])?;
        graph.apply()?;
        trainer.training().set_loss_weight(1.0 / draws.rows as f32)?;
        Ok(Self { step: graph.compile()?, trainer, account, run, rate: None })
    }
}

impl<S: Signal> Task for FitTask<S> {
    type Metrics = ();

    fn training(&self) -> &Training {
        self.trainer.training()
    }

    fn step(&self) -> &Program {
        &self.step
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = self.account.begin_checkpoint()?;
        checkpoint.set(RUN, &self.run)?;
        self.trainer.save_into(&mut checkpoint).map(|()| checkpoint)
    }

    fn before_step(&mut self, moment: Moment) -> Result<()> {
        let Some(fraction) = moment.fraction else { return Ok(()) };
        let decays = self.account.config.optimizer.wrappers.iter().any(|wrapper| matches!(wrapper, Wrapper::Decay(_)));
        let rate = if decays { 1.0 } else { ((1.0 - fraction) / ANNEALED).clamp(FINAL_RATE, 1.0) };
        if self.rate.replace(rate) == Some(rate) { Ok(()) } else { self.trainer.set_learning_rate_factor(rate) }
    }

    fn set_spent(&mut self, spent: Spent) {
        self.account.spent = spent;
    }
}
