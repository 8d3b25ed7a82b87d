//! What an optimizer needs on the device: its kernels, its buffers, and the first contents of the state.

use std::sync::Arc;

use super::OPTIMIZER;
use super::parts::{Part, Segment, divide};
use super::state::{KNOBS, State, cell};
use crate::Result;
use crate::kernel::{Flag, Int, Kernel, Real, Row, Tape};
use crate::model::Layout;
use crate::spec::{Optimizer, Rule, Wrapper};

/// The slot of the inference set, where an optimizer averages.
pub(super) const AVERAGED: &str = "averaged";

/// The slot of [`Plan::corrections`].
pub(super) const CORRECTIONS: &str = "corrections";

/// Parameters in a row of the optimizer's kernels: as many as one load can fetch.
pub(super) const LANES: usize = 4;

/// Leaves room for a row's gradient of 2000 below the top of f16, and keeps one of 2e-6 above its subnormals.
const INITIAL_LOSS_SCALE: f32 = 32.0;

/// A buffer with a value for each parameter.
pub(super) struct Extra {
    /// Its slot, and its name in a checkpoint.
    pub name: &'static str,
    /// Whether the values are u16, or else f32.
    pub narrow: bool,
    /// How many values each parameter has, a whole buffer apart.
    pub copies: u32,
    /// If not, it starts as zeros.
    pub starts_as_parameters: bool,
}

impl Extra {
    pub fn zeros(name: &'static str) -> Self {
        Self { name, narrow: false, copies: 1, starts_as_parameters: false }
    }

    pub fn words(&self, parameters: u32) -> u64 {
        u64::from(parameters) * u64::from(self.copies) / if self.narrow { 2 } else { 1 }
    }

    /// For each copy, what precedes the names of its tensors in a checkpoint.
    pub fn prefixes(&self) -> impl Iterator<Item = String> {
        (0..self.copies).map(|copy| match self.copies {
            1 => format!("{OPTIMIZER}.{}.", self.name),
            _ => format!("{OPTIMIZER}.{}.{copy}.", self.name),
        })
    }
}

/// A cell of the state that a checkpoint keeps.
pub(super) struct Saved {
    pub name: String,
    pub cell: u32,
    pub real: bool,
}

pub(super) struct Plan<'a> {
    pub spec: &'a Optimizer,
    /// Rows of [`LANES`] parameters.
    pub rows: u32,
    /// Whether there is a half copy to keep up.
    pub half_copy: bool,
    /// Whether to look Adam's bias correction up by step count, instead of computing βᵗ for each parameter. CPU only: there
    /// a load beats `exp`, and having no half copy frees a slot.
    pub tabulates: bool,
    /// Adam's bias correction for each count, if its kernel looks that up.
    pub corrections: Option<Vec<f32>>,
    /// Whether inference has a set of its own.
    pub averages: bool,
    pub parts: Arc<[Part]>,
    pub segments: Arc<[Segment<'a>]>,
    pub cells: Vec<u32>,
    pub saved: Vec<Saved>,
    pub extras: Vec<Extra>,
    /// For Novograd, each segment's cells: this step's squared norm, and then the second moment.
    pub norms: Vec<u32>,
    /// If a table is quantised, the cell with the highest learning rate so far.
    pub peak_rate: Option<u32>,
}

impl<'a> Plan<'a> {
    pub fn new(layout: &'a Layout, spec: &'a Optimizer, half_copy: bool, tabulates: bool) -> Result<Self> {
        let mut cells = vec![0; cell::HEADER as usize];
        for (cell, value) in
            [(cell::ROW_WEIGHT, 1.0), (cell::RATE_MULTIPLIER, 1.0), (cell::LOSS_SCALE, INITIAL_LOSS_SCALE)]
        {
            cells[cell as usize] = f32::to_bits(value);
        }
        let ints = [
            ("steps_low", cell::STEPS_LOW),
            ("steps_high", cell::STEPS_HIGH),
            ("skipped_steps", cell::SKIPPED),
            ("good_steps", cell::GOOD_STEPS),
            ("updates", cell::UPDATES),
            ("good_streak", cell::GOOD_STREAK),
            ("last_fault", cell::LAST_FAULT),
            ("batch_phase", cell::BATCH_PHASE),
            ("lookahead_phase", cell::LOOKAHEAD_PHASE),
            ("average_phase", cell::AVERAGE_PHASE),
        ];
        let reals =
            [("loss", cell::LOSS), ("loss_scale", cell::LOSS_SCALE), ("rate_multiplier", cell::RATE_MULTIPLIER)];
        let saved = |real| move |(name, cell): (&str, u32)| Saved { name: name.into(), cell, real };
        let knob = |i| Saved { name: format!("knob.{i}"), cell: cell::FIRST_KNOB + i, real: true };
        let saved = ints.into_iter().map(saved(false)).chain(reals.into_iter().map(saved(true)));
        let (parts, segments) = divide(layout, spec)?;
        Ok(Self {
            spec,
            rows: layout.words() / LANES as u32,
            half_copy,
            tabulates: tabulates && parts.len() == 1,
            corrections: None,
            averages: spec.wrappers.iter().any(averages),
            parts: parts.into(),
            segments: segments.into(),
            cells,
            saved: saved.chain((0..KNOBS as u32).map(knob)).collect(),
            extras: Vec::new(),
            norms: Vec::new(),
            peak_rate: None,
        })
    }

