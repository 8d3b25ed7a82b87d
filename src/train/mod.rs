//! The loop that trains every task, the built-in ones and yours.
//!
//! A [`Task`] has a step that needs nothing from the host. [`TrainLoop`] keeps the device supplied with such steps
//! until a [`Budget`] is spent, and looks after schedules, progress, profiles, saving and resuming.

mod budget;
mod clock;
mod options;
mod peers;
mod plan;
mod progress;

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use web_time::Instant;

pub use budget::{Budget, Spent};
pub use options::{Config, Kind, Options};
pub use peers::Peers;
pub(crate) use peers::own_seed;
pub use plan::{Plan, RUN};
pub use progress::Progress;

use self::clock::Clock;
use self::peers::Link;
use crate::graph::{Launch, Program};
use crate::model::Training;
use crate::{Array, Checkpoint, Readback, Result, Status, block_on};

/// The steps between changes of a schedule.
pub const SCHEDULE_INTERVAL: u64 = 8;

/// What a [`TrainLoop`] trains.
pub trait Task {
    /// What it measures besides the loss: `()`, or a struct.
    type Metrics: Clone + Default;

    /// Its optimizer.
    fn training(&self) -> &Training;

    /// One whole step.
    fn step(&self) -> &Program;

    /// A checkpoint with the model and all that resuming needs of the task, [`Training::save`] above all. The loop adds
    /// the [`Plan`]. The queue is empty when it is called.
    fn checkpoint(&self) -> Result<Checkpoint>;

    /// Queues whatever comes before a step: a new learning rate, a new batch, an update of an occupancy grid.
    fn before_step(&mut self, _moment: Moment) -> Result<()> {
        Ok(())
    }

    /// The arrays to download for each [`report`](Self::report).
    fn watched(&self) -> Vec<&Array> {
        Vec::new()
    }

    /// Completes `progress` from the [words](Array::read_words) that those arrays had after its steps.
    ///
    /// # Errors
    /// To end the run.
    fn report(&mut self, _watched: &[Vec<u32>], _progress: &mut Progress<Self::Metrics>) -> Result<()> {
        Ok(())
    }

    /// Notes the steps that are queued, and the time of those that are done.
    fn set_spent(&mut self, _spent: Spent) {}
}

/// Where a run stands before a step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Moment {
    /// The model's steps before this one.
    pub steps: u64,
    /// If schedules are due to move on, the share of the way from the model's first step to the horizon. That is at a
    /// run's first step and at each multiple of [`SCHEDULE_INTERVAL`], so a run that is resumed has the schedule of an
    /// unbroken one.
    pub fraction: Option<f32>,
    /// The seconds that a step has taken lately. Zero before any is done.
    pub pace: f64,
}

/// The device's state after `steps` steps, on its way to the host.
struct Report {
    steps: u64,
    watched: Vec<Readback<Vec<u32>>>,
    /// Asked for last, so that all is there once this is.
    status: Readback<Status>,
}

/// Trains a [`Task`]. `NerfTrainer`, `SdfTrainer` and `FitTrainer` are its instances.
pub struct TrainLoop<T: Task> {
    task: T,
    plan: Plan,
    clock: Clock,
    is_finished: bool,
    pending: VecDeque<Report>,
    progress: Progress<T::Metrics>,
    link: Option<Link>,
}

