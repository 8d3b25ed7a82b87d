//! Optimizers as kernels, and the state of a training run, which lives on the device.
//!
//! A step is the ops of a [graph](crate::graph), which add to the gradients, followed by the optimizer's. Those are two
//! launches for the usual optimizers: one over the parameters, and one row that advances the state.

mod clock;
mod matrices;
mod mean;
mod parts;
mod plan;
mod preconditioners;
pub(crate) mod quantize;
mod rules;
mod stage;
pub(crate) mod state;
mod wrappers;

use std::sync::{Arc, Mutex};

use bytemuck::cast_slice;
pub use stage::Stage;
pub(crate) use state::State;
pub use state::Status;

use self::matrices::Matrices;
use self::plan::{Extra, Plan, Saved};
use self::state::{GRADIENTS, KNOBS, STATE, cell};
use crate::checkpoint::Checkpoint;
use crate::model::{Model, Set, Version};
use crate::op::{Call, Count, Op};
use crate::spec::{Optimizer, Rule};
use crate::{Device, Error, Prepared, Readback, Result, View, lock};

/// The key of the optimizer's spec in a checkpoint, and the first word in the names of its tensors.
const OPTIMIZER: &str = "optimizer";

/// An optimizer at work on one model: its moments, the sums of the gradients, and the counts and the loss scale of the run.
///
/// All of it lives on the device. [`Graph::training`](crate::graph::Graph::training) makes steps of it.
pub struct Training {
    device: Device,
    spec: Optimizer,
    pub(crate) run: Run,
    /// The optimizer's own buffers.
    extras: Vec<(Extra, View)>,
    /// What rules for matrices remember, each by its name in a checkpoint.
    memories: Vec<(String, View)>,
    saved: Vec<Saved>,
    /// Recomputes the cells that follow from others, after the host has written some.
    derive: Prepared,
}

/// What a graph needs to train a model.
#[derive(Clone)]
pub(crate) struct Run {
    /// The training set.
    pub parameters: View,
    pub version: Arc<Version>,
    pub gradients: View,
    pub state: View,
    /// What ends a step: applies the gradients unless the step has a fault, clears them, and advances the state.
    pub ops: Arc<[Op]>,
    /// The weight of the loss, unless a program has set it since the host did.
    pub loss_weight: Arc<Mutex<Option<f32>>>,
}

