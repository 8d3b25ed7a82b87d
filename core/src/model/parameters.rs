//! A model's parameters on a device.

use std::sync::Arc;

use super::initialize::initialize;
use super::{Layout, Role, Tensor, Weights};
use crate::checkpoint::Checkpoint;
use crate::kernel::{Real, Tape};
use crate::op::{Call, Count, Op};
use crate::spec::Precision;
use crate::{Device, Error, Program, Readback, Result, View};

/// The slot of the f32 parameters.
pub(crate) const PARAMETERS: &str = "parameters";

/// The slot of their half copy.
pub(crate) const TABLES: &str = "tables";

/// In a checkpoint, what begins the names of the training set where it differs from the inference set.
const TRAINING: &str = "training.";

/// In a checkpoint, the key of the number of active levels.
const ACTIVE_LEVELS: &str = "active_levels";

/// One of the two sets of parameters. They are the same unless the optimizer averages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    /// What the optimizer steps.
    Training,
    /// What the model is used with.
    Inference,
}

/// The buffers of one set.
#[derive(Clone)]
struct Buffers {
    /// The layout's words, then the number of active levels, which thus takes no slot of its own.
    values: View,
    /// The layout's words as f16, or nothing if no table is read in f16.
    half_copy: View,
    /// Rewrites the half copy.
    refresh: Program,
}

/// The f32 master copy of a model's parameters, the half copy that its tables are read from, and their averages.
pub struct Parameters {
    device: Device,
    layout: Arc<Layout>,
    half: bool,
    training: Buffers,
    averaged: Option<Buffers>,
    active_levels: Option<f32>,
}

impl Parameters {
    /// The initial parameters for `seed`.
    pub fn new(device: &Device, layout: Layout, precision: Precision, seed: u32) -> Result<Self> {
        let parameters = Self::zeros(device, layout, precision)?;
        initialize(device, &parameters.layout, &parameters.training.values, seed)?;
        parameters.training.refresh.run()?;
        Ok(parameters)
    }

    /// The inference set that [`save`](Self::save) put in `checkpoint`, as both sets. `layout` was begun with
    /// [`Layout::restoring`].
    ///
    /// # Errors
    /// [`Error::File`] if a tensor is missing or has another shape. Nothing is allocated before that is known.
    pub fn load(device: &Device, layout: Layout, precision: Precision, checkpoint: &Checkpoint) -> Result<Self> {
        let values = checkpoint.buffer::<f32>("", &layout)?;
        let mut parameters = Self::zeros(device, layout, precision)?;
        device.write(&parameters.training.values, &values)?;
        parameters.training.refresh.run()?;
        parameters.set_active_levels(checkpoint.get(ACTIVE_LEVELS)?).map_err(|cause| checkpoint.error(cause))?;
        Ok(parameters)
    }

    fn zeros(device: &Device, layout: Layout, precision: Precision) -> Result<Self> {
        let half = precision == Precision::F16 && device.info().prefers_half;
        let what = format!("a model of {} parameters", layout.flat_len());
        device.check_room(&what, Buffers::bytes(&layout, half))?;
        let training = Buffers::zeros(device, &layout, half)?;
        Ok(Self {
            device: device.clone(),
            layout: Arc::new(layout),
            half,
            training,
            averaged: None,
            active_levels: None,
        })
    }

    /// The device that holds them.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Where each tensor is.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether kernels work in f16: the precision asked for it, and the device gains by it.
    pub fn is_half(&self) -> bool {
        self.half
    }

