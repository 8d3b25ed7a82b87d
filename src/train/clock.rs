//! Keeps time for a queue of steps that the host does not watch one by one.

use web_time::Instant;

use super::budget::{Budget, Spent};

/// How much work to queue at once: long enough to hide the host's wait, short enough for a progress bar.
const SLICE_SECONDS: f64 = 0.025;

/// Counts steps and training time. It runs from when a step is queued until the queue is known to be empty.
pub(super) struct Clock {
    /// The steps queued so far.
    queued: u64,
    /// The steps last known to be done, and the time then.
    done: Spent,
    /// When that was, or when the clock was started since. `None` while it is stopped.
    since: Option<Instant>,
    /// Seconds per step, lately, and the number of steps in the last measurement. Zeros before there is one.
    pace: f64,
    measured: u64,
}

impl Clock {
    pub fn new(done: Spent) -> Self {
        Self { queued: done.steps, done, since: None, pace: 0.0, measured: 0 }
    }

    /// Notes that a step is about to be queued.
    pub fn queue(&mut self) {
        self.since.get_or_insert_with(Instant::now);
        self.queued += 1;
    }

    /// Notes that the device has just done the first `steps` steps.
    pub fn confirm(&mut self, steps: u64) {
        if let Some(since) = self.since {
            let now = Instant::now();
            self.record(steps, (now - since).as_secs_f64());
            self.since = (steps < self.queued).then_some(now);
        }
    }

    /// Notes that the queued steps are done, and took `seconds` by another clock than this one.
    pub fn count(&mut self, seconds: f64) {
        self.record(self.queued, seconds);
        self.since = None;
    }

    fn record(&mut self, steps: u64, seconds: f64) {
        self.measured = steps - self.done.steps;
        let pace = seconds / self.measured.max(1) as f64;
        self.pace = if self.pace > 0.0 { 0.75 * self.pace + 0.25 * pace } else { pace };
        self.done = Spent { steps, seconds: self.done.seconds + seconds };
    }

    pub fn queued(&self) -> u64 {
        self.queued
    }

    pub fn done(&self) -> Spent {
        self.done
    }

    pub fn pace(&self) -> f64 {
        self.pace
    }

    /// What will have been spent when the queue is empty.
    pub fn expected(&self) -> Spent {
        let elapsed = self.since.map_or(0.0, |since| since.elapsed().as_secs_f64());
        let busy = (self.queued - self.done.steps) as f64 * self.pace;
        Spent { steps: self.queued, seconds: self.done.seconds + elapsed.max(busy) }
    }

    /// How many more steps to queue now, on the way to `horizon`.
    pub fn slice(&self, horizon: Budget) -> u64 {
        let steps_in = |seconds: f64| (seconds / self.pace.max(f64::MIN_POSITIVE)).round() as u64;
        let left = match horizon {
            Budget::Steps(steps) => steps.saturating_sub(self.queued),
            Budget::Seconds(seconds) => steps_in(seconds - self.expected().seconds),
        };
        steps_in(SLICE_SECONDS).min(2 * self.measured).max(1).min(left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a device that takes `pace` seconds a step and always has a slice in hand, and returns what was spent.
    fn simulate(horizon: Budget, pace: f64) -> Spent {
        let mut clock = Clock::new(Spent::default());
        loop {
            let earlier = clock.queued;
            clock.queued += clock.slice(horizon);
            if clock.queued == clock.done.steps {
                return clock.done;
            }
            if earlier > clock.done.steps {
                clock.record(earlier, (earlier - clock.done.steps) as f64 * pace);
            }
        }
    }

    #[test]
    fn budgets_are_met_although_the_queue_runs_ahead() {
        for pace in [1e-4, 3e-3, 0.4] {
            assert_eq!(simulate(Budget::Steps(777), pace).steps, 777);
            let seconds = simulate(Budget::Seconds(5.0), pace).seconds;
            assert!((seconds - 5.0).abs() <= 0.51 * pace, "{seconds} at {pace}");
        }
        assert_eq!(simulate(Budget::Seconds(0.0), 0.1).steps, 0);
    }
}
