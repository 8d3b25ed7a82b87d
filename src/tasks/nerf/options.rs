//! Setting a training run up, from nothing or from a file.

use std::path::Path;
use std::sync::Mutex;

use crate::model::Model;
use crate::model::Training;
use crate::{Device, Error, Result, block_on};

use super::backdrop::Backdrop;
use super::config::Recipe;
use super::defaults::Situation;
use super::file::Contents;
use super::pixel::Footprint;
use super::radiance::Radiance;
use super::settings::Settings;
use super::trainer::{DENSITIES, Run};
use super::views::Views;
use super::{Nerf, NerfKind, NerfTask, NerfTrainer, Refine, Split, motion, octree};
use crate::rays::OccupancyGrid;
use crate::tasks::settings::check_batch;
use crate::train::{Options, Plan, RUN};
use crate::{FieldSpec, Scene};

/// Most samples' gradients are far below 1, and would lose digits in f16 while the scale found its level.
const LOSS_SCALE: f32 = 1024.0;

/// How to train a radiance field. Made by [`NerfTrainer::options`].
pub type NerfOptions = Options<NerfKind>;

impl NerfOptions {
    /// Trains a surface, by the method of NeuS: slower than a radiance field, but with a much better
    /// [mesh](Nerf::mesh). A config with a section `neus` does the same.
    #[must_use]
    pub fn neus(mut self) -> Self {
        self.own.is_neus = true;
        self
    }

    /// Also learns this about each training photo, whatever the config's section `refine` says. Calls add up. The
    /// [summary](Nerf::summary) has the results.
    #[must_use]
    pub fn refine(mut self, what: Refine) -> Self {
        self.own.refined.push(what);
        self
    }

    /// Sets up the training of a new model on the scene's training frames: decodes and uploads their pictures, and
    /// compiles the kernels. Pictures that do not fit are streamed, so their files should stay. Waits for the device.
    ///
    /// # Errors
    /// If an option is impossible, a picture cannot be loaded, or the device has too little memory.
    /// [`Error::Diverged`] if no training camera faces the scene's box.
    pub fn start(&self, device: &Device, scene: &Scene) -> Result<NerfTrainer> {
        block_on(self.start_async(device, scene))
    }

    /// As [`start`](Self::start), and in a browser too.
    pub async fn start_async(&self, device: &Device, scene: &Scene) -> Result<NerfTrainer> {
        let plan = self.plan()?;
        let seed = self.seed.unwrap_or(FieldSpec::DEFAULT_SEED);
        let without_depth = self.config.ignores_depth().then(|| scene.without_depth());
        let scene = without_depth.as_ref().unwrap_or(scene);
        let bounds = scene.bounds()?;
        let bounds = if self.config.is_contracted() { bounds.widest() } else { bounds };
        let views = Views::of(scene, &bounds)?;
        let situation = Situation::new(device.info(), &bounds, &views, plan.horizon);
        let is_decided = self.own.is_neus || self.own.refined.contains(&Refine::Intrinsics);
        let situation = if is_decided { situation } else { situation.checking_intrinsics(&views) };
        let mut recipe = self.recipe(&situation, None)?;
        if let Some(bytes) = self.size {
            recipe.architecture.encoding = recipe.sized_encoding(device.info(), scene, &bounds, bytes)?;
        }
        if recipe.architecture.motion.is_some() && scene.orbit().times.is_none() {
            return Err(Error::config("motion", "is given, but the frames are not of different times"));
        }
        let provisional = Radiance::new(&recipe.architecture.provisional()?)?;
        let cells = &mut |depth| match self.peers {
            Some(_) => Err(Error::config("encoding.points", "is missing, and each process would find other cells")),
            None => octree::cells(device, scene, &bounds, &provisional, depth),
        };
        recipe.architecture.encoding = recipe.architecture.encoding.around(cells)?;
        scene.check()?.iter().for_each(|doubt| log::warn!("{doubt}"));
        let radiance = Radiance::new(&recipe.architecture)?;
        let cells = recipe.settings.cells(bounds.cascades())?;
        let seen = views.seen(cells, recipe.settings.near);
        let mut model = Nerf {
            parameters: Model::new(device, radiance.layout.clone(), recipe.architecture.precision, seed)?,
            grid: OccupancyGrid::new(device, cells, &seen)?,
            orbit: scene.orbit(),
            backdrop: scene.evidence()?.backdrop().map(Backdrop),
            is_opaque: scene.evidence()?.is_opaque(),
            split: Some(Split::new([scene.train(), scene.test()], &bounds, None)?),
            footprint: Some(Footprint::new(&views.cameras, situation.distance, &recipe.settings)),
            corrections: None,
            recipe,
            radiance,
            bounds,
            spent: plan.start,
            moment: motion::MIDDLE,
            renderer: Mutex::default(),
        };
        let training = fresh_training(&mut model)?;
        let (run, views) = (Run::new(&model, seed, self.peers.as_ref().map(|it| it.rank())), self.own_share(views));
        self.train(NerfTask::new(model, training, views, seen, run, plan.horizon)?, plan).await
    }

