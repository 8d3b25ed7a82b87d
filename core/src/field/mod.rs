//! Fields as users see them: arrays in, arrays out.

mod array;
mod backward;
mod batch;
mod cotangents;
mod count;
mod forward;
mod function;
mod objective;
mod programs;
mod snapshot;
mod trainer;

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use array::{Array, Columns};
pub use backward::{Backward, Gradients};
pub use batch::Batch;
pub use cotangents::Cotangents;
pub use count::RowCount;
pub use forward::{Forward, OutputWeights};
#[doc(hidden)]
pub use function::Function;
pub use objective::{Objective, Sample};
pub use snapshot::Snapshot;
pub use trainer::Trainer;

use self::programs::{Job, Programs};
use crate::cache::Cache;
use crate::checkpoint::Checkpoint;
use crate::kernel::{Int, Kernel, Real, Tape};
use crate::model::{FieldModel, Layout, Parameters, Set};
use crate::optimize::state::cell;
use crate::spec::FieldSpec;
use crate::{Device, Error, Result, View};

/// The kind of a plain field's checkpoint, and the key of the spec in any checkpoint that holds a field.
const FIELD: &str = "field";

/// How many traced kernels a field keeps. One loop rarely uses more than five.
const KERNELS: usize = 32;

/// A neural field on a device: an encoding, usually a network, and their parameters.
///
/// Any number of rows is a valid batch, zero included. Calls queue work and return at once unless they say that they
/// wait; the first call of each kind compiles a kernel. A row with an input that is not finite gives NaN, and leaves
/// the other rows alone.
///
/// ```
/// use hashfield::spec::{GridSpec, Network};
/// use hashfield::{Array, Backend, Field, FieldSpec};
///
/// let device = Backend::Cpu.open()?;
/// let field = Field::new(&device, &FieldSpec::new(3, GridSpec::hash().levels(4)).network(Network::new(64, 2), 1))?;
/// let points = Array::from_rows(&device, &[[0.1, 0.2, 0.3], [0.5, f32::NAN, 0.5]])?;
/// let values = field.infer(&points)?.to_vec()?;
/// assert!(values[0].is_finite() && values[1].is_nan());
/// # Ok::<(), hashfield::Error>(())
/// ```
pub struct Field {
    spec: FieldSpec,
    model: FieldModel,
    parameters: Parameters,
    /// Names the present values of the parameters, among those of all fields.
    version: u64,
    /// Whether the inference set has changed since its half copy was written.
    stale: AtomicBool,
    /// The sums of gradients, allocated when first needed. They and `state` are the optimizer's, if there is one.
    sums: OnceLock<View>,
    state: View,
    kernels: Mutex<Cache<Job, Arc<Kernel>>>,
    programs: Mutex<Programs>,
}

impl Field {
    /// A field with the initial parameters that the spec's seed gives.
    ///
    /// # Errors
    /// [`Error::Config`] if the spec is impossible; others if the device has no room for it.
    pub fn new(device: &Device, spec: &FieldSpec) -> Result<Self> {
        let mut layout = Layout::new();
        let model = FieldModel::new(spec, &mut layout)?;
        Self::assemble(spec.clone(), model, Parameters::new(device, layout, spec.precision, spec.seed)?)
    }

