//! A field as a function that reads its parameters as a compact file has them.

use std::sync::Arc;

use half::f16;

use super::function::check_name;
use crate::Result;
use crate::checkpoint::{Checkpoint, Run};
use crate::kernel::{Kernel, Real, Tape, poison, poisoned};
use crate::model::{ACTIVE_LEVELS, FieldModel, Layout, Role, Weights};
use crate::spec::FieldSpec;

/// A field on a tape.
pub type Traced<'a, 't> = &'a dyn Fn(&[Real<'t>]) -> Vec<Real<'t>>;

/// What a field computes for one row, with its parameters. It needs no device.
#[derive(Clone, Debug)]
pub struct PackedFunction {
    /// An identifier in every shading language.
    pub name: String,
    /// How many arguments the kernel has.
    pub inputs: u32,
    /// As [`Function::kernel`](super::Function::kernel). Its offsets are those of the unpacked parameters.
    pub kernel: Arc<Kernel>,
    /// The networks in f16, two to a word, and then the grids' codes.
    pub words: Vec<u32>,
    tables: Vec<PackedTable>,
}

#[derive(Clone, Debug)]
struct PackedTable {
    /// Among the unpacked parameters.
    offset: u32,
    length: u32,
    /// Each level's first word and codes.
    levels: Vec<(u32, Run)>,
}

impl PackedFunction {
    /// The field of this `spec` in a [quantised](Checkpoint::quantize) checkpoint. `around` is given the field and the
    /// function's arguments, and gives its results.
    ///
    /// # Errors
    /// If `name` is no identifier, or the checkpoint does not hold such a field.
    pub fn new(
        checkpoint: &Checkpoint,
        spec: &FieldSpec,
        name: &str,
        around: impl for<'t> FnOnce(Traced<'_, 't>, &[Real<'t>]) -> Vec<Real<'t>>,
    ) -> Result<Self> {
        check_name(name)?;
        let mut layout = Layout::restoring(checkpoint)?;
        let model = FieldModel::new(spec, &mut layout).map_err(|cause| checkpoint.error(cause))?;
        if !layout.constant_values().is_empty()
            || layout.tensors().iter().any(|it| it.role == Role::Table && it.grid.is_none())
        {
            return Err(checkpoint.error("a shader can hold grids and lattices, but no octree or table"));
        }
        let (words, tables) = pack(checkpoint, &layout)?;

        let tape = Tape::new();
        let active = checkpoint.get::<Option<f32>>(ACTIVE_LEVELS)?.map(|count| tape.real(count));
        let weights = active.into_iter().fold(Weights::new(&tape, &layout, false), Weights::with_active_levels);
        let inputs: Vec<_> = (0..spec.inputs as u32).map(|index| tape.argument(index)).collect();
        let (outputs, poison) = (around(&|inputs| model.trace(&weights, inputs), &inputs), poison(&tape, &inputs));
        tape.set_results(&poisoned(&outputs, poison));
        Ok(Self { name: name.into(), inputs: spec.inputs as u32, kernel: tape.finish("function")?, words, tables })
    }

    /// Which f16 of the words is the parameter at `offset`, which is in no table.
    pub fn half(&self, offset: u32) -> u32 {
        offset - self.tables.iter().filter(|table| table.offset < offset).map(|table| table.length).sum::<u32>()
    }

    /// The first word and the codes of each level of the table at `offset`.
    pub fn levels(&self, offset: u32) -> &[(u32, Run)] {
        self.tables.iter().find(|table| table.offset == offset).map_or(&[], |table| &table.levels)
    }
}

fn pack(checkpoint: &Checkpoint, layout: &Layout) -> Result<(Vec<u32>, Vec<PackedTable>)> {
    let values: Vec<f32> = bytemuck::cast_vec(checkpoint.buffer::<f32>("", layout)?);
    let tensors = || layout.tensors().iter().filter(|tensor| tensor.role == Role::Table);
    let is_half = |index: &usize| !tensors().any(|tensor| tensor.range().contains(index));
    let halves: Vec<_> = (0..values.len()).filter(is_half).map(|index| f16::from_f32(values[index])).collect();
    let (mut words, mut tables) = (bytemuck::pod_collect_to_vec::<f16, u32>(&halves), Vec::new());
    for tensor in tensors() {
        let grid = tensor.grid.as_deref().expect("a table has a grid");
        let refusal = || checkpoint.error(format!("{} is not packed level by level", tensor.name));
        let ((_, runs), mut levels) = (checkpoint.codes(tensor)?.ok_or_else(refusal)?, Vec::new());
        for (run, codes) in runs {
            levels.push((words.len() as u32, run));
            words.extend(codes);
        }
        tables.push(PackedTable { offset: tensor.offset, length: grid.parameters(), levels });
    }
    // A code is read from two words, whether or not it reaches into the second.
    words.push(0);
    Ok((words, tables))
}