impl Training {
    /// Starts training from the inference set of `model`, with zero gradients and moments. Programs that infer
    /// with the model are compiled after this, which gives an average its own memory.
    ///
    /// # Errors
    /// [`Error::Config`] if the optimizer is impossible or has a group that matches no tensor.
    /// [`Error::OutOfMemory`], before anything is allocated, if its buffers are known not to fit.
    pub fn new(model: &mut Model, optimizer: impl Into<Optimizer>) -> Result<Self> {
        let spec = &optimizer.into();
        spec.validate(OPTIMIZER)?;
        model.layout().expect_unpacked("train it")?;
        let (device, words) = (model.device().clone(), model.layout().words());
        // Parameters keep their half copy if their device falls back to the CPU.
        let tabulates = device.info().backend == "cpu" && !model.has_half_copy();
        let layout = model.layout().clone();
        let mut plan = Plan::new(&layout, spec, model.has_half_copy(), tabulates)?;
        let kernels = plan.kernels()?;
        let (tick, derive) = (plan.clock(true)?, plan.clock(false)?);
        let (gate, pooling) = (plan.gate()?, usize::from(plan.batched().is_some()).min(kernels.len()));
        let Plan { cells, saved, extras, averages, corrections, parts, segments, .. } = plan;

        let tables = (cells.len() + corrections.as_ref().map_or(0, Vec::len)) as u64;
        let own = u64::from(words) + tables + extras.iter().map(|extra| extra.words(words)).sum::<u64>();
        let what = format!("training {} parameters", model.layout().flat_len());
        device.check_room(&what, 4 * own + if averages { model.set_bytes() } else { 0 })?;
        model.restart_averaging(averages)?;
        let allocate = |extra: Extra| {
            let view = device.zeros(&format!("the optimizer's {}", extra.name), extra.words(words))?;
            if extra.starts_as_parameters {
                device.run(&[Op::Copy { from: model.values(Set::Training).slice(0, words), to: view.clone() }])?;
            }
            Ok((extra, view))
        };
        let extras = extras.into_iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let gradients = device.zeros("the gradients", words.into())?;
        let state = device.upload("the training state", &cells)?;
        let corrections = corrections.map(|table| device.upload("the bias corrections", &table)).transpose()?;

        let mut views = vec![(GRADIENTS, &gradients), (STATE, &state), (plan::AVERAGED, model.values(Set::Inference))];
        views.extend(corrections.iter().map(|view| (plan::CORRECTIONS, view)));
        views.extend(model.views(Set::Training));
        views.extend(extras.iter().map(|(extra, view)| (extra.name, view)));
        let op = |kernel, rows| Ok(Op::Rows(Count::fixed(rows), Call::new(kernel, &views)?));
        let mut ops: Vec<_> =
            kernels.iter().map(|kernel| op(kernel, words / 4)).chain([op(&tick, 1)]).collect::<Result<_>>()?;
        let mut memories = Vec::new();
        for (index, part) in
            parts.iter().enumerate().filter(|(_, part)| matches!(part.rule, Rule::Muon(_) | Rule::Shampoo(_)))
        {
            let tensors = segments.iter().filter(|segment| segment.part == index).flat_map(|segment| segment.tensors);
            let mut matrices = Matrices::new(&device, &tensors.collect::<Vec<_>>(), &gate, &views)?;
            matrices.precondition(&part.rule)?;
            ops.splice(pooling..pooling, matrices.ops);
            memories.extend(
                matrices.memories.into_iter().map(|(name, view)| (format!("{OPTIMIZER}.{index}.{name}"), view)),
            );
        }
        let derive = device.prepare(&[op(&derive, 1)?])?;
        derive.run()?;
        let (version, parameters) = (model.version().clone(), model.values(Set::Training).clone());
        let run = Run { parameters, version, gradients, state, ops: ops.into(), loss_weight: Arc::default() };
        Ok(Self { device, spec: spec.clone(), run, extras, memories, saved, derive })
    }

    /// Takes up the run that [`save`](Self::save) put in `checkpoint`, from which `model` was loaded.
    pub fn load(model: &mut Model, checkpoint: &Checkpoint) -> Result<Self> {
        let training = Self::new(model, checkpoint.get::<Optimizer>(OPTIMIZER)?).map_err(|error| match error {
            Error::Config { .. } => checkpoint.error(error),
            _ => error,
        })?;
        model.restore_training(checkpoint)?;
        let layout = model.layout();
        for (extra, view) in &training.extras {
            for (copy, prefix) in (0..).zip(extra.prefixes()) {
                let words = match extra.narrow {
                    true => checkpoint.buffer::<u16>(&prefix, layout)?,
                    false => checkpoint.buffer::<f32>(&prefix, layout)?,
                };
                training.device.write(&view.slice(copy * layout.words(), layout.words()), &words)?;
            }
        }
        for (name, view) in &training.memories {
            training.device.write(view, &checkpoint.tensor::<f32>(name, &[view.words() as usize])?)?;
        }
        for Saved { name, cell, real } in &training.saved {
            let name = format!("{OPTIMIZER}.{name}");
            // Not every file of format 1 has it.
            if *cell == cell::LAST_FAULT && !checkpoint.has_tensor(&name) {
                continue;
            }
            let word = if *real {
                checkpoint.tensor::<f32>(&name, &[])?[0].to_bits()
            } else {
                checkpoint.tensor(&name, &[])?[0]
            };
            training.device.write(&training.run.state.slice(*cell, 1), &[word])?;
        }
        training.derive.run()?;
        Ok(training)
    }

