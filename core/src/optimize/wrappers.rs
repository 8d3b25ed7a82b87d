//! The wrappers that take a pass over the parameters of their own.

use std::array::from_fn;
use std::sync::Arc;

use super::plan::{AVERAGED, Extra, LANES, Plan};
use super::state::{GRADIENTS, State, cell};
use crate::Result;
use crate::kernel::{Kernel, Real, Tape};
use crate::model::{PARAMETERS, write_half_copy};
use crate::spec::Wrapper;

/// `from`, moved `step` of the way to `to`. Where the two are equal it stays exactly.
pub(super) fn towards<'t>(from: [Real<'t>; LANES], to: [Real<'t>; LANES], step: Real<'t>) -> [Real<'t>; LANES] {
    from_fn(|i| from[i] + (to[i] - from[i]) * step)
}

impl Plan<'_> {
    /// Moves each good step's gradients into a pool, and hands the rule their mean after `count` of them.
    pub(super) fn pool(&mut self, count: u32) -> Result<Arc<Kernel>> {
        let tape = &Tape::new();
        let state = State::on(tape);
        let (sums, pool) = (tape.row(tape.slot(GRADIENTS, 4)), self.extra(tape, Extra::zeros("pooled_gradient")));
        let (gradients, before) = (sums.reals::<LANES>(0), pool.reals::<LANES>(0));
        let total: [_; LANES] = from_fn(|i| before[i] + state.is_good().select(gradients[i], 0.0));
        let (due, share) = (self.updates(state), self.real(state, 1.0 / count as f32));
        sums.set_reals(0, &total.map(|total| due.select(total * share, 0.0)));
        pool.set_reals(0, &total.map(|total| due.select(0.0, total)));
        tape.finish("pool_gradients")
    }

    /// A kernel for each of `wrappers`, given with their positions. Each averages what the one inside it shows to
    /// inference, and the last writes the inference set.
    pub(super) fn average(&mut self, wrappers: &[(usize, &Wrapper)]) -> Result<Vec<Arc<Kernel>>> {
        let (mut kernels, mut inner) = (Vec::new(), PARAMETERS);
        for (index, &(position, wrapper)) in wrappers.iter().enumerate() {
            let tape = &Tape::new();
            let state = State::on(tape);
            let row = |name| tape.row(tape.slot(name, 4));
            let label = match wrapper {
                Wrapper::Ema(_) => "ema",
                Wrapper::Average(_) => "average",
                _ => "lookahead",
            };
            let shown = match index + 1 == wrappers.len() {
                true => row(AVERAGED),
                false => self.extra(tape, Extra { starts_as_parameters: true, ..Extra::zeros(label) }),
            };
            tape.guard(self.acts(state, position));
            let values = match *wrapper {
                Wrapper::Average(samples) => self.window(state, row(inner).reals(0), samples),
                Wrapper::Lookahead { alpha, steps } => {
                    tape.guard(self.is_last(state, cell::LOOKAHEAD_PHASE, steps));
                    let slow = towards(shown.reals(0), row(PARAMETERS).reals(0), self.real(state, alpha));
                    row(PARAMETERS).set_reals(0, &slow);
                    if self.half_copy {
                        write_half_copy(tape, slow);
                    }
                    slow
                }
                _ => towards(shown.reals(0), row(inner).reals(0), state.cells.real(cell::EMA_STEP)),
            };
            shown.set_reals(0, &values);
            kernels.push(tape.finish(label)?);
            inner = label;
        }
        Ok(kernels)
    }

    /// Puts `weights` in a ring of `samples` vectors, and returns the ring's mean.
    fn window<'t>(&mut self, state: State<'t>, weights: [Real<'t>; LANES], samples: u32) -> [Real<'t>; LANES] {
        let tape = state.tape;
        let sum = self.extra(tape, Extra::zeros("window_sum"));
        self.extras.push(Extra { copies: samples, ..Extra::zeros("window") });
        let phase = state.cells.int(cell::AVERAGE_PHASE);
        let oldest = tape.row_at(tape.slot("window", 4), phase * self.rows + tape.row_number());
        let (before, leaving) = (sum.reals::<LANES>(0), oldest.reals::<LANES>(0));
        let total: [_; LANES] = from_fn(|i| before[i] + (weights[i] - leaving[i]));
        oldest.set_reals(0, &weights);
        sum.set_reals(0, &total);
        let share = self.real(state, 1.0 / samples as f32);
        total.map(|total| total * share)
    }
}
