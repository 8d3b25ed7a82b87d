//! Training a field.

use std::path::Path;
use std::sync::Arc;

use super::programs::{Job, Template};
use super::{Batch, FIELD, Field, Objective, Sample, batch};
use crate::checkpoint::Checkpoint;
use crate::config::FieldConfig;
use crate::graph::{Array, Graph, Launch, Program, Thread};
use crate::kernel::{poison, poisoned};
use crate::optimize::state::cell;
use crate::optimize::{Stage, Status, Training};
use crate::spec::{Loss, Optimizer};
use crate::{Device, Readback, Result, invalid};

/// In a checkpoint, the key of the loss, if it is a built-in one.
const LOSS: &str = "loss";

/// A field with the objective and the optimizer that train it.
///
/// A step is one fused kernel for forward pass, loss and backward pass, and then the optimizer. It never waits for the
/// device. If its loss or gradient is not finite, it changes nothing and is counted in the [`Status`].
///
/// ```
/// use hashfield::spec::{Adam, GridSpec, Loss, Network};
/// use hashfield::{Array, Backend, Field, FieldSpec, Trainer};
///
/// let device = Backend::Cpu.open()?;
/// let field = Field::new(&device, &FieldSpec::new(1, GridSpec::hash().levels(4)).network(Network::new(16, 1), 1))?;
/// let mut trainer = Trainer::new(field, Loss::L2, Adam::new(1e-2))?;
/// let (points, values) = (Array::new(&device, 1, &[0.2, 0.8])?, Array::new(&device, 1, &[1.0, -1.0])?);
/// for _ in 0..200 {
///     trainer.step(&points, &values)?;
/// }
/// assert!(trainer.status()?.loss < 1e-3);
/// # Ok::<(), hashfield::Error>(())
/// ```
pub struct Trainer {
    field: Field,
    objective: Objective,
    training: Training,
}

impl Trainer {
    /// Starts training `field`, with zero gradients and moments. `objective` is a [`Loss`] or an [`Objective`], and
    /// `optimizer` an [`Optimizer`] or a bare rule such as [`Adam`](crate::spec::Adam).
    ///
    /// # Errors
    /// [`Error::Config`](crate::Error::Config) if the loss or the optimizer does not suit the field.
    pub fn new(mut field: Field, objective: impl Into<Objective>, optimizer: impl Into<Optimizer>) -> Result<Self> {
        let training = Training::new(&mut field.model, optimizer)?;
        Self::assemble(field, objective.into(), training)
    }

    /// A new field with the loss and the optimizer of `config`.
    pub fn from_config(device: &Device, config: &FieldConfig) -> Result<Self> {
        Self::new(Field::new(device, &config.spec()?)?, config.loss, &config.optimizer)
    }

