//! A model's parameters as one kernel sees them.

use super::codes::Codes;
use super::{Layout, PARAMETERS, TABLES, Tensor};
use crate::kernel::{Real, Slot, Table, Tape, Thread};

/// A model's parameters in a kernel, for its parts to be traced with. Made by [`Model::weights`](super::Model::weights).
#[derive(Clone, Copy)]
pub struct Weights<'a, 't> {
    pub(super) tape: &'t Tape,
    pub(super) layout: &'a Layout,
    pub(super) slot: Slot,
    /// Where grids are read from in f16, if they are.
    pub(super) half_copy: Option<Slot>,
    pub(super) active_levels: Option<Real<'t>>,
    /// Where in `slot` the layout's constants start, unless they have a slot of their own.
    pub(super) constants: Option<u32>,
}

impl<'a, 't> Weights<'a, 't> {
    /// For parameters that no [`Model`](super::Model) holds: those in the slot `parameters` of `tape`. With `half`, grids
    /// are read from their f16 copy in the slot `tables`, and products may be rounded to f16. Any
    /// [constants](Layout::constant_values) are in the slot `constants`.
    pub fn new(tape: &'t Tape, layout: &'a Layout, half: bool) -> Self {
        tape.allow_half(half);
        let (slot, half_copy) = (tape.slot(PARAMETERS, 1), half.then(|| tape.slot(TABLES, 1)));
        Self { tape, layout, slot, half_copy, active_levels: None, constants: None }
    }

    /// Only the first `count` levels of each grid give features; a fraction fades the next one in.
    #[must_use]
    pub fn with_active_levels(self, count: Real<'t>) -> Self {
        Self { active_levels: Some(count.detach()), ..self }
    }

    /// What multiplies the features of a level: 1 if it is active, 0 if it is not, and between for the one that fades in.
    pub fn level_gain(&self, level: usize) -> Real<'t> {
        self.active_levels.map_or(self.tape.real(1.0), |count| (count - level as f32).clamp(0.0, 1.0))
    }

    /// The thread that reads them.
    pub fn thread(&self) -> Thread<'t> {
        self.tape.thread()
    }

    pub(super) fn grid(&self, tensor: usize) -> Table {
        let Tensor { offset, grid, .. } = &self.layout.tensors()[tensor];
        let (slot, half) = (self.half_copy.unwrap_or(self.slot), self.half_copy.is_some());
        Table { slot, offset: *offset, half, layout: grid.clone().expect("the tensor is a grid") }
    }

    /// Those of a tensor that is kept packed.
    pub(super) fn codes(&self, tensor: usize) -> Option<&'a Codes> {
        self.layout.tensors().get(tensor)?.codes.as_deref()
    }

    /// What `trace` gives for a part, if it is of this model and has its number of `inputs`. Otherwise the kernel fails,
    /// and zeros stand in until then.
    pub(super) fn checked(
        &self,
        part: Signature,
        inputs: usize,
        trace: impl FnOnce() -> Vec<Real<'t>>,
    ) -> Vec<Real<'t>> {
        if part.layout != self.layout.id {
            self.tape.mistake("a part was used with the model of another layout".into());
        } else if part.inputs != inputs {
            self.tape.mistake(format!("a part that takes {} inputs was given {inputs}", part.inputs));
        } else {
            return trace();
        }
        vec![self.tape.real(0.0); part.outputs]
    }
}

/// What a part of a layout can be used with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Signature {
    pub layout: u64,
    pub inputs: usize,
    pub outputs: usize,
}