    /// Declares the parameters on `tape`. The kernel can then be bound to either set.
    pub fn on<'t>(&self, tape: &'t Tape) -> Weights<'_, 't> {
        self.limit_levels(Weights::new(tape, &self.layout, self.half))
    }

    /// Has `weights` heed the number of active levels, if it is limited.
    pub(crate) fn limit_levels<'a, 't>(&self, weights: Weights<'a, 't>) -> Weights<'a, 't> {
        match self.active_levels {
            Some(_) => weights.with_active_levels(weights.tape.first(weights.slot).real(self.layout.words())),
            None => weights,
        }
    }

    /// The views for the slots that [`on`](Self::on) declares. Those of the inference set change when a
    /// [`Training`](crate::optimize::Training) is made, and need a [`refresh`](Self::refresh) after its steps.
    pub fn views(&self, set: Set) -> [(&'static str, &View); 2] {
        let buffers = self.buffers(set);
        [(PARAMETERS, &buffers.values), (TABLES, &buffers.half_copy)]
    }

    /// Queues an update of the inference set's half copy, which training steps leave behind to save its traffic.
    pub fn refresh(&self) -> Result<()> {
        self.averaged.as_ref().map_or(Ok(()), |averaged| averaged.refresh.run())
    }

    /// The number of active levels, if it is limited.
    pub fn active_levels(&self) -> Option<f32> {
        self.active_levels
    }

    /// Limits the levels in all kernels that were traced with any limit, or will be. See
    /// [`Weights::with_active_levels`].
    pub fn set_active_levels(&mut self, count: Option<f32>) -> Result<()> {
        if let Some(count) = count.filter(|count| !(count.is_finite() && *count >= 0.0)) {
            return Err(Error::invalid(format!("{count} active levels: the number must be finite and not negative")));
        }
        self.active_levels = count;
        let write =
            |set: &Buffers| self.device.write(&set.values.slice(self.layout.words(), 1), &[count.unwrap_or(f32::MAX)]);
        self.sets().try_for_each(write)
    }

    /// Queues a read of the flat vector.
    pub fn read_flat(&self, set: Set) -> Result<Readback<Vec<f32>>> {
        let layout = self.layout.clone();
        self.device.read_with(&self.buffers(set).values, move |words| Ok(layout.flatten(bytemuck::cast_slice(&words))))
    }

    /// Queues a read of the tensor called `name`.
    pub fn read_tensor(&self, set: Set, name: &str) -> Result<Readback<Vec<f32>>> {
        let tensor = self.layout.tensor(name)?;
        self.device.read(&self.buffers(set).values.slice(tensor.offset, tensor.range().len() as u32))
    }

    /// Sets both sets from a flat vector.
    ///
    /// # Errors
    /// If it has another length, or a value that is not finite. Nothing is changed then.
    pub fn write_flat(&mut self, flat: &[f32]) -> Result<()> {
        let expected = self.layout.flat_len();
        if flat.len() != expected {
            return Err(Error::invalid(format!("{} parameters were given to a model of {expected}", flat.len())));
        }
        self.write(&self.layout.flat_ranges().map(|(tensor, range)| (tensor, &flat[range])).collect::<Vec<_>>())
    }

    /// Sets the tensor called `name` in both sets. Fails like [`write_flat`](Self::write_flat).
    pub fn write_tensor(&mut self, name: &str, values: &[f32]) -> Result<()> {
        let tensor = self.layout.tensor(name)?;
        if values.len() != tensor.range().len() {
            return Err(Error::invalid(format!(
                "{} values were given to {name}, of shape {:?}",
                values.len(),
                tensor.shape
            )));
        }
        self.write(&[(tensor, values)])
    }

    fn write(&self, tensors: &[(&Tensor, &[f32])]) -> Result<()> {
        for (tensor, values) in tensors {
            if let Some(at) = values.iter().position(|value| !value.is_finite()) {
                return Err(Error::invalid(format!(
                    "value {at} of {} is {}, but must be finite",
                    tensor.name, values[at]
                )));
            }
        }
        self.sets().try_for_each(|set| {
            for (tensor, values) in tensors {
                self.device.write(&set.values.slice(tensor.offset, values.len() as u32), values)?;
            }
            set.refresh.run()
        })
    }

    /// Puts the inference set and the grids' level tables in `checkpoint`. Waits for the device.
    pub fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.layout.save(checkpoint)?;
        checkpoint.set(ACTIVE_LEVELS, &self.active_levels)?;
        self.save_set(Set::Inference, "", checkpoint)
    }

    /// Adds the training set, if it is one of its own.
    pub(crate) fn save_training(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.averaged.as_ref().map_or(Ok(()), |_| self.save_set(Set::Training, TRAINING, checkpoint))
    }

    fn save_set(&self, set: Set, prefix: &str, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.insert_buffer(prefix, &self.layout, &self.device.read::<f32>(&self.buffers(set).values)?.wait()?);
        Ok(())
    }

    /// Undoes [`save_training`](Self::save_training).
    pub(crate) fn restore_training(&self, checkpoint: &Checkpoint) -> Result<()> {
        if self.averaged.is_some() {
            self.device.write(&self.training.values, &checkpoint.buffer::<f32>(TRAINING, &self.layout)?)?;
            self.training.refresh.run()?;
        }
        Ok(())
    }

    /// Makes the inference set the only one; then, if it is to be `separate`, gives it buffers of its own.
    pub(crate) fn restart_averaging(&mut self, separate: bool) -> Result<()> {
        let copy = separate.then(|| Buffers::zeros(&self.device, &self.layout, self.half)).transpose()?;
        let assign = |to: &Buffers, from: &Buffers| {
            self.device.run(&[Op::Copy { from: from.values.clone(), to: to.values.clone() }])?;
            to.refresh.run()
        };
        self.averaged.iter().try_for_each(|averaged| assign(&self.training, averaged))?;
        copy.iter().try_for_each(|copy| assign(copy, &self.training))?;
        self.averaged = copy;
        Ok(())
    }

    /// The memory that one set takes.
    pub(crate) fn set_bytes(&self) -> u64 {
        Buffers::bytes(&self.layout, self.half)
    }

    pub(crate) fn has_half_copy(&self) -> bool {
        self.training.half_copy.words() > 0
    }

    pub(crate) fn values(&self, set: Set) -> &View {
        &self.buffers(set).values
    }

    fn buffers(&self, set: Set) -> &Buffers {
        self.averaged.as_ref().filter(|_| set == Set::Inference).unwrap_or(&self.training)
    }

    fn sets(&self) -> impl Iterator<Item = &Buffers> {
        std::iter::once(&self.training).chain(&self.averaged)
    }
}