    /// Puts `model` and all that the next step depends on in `checkpoint`, except gradients that have not been
    /// applied. Waits for the device.
    pub fn save(&self, model: &Model, checkpoint: &mut Checkpoint) -> Result<()> {
        model.save(checkpoint)?;
        model.save_training(checkpoint)?;
        checkpoint.set(OPTIMIZER, &self.spec)?;
        let layout = model.layout();
        for (extra, view) in &self.extras {
            let words = self.device.read::<u32>(view)?.wait()?;
            for (words, prefix) in words.chunks(layout.words().max(1) as usize).zip(extra.prefixes()) {
                match extra.narrow {
                    true => checkpoint.insert_buffer::<u16>(&prefix, layout, cast_slice(words)),
                    false => checkpoint.insert_buffer::<f32>(&prefix, layout, cast_slice(words)),
                }
            }
        }
        for (name, view) in &self.memories {
            checkpoint.insert(name, &[view.words() as usize], &self.device.read::<f32>(view)?.wait()?);
        }
        let cells = self.device.read::<u32>(&self.run.state)?.wait()?;
        for Saved { name, cell, real } in &self.saved {
            let (name, word) = (format!("{OPTIMIZER}.{name}"), cells[*cell as usize]);
            if *real {
                checkpoint.insert(&name, &[], &[f32::from_bits(word)])
            } else {
                checkpoint.insert(&name, &[], &[word])
            }
        }
        Ok(())
    }

    /// The optimizer.
    pub fn spec(&self) -> &Optimizer {
        &self.spec
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Queues a read of how the run is going.
    ///
    /// # Errors
    /// The read-back gives [`Error::Diverged`] if the last 50 steps all had a fault.
    pub fn status(&self) -> Result<Readback<Status>> {
        self.device.read_with(&self.run.state.slice(0, cell::HEADER), |cells| Status::from_cells(&cells))
    }

    /// Sets what multiplies the loss and the parameters' gradients from now on: one over the batch size, for a mean. It
    /// starts as 1, and [`Graph::minimize`](crate::graph::Graph::minimize) sets it in each step. It is applied in f32, so
    /// that what passes through f16 does not shrink as the batch grows.
    pub fn set_loss_weight(&self, weight: f32) -> Result<()> {
        let mut known = lock(&self.run.loss_weight);
        if *known != Some(weight) {
            self.set(cell::ROW_WEIGHT, "the weight of the loss", weight)?;
            self.derive.run()?;
            *known = Some(weight).filter(|_| !self.device.info().records);
        }
        Ok(())
    }

    /// Sets the loss scale, which starts at 32 and then adapts. A task whose rows have gradients far below 1 saves
    /// time by starting higher.
    pub fn set_loss_scale(&self, scale: f32) -> Result<()> {
        self.set(cell::LOSS_SCALE, "the loss scale", scale.clamp(clock::MIN_LOSS_SCALE, clock::MAX_LOSS_SCALE))?;
        self.derive.run()
    }

    /// Multiplies the optimizer's learning rate from the next step on, for a schedule of your own.
    pub fn set_learning_rate_factor(&self, multiplier: f32) -> Result<()> {
        self.set(cell::RATE_MULTIPLIER, "the multiplier of the learning rate", multiplier)
    }

    pub(crate) fn set_knob(&self, index: usize, value: f32) -> Result<()> {
        if index >= KNOBS || !value.is_finite() {
            let cause = format!("knob {index} was set to {value}, but there are {KNOBS}, and each is finite");
            return Err(Error::invalid(cause));
        }
        self.device.write(&self.run.state.slice(cell::FIRST_KNOB + index as u32, 1), &[value])
    }

    fn set(&self, cell: u32, what: &str, value: f32) -> Result<()> {
        if !(value.is_finite() && value >= 0.0) {
            return Err(Error::invalid(format!("{what} is {value}, but must be finite and not negative")));
        }
        self.device.write(&self.run.state.slice(cell, 1), &[value])
    }
}
