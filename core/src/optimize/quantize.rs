//! Training tables whose features will be stored in a few bits.
//!
//! Features are kept within the codes' range. As the learning rate falls, they are frozen at their nearest code a few at a
//! time (Zhou et al. 2017), so that those still free make up for the errors of the others.

use std::sync::Arc;

use super::plan::{LANES, Plan, Saved};
use super::state::{State, cell};
use crate::Result;
use crate::kernel::{Kernel, Random, Tape};
use crate::model::{PARAMETERS, write_half_copy};

/// The codes run from minus this to this.
const REACH: f32 = 0.25;

/// The shares of the highest learning rate at which the first feature is frozen, and the last.
const FREEZING: [f32; 2] = [0.9, 0.1];

/// The value of code 0, and what each further code adds.
pub(crate) fn codes(bits: u32) -> [f32; 2] {
    [-REACH, 2.0 * REACH / ((1 << bits) - 1) as f32]
}

impl Plan<'_> {
    pub(super) fn is_quantized(&self) -> bool {
        self.segments.iter().any(|segment| segment.tensor.bits.is_some())
    }

    /// A pass after the rule's, over all parameters: a feature must freeze even if no sample reads it again.
    pub(super) fn quantize(&mut self) -> Result<Arc<Kernel>> {
        let tape = &Tape::new();
        let state = State::on(tape);
        let row = tape.row(tape.slot(PARAMETERS, 4));
        let mut of_bits = |value: fn(u32) -> f32| {
            self.by_segment(tape, |plan, _, segment| plan.real(state, segment.tensor.bits.map_or(0.0, value)))
        };
        let (low, step) = (of_bits(|bits| codes(bits)[0]), of_bits(|bits| codes(bits)[1]));
        let (last, is_quantized) = (of_bits(|bits| ((1 << bits) - 1) as f32), step.gt(0.0));

        let peak = self.cell(0);
        self.peak_rate = Some(peak);
        self.saved.push(Saved { name: "peak_rate".into(), cell: peak, real: true });
        let rate = state.cells.real(cell::RATE) * state.cells.real(cell::RATE_MULTIPLIER);
        let fallen = rate / state.cells.real(peak).max(rate).max(f32::MIN_POSITIVE);
        let [first, all] = FREEZING;
        let frozen_share = (first - fallen) / (first - all);

        let mut turns = Random::new(tape.int(0), &[tape.row_number()]);
        let parameters = row.reals::<LANES>(0).map(|value| {
            let code = ((value - low) / step.max(f32::MIN_POSITIVE)).clamp(0.0, last);
            let code = turns.uniform().lt(frozen_share).select((code + 0.5).floor(), code);
            is_quantized.select(low + step * code, value)
        });
        row.set_reals(0, &parameters);
        if self.half_copy {
            write_half_copy(tape, parameters);
        }
        tape.finish("quantize")
    }
}