    /// As [`start`](Self::start), for the model in a file.
    ///
    /// A budget is added to the training that the model has had, and the learning rate takes up the schedule of that
    /// longer run. Without one, an interrupted run is finished, and a finished one gets the default. A config can
    /// change how the model is trained, but not what it is.
    ///
    /// # Errors
    /// As [`start`](Self::start) and [`Nerf::load`], if the config describes another model, or if the scene shows
    /// another subject. [`Split::restore`] holds the same views out again.
    pub fn resume(&self, device: &Device, scene: &Scene, path: impl AsRef<Path>) -> Result<NerfTrainer> {
        let path = path.as_ref();
        let (mut model, weights) = Contents::read(path)?.upload(device)?;
        if let Some((split, file)) = model.split.as_ref().zip(weights.checkpoint()).filter(|_| !self.warm_start) {
            split.check(scene, file)?;
        }
        model.split = Some(Split::new([scene.train(), scene.test()], &model.bounds, model.split.take())?);
        let saved: Option<Run> = weights.checkpoint().map_or(Ok(None), |file| file.get(RUN))?;
        let resumable = weights.checkpoint().filter(|_| saved.is_some());
        let plan = match weights.checkpoint() {
            Some(checkpoint) => Plan::resumed(checkpoint, self.budget)?,
            None => Plan::new(model.spent, self.budget.unwrap_or_default())?,
        };
        let views = Views::of(scene, &model.bounds)?;
        let situation = Situation::new(device.info(), &model.bounds, &views, plan.horizon);
        model.warn_of_what_it_cannot_learn(&views);
        let mut base = model.recipe.clone();
        if saved.is_none_or(|run| run.is_gpu != situation.is_gpu) {
            let Settings { batch, min_steps, .. } = situation.settings();
            base.settings = Settings { batch, min_steps, ..base.settings };
        }
        model.recipe = self.recipe(&situation, Some(&base))?;
        let cells = model.recipe.settings.cells(model.bounds.cascades())?;
        if model.recipe.architecture != base.architecture || cells != model.grid.cells() {
            return Err(Error::file(
                path,
                "the config describes another model: on resuming, it cannot change the task, the encodings, the networks, \
                 precision, motion, lobes, hdr, linear, typical_light, density_bias, occupancy_resolution, \
                 contraction, proposals or proposal_resolution",
            ));
        }

        model.footprint = Some(Footprint::new(&views.cameras, situation.distance, &model.recipe.settings));
        let training = match resumable {
            Some(checkpoint) if model.recipe.optimizer == base.optimizer => {
                Training::load(&mut model.parameters, checkpoint)?
            }
            _ => fresh_training(&mut model)?,
        };
        let seed = self.seed.or(saved.map(|run| run.seed)).unwrap_or(FieldSpec::DEFAULT_SEED);
        let fresh = Run::new(&model, seed, self.peers.as_ref().map(|it| it.rank()));
        let run = Run { cursor: saved.map_or(fresh.cursor, |run| run.cursor), ..fresh };
        let densities = match resumable {
            Some(checkpoint) => checkpoint.tensor(DENSITIES, &[cells.count() as usize])?,
            // An occupied cell is given the benefit of the doubt, as the densest that a survey remembers.
            None => model
                .read_bits()?
                .iter()
                .flat_map(|word| (0..32).map(move |bit| (word >> bit & 1) as f32 * f32::MAX))
                .collect(),
        };
        let seen = views.seen(cells, model.recipe.settings.near);
        let views = self.own_share(views);
        let task = NerfTask::new(model, training, views, seen, run, plan.horizon)?.remembering(&densities)?;
        block_on(self.train(task, plan))
    }

    fn own_share(&self, views: Views) -> Views {
        self.peers.iter().fold(views, |views, peers| views.share(peers.rank() as usize, peers.count() as usize))
    }

    fn recipe(&self, situation: &Situation, base: Option<&Recipe>) -> Result<Recipe> {
        let mut recipe = self.config.recipe(&situation.for_neus(self.own.is_neus), base)?;
        recipe.refine = self.own.refined.iter().fold(recipe.refine, |refine, &what| refine.with(what));
        if recipe.refine.is_on() && self.peers.is_some() {
            return Err(Error::invalid("photos cannot be refined by several ranks, each of which holds only some"));
        }
        if let Some(batch) = self.batch {
            check_batch(batch, Settings::BATCHES)?;
            recipe.settings = Settings { batch, min_steps: 0, ..recipe.settings };
        }
        Ok(recipe)
    }
}

pub(super) fn fresh_training(model: &mut Nerf) -> Result<Training> {
    let (optimizer, motion) = (model.recipe.optimizer.clone(), model.recipe.architecture.motion.iter());
    let optimizer = motion.fold(optimizer, |optimizer, motion| optimizer.group("motion_network", motion.settings.rate));
    let training = Training::new(&mut model.parameters, optimizer)?;
    training.set_loss_scale(LOSS_SCALE)?;
    Ok(training)
}
