//! The host's side of training: the schedule, the occupancy grid, and what the device reports.

use serde::{Deserialize, Serialize};

use super::control::{self, Control};
use super::feed::{Feed, USUAL_RAY_SAMPLES};
use super::step::Sizes;
use super::views::Views;
use super::{Budget, Metrics, Nerf, NerfOptions, Profile, Progress, Split, motion};
use crate::data::scene::check_times;
use crate::graph::Program;
use crate::model::Training;
use crate::rays::{Round, Survey};
use crate::tasks::levels::{ramp_levels, ramp_progress};
use crate::train::{Moment, RUN, SCHEDULE_INTERVAL, Spent, Task, TrainLoop, own_seed};
use crate::{Array, Camera, Checkpoint, Error, Frame, Result, block_on};

/// In a checkpoint, what the survey of the occupancy grid remembers.
pub(super) const DENSITIES: &str = "occupancy.densities";

/// The least share of the batch that a tight budget leaves.
const MIN_BATCH_SHARE: f64 = 1.0 / 8.0;

/// Training has collapsed if so many steps in a row have no samples.
const MAX_IDLE_STEPS: u32 = 256;

/// What a checkpoint holds of a run, besides the optimizer, the plan and the survey.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Run {
    pub is_gpu: bool,
    pub seed: u32,
    pub cursor: Cursor,
    /// Among its peers, if it has any. They draw other rays, but probe the same cells.
    #[serde(skip)]
    pub rank: Option<u32>,
}

/// The words of a [`Control`] that later steps depend on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Cursor {
    rays: u32,
    drawn: u32,
    mean_error: f32,
}

impl Run {
    pub fn new(model: &Nerf, seed: u32, rank: Option<u32>) -> Self {
        let settings = &model.recipe.settings;
        let rays = settings.batch / settings.steps().to_cross(model.grid.cells());
        let cursor = Cursor { rays, drawn: 0, mean_error: 0.0 };
        Self { is_gpu: model.device().info().is_gpu, seed, cursor, rank }
    }
}

/// Trains a [`Nerf`].
///
/// ```no_run
/// # use std::ops::ControlFlow;
/// # use hashfield::nerf::{Budget, NerfTrainer};
/// # fn example(device: &hashfield::Device, scene: &hashfield::Scene) -> hashfield::Result<()> {
/// let mut trainer = NerfTrainer::options().budget(Budget::Steps(5000)).start(device, scene)?;
/// trainer.run(|progress| if progress.psnr < 30.0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })?;
/// trainer.save("model.safetensors")?;
/// # Ok(()) }
/// ```
pub type NerfTrainer = TrainLoop<NerfTask>;

/// What a [`NerfTrainer`] trains.
pub struct NerfTask {
    model: Nerf,
    training: Training,
    control: Array,
    feed: Feed,
    run: Run,
    /// How long a step may take, if the budget is a time that is to hold enough of them; and how long one does.
    allowance: Option<f64>,
    pace: f64,
    /// The share of the batch that keeps to that, as of so many steps.
    batch_share: (f64, u64),
    /// The factor of the rate and the batch that the device has.
    plan: Option<(f32, u32)>,
}

impl NerfTrainer {
    /// The options, from which a trainer starts or resumes.
    pub fn options() -> NerfOptions {
        NerfOptions::default()
    }

    /// The model as the queued steps leave it.
    pub fn model(&self) -> &Nerf {
        &self.task().model
    }

    /// Ends training, and frees the pictures and the optimizer's state.
    pub fn into_model(self) -> Nerf {
        self.into_task().model
    }

    /// Trains on these `frames` too from the next step on, as their photos arrive from a camera, say. Only they are
    /// decoded, unless the photos are streamed. Waits for the device.
    ///
    /// The model keeps its box, its defaults and its schedule, which follow from the frames that it started with. If
    /// those show little of the scene, give that [bounds](crate::Scene::with_bounds) which hold all of it.
    ///
    /// # Errors
    /// If a picture cannot be loaded, a frame looks away from the box or differs from the others in having a time, or
    /// the trainer has peers. No frame is added then, and training can go on.
    pub fn add_frames(&mut self, frames: &[Frame]) -> Result<()> {
        self.task_mut()?.add_frames(frames)
    }

