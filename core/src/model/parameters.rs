//! A model's parameters on a device.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::initialize::initialize;
use super::{Layout, Role, Tensor, Weights};
use crate::checkpoint::Checkpoint;
use crate::kernel::{Real, Tape, Thread};
use crate::op::{Call, Count, Op};
use crate::spec::Precision;
use crate::{Device, Error, Prepared, Readback, Result, View, block_on, unique};

/// The slot of the f32 parameters.
pub(crate) const PARAMETERS: &str = "parameters";

/// The slot of their half copy.
pub(crate) const TABLES: &str = "tables";

/// In a checkpoint, what begins the names of the training set where it differs from the inference set.
const TRAINING: &str = "training.";

/// In a checkpoint, the key of the number of active levels.
pub(crate) const ACTIVE_LEVELS: &str = "active_levels";

/// The words between the parameters and the constants.
const HEADER: u32 = 4;

/// One of the two sets of parameters. They are the same unless the optimizer averages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Set {
    /// What the optimizer steps.
    Training,
    /// What the model is used with.
    Inference,
}

/// The buffers of one set.
#[derive(Clone)]
struct Buffers {
    /// The layout's words, then the number of active levels and the constants, which thus take no slot of their own.
    values: View,
    /// The layout's words as f16, or nothing if no table is read in f16.
    half_copy: View,
    /// Rewrites the half copy.
    refresh: Prepared,
}

/// The parameters of a [`Layout`] on a device: in f32, with an f16 copy that grids are read from, and with their averages
/// if the optimizer keeps any.
pub struct Model {
    device: Device,
    layout: Arc<Layout>,
    half: bool,
    training: Buffers,
    averaged: Option<Buffers>,
    active_levels: Option<f32>,
    version: Arc<Version>,
}

/// Tells when a model's parameters have changed. Programs share it with the model.
pub(crate) struct Version {
    /// Names their present values, among those of all models.
    current: AtomicU64,
    /// The version that the averages' half copy is of. Steps leave that behind, to save its traffic.
    copied: AtomicU64,
    copy: Option<Prepared>,
}

impl Version {
    fn new(averaged: Option<&Buffers>) -> Arc<Self> {
        let (version, copy) = (unique(), averaged.map(|averaged| averaged.refresh.clone()));
        Arc::new(Self { current: version.into(), copied: version.into(), copy })
    }

    pub fn get(&self) -> u64 {
        self.current.load(Relaxed)
    }

    pub fn advance(&self) {
        self.current.store(unique(), Relaxed);
    }

    /// Queues what brings the inference set up to date.
    pub fn refresh(&self) -> Result<()> {
        if let Some(copy) = self.copy.as_ref().filter(|_| self.copied.load(Relaxed) != self.get()) {
            copy.run()?;
            self.copied.store(self.get(), Relaxed);
        }
        Ok(())
    }
}

impl Model {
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
        let layout = if checkpoint.is_kept_packed { layout.packed_as_in(checkpoint)? } else { layout };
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
            version: Version::new(None),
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

