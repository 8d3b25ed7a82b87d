//! The mean over a batch, worked out on the device.

use super::Run;
use super::state::{STATE, State, cell};
use crate::kernel::Tape;
use crate::op::{Count, Op};
use crate::{Device, Result};

impl Run {
    /// The ops that weigh the loss by one over the live `rows`. If the pass `ends_step`, none make the step idle.
    pub fn average_over(&self, device: &Device, rows: &Count, ends_step: bool) -> Result<[Op; 2]> {
        // Only the rows themselves know how many they are in every run.
        let counter = Tape::new();
        counter.first(counter.slot("rows", 1)).max_int(0, counter.row_number() + 1);

        let tape = Tape::new();
        let (State { cells, .. }, counted) = (State::on(&tape), tape.first(tape.slot("rows", 1)));
        let weight = 1.0 / counted.int(0).max(1).to_real();
        let factor = weight / cells.real(cell::LOSS_SCALE);
        let idle = cells.int(cell::IDLE) | counted.int(0).equals(0).to_int();
        cells.set_real(cell::ROW_WEIGHT, weight);
        cells.set_real(cell::FACTOR, factor);
        if ends_step {
            cells.set_int(cell::IDLE, idle);
        }
        counted.set_int(0, 0);

        let views = [("rows", &device.zeros("a count", 1)?), (STATE, &self.state)];
        Ok([
            Op::rows(&counter.finish("count_batch")?, rows.clone(), &views)?,
            Op::rows(&tape.finish("average_over")?, Count::fixed(1), &views)?,
        ])
    }
}