    /// Runs a step, an update of the occupancy grid and a frame for `camera`, and times each launch. Waits for the
    /// device.
    ///
    /// # Errors
    /// As [`run`](Self::run) and [`Nerf::render`].
    pub fn profile(&mut self, camera: &Camera) -> Result<Profile> {
        self.step()?;
        let (step, progress, task) = (self.profile_step()?, self.progress()?, self.task());
        task.update_occupancy(task.model.recipe.settings.round(0, task.run.seed))?;
        Ok(Profile {
            step,
            occupancy: task.feed.probe.profile(&[])?,
            frame: task.model.profile_frame(camera)?,
            progress,
        })
    }
}

impl NerfTask {
    /// What keeps the occupancy grid in step with the field.
    pub fn survey(&self) -> &Survey {
        &self.feed.survey
    }

    /// For the cells that are `seen`, which the survey has yet to probe.
    pub(super) fn new(
        mut model: Nerf,
        training: Training,
        views: Views,
        seen: Vec<u32>,
        run: Run,
        horizon: Budget,
    ) -> Result<Self> {
        model.follow_levels(0.0)?;
        let (settings, Cursor { rays, drawn, mean_error }) = (model.recipe.settings, run.cursor);
        let control = Control {
            seed: own_seed(run.seed, run.rank.unwrap_or(0)),
            backdrop: model.backdrop.map(|backdrop| backdrop.color(settings.tone())).unwrap_or_default(),
            near_step_cone: [settings.near, settings.step_length, settings.cone],
            rays: Sizes::of(&settings).possible(rays),
            step: model.spent.steps as u32,
            drawn,
            mean_error,
            window: motion::MIDDLE,
            ..Control::default()
        };
        let control = Array::from_words(model.device(), size_of::<Control>() / 4, &[control])?;
        training.set_loss_weight(USUAL_RAY_SAMPLES as f32 / settings.batch as f32)?;
        let feed;
        (feed, model.corrections) = Feed::new((&model, &training, &control), views, seen, None)?;
        let allowance = match (horizon, settings.min_steps) {
            (Budget::Seconds(seconds), steps @ 1..) => Some(seconds / f64::from(steps)),
            _ => None,
        };
        let (pace, batch_share, plan) = (0.0, (1.0, model.spent.steps), None);
        Ok(Self { model, training, control, feed, run, allowance, pace, batch_share, plan })
    }

    fn add_frames(&mut self, frames: &[Frame]) -> Result<()> {
        let (model, old) = (&self.model, &self.feed);
        if self.run.rank.is_some() {
            return Err(Error::invalid("frames cannot be added to a run on several ranks"));
        }
        if let Some(blind) = frames.iter().find(|frame| !model.bounds.is_seen_by(frame.camera())) {
            return Err(Error::invalid(format!("{}: it looks away from the scene's box", blind.name())));
        }
        check_times(old.views.frames.iter().chain(frames)).map_err(Error::invalid)?;
        let frames = frames.iter().map(|frame| frame.clone().masked_as(&old.views.frames[0]));
        let more = Views::new(frames.collect(), &model.bounds);
        let seen = more.seen(model.grid.cells(), model.recipe.settings.near);
        let seen: Vec<_> = seen.iter().zip(&old.seen).map(|(new, old)| new | old).collect();
        let views = old.views.clone().followed_by(more);
        let split = Split::new([&views.frames, &[]], &model.bounds, model.split.clone())?;

        // The field has learnt nothing where no camera looked, so its being empty there means nothing.
        let was_seen = old.seen.iter().flat_map(|word| (0..u32::BITS).map(move |bit| word >> bit & 1 == 1));
        let threshold = model.recipe.settings.round(0, 0).threshold;
        let densities = old.survey.densities()?.into_iter().zip(was_seen);
        let densities: Vec<_> = densities.map(|(old, was_seen)| if was_seen { old } else { 2.0 * threshold }).collect();
        let (feed, corrections) = Feed::new((model, &self.training, &self.control), views, seen, Some(&old.photos))?;
        (self.feed, self.model.corrections, self.model.split) = (feed, corrections, Some(split));
        self.feed.survey.restore(&densities, threshold)
    }

    /// The same with a survey that remembers `densities`.
    pub(super) fn remembering(self, densities: &[f32]) -> Result<Self> {
        self.feed.survey.restore(densities, self.model.recipe.settings.round(0, 0).threshold)?;
        Ok(self)
    }

    fn update_occupancy(&self, round: Round) -> Result<()> {
        self.feed.survey.set_round(round)?;
        self.feed.probe.run()
    }

