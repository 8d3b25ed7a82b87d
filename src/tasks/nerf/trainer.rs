//! The host's side of training: the schedule, the occupancy grid, and what the device reports.

use serde::{Deserialize, Serialize};

use super::backdrop::Backdrop;
use super::control::{self, Control};
use super::photos::Photos;
use super::refine::Refiner;
use super::step::Step;
use super::views::Views;
use super::{Budget, Metrics, Nerf, NerfOptions, Profile, Progress, memory, motion};
use crate::graph::{Program, Random};
use crate::model::Training;
use crate::rays::{Round, Survey};
use crate::tasks::levels::{ramp_levels, ramp_progress};
use crate::tasks::neus::points::Sightings;
use crate::train::{Moment, RUN, SCHEDULE_INTERVAL, Spent, Task, TrainLoop, own_seed};
use crate::{Array, Camera, Checkpoint, Error, Graph, Result, block_on};

/// In a checkpoint, what the survey of the occupancy grid remembers.
pub(super) const DENSITIES: &str = "occupancy.densities";

/// Rays' gradients are summed, and divided by the rays that a batch usually has: one for this many samples.
const USUAL_RAY_SAMPLES: f32 = 16.0;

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
    /// Among its peers, which draw other rays but probe the same cells.
    #[serde(skip)]
    pub rank: u32,
}

/// The words of a [`Control`] that later steps depend on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Cursor {
    rays: u32,
    drawn: u32,
    mean_error: f32,
}

impl Run {
    pub fn new(model: &Nerf, seed: u32, rank: u32) -> Self {
        let settings = &model.recipe.settings;
        let rays = settings.batch / settings.steps().to_cross(model.grid.cells());
        let cursor = Cursor { rays: rays.max(control::MIN_RAYS), drawn: 0, mean_error: 0.0 };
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
    survey: Survey,
    /// The survey's update.
    probe: Program,
    photos: Photos,
    refiner: Option<Refiner>,
    control: Array,
    /// Each frame's, if the scene moves.
    moments: Option<Vec<f32>>,
    step: Program,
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

    /// Runs a step, an update of the occupancy grid and a frame for `camera`, and times each launch. Waits for the device.
    ///
    /// # Errors
    /// As [`run`](Self::run) and [`Nerf::render`].
    pub fn profile(&mut self, camera: &Camera) -> Result<Profile> {
        self.step()?;
        let (step, progress, task) = (self.profile_step()?, self.progress()?, self.task());
        task.update_occupancy(task.model.recipe.settings.round(0, task.run.seed))?;
        Ok(Profile { step, occupancy: task.probe.profile(&[])?, frame: task.model.profile_frame(camera)?, progress })
    }
}

impl NerfTask {
    /// What keeps the occupancy grid in step with the field.
    pub fn survey(&self) -> &Survey {
        &self.survey
    }

