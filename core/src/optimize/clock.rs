//! The kernel of one row that ends a step.

use std::sync::Arc;

use super::Stage;
use super::plan::Plan;
use super::state::{JUST_NOW, State, cell};
use crate::Result;
use crate::kernel::{Flag, Int, Kernel, Real, Tape};
use crate::spec::{Decay, Rule, Wrapper};

/// The loss scale multiplies one row's gradient. This is about what tiny-cuda-nn's fixed scale comes to at a batch
/// of 2^18, so bad batches, however many, leave gradients no coarser than that library's.
pub(super) const MIN_LOSS_SCALE: f32 = 1.0 / 2048.0;

pub(super) const MAX_LOSS_SCALE: f32 = (1 << 24) as f32;

/// The loss scale doubles after this many good steps, so finding its ceiling costs one step in as many.
const GROWTH_INTERVAL: u32 = 1000;

/// New values for cells. A kernel may not read what it has written, so they are stored together at its end.
struct Changes<'t> {
    state: State<'t>,
    cells: Vec<(u32, Int<'t>)>,
}

impl<'t> Changes<'t> {
    fn int(&self, cell: u32) -> Int<'t> {
        let changed = self.cells.iter().find(|(changed, _)| *changed == cell);
        changed.map_or_else(|| self.state.cells.int(cell), |&(_, value)| value)
    }

    fn real(&self, cell: u32) -> Real<'t> {
        self.int(cell).as_real_bits()
    }

    fn set_int(&mut self, cell: u32, value: Int<'t>) {
        self.cells.push((cell, value));
    }

    fn set_real(&mut self, cell: u32, value: Real<'t>) {
        self.set_int(cell, value.to_bits());
    }

    /// The count in `cell`, one more where `condition` holds, saturating.
    fn counted(&self, cell: u32, condition: Flag<'t>) -> Int<'t> {
        self.int(cell) + (condition & self.int(cell).lt(u32::MAX)).to_int()
    }
}

impl Plan<'_> {
    /// Ends a step if it is to `advance`, and works out what the next step needs.
    pub(super) fn clock(&mut self, advance: bool) -> Result<Arc<Kernel>> {
        let tape = &Tape::new();
        let mut changes = Changes { state: State::on(tape), cells: Vec::new() };
        if advance {
            self.advance_counts(&mut changes);
            self.advance_optimizer(&mut changes);
            if let Some(peak) = self.peak_rate {
                let rate = changes.real(cell::RATE) * changes.real(cell::RATE_MULTIPLIER);
                changes.set_real(peak, changes.real(peak).max(rate));
            }
        }
        self.derive(&mut changes);
        changes.cells.iter().for_each(|&(cell, value)| changes.state.cells.set_int(cell, value));
        tape.finish(if advance { "tick" } else { "derive_state" })
    }

    fn advance_counts(&mut self, next: &mut Changes) {
        let state = next.state;
        let (faulty, good, zero) = (state.is_faulty(), state.is_good(), state.tape.int(0));
        let [low, high] = state.steps();
        next.set_int(cell::STEPS_LOW, low + 1);
        next.set_int(cell::STEPS_HIGH, high + low.equals(u32::MAX).to_int());
        for (cell, condition) in
            [(cell::SKIPPED, faulty), (cell::GOOD_STEPS, good), (cell::UPDATES, self.updates(state))]
        {
            next.set_int(cell, next.counted(cell, condition));
        }
        next.set_int(cell::FAULT_STREAK, good.select_int(0, next.counted(cell::FAULT_STREAK, faulty)));
        let faults = next.int(cell::FAULT) | next.real(cell::LOSS_SUM).is_finite().select_int(0, Stage::Loss.bit());
        next.set_int(cell::LAST_FAULT, faulty.select_int(faults | JUST_NOW, next.int(cell::LAST_FAULT) & !JUST_NOW));
        next.set_int(cell::LOSS, good.select_int(next.int(cell::LOSS_SUM), next.int(cell::LOSS)));

        let streak = next.counted(cell::GOOD_STREAK, good);
        let grow = !streak.lt(GROWTH_INTERVAL);
        let scale = next.real(cell::LOSS_SCALE) * faulty.select(0.5, grow.select(2.0, 1.0));
        next.set_real(cell::LOSS_SCALE, scale.clamp(MIN_LOSS_SCALE, MAX_LOSS_SCALE));
        next.set_int(cell::GOOD_STREAK, (faulty | grow).select_int(0, streak));
        [cell::FAULT, cell::IDLE, cell::LOSS_SUM].into_iter().for_each(|cell| next.set_int(cell, zero));
    }

    fn advance_optimizer(&mut self, next: &mut Changes) {
        let state = next.state;
        for (position, wrapper) in self.spec.wrappers.iter().enumerate() {
            let (cell, period) = match *wrapper {
                Wrapper::Batched(count) => (cell::BATCH_PHASE, count),
                Wrapper::Lookahead { steps, .. } => (cell::LOOKAHEAD_PHASE, steps),
                Wrapper::Average(samples) => (cell::AVERAGE_PHASE, samples),
                Wrapper::Decay(_) | Wrapper::Ema(_) => continue,
            };
            let following = self.is_last(state, cell, period).select_int(0, next.int(cell) + 1);
            next.set_int(cell, self.acts(state, position).select_int(following, next.int(cell)));
        }
        let (parts, segments) = (self.parts.clone(), self.segments.clone());
        for (norm, segment) in self.norms.clone().into_iter().zip(segments.iter()) {
            if let Rule::Novograd(novograd) = &parts[segment.part].rule {
                let moment = self.second_moment(state, novograd, norm);
                next.set_real(norm + 1, self.updates(state).select(moment, next.real(norm + 1)));
                next.set_int(norm, state.tape.int(0));
            }
        }
    }

    /// What `decay` multiplies the rate by, after so many steps are `done`.
    pub(super) fn decayed<'t>(&mut self, state: State<'t>, decay: Decay, done: Int<'t>) -> Real<'t> {
        let [start, interval, end] = [decay.start, decay.interval, decay.end].map(|n| self.int(state, n));
        let stairs = done.min(end).lt(start).select(0.0, ((done.min(end) - start) / interval).to_real() + 1.0);
        (stairs * self.logarithm(state, decay.base)).exp()
    }

    fn derive(&mut self, next: &mut Changes) {
        let state = next.state;
        next.set_real(cell::FACTOR, next.real(cell::ROW_WEIGHT) / next.real(cell::LOSS_SCALE));
        let mut rate = self.real(state, self.spec.rule.learning_rate());
        for (position, wrapper) in self.spec.wrappers.iter().enumerate() {
            let done = next.int(if self.is_inside_batch(position) { cell::UPDATES } else { cell::GOOD_STEPS });
            match *wrapper {
                Wrapper::Decay(decay) => rate = rate * self.decayed(state, decay, done),
                Wrapper::Ema(decay) => {
                    // The bias-corrected average: all of the first step, and 1 - decay of each in the long run.
                    let correction = 1.0 - ((done.to_real() + 1.0) * self.logarithm(state, decay)).exp();
                    let step = (self.real(state, 1.0 - decay) / correction.max(f32::EPSILON)).min(1.0);
                    next.set_real(cell::EMA_STEP, done.equals(0).select(1.0, step));
                }
                _ => {}
            }
        }
        next.set_real(cell::RATE, rate);
    }
}
