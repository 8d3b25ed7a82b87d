//! What a graph that trains has besides: the optimizer's step, and the state of the run in its kernels.

use super::{Array, Element, Graph, Thread};
use crate::kernel::{Flag, Int, Real};
use crate::optimize::state::{STATE, cell};
use crate::optimize::{Run, Stage, State, Training};
use crate::{Error, Result, View, invalid, lock};

impl Graph {
    /// A whole step: the [`backward`](Self::backward) pass of the mean over the live rows of `loss`, whose columns are
    /// summed, and then [`apply`](Self::apply). Without live rows, the step changes nothing.
    ///
    /// # Errors
    /// As those two.
    pub fn minimize(&self, loss: &Array) -> Result<()> {
        self.average_over(loss, true)?;
        self.backward(&[loss], &[])?;
        self.apply()
    }

    /// The optimizer's step on the parameters' gradients, which it clears. If a loss or a gradient was not finite, it
    /// changes nothing, and halves the loss scale.
    ///
    /// # Errors
    /// If the graph does not [train](Self::training), or has its step already.
    pub fn apply(&self) -> Result<()> {
        let (run, mut recorded) = (self.run()?, lock(&self.recorded));
        if recorded.applies_at.is_some() {
            return invalid("a graph applies its gradients once");
        }
        recorded.applies_at = Some(recorded.ops.len());
        recorded.ops.extend(run.ops.iter().cloned().map(Some));
        Ok(())
    }

    /// The number of steps before this one, as a low and a high word: a seed for
    /// [`Rays::jittered_by`](crate::rays::Rays::jittered_by).
    ///
    /// # Errors
    /// If the graph does not [train](Self::training).
    pub fn steps(&self) -> Result<Array> {
        words(self.device(), &self.run()?.state, cell::HEADER)?
            .slice_columns(cell::STEPS_LOW as usize..cell::STEPS_HIGH as usize + 1)
    }

    /// Weighs the loss by one over the live rows of `array`. If the pass `ends_step`, none make the step idle.
    pub(crate) fn average_over(&self, array: &Array, ends_step: bool) -> Result<()> {
        let ops = self.run()?.average_over(self.device(), &array.count(&self.queue)?, ends_step)?;
        lock(&self.recorded).averages = true;
        ops.into_iter().try_for_each(|op| self.queue.push(op))
    }

    fn run(&self) -> Result<Run> {
        lock(&self.recorded).run.clone().ok_or_else(|| Error::invalid("the graph trains nothing: see Graph::training"))
    }
}

impl Training {
    /// One column with the sums of the gradients that have not been applied. [`Layout::tensors`] says where each tensor's
    /// are. Several devices that train one model add theirs up, in a step that is [run around] that.
    ///
    /// [`Layout::tensors`]: crate::model::Layout::tensors
    /// [run around]: super::Program::run_around
    pub fn gradients(&self) -> Result<Array> {
        Array::from_view(self.device(), &self.run.gradients, 0, Element::F32, [self.run.gradients.words() as usize, 1])
    }

    /// The three words that decide whether this step's gradients are applied, for such devices to agree on: one that is not
    /// zero if a value was not finite, one that is not zero if the step is [skipped](Thread::skip_step_if), and the loss as
    /// an `f32`.
    pub fn verdict(&self) -> Result<Array> {
        words(self.device(), &self.run.state, cell::LOSS_SUM + 1)
    }
}

fn words(device: &crate::Device, state: &View, count: u32) -> Result<Array> {
    Array::from_view(device, state, 0, Element::U32, [1, count as usize])
}

/// In the kernels of a graph that [trains](Graph::training).
impl<'t> Thread<'t> {
    /// The number of steps before this one, wrapping. Skipped steps count, so it can key [random numbers](super::Random).
    pub fn step(self) -> Int<'t> {
        self.state().steps()[0]
    }

    /// Has the step skipped if, in any thread, a value of the last of `stages` is not finite. The earlier ones say where
    /// that began, for [`Status::last_fault`](crate::optimize::Status::last_fault).
    pub fn check_finite(self, stages: &[(Stage, &[Real<'t>])]) {
        self.state().check(stages);
    }

    /// Has the step change nothing, without counting as a fault, if `skips` holds in any thread: when a batch turns out
    /// empty, say.
    pub fn skip_step_if(self, skips: Flag<'t>) {
        self.state().idle(skips);
    }

    /// Whether the step has met a value that is not finite. For kernels between the backward pass and the optimizer.
    pub fn is_faulty(self) -> Flag<'t> {
        self.state().is_faulty()
    }

    /// Whether the step before this one did. What follows the parameters then has nothing to follow.
    pub fn follows_a_fault(self) -> Flag<'t> {
        self.state().follows_a_fault()
    }

    pub(crate) fn state(self) -> State<'t> {
        if !self.0.views().iter().any(|(name, _)| name == STATE) {
            self.0.mistake("only the kernels of Graph::training know of steps".into());
        }
        State::on(self.0)
    }
}