impl Buffers {
    /// The words of the values and of the half copy.
    fn sizes(layout: &Layout, half: bool) -> [u64; 2] {
        let is_copied = half && layout.tensors().iter().any(|tensor| tensor.role == Role::Table);
        [u64::from(layout.words()) + 4, if is_copied { u64::from(layout.words()) / 2 } else { 0 }]
    }

    fn bytes(layout: &Layout, half: bool) -> u64 {
        4 * Self::sizes(layout, half).iter().sum::<u64>()
    }

    fn zeros(device: &Device, layout: &Layout, half: bool) -> Result<Self> {
        let (words, sizes) = (layout.words(), Self::sizes(layout, half));
        let values = device.zeros("the parameter vector", sizes[0])?;
        let half_copy = device.zeros("the f16 tables", sizes[1])?;
        let mut ops = Vec::new();
        if half_copy.words() > 0 {
            let tape = Tape::new();
            write_half_copy(&tape, tape.row(tape.slot(PARAMETERS, 4)).reals(0));
            let call = Call::new(&tape.finish("half_copy")?, &[(PARAMETERS, &values), (TABLES, &half_copy)])?;
            ops.push(Op::Rows(Count::fixed(words / 4), call));
        }
        Ok(Self { refresh: device.prepare(&ops)?, values, half_copy })
    }
}

/// Stores a row of four parameters in the half copy.
pub(crate) fn write_half_copy<'t>(tape: &'t Tape, [a, b, c, d]: [Real<'t>; 4]) {
    let (row, low, high) = (tape.row(tape.slot(TABLES, 2)), a.pack_halves(b), c.pack_halves(d));
    row.set_int(0, low);
    row.set_int(1, high);
}