    /// Sets the rate, the batch and the levels for the steps from `steps` to the next change.
    fn follow_schedule(&mut self, steps: u64, fraction: f32) -> Result<()> {
        let (settings, steps) = (&self.model.recipe.settings, steps - steps % SCHEDULE_INTERVAL);
        let rate = settings.rate_at(steps + SCHEDULE_INTERVAL / 2, fraction);
        let batch = (settings.batch as f32 * settings.batch_share_at(fraction) * self.batch_share.0 as f32) as u32;
        let old = self.plan.replace((rate, batch));
        if old.is_none_or(|(old, _)| old != rate) {
            self.training.set_learning_rate_factor(rate)?;
        }
        if old.is_none_or(|(_, old)| old != batch) {
            self.control.write_words(control::BATCH as usize, &[batch])?;
        }
        if settings.is_penalised() || self.feed.photos.has_depth {
            self.control.write_words(control::PRIOR as usize, &settings.penalties_at(steps, fraction))?;
        }
        self.feed.refiner.iter().try_for_each(|refiner| refiner.follow_schedule(fraction))?;
        self.model.follow_levels(fraction)?;
        let window = |moments| motion::window(moments, ramp_progress(&self.model.parameters));
        self.feed
            .moments
            .as_deref()
            .map_or(Ok(()), |all| self.control.write_words(control::WINDOW as usize, &[window(all)]))
    }
}

impl Task for NerfTask {
    type Metrics = Metrics;

    fn training(&self) -> &Training {
        &self.training
    }

    fn step(&self) -> &Program {
        &self.feed.step
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let Control { rays, drawn, mean_error, .. } = Control::of(&self.control.read_words()?.wait()?);
        let (mut checkpoint, densities) = (block_on(self.model.begin_checkpoint())?, self.feed.survey.densities()?);
        checkpoint.set(RUN, &Run { cursor: Cursor { rays, drawn, mean_error }, ..self.run })?;
        checkpoint.insert(DENSITIES, &[densities.len()], &densities);
        self.training.save(&self.model.parameters, &mut checkpoint).map(|()| checkpoint)
    }

    fn before_step(&mut self, Moment { steps, fraction, pace, .. }: Moment) -> Result<()> {
        self.pace = pace;
        fraction.into_iter().try_for_each(|fraction| self.follow_schedule(steps, fraction))?;
        if let Some(round) = self.model.recipe.settings.round_before(steps, self.run.seed) {
            self.update_occupancy(round)?;
        }
        self.feed.photos.rotate(steps)
    }

    fn watched(&self) -> Vec<&Array> {
        [&self.control].into_iter().chain(self.model.corrections.iter().map(|it| &it.rows)).collect()
    }

    fn report(&mut self, watched: &[Vec<u32>], progress: &mut Progress) -> Result<()> {
        let (Control { loss, squared_error, rays, kept, marched, idle_steps, .. }, steps) =
            (Control::of(&watched[0]), progress.steps);
        if let Some((known, rows)) = self.model.corrections.as_mut().zip(watched.get(1)) {
            known.receive(bytemuck::cast_slice(rows));
        }
        if idle_steps >= MAX_IDLE_STEPS {
            return Err(Error::Diverged(format!(
                "no ray met anything in the last {idle_steps} of {steps} steps; check the poses, the masks and the scene's box"
            )));
        }
        if let Some(allowance) = self.allowance.filter(|_| steps > self.batch_share.1 && self.pace > 0.0) {
            // Gently, because the pace is a running mean, and part of a step's cost is fixed.
            let share = self.batch_share.0 * (allowance / self.pace).min(2.0).powf(0.1);
            self.batch_share = (share.clamp(MIN_BATCH_SHARE, 1.0), steps);
        }
        let psnr = if squared_error > 0.0 { -10.0 * squared_error.log10() } else { 0.0 };
        (progress.loss, progress.metrics) = (loss, Metrics { psnr, rays, samples: kept, marched });
        Ok(())
    }

    fn set_spent(&mut self, spent: Spent) {
        self.model.spent = spent;
    }
}

impl Nerf {
    /// Brings the levels in, for a surface, motion or poses, as far as a `fraction` of the way to the horizon calls
    /// for.
    fn follow_levels(&mut self, fraction: f32) -> Result<()> {
        let is_new = self.spent.steps == 0 || self.parameters.active_levels().is_some();
        let for_poses =
            Some(self.recipe.refine.level_ramp).filter(|&ramp| self.recipe.refine.poses && ramp > 0.0 && is_new);
        let for_motion = self.recipe.architecture.motion.as_ref().map(|motion| motion.settings.ramp);
        let ramp = for_motion.or(self.recipe.neus.map(|neus| neus.level_ramp)).or(for_poses);
        ramp.map_or(Ok(()), |ramp| ramp_levels(&mut self.parameters, ramp, fraction))
    }
}