    /// Loads what [`save`](Self::save) or [`Trainer::save`] wrote, on any device.
    ///
    /// # Errors
    /// [`Error::File`] if the file is missing, damaged, of a newer format, or holds no field.
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_checkpoint(device, &Checkpoint::read(path)?)
    }

    /// Writes the spec and the parameters that inference uses to a safetensors file. Waits for the device. If it
    /// fails, an existing file is left whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut checkpoint = Checkpoint::new(FIELD);
        self.save_into(&mut checkpoint)?;
        checkpoint.write(path)
    }

    /// What the field is.
    pub fn spec(&self) -> &FieldSpec {
        &self.spec
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.parameters.device()
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.spec.inputs
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.model.outputs()
    }

    /// The parameters that inference uses, as tiny-cuda-nn's flat vector: the matrices, then the grids. The rows by
    /// which that library pads the last matrix are zeros. Waits for the device.
    pub fn parameters(&self) -> Result<Vec<f32>> {
        self.parameters.read_flat(Set::Inference)?.wait()
    }

    /// Sets all parameters from a flat vector.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless it has [`FieldSpec::parameters`] finite values. Nothing is changed then.
    pub fn set_parameters(&mut self, flat: &[f32]) -> Result<()> {
        self.parameters.write_flat(flat).map(|()| self.changed())
    }

    /// The name and row-major shape of each tensor, in the order of the flat vector: `network.0.weight` is outputs
    /// by inputs, and `encoding.table` entries by features.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.parameters.layout().flat_ranges().map(|(tensor, _)| (tensor.name.as_str(), tensor.shape.as_slice()))
    }

    /// One of the [`tensors`](Self::tensors), as inference uses it. Waits for the device.
    pub fn tensor(&self, name: &str) -> Result<Vec<f32>> {
        self.parameters.read_tensor(Set::Inference, name)?.wait()
    }

    /// Sets one of the [`tensors`](Self::tensors). Fails like [`set_parameters`](Self::set_parameters).
    pub fn set_tensor(&mut self, name: &str, values: &[f32]) -> Result<()> {
        self.parameters.write_tensor(name, values).map(|()| self.changed())
    }

    /// Has only the first `count` levels of each grid give features; a fraction fades the next one in, and `None`
    /// lifts the limit. Changing one number for another compiles nothing. The setting is saved with the field.
    pub fn set_active_levels(&mut self, count: Option<f32>) -> Result<()> {
        let was_limited = self.parameters.active_levels().is_some();
        self.parameters.set_active_levels(count)?;
        if was_limited != count.is_some() {
            self.forget_kernels();
        }
        self.version = unique();
        Ok(())
    }

    fn assemble(spec: FieldSpec, model: FieldModel, parameters: Parameters) -> Result<Self> {
        Ok(Self {
            state: parameters.device().zeros("the gradients' state", cell::HEADER.into())?,
            spec,
            model,
            parameters,
            version: unique(),
            stale: AtomicBool::new(false),
            sums: OnceLock::new(),
            kernels: Mutex::new(Cache::new(KERNELS)),
            programs: Mutex::default(),
        })
    }

    /// Notes that the parameters have new values.
    fn changed(&mut self) {
        self.version = unique();
        *self.stale.get_mut() = true;
    }

    fn forget_kernels(&mut self) {
        (self.kernels, self.programs) = (Mutex::new(Cache::new(KERNELS)), Mutex::default());
    }

    /// The kernel for `job`, which `trace` records if it is not yet known.
    fn kernel(&self, job: Job, label: &'static str, trace: impl FnOnce(&Tape)) -> Result<Arc<Kernel>> {
        lock(&self.kernels).get_or_make(&job, || {
            let tape = Tape::new();
            trace(&tape);
            tape.finish(label)
        })
    }

    fn trace<'t>(&self, tape: &'t Tape, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        self.model.trace(&self.parameters.on(tape), inputs)
    }
}

/// For tasks, which keep more than a field in their checkpoints.
#[doc(hidden)]
impl Field {
    pub fn from_checkpoint(device: &Device, checkpoint: &Checkpoint) -> Result<Self> {
        if !checkpoint.metadata().contains_key(FIELD) {
            checkpoint.expect_kind(FIELD)?;
        }
        let (spec, mut layout) = (checkpoint.get::<FieldSpec>(FIELD)?, Layout::restoring(checkpoint)?);
        let model = FieldModel::new(&spec, &mut layout).map_err(|cause| checkpoint.error(cause))?;
        let parameters = Parameters::load(device, layout, spec.precision, checkpoint)?;
        Self::assemble(spec, model, parameters)
    }

    pub fn save_into(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.set(FIELD, &self.spec)?;
        self.parameters.save(checkpoint)
    }
}

impl std::fmt::Debug for Field {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Field").field("spec", &self.spec).finish_non_exhaustive()
    }
}

/// A number that this process has not used before.
fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// A cache stays sound if a user's objective panics while it is locked.
fn lock<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This row of the slot `name`.
fn load<'t>(tape: &'t Tape, name: &str, columns: usize) -> Vec<Real<'t>> {
    Columns::dense(columns).load(tape, name)
}

/// Writes this row of the slot `name`, with the bits of `poison` set.
fn store<'t>(tape: &'t Tape, name: &str, values: &[Real<'t>], poison: Int<'t>) {
    Columns::dense(values.len()).store(tape, name, values, poison);
}

/// The bits that turn any real into a NaN if one of `values` is not finite, else 0. A ReLU or a clamp would
/// otherwise make a plausible number of a bad input.
pub fn poison<'t>(tape: &'t Tape, values: &[Real<'t>]) -> Int<'t> {
    let finite = values.iter().fold(tape.flag(true), |all, value| all & value.is_finite());
    finite.select_int(0, f32::NAN.to_bits())
}

fn invalid<T>(cause: String) -> Result<T> {
    Err(Error::invalid(cause))
}