impl<T: Task> TrainLoop<T> {
    /// Waits for the task's set-up, so that none of it counts as training.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn new(task: T, plan: Plan) -> Result<Self> {
        block_on(Self::new_async(task, plan))
    }

    /// As [`new`](Self::new), without blocking.
    pub async fn new_async(task: T, plan: Plan) -> Result<Self> {
        let (clock, pending, progress) = (Clock::new(plan.start), VecDeque::new(), Progress::default());
        let mut this = Self { task, plan, clock, is_finished: false, pending, progress, link: None };
        this.progress_async().await.map(|_| this)
    }

    /// The same loop as one of several `peers`, whose tasks have the same parameters and draw different samples. Each
    /// [`step`](Self::step) then waits for them, and applies the mean of their gradients, so all must take the same
    /// steps.
    ///
    /// # Errors
    /// If their models differ, or one cannot be reached.
    pub fn among(self, peers: Arc<dyn Peers>) -> Result<Self> {
        Ok(Self { link: Some(Link::new(peers, &self.task)?), ..self })
    }

    /// Trains until the budget is spent or `report`, which is called many times a second, breaks. It can be called
    /// again after that. Waits for the device.
    ///
    /// # Errors
    /// [`Error::Diverged`](crate::Error::Diverged) if gradients stay non-finite, or a radiance field's rays stop
    /// meeting anything.
    pub fn run(
        &mut self,
        mut report: impl FnMut(&Progress<T::Metrics>) -> ControlFlow<()>,
    ) -> Result<Progress<T::Metrics>> {
        loop {
            let progress = self.advance()?;
            if report(&progress).is_break() || progress.finished {
                return self.progress();
            }
        }
    }

    /// Queues some 25 ms of the budget's steps, at least one, and waits for those of the call before, so that the
    /// device always has work. Does nothing once [`Progress::finished`] is true.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn advance(&mut self) -> Result<Progress<T::Metrics>> {
        block_on(self.advance_async())
    }

    /// As [`advance`](Self::advance), without blocking.
    pub async fn advance_async(&mut self) -> Result<Progress<T::Metrics>> {
        if !self.queue_slice()? || !self.task.training().device().info().is_gpu {
            return self.progress_async().await;
        }
        self.request()?;
        self.receive_until(1).await
    }

    /// As [`advance`](Self::advance), for an event loop: it never waits, and gives nothing unless there is news.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn poll(&mut self) -> Result<Option<Progress<T::Metrics>>> {
        let status = self.pending.front_mut().and_then(|oldest| oldest.status.try_take().transpose());
        let has_news = status.is_some();
        if let Some((status, Report { steps, watched, .. })) =
            status.and_then(|it| Some((it, self.pending.pop_front()?)))
        {
            block_on(self.receive(steps, watched, status))?;
        }
        // One slice runs while the next waits.
        if self.pending.len() < 2 && (self.queue_slice()? || (self.pending.is_empty() && !self.is_finished)) {
            self.request()?;
        }
        Ok(has_news.then(|| self.progress.clone()))
    }

    /// Queues one step, even past the budget. Never waits for it. The clock runs from here until a call that does.
    pub fn step(&mut self) -> Result<()> {
        let start = Instant::now();
        self.begin_step()?;
        let Some(link) = &mut self.link else { return self.task.step().run() };
        link.step(&self.task, start).map(|seconds| self.clock.count(seconds))
    }

    /// As [`step`](Self::step), with a call of `between` before the optimizer: see [`Program::run_around`].
    pub fn step_around(&mut self, between: impl FnOnce(&T) -> Result<()>) -> Result<()> {
        self.begin_step()?;
        self.task.step().run_around(|| between(&self.task))
    }

    /// Runs a step, and gives each launch's name and time. Waits for the device.
    pub fn profile_step(&mut self) -> Result<Vec<Launch>> {
        self.begin_step()?;
        let launches = self.task.step().profile(&[])?;
        self.progress().map(|_| launches)
    }

    /// Waits for the queued steps, and says how they went.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn progress(&mut self) -> Result<Progress<T::Metrics>> {
        block_on(self.progress_async())
    }

    /// As [`progress`](Self::progress), without blocking.
    pub async fn progress_async(&mut self) -> Result<Progress<T::Metrics>> {
        self.pending.clear();
        self.request()?;
        self.receive_until(0).await
    }

    /// Saves the model with all that resuming needs, even after it has diverged: its parameters are then still its last
    /// good ones. The file is replaced atomically. Waits for the device.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if it cannot be written.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.pending.clear();
        self.task.training().device().finish()?;
        self.confirm(self.clock.queued());
        let mut checkpoint = self.task.checkpoint()?;
        self.plan.save(self.spent(), self.is_finished, &mut checkpoint)?;
        checkpoint.write(path)
    }

    /// What it trains.
    pub fn task(&self) -> &T {
        &self.task
    }

    /// The same, to change between steps. Waits for those that are queued.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn task_mut(&mut self) -> Result<&mut T> {
        self.progress().map(|_| &mut self.task)
    }

    /// Ends training.
    pub fn into_task(self) -> T {
        self.task
    }

    /// Whether the budget had any steps left.
    fn queue_slice(&mut self) -> Result<bool> {
        let steps = self.clock.slice(self.plan.horizon);
        (0..steps).try_for_each(|_| self.step()).map(|()| steps > 0)
    }

    /// Counts a step that is about to be queued, and has the task prepare for it.
    fn begin_step(&mut self) -> Result<()> {
        let spent = self.clock.expected();
        let planned = Spent { steps: spent.steps - spent.steps % SCHEDULE_INTERVAL, ..spent };
        let is_due = spent.steps == planned.steps || spent.steps == self.plan.start.steps;
        let fraction = is_due.then(|| self.plan.horizon.fraction(Spent::default(), planned) as f32);
        self.clock.queue();
        self.task.before_step(Moment { steps: spent.steps, fraction, pace: self.clock.pace() })?;
        self.task.set_spent(self.spent());
        Ok(())
    }

    fn request(&mut self) -> Result<()> {
        let watched = self.task.watched().into_iter().map(Array::read_words).collect::<Result<_>>()?;
        self.pending.push_back(Report { steps: self.clock.queued(), watched, status: self.task.training().status()? });
        Ok(())
    }

    /// Receives the oldest reports, until only so many are `left`.
    async fn receive_until(&mut self, left: usize) -> Result<Progress<T::Metrics>> {
        while self.pending.len() > left
            && let Some(Report { steps, watched, status }) = self.pending.pop_front()
        {
            self.receive(steps, watched, status.await).await?;
        }
        Ok(self.progress.clone())
    }

    async fn receive(&mut self, steps: u64, reads: Vec<Readback<Vec<u32>>>, status: Result<Status>) -> Result<()> {
        let mut watched = Vec::new();
        for read in reads {
            watched.push(read.await?);
        }
        self.confirm(steps);
        let (Status { loss, skipped_steps, last_fault, .. }, Plan { start, horizon }) = (status?, self.plan);
        let (done, finished, metrics) = (self.clock.done(), self.is_finished, self.progress.metrics.clone());
        let (seconds, fraction) =
            (done.seconds - start.seconds, if finished { 1.0 } else { horizon.fraction(start, done) });
        self.progress = Progress { steps, seconds, fraction, finished, loss, skipped_steps, last_fault, metrics };
        self.task.report(&watched, &mut self.progress)
    }

    /// Notes that the device has just done the first `steps` steps.
    fn confirm(&mut self, steps: u64) {
        self.clock.confirm(steps);
        self.is_finished = steps == self.clock.queued() && self.clock.slice(self.plan.horizon) == 0;
        self.task.set_spent(self.spent());
    }

    fn spent(&self) -> Spent {
        Spent { steps: self.clock.queued(), ..self.clock.done() }
    }
}
