//! The host's side of a run whose steps need nothing from it: how many to queue, and how far they have got.

use hashfield_core::optimize::{Stage, Status};
use hashfield_core::{Readback, Result};
use serde::Serialize;

use super::budget::{Budget, Spent};
use super::clock::Clock;

/// The steps between changes of a schedule.
const PLAN_INTERVAL: u64 = 8;

/// How a training run is going.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The steps that are done, those before a resumption included.
    pub steps: u64,
    /// The time that this trainer has trained for.
    pub seconds: f64,
    /// How much of this trainer's budget is spent, from 0 to 1.
    pub fraction: f64,
    /// Whether all of it is.
    pub finished: bool,
    /// The loss of the last step.
    pub loss: f32,
    /// The steps that changed nothing because a value was not finite.
    pub skipped_steps: u64,
    /// Where values stopped being finite in the last of those.
    pub last_fault: Option<Stage>,
}

pub(super) struct Pacer {
    /// Counted from the model's first step.
    horizon: Budget,
    /// What the model had had before this run.
    start: Spent,
    clock: Clock,
    queued: u64,
    is_finished: bool,
    /// The status after so many steps, on its way to the host.
    pending: Option<(u64, Readback<Status>)>,
    progress: Progress,
}

impl Pacer {
    pub fn new(horizon: Budget, start: Spent) -> Self {
        let (clock, progress) = (Clock::new(start), Progress::default());
        Self { horizon, start, clock, queued: start.steps, is_finished: false, pending: None, progress }
    }

    /// How many steps to queue now.
    pub fn slice(&self) -> u64 {
        self.clock.slice(self.horizon)
    }

    /// Counts a step that is about to be queued. If schedules are due to move on, gives the share of the way from the
    /// model's first step to the horizon.
    pub fn queue(&mut self) -> Option<f32> {
        let spent = self.clock.expected();
        self.clock.queue();
        self.queued += 1;
        let steps = spent.steps - spent.steps % PLAN_INTERVAL;
        (spent.steps == steps || spent.steps == self.start.steps)
            .then(|| self.horizon.fraction(Spent::default(), Spent { steps, ..spent }) as f32)
    }

    /// Waits for `status`, which follows all queued steps.
    pub fn wait(&mut self, status: Readback<Status>) -> Result<Progress> {
        self.pending = None;
        self.receive((self.queued, status))
    }

    /// Keeps `status`, and waits for that of the call before, so that the device always has work.
    pub fn overlap(&mut self, status: Readback<Status>) -> Result<Progress> {
        let earlier = self.pending.replace((self.queued, status));
        earlier.map_or(Ok(self.progress), |earlier| self.receive(earlier))
    }

    /// Notes that the device has just done all queued steps.
    pub fn settle(&mut self) {
        self.pending = None;
        self.confirm(self.queued);
    }

    /// The steps queued, and the time of those known to be done.
    pub fn spent(&self) -> Spent {
        Spent { steps: self.queued, ..self.clock.done() }
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn receive(&mut self, (steps, status): (u64, Readback<Status>)) -> Result<Progress> {
        let Status { loss, skipped_steps, last_fault, .. } = status.wait()?;
        self.confirm(steps);
        let (done, finished) = (self.clock.done(), self.is_finished);
        let fraction = if finished { 1.0 } else { self.horizon.fraction(self.start, done) };
        let seconds = done.seconds - self.start.seconds;
        self.progress = Progress { steps, seconds, fraction, finished, loss, skipped_steps, last_fault };
        Ok(self.progress)
    }

    fn confirm(&mut self, steps: u64) {
        self.clock.confirm(steps);
        self.is_finished = steps == self.queued && self.slice() == 0;
    }
}