    /// The kernels that run over the parameters, in order.
    pub fn kernels(&mut self) -> Result<Vec<Arc<Kernel>>> {
        if self.rows == 0 {
            return Ok(Vec::new());
        }
        let mut kernels = Vec::new();
        if let Some((_, count)) = self.batched() {
            kernels.push(self.pool(count)?);
        }
        if self.parts.iter().any(|part| matches!(part.rule, Rule::Novograd(_))) {
            kernels.push(self.measure_norms()?);
        }
        let averagers: Vec<_> =
            self.spec.wrappers.iter().enumerate().filter(|(_, wrapper)| averages(wrapper)).collect();
        if let ([(position, Wrapper::Ema(_))], 1, false) = (&averagers[..], self.parts.len(), self.is_quantized()) {
            kernels.push(self.update(0, Some(*position))?);
            return Ok(kernels);
        }
        for part in 0..self.parts.len() {
            kernels.push(self.update(part, None)?);
        }
        if self.is_quantized() {
            kernels.push(self.quantize()?);
        }
        kernels.extend(self.average(&averagers)?);
        Ok(kernels)
    }

    /// A new cell of the state that starts as `word`.
    pub fn cell(&mut self, word: u32) -> u32 {
        self.cells.push(word);
        self.cells.len() as u32 - 1
    }

    /// A hyper-parameter. It is read from the state, so that kernels do not depend on its value.
    pub fn real<'t>(&mut self, state: State<'t>, value: f32) -> Real<'t> {
        state.cells.real(self.cell(value.to_bits()))
    }

    /// As [`real`](Self::real), for a count.
    pub fn int<'t>(&mut self, state: State<'t>, value: u32) -> Int<'t> {
        state.cells.int(self.cell(value))
    }

    /// The logarithm of a hyper-parameter from 0 on, to raise it to a power with.
    pub fn logarithm<'t>(&mut self, state: State<'t>, value: f32) -> Real<'t> {
        self.real(state, value.max(f32::MIN_POSITIVE).ln())
    }

    /// This row of a new buffer.
    pub fn extra<'t>(&mut self, tape: &'t Tape, extra: Extra) -> Row<'t> {
        let row = tape.row(tape.slot(extra.name, if extra.narrow { 2 } else { 4 }));
        // Parts have different tensors, and share a buffer.
        if self.extras.iter().all(|known| known.name != extra.name) {
            self.extras.push(extra);
        }
        row
    }

    /// What `value` gives for the segment that this row is in. It is called with each segment and its index.
    pub fn by_segment<'t>(
        &mut self,
        tape: &'t Tape,
        mut value: impl FnMut(&mut Self, usize, &Segment) -> Real<'t>,
    ) -> Real<'t> {
        let segments = self.segments.clone();
        let first = value(self, 0, &segments[0]);
        segments.iter().enumerate().skip(1).fold(first, |earlier, (index, segment)| {
            tape.row_number().lt(segment.tensor.offset / LANES as u32).select(earlier, value(self, index, segment))
        })
    }

    /// The position of the wrapper that batches gradients, and its count.
    pub fn batched(&self) -> Option<(usize, u32)> {
        self.spec.wrappers.iter().enumerate().find_map(|(position, wrapper)| match *wrapper {
            Wrapper::Batched(count) => Some((position, count)),
            _ => None,
        })
    }

    /// Whether the rule is applied in this step.
    pub fn updates<'t>(&mut self, state: State<'t>) -> Flag<'t> {
        match self.batched() {
            Some((_, count)) => state.is_good() & self.is_last(state, cell::BATCH_PHASE, count),
            None => state.is_good(),
        }
    }

    /// Whether the wrapper at `position` sees only the steps in which the rule is applied, or else all good ones.
    pub fn is_inside_batch(&self, position: usize) -> bool {
        self.batched().is_some_and(|(batched, _)| position < batched)
    }

    /// Whether the wrapper at `position` acts in this step.
    pub fn acts<'t>(&mut self, state: State<'t>, position: usize) -> Flag<'t> {
        if self.is_inside_batch(position) { self.updates(state) } else { state.is_good() }
    }

    /// Whether the cell `phase` is at the end of its `period`.
    pub fn is_last<'t>(&mut self, state: State<'t>, phase: u32, period: u32) -> Flag<'t> {
        !state.cells.int(phase).lt(self.int(state, period - 1))
    }
}

fn averages(wrapper: &Wrapper) -> bool {
    matches!(wrapper, Wrapper::Ema(_) | Wrapper::Average(_) | Wrapper::Lookahead { .. })
}
