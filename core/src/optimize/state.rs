//! The small buffer that holds a run's counters, scales and flags.

use super::Stage;
use crate::kernel::{Cell, Flag, Gradients, Int, Real, Row, Tape};
use crate::{Error, Result};

/// The slot of the sums of gradients.
pub(crate) const GRADIENTS: &str = "gradients";

/// The slot of the state.
pub(crate) const STATE: &str = "state";

/// How many numbers the host can pass to an objective.
pub(crate) const KNOBS: usize = 8;

/// This many faults in a row are divergence. They halve the loss scale from its largest value to its smallest.
const MAX_FAULT_STREAK: u32 = 50;

/// Marks the last faults as those of the very last step.
pub(super) const JUST_NOW: u32 = 1 << 31;

/// The words at the start of the state. The optimizer's hyper-parameters follow them.
pub(crate) mod cell {
    // What the kernels of a step leave for its end.
    /// A bit for each `Stage` that met a value that is not finite.
    pub const FAULT: u32 = 0;
    /// Not zero if the step has nothing to learn from.
    pub const IDLE: u32 = 1;
    pub const LOSS_SUM: u32 = 2;

    // What the host or a task sets.
    pub const ROW_WEIGHT: u32 = 3;
    pub const RATE_MULTIPLIER: u32 = 4;

    // What the end of a step advances. Counts of one word saturate.
    pub const STEPS_LOW: u32 = 5;
    pub const STEPS_HIGH: u32 = 6;
    pub const SKIPPED: u32 = 7;
    /// Steps that were neither faulty nor idle.
    pub const GOOD_STEPS: u32 = 8;
    /// Times that the rule was applied: fewer than the good steps if gradients are batched.
    pub const UPDATES: u32 = 9;
    pub const FAULT_STREAK: u32 = 10;
    pub const GOOD_STREAK: u32 = 11;
    /// The faults of the last step that had any, and `JUST_NOW`.
    pub const LAST_FAULT: u32 = 12;
    pub const LOSS_SCALE: u32 = 13;
    pub const LOSS: u32 = 14;
    pub const BATCH_PHASE: u32 = 15;
    pub const LOOKAHEAD_PHASE: u32 = 16;
    pub const AVERAGE_PHASE: u32 = 17;

    // What follows from those, worked out once for all the rows of the next step.
    /// The row weight over the loss scale.
    pub const FACTOR: u32 = 18;
    pub const RATE: u32 = 19;
    /// How far the moving average moves towards the weights.
    pub const EMA_STEP: u32 = 20;

    // The scale of a backward pass from a caller's own gradients, which does not adapt but is measured.
    pub const LARGEST_GRADIENT: u32 = 21;
    pub const BACKWARD_FACTOR: u32 = 22;

    /// Rows that batches have left out. It wraps.
    pub const DROPPED: u32 = 23;

    pub const FIRST_KNOB: u32 = 24;
    pub const HEADER: u32 = FIRST_KNOB + super::KNOBS as u32;
}

/// How a training run is going.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// Steps taken, the skipped ones too.
    pub steps: u64,
    /// Steps that changed nothing because a loss or a gradient was not finite.
    pub skipped_steps: u64,
    /// Rows that batches were allowed to drop, and did, since the trainer was made or loaded. It wraps around.
    pub dropped_rows: u32,
    /// The loss of the last step that was not skipped, before its update.
    pub loss: f32,
    /// The learning rate of the next step.
    pub learning_rate: f32,
    /// The power of two that keeps gradients within the range of f16.
    pub loss_scale: f32,
    /// Where values stopped being finite, in the last step that was skipped.
    pub last_fault: Option<Stage>,
}

impl Status {
    pub(super) fn from_cells(cells: &[u32]) -> Result<Self> {
        let int = |cell: u32| cells[cell as usize];
        let real = |cell| f32::from_bits(int(cell));
        let steps = u64::from(int(cell::STEPS_HIGH)) << 32 | u64::from(int(cell::STEPS_LOW));
        let (streak, last_fault) = (int(cell::FAULT_STREAK), Stage::first(int(cell::LAST_FAULT)));
        if let Some(stage) = last_fault.filter(|_| streak >= MAX_FAULT_STREAK) {
            return Err(Error::Diverged(format!(
                "values were not finite in each of the last {streak} of {steps} steps, first in {stage}; {}",
                stage.advice()
            )));
        }
        Ok(Self {
            steps,
            skipped_steps: int(cell::SKIPPED).into(),
            dropped_rows: int(cell::DROPPED),
            loss: real(cell::LOSS),
            learning_rate: real(cell::RATE) * real(cell::RATE_MULTIPLIER),
            loss_scale: real(cell::LOSS_SCALE),
            last_fault,
        })
    }
}