    /// Takes up the run that [`save`](Self::save) wrote, on any device.
    ///
    /// # Errors
    /// Those of [`Field::load`]; and if the file has no optimizer state, or its objective was a closure.
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_checkpoint(device, &Checkpoint::read(path)?, None)
    }

    /// As [`load`](Self::load), with the objective given again: a closure cannot be saved.
    pub fn load_with(device: &Device, path: impl AsRef<Path>, objective: impl Into<Objective>) -> Result<Self> {
        Self::from_checkpoint(device, &Checkpoint::read(path)?, Some(objective.into()))
    }

    /// As [`Field::save`], with the optimizer's state. Gradients that have not been applied are left out.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut checkpoint = Checkpoint::new(FIELD);
        self.save_into(&mut checkpoint)?;
        checkpoint.write(path)
    }

    /// The field as it is now.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// Ends training, and frees the optimizer's moments.
    pub fn into_field(mut self) -> Field {
        self.field.forget_programs();
        self.field
    }

    /// One step on `inputs` and `targets`. Gradients that were accumulated before it count too. A batch without rows
    /// does nothing. One that turns out to have no [live](Array::counted) rows counts as a step that changes nothing.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if an array has the wrong shape or is on another device.
    pub fn step(&mut self, inputs: &Array, targets: &Array) -> Result<()> {
        self.step_on(Batch::new(inputs).targets(targets))
    }

    /// As [`step`](Self::step), for any [`Batch`].
    pub fn step_on(&mut self, batch: Batch) -> Result<()> {
        self.fit(&self.objective.clone(), batch, true, Program::run_with)
    }

    /// Adds the gradient of `objective`'s mean over `batch` to those that the next step or [`apply`](Self::apply) uses.
    pub fn accumulate(&mut self, objective: &Objective, batch: Batch) -> Result<()> {
        self.fit(objective, batch, false, Program::run_with)
    }

    /// One optimizer step on the gradients from [`accumulate`](Self::accumulate) and [`Field::backward`], which it
    /// clears.
    pub fn apply(&mut self) -> Result<()> {
        self.field.template(Job::EndStep, [], || Graph::training(&self.training), |graph, []| graph.apply())?.run(&[])
    }

    /// The optimizer at work, for steps of your own: in a [`Graph::training`] of it, [`Field::at`] gets gradients.
    pub fn training(&self) -> &Training {
        &self.training
    }

    /// The steps taken, the last loss and the learning rate. Waits for the device.
    ///
    /// # Errors
    /// [`Error::Diverged`](crate::Error::Diverged) if each of the last 50 steps was skipped.
    pub fn status(&self) -> Result<Status> {
        self.read_status()?.wait()
    }

    /// As [`status`](Self::status), without waiting.
    pub fn read_status(&self) -> Result<Readback<Status>> {
        self.training.status()
    }

    /// Multiplies the optimizer's learning rate from the next step on, for a schedule of your own.
    pub fn set_learning_rate_factor(&mut self, factor: f32) -> Result<()> {
        self.training.set_learning_rate_factor(factor)
    }

    /// See [`Field::set_active_levels`].
    pub fn set_active_levels(&mut self, count: Option<f32>) -> Result<()> {
        self.field.set_active_levels(count)
    }

    /// Sets what [`Sample::knob`] gives for `index`, which is below 8.
    pub fn set_knob(&mut self, index: usize, value: f32) -> Result<()> {
        self.training.set_knob(index, value)
    }

    /// As [`load`](Self::load) or, with an `objective`, as [`load_with`](Self::load_with), from a checkpoint that may
    /// hold more than the field.
    pub fn from_checkpoint(device: &Device, checkpoint: &Checkpoint, objective: Option<Objective>) -> Result<Self> {
        let mut field = Field::from_checkpoint(device, checkpoint)?;
        let training = Training::load(&mut field.model, checkpoint)?;
        let objective = objective.or(checkpoint.get::<Option<Loss>>(LOSS)?.map(Objective::from));
        let missing = || checkpoint.error("its objective was a closure, which Trainer::load_with must be given again");
        Self::assemble(field, objective.ok_or_else(missing)?, training)
    }

    /// As [`save`](Self::save), into such a checkpoint.
    pub fn save_into(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.set(FIELD, &self.field.spec)?;
        checkpoint.set(LOSS, &self.objective.as_loss())?;
        self.training.save(&self.field.model, checkpoint)
    }

    /// Compiles the step for `batch`, and does not take it.
    pub fn prepare(&mut self, batch: Batch) -> Result<()> {
        self.fit(&self.objective.clone(), batch, true, Program::prepare)
    }

    /// Takes a step, waits, and says what each launch took.
    pub fn profile(&mut self, batch: Batch) -> Result<Vec<Launch>> {
        self.fit(&self.objective.clone(), batch, true, Program::profile)
    }

    fn assemble(mut field: Field, objective: Objective, training: Training) -> Result<Self> {
        objective.check(field.outputs(), field.outputs(), 0)?;
        (field.sums, field.state) = (training.run.gradients.clone().into(), training.run.state.clone());
        field.forget_programs();
        Ok(Self { field, objective, training })
    }

    /// Has `run` do a pass over `batch`, unless that is empty.
    fn fit<T: Default>(
        &mut self,
        objective: &Objective,
        batch: Batch,
        ends_step: bool,
        run: impl FnOnce(&Program, &[(&Array, &Array)]) -> Result<T>,
    ) -> Result<T> {
        let (rows, arrays) = (batch.inputs.rows(), batch.arrays());
        let [_, targets, weights] = arrays.map(|array| array.map_or(0, Array::columns));
        batch.inputs.expect("inputs", rows, self.field.inputs())?;
        objective.check(self.field.outputs(), targets, weights)?;
        for (name, array) in ["targets", "weights"].into_iter().zip(&arrays[1..]) {
            if let Some(other) = array.map(Array::rows).filter(|&other| other != rows) {
                return invalid(format!("the {name} have {other} rows, but the inputs have {rows}"));
            }
        }
        if rows == 0 {
            return Ok(T::default());
        }
        // The host cannot know a count on the device, nor whether an application's encoder was submitted.
        let counts_itself = batch.inputs.is_counted() || self.field.device().info().records;
        let template = self.template(objective, batch, ends_step, counts_itself)?;
        if !counts_itself {
            self.training.set_loss_weight(1.0 / rows as f32)?;
        }
        template.with(&arrays, run)
    }

    fn template(
        &self,
        objective: &Objective,
        batch: Batch,
        ends_step: bool,
        counts_itself: bool,
    ) -> Result<Arc<Template>> {
        let record = |graph: &Graph, arrays: [Option<&Array>; 3]| {
            let inputs = arrays[0].expect("every batch has inputs");
            if counts_itself {
                graph.average_over(inputs, ends_step)?;
            }
            graph.for_each("train", inputs, |thread| self.add_loss(thread, objective, arrays, batch.drops))?;
            graph.backward(&[], &[])?;
            if ends_step { graph.apply() } else { Ok(()) }
        };
        let job = Job::Fit { objective: objective.id, drops: batch.drops, ends_step };
        self.field.template(job, batch.arrays(), || Graph::training(&self.training), record)
    }

    fn add_loss(&self, thread: Thread, objective: &Objective, arrays: [Option<&Array>; 3], drops: bool) {
        let (state, ([inputs, targets, weights], kept)) = (thread.state(), batch::load(thread, arrays, drops));
        let (outputs, poison) = (self.field.at(&inputs), poison(thread.0, &inputs));
        let sample = Sample { state, inputs, outputs, targets };
        let loss = kept.select(objective.trace(&sample, &weights), 0.0);
        let loss = loss.with_value(poisoned(&[loss], poison)[0]);
        if drops {
            state.cells.add_int(cell::DROPPED, (!kept).to_int());
        }
        thread.check_finite(&[
            (Stage::Inputs, &sample.inputs),
            (Stage::Targets, &sample.targets),
            (Stage::Outputs, &sample.outputs),
            (Stage::Loss, &[loss]),
        ]);
        thread.add_loss(loss);
    }
}

impl std::fmt::Debug for Trainer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { field, objective, training, .. } = self;
        f.debug_struct("Trainer")
            .field("field", field)
            .field("objective", objective)
            .field("optimizer", training.spec())
            .finish()
    }
}