    /// For the cells that are `seen`, which the survey has yet to probe.
    pub(super) fn new(
        mut model: Nerf,
        training: Training,
        views: &Views,
        seen: &[u32],
        run: Run,
        horizon: Budget,
    ) -> Result<Self> {
        model.follow_levels(0.0)?;
        let refiner = Refiner::of(&mut model, views)?;
        let (device, settings) = (model.device(), &model.recipe.settings);
        let Cursor { rays, drawn, mean_error } = run.cursor;
        let control = Control {
            seed: own_seed(run.seed, run.rank),
            frames: views.frames.len() as u32,
            backdrop: model.backdrop.map(Backdrop::color).unwrap_or_default(),
            near_step_cone: [settings.near, settings.step_length, settings.cone],
            rays: rays.clamp(control::MIN_RAYS, settings.batch),
            step: model.spent.steps as u32,
            drawn,
            mean_error,
            window: motion::MIDDLE,
            ..Control::default()
        };
        let control = Array::from_words(device, size_of::<Control>() / 4, &[control])?;
        training.set_loss_weight(USUAL_RAY_SAMPLES / settings.batch as f32)?;

        let (survey, update) = (Survey::within(&model.grid, seen)?, Graph::training(&training));
        survey.record(&update, |position| {
            let thread = position[0].thread();
            // A cell is occupied if it is at any moment. The point is drawn anew for each round.
            let drawn = Random::new(position[0].to_bits(), &[position[1].to_bits()]).uniform();
            let moment = motion::MIDDLE + (2.0 * drawn - 1.0) * thread.first(&control).real(control::WINDOW);
            let presence = model.radiance.presence(model.at_moment(moment), position, settings);
            // A survey leaves a cell alone where it finds no number.
            thread.follows_a_fault().select_int(f32::NAN.to_bits(), presence.to_bits()).as_real_bits()
        })?;
        let probe = update.compile()?;

        let is_pinned = model.recipe.neus.is_some_and(|neus| neus.points > 0.0);
        let sightings = if is_pinned { Sightings::upload(device, &views.sightings())? } else { None };
        let moments: Option<Vec<_>> =
            model.times().map(|_| views.cameras.iter().map(|it| model.moment_of(it)).collect());
        let uploaded = moments.as_ref().map(|moments| Array::new(device, 1, moments)).transpose()?;
        let (sightings, on_device) = (sightings.as_ref(), uploaded.as_ref());
        let step = Step { model: &model, control: &control, refiner: refiner.as_ref(), sightings, moments: on_device };
        let (mut photos, step) =
            memory::fit(device, &views.cameras, model.radiance.parameters(), |photos| step.compile(&training, photos))?;
        photos.fill(&views.frames, model.spent.steps, settings.batch / USUAL_RAY_SAMPLES as u32)?;
        photos.set_ranges(&views.ranges())?;
        refiner.iter().try_for_each(|refiner| refiner.place(&photos))?;
        let allowance = match (horizon, settings.min_steps) {
            (Budget::Seconds(seconds), steps @ 1..) => Some(seconds / f64::from(steps)),
            _ => None,
        };
        let (pace, batch_share, plan) = (0.0, (1.0, model.spent.steps), None);
        Ok(Self {
            model,
            training,
            survey,
            probe,
            photos,
            refiner,
            control,
            moments,
            step,
            run,
            allowance,
            pace,
            batch_share,
            plan,
        })
    }

    /// The same with a survey that remembers `densities`.
    pub(super) fn remembering(self, densities: &[f32]) -> Result<Self> {
        self.survey.restore(densities, self.model.recipe.settings.round(0, 0).threshold)?;
        Ok(self)
    }

    fn update_occupancy(&self, round: Round) -> Result<()> {
        self.survey.set_round(round)?;
        self.probe.run()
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
        if settings.is_penalised() {
            self.control.write_words(control::PRIOR as usize, &settings.penalties_at(steps, fraction))?;
        }
        self.refiner.iter().try_for_each(|refiner| refiner.follow_schedule(fraction))?;
        self.model.follow_levels(fraction)?;
        let window = |moments| motion::window(moments, ramp_progress(&self.model.parameters));
        self.moments.as_deref().map_or(Ok(()), |all| self.control.write_words(control::WINDOW as usize, &[window(all)]))
    }
}

impl Task for NerfTask {
    type Metrics = Metrics;

    fn training(&self) -> &Training {
        &self.training
    }

    fn step(&self) -> &Program {
        &self.step
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let Control { rays, drawn, mean_error, .. } = Control::of(&self.control.read_words()?.wait()?);
        let (mut checkpoint, densities) = (block_on(self.model.begin_checkpoint())?, self.survey.densities()?);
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
        self.photos.rotate(steps)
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
    /// Brings the levels in, for a surface, motion or poses, as far as a `fraction` of the way to the horizon calls for.
    fn follow_levels(&mut self, fraction: f32) -> Result<()> {
        let is_new = self.spent.steps == 0 || self.parameters.active_levels().is_some();
        let for_poses =
            Some(self.recipe.refine.level_ramp).filter(|&ramp| self.recipe.refine.poses && ramp > 0.0 && is_new);
        let for_motion = self.recipe.architecture.motion.as_ref().map(|motion| motion.settings.ramp);
        let ramp = for_motion.or(self.recipe.neus.map(|neus| neus.level_ramp)).or(for_poses);
        ramp.map_or(Ok(()), |ramp| ramp_levels(&mut self.parameters, ramp, fraction))
    }
}