    /// The parameters as `thread` sees them: in a [graph that trains](crate::graph::Graph::training) this model the
    /// training set, which gets gradients, and anywhere else the inference set, which does not.
    pub fn weights<'t>(&self, thread: Thread<'t>) -> Weights<'_, 't> {
        let tape = thread.0;
        let is_trained = tape.is_trained(&self.training.values);
        let buffers = self.buffers(if is_trained { Set::Training } else { Set::Inference });
        let slot = tape.bind(PARAMETERS, &buffers.values, 1);
        let half_copy = self.half.then(|| tape.bind(TABLES, &buffers.half_copy, 1));
        tape.allow_half(self.half);
        if !is_trained {
            half_copy.into_iter().chain([slot]).for_each(|slot| tape.freeze(slot));
            tape.note_owner(self.version.clone());
        }
        self.complete(Weights { tape, layout: &self.layout, slot, half_copy, active_levels: None, constants: None })
    }

    /// Has `weights` find what follows the parameters: the constants, and the number of active levels if it is limited.
    pub(crate) fn complete<'a, 't>(&self, weights: Weights<'a, 't>) -> Weights<'a, 't> {
        let weights = Weights { constants: Some(self.layout.words() + HEADER), ..weights };
        match self.active_levels {
            Some(_) => weights.with_active_levels(weights.tape.first(weights.slot).real(self.layout.words())),
            None => weights,
        }
    }

    /// The views for the slots that [`Weights::new`] declares.
    pub(crate) fn views(&self, set: Set) -> [(&'static str, &View); 2] {
        let buffers = self.buffers(set);
        [(PARAMETERS, &buffers.values), (TABLES, &buffers.half_copy)]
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
        self.version.advance();
        let write =
            |set: &Buffers| self.device.write(&set.values.slice(self.layout.words(), 1), &[count.unwrap_or(f32::MAX)]);
        self.sets().try_for_each(write)
    }

    /// Queues a read of the flat vector.
    pub fn read_flat(&self, set: Set) -> Result<Readback<Vec<f32>>> {
        self.layout.expect_unpacked("read its parameters")?;
        let layout = self.layout.clone();
        self.device.read_with(&self.buffers(set).values.slice(0, layout.words()), move |words| {
            Ok(layout.flatten(bytemuck::cast_slice(&words)))
        })
    }

    /// Queues a read of the tensor called `name`.
    pub fn read_tensor(&self, set: Set, name: &str) -> Result<Readback<Vec<f32>>> {
        self.layout.expect_unpacked("read its parameters")?;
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
        if values.len() != tensor.len() {
            return Err(Error::invalid(format!(
                "{} values were given to {name}, of shape {:?}",
                values.len(),
                tensor.shape
            )));
        }
        self.write(&[(tensor, values)])
    }

    fn write(&self, tensors: &[(&Tensor, &[f32])]) -> Result<()> {
        self.layout.expect_unpacked("set its parameters")?;
        for (tensor, values) in tensors {
            if let Some(at) = values.iter().position(|value| !value.is_finite()) {
                return Err(Error::invalid(format!(
                    "value {at} of {} is {}, but must be finite",
                    tensor.name, values[at]
                )));
            }
        }
        self.version.advance();
        self.sets().try_for_each(|set| {
            for (tensor, values) in tensors {
                self.device.write(&set.values.slice(tensor.offset, values.len() as u32), values)?;
            }
            set.refresh.run()
        })
    }

    /// Puts the inference set and the grids' level tables in `checkpoint`. Waits for the device.
    pub fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        block_on(self.save_async(checkpoint))
    }

    /// As [`save`](Self::save), without blocking.
    pub async fn save_async(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.layout.save(checkpoint)?;
        checkpoint.set(ACTIVE_LEVELS, &self.active_levels)?;
        self.save_set(Set::Inference, "", checkpoint).await
    }

    /// Adds the training set, if it is one of its own.
    pub(crate) fn save_training(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.averaged.as_ref().map_or(Ok(()), |_| block_on(self.save_set(Set::Training, TRAINING, checkpoint)))
    }

    async fn save_set(&self, set: Set, prefix: &str, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.insert_buffer(prefix, &self.layout, &self.device.read::<f32>(&self.buffers(set).values)?.await?);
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
        (self.version, self.averaged) = (Version::new(copy.as_ref()), copy);
        Ok(())
    }

    /// The memory that one set takes.
    pub(crate) fn set_bytes(&self) -> u64 {
        Buffers::bytes(&self.layout, self.half)
    }

    pub(crate) fn has_half_copy(&self) -> bool {
        self.training.half_copy.words() > 0
    }

    pub(crate) fn version(&self) -> &Arc<Version> {
        &self.version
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

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("tensors", &self.layout.names()).finish_non_exhaustive()
    }
}

impl Buffers {
    /// The words of the values and of the half copy.
    fn sizes(layout: &Layout, half: bool) -> [u64; 2] {
        let is_copied =
            half && layout.tensors().iter().any(|tensor| tensor.role == Role::Table && tensor.codes.is_none());
        [
            // A shader of the application's reads them four at a time.
            u64::from(layout.words() + HEADER) + layout.constants.len().next_multiple_of(4) as u64,
            if is_copied { u64::from(layout.words()) / 2 } else { 0 },
        ]
    }

    fn bytes(layout: &Layout, half: bool) -> u64 {
        4 * Self::sizes(layout, half).iter().sum::<u64>()
    }

    fn zeros(device: &Device, layout: &Layout, half: bool) -> Result<Self> {
        let (words, sizes) = (layout.words(), Self::sizes(layout, half));
        let values = device.zeros("the parameter vector", sizes[0])?;
        device.write(&values.slice(words + HEADER, u32::MAX), &layout.constants)?;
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
