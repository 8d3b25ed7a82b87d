//! The mean over a batch, worked out on the device.

use super::state::{State, cell};
use super::{STATE, Training};
use crate::Result;
use crate::kernel::Tape;
use crate::op::{Count, Op};

impl Training {
    /// The op that sets the row weight to one over the live `rows`. If the pass `ends_step`, none make the step idle.
    pub(crate) fn average_over(&self, rows: &Count, ends_step: bool) -> Result<Op> {
        let rows = &rows.live.clone().map_or_else(|| self.device.upload("a count", &[rows.capacity]), Ok)?;
        let tape = Tape::new();
        let (State { cells, .. }, count) = (State::on(&tape), tape.first(tape.slot("rows", 1)).int(0));
        let weight = 1.0 / count.max(1).to_real();
        let (factor, idle) = (weight / cells.real(cell::LOSS_SCALE), cells.int(cell::IDLE) | count.equals(0).to_int());
        cells.set_real(cell::ROW_WEIGHT, weight);
        cells.set_real(cell::FACTOR, factor);
        if ends_step {
            cells.set_int(cell::IDLE, idle);
        }
        Op::rows(&tape.finish("average_over")?, Count::fixed(1), &[("rows", rows), (STATE, &self.state)])
    }

    /// Notes that such an op runs, so that the next [`set_row_weight`](Self::set_row_weight) is not skipped.
    pub(crate) fn forget_row_weight(&mut self) {
        self.row_weight = f32::NAN;
    }
}
