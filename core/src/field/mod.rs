//! Fields as users see them: arrays in, arrays out.

mod backward;
mod batch;
mod cotangents;
mod forward;
mod function;
mod objective;
mod packed;
mod programs;
mod trainer;

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

pub use backward::{Backward, Gradients};
pub use batch::Batch;
pub use cotangents::Cotangents;
pub use forward::{Forward, OutputWeights};
pub use function::Function;
pub use objective::{Objective, Sample};
pub use packed::PackedFunction;
pub use trainer::Trainer;

use self::programs::{Job, Template};
use crate::cache::Cache;
use crate::checkpoint::Checkpoint;
use crate::graph::Form;
use crate::kernel::Real;
use crate::model::{FieldModel, Layout, Model, Set};
use crate::optimize::state::cell;
use crate::spec::FieldSpec;
use crate::{Device, Result, View};

/// The kind of a plain field's checkpoint, and the key of the spec in any checkpoint that holds a field.
const FIELD: &str = "field";

/// How many programs a field keeps. One loop rarely uses more than five.
const PROGRAMS: usize = 32;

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
    parts: FieldModel,
    model: Model,
    /// The sums of gradients, allocated when first needed. They and `state` are the optimizer's, if there is one.
    sums: OnceLock<View>,
    state: View,
    programs: Mutex<Programs>,
}

type Programs = Cache<(Job, Vec<Option<Form>>), Arc<Template>>;

impl Field {
    /// A field with the initial parameters that the spec's seed gives.
    ///
    /// # Errors
    /// [`Error::Config`](crate::Error::Config) if the spec is impossible; others if the device has no room for it.
    pub fn new(device: &Device, spec: &FieldSpec) -> Result<Self> {
        let mut layout = Layout::new();
        let parts = FieldModel::new(spec, &mut layout)?;
        Self::assemble(spec.clone(), parts, Model::new(device, layout, spec.precision, spec.seed)?)
    }

    /// Loads what [`save`](Self::save) or [`Trainer::save`] wrote, on any device.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if the file is missing, damaged, of a newer format, or holds no field.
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
        self.model.device()
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        self.spec.inputs
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.parts.outputs()
    }

    /// The parameters that inference uses, as tiny-cuda-nn's flat vector: the matrices, then the grids. The rows by
    /// which that library pads the last matrix are zeros. Waits for the device.
    pub fn parameters(&self) -> Result<Vec<f32>> {
        self.model.read_flat(Set::Inference)?.wait()
    }

    /// Sets all parameters from a flat vector.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) unless it has [`FieldSpec::parameters`] finite values. Nothing is changed then.
    pub fn set_parameters(&mut self, flat: &[f32]) -> Result<()> {
        self.model.write_flat(flat)
    }

    /// The name and row-major shape of each tensor, in the order of the flat vector: `network.0.weight` is outputs
    /// by inputs, and `encoding.table` entries by features.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.model.layout().flat_ranges().map(|(tensor, _)| (tensor.name.as_str(), tensor.shape.as_slice()))
    }

    /// One of the [`tensors`](Self::tensors), as inference uses it. Waits for the device.
    pub fn tensor(&self, name: &str) -> Result<Vec<f32>> {
        self.model.read_tensor(Set::Inference, name)?.wait()
    }

    /// Sets one of the [`tensors`](Self::tensors). Fails like [`set_parameters`](Self::set_parameters).
    pub fn set_tensor(&mut self, name: &str, values: &[f32]) -> Result<()> {
        self.model.write_tensor(name, values)
    }

    /// Has only the first `count` levels of each grid give features; a fraction fades the next one in, and `None`
    /// lifts the limit. Changing one number for another compiles nothing. The setting is saved with the field.
    pub fn set_active_levels(&mut self, count: Option<f32>) -> Result<()> {
        let was_limited = self.model.active_levels().is_some();
        self.model.set_active_levels(count)?;
        if was_limited != count.is_some() {
            self.forget_programs();
        }
        Ok(())
    }

    /// Its outputs for `inputs`, inside a [map](crate::graph::Array::map). It gets gradients in a graph of its
    /// [trainer's](Trainer::training), and is frozen anywhere else.
    ///
    /// # Panics
    /// If there are no inputs.
    pub fn at<'t>(&self, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        self.parts.at(&self.model, inputs)
    }

    /// The field that [`save_into`](Self::save_into) put in `checkpoint`.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn from_checkpoint(device: &Device, checkpoint: &Checkpoint) -> Result<Self> {
        if !checkpoint.metadata().contains_key(FIELD) {
            checkpoint.expect_kind(FIELD)?;
        }
        let (spec, mut layout) = (checkpoint.get::<FieldSpec>(FIELD)?, Layout::restoring(checkpoint)?);
        let parts = FieldModel::new(&spec, &mut layout).map_err(|cause| checkpoint.error(cause))?;
        let model = Model::load(device, layout, spec.precision, checkpoint)?;
        Self::assemble(spec, parts, model)
    }

    /// As [`save`](Self::save), into a checkpoint that holds more than the field.
    pub fn save_into(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        crate::block_on(self.save_into_async(checkpoint))
    }

    /// As [`save_into`](Self::save_into), without blocking.
    pub async fn save_into_async(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.set(FIELD, &self.spec)?;
        self.model.save_async(checkpoint).await
    }

    fn assemble(spec: FieldSpec, parts: FieldModel, model: Model) -> Result<Self> {
        let state = model.device().zeros("the gradients' state", cell::HEADER.into())?;
        Ok(Self { spec, parts, model, sums: OnceLock::new(), state, programs: Mutex::new(Cache::new(PROGRAMS)) })
    }

    fn forget_programs(&mut self) {
        self.programs = Mutex::new(Cache::new(PROGRAMS));
    }
}

impl std::fmt::Debug for Field {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Field").field("spec", &self.spec).finish_non_exhaustive()
    }
}