/// The state of a run as one tape sees it.
#[derive(Clone, Copy)]
pub(crate) struct State<'t> {
    pub(crate) tape: &'t Tape,
    pub(crate) cells: Row<'t>,
}

impl<'t> State<'t> {
    /// Declares the state on `tape`.
    pub fn on(tape: &'t Tape) -> Self {
        Self { tape, cells: tape.first(tape.slot(STATE, 1)) }
    }

    /// The low and high words of the number of steps before this one. Skipped steps count, so it can key randomness.
    pub fn steps(self) -> [Int<'t>; 2] {
        [cell::STEPS_LOW, cell::STEPS_HIGH].map(|cell| self.cells.int(cell))
    }

    /// Adds this row's `loss`, times the row weight, to what [`Status::loss`] reports. A sum that is not finite is a
    /// fault.
    pub fn add_loss(self, loss: Real<'t>) {
        self.cells.add_real(cell::LOSS_SUM, loss * self.cells.real(cell::ROW_WEIGHT));
    }

    /// Adds the gradient of `Σ output · weight` over `seeds`, times the row weight, to the parameters', and returns
    /// that of `inputs`, without the weight. The loss scale is applied and removed here.
    pub fn backward(self, seeds: &[(Real<'t>, Real<'t>)], inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        let scale = self.cells.real(cell::LOSS_SCALE);
        let seeds: Vec<_> = seeds.iter().map(|&(output, weight)| (output, weight * scale)).collect();
        let scaled = self.tape.backward(&seeds, inputs, self.gradients(cell::FACTOR));
        scaled.into_iter().map(|d| if self.tape.is_zero(d) { d } else { d * (1.0 / scale) }).collect()
    }

    /// Has the step skipped if, in any row, a value of the last of `stages` is not finite. The earlier ones say where
    /// that began, for [`Status::last_fault`]. They are no fault by themselves: a loss may use NaN as a mask.
    pub fn check(self, stages: &[(Stage, &[Real<'t>])]) {
        let (mut faults, mut finite) = (self.tape.int(0), self.tape.flag(true));
        for (stage, values) in stages {
            finite = values.iter().fold(self.tape.flag(true), |all, value| all & value.is_finite());
            faults = faults | finite.select_int(0, stage.bit());
        }
        self.cells.or_int(cell::FAULT, finite.select_int(0, faults));
    }

    /// Has the step change nothing, without blame, if `idle` holds in any row: when a batch turns out empty, say.
    pub fn idle(self, idle: Flag<'t>) {
        self.cells.or_int(cell::IDLE, idle.to_int());
    }

    /// Whether the step has a fault so far. Reliable only in a kernel that can add none.
    pub fn is_faulty(self) -> Flag<'t> {
        !(self.cells.int(cell::FAULT).equals(0) & self.cells.real(cell::LOSS_SUM).is_finite())
    }

    /// Whether the step before this one had a fault. What follows the parameters then has nothing to follow.
    pub fn follows_a_fault(self) -> Flag<'t> {
        !(self.cells.int(cell::LAST_FAULT) & JUST_NOW).equals(0)
    }

    /// Whether the step's gradients are to be used.
    pub(super) fn is_good(self) -> Flag<'t> {
        !self.is_faulty() & self.cells.int(cell::IDLE).equals(0)
    }

    /// Where gradients go, multiplied by the cell `factor`.
    pub(crate) fn gradients(self, factor: u32) -> Gradients {
        let cell = |column| Cell { slot: self.tape.slot(STATE, 1), column };
        Gradients { sums: self.tape.slot(GRADIENTS, 1), factor: cell(factor), fault: cell(cell::FAULT) }
    }
}
