//! Setting a training run up, from nothing or from a file.

use std::borrow::Cow;
use std::path::Path;

use crate::Checkpoint;
use crate::model::Training;
use crate::model::{FieldModel, Layout, Model};
use crate::{Device, Result, block_on};
use glam::DVec3;

use super::config::{Recipe, Settings};
use super::trainer::Run;
use super::{MARGIN, Place, Sdf, SdfKind, SdfTask, SdfTrainer, identity};
use crate::data::mesh::Solid;
use crate::tasks::settings::check_batch;
use crate::train::{Options, Plan, RUN};
use crate::{FieldSpec, Mesh};

/// How to fit a signed distance field. Made by [`SdfTrainer::options`].
pub type SdfOptions = Options<SdfKind>;

impl SdfOptions {
    /// Sets up the training of a new model on a mesh or, if that has no triangles, a point cloud: measures it, uploads
    /// it and compiles the kernels. Logs a warning for strays that are left out, and for what has to be guessed.
    /// Waits for the device.
    ///
    /// # Errors
    /// If an option is impossible, the input has no surface, or the device has too little memory.
    pub fn start(&self, device: &Device, mesh: &Mesh) -> Result<SdfTrainer> {
        block_on(self.start_async(device, mesh))
    }

    /// As [`start`](Self::start), and in a browser too.
    pub async fn start_async(&self, device: &Device, mesh: &Mesh) -> Result<SdfTrainer> {
        let plan = self.plan()?;
        let seed = self.seed.unwrap_or(FieldSpec::DEFAULT_SEED);
        let (stray_share, room) = self.config.body()?;
        let mesh = &*body(mesh, stray_share);
        let place = Place::of(mesh)?;
        let solid = solid(mesh, &place, room)?;
        let mut base = Recipe::suiting(device.info(), plan.horizon, solid.spacing());
        base.settings.room = solid.facing.is_room();
        let recipe = self.recipe(base)?;
        let recipe = self.size.into_iter().try_fold(recipe, |recipe, bytes| recipe.sized(device.info(), bytes))?;
        let recipe = recipe.around(mesh, &place)?;
        let (spec, mut layout) = (recipe.spec(), Layout::new());
        let field = FieldModel::new(&spec, &mut layout)?;
        let mut parameters = Model::new(device, layout, spec.precision, seed)?;
        let training = Training::new(&mut parameters, &recipe.optimizer)?;
        let thumbnail = Some(identity::thumbnail(mesh, &place));
        let model = Sdf { recipe, field, parameters, place, spent: plan.start, thumbnail, bvh: Default::default() };
        let is_gpu = device.info().is_gpu;
        self.train(SdfTask::new(model, training, &solid, Run { is_gpu, seed }, self.rank())?, plan).await
    }

    /// As [`start`](Self::start), for the model in a file.
    ///
    /// A budget is added to the training that the model has had, and the learning rate takes up the schedule of that
    /// longer run. Without one, an interrupted run is finished, and a finished one gets the default. A config can
    /// change how the model is trained, but not what it is.
    ///
    /// # Errors
    /// As [`start`](Self::start) and [`Sdf::load`], or if the config describes another model or the input leaves the
    /// model's box or is another shape.
    pub fn resume(&self, device: &Device, mesh: &Mesh, path: impl AsRef<Path>) -> Result<SdfTrainer> {
        let checkpoint = Checkpoint::read(&path)?;
        let mut model = Sdf::from_checkpoint(device, &checkpoint)?;
        let mesh = &*body(mesh, self.recipe(model.recipe.clone())?.settings.stray_share);
        let ([low, high], [from, to]) = (model.place.search_box(), Place::of(mesh)?.extent);
        if from.cmplt(low).any() || to.cmpgt(high).any() {
            return Err(checkpoint.error(format!(
                "the model reaches from {low:.4} to {high:.4}, but the input from {from:.4} to {to:.4}"
            )));
        }
        let thumbnail = model.thumbnail.insert(identity::thumbnail(mesh, &model.place));
        if !self.warm_start {
            identity::check(&checkpoint, thumbnail)?;
        }
        let saved: Option<Run> = checkpoint.get(RUN)?;
        let plan = Plan::resumed(&checkpoint, self.budget)?;
        let (mut base, is_gpu) = (model.recipe.clone(), device.info().is_gpu);
        if saved.is_none_or(|run| run.is_gpu != is_gpu) {
            base.settings.batch = Recipe::suiting(device.info(), plan.horizon, None).settings.batch;
        }
        model.recipe = self.recipe(base.clone())?;
        if model.recipe.spec() != base.spec() {
            return Err(checkpoint.error(
                "the config describes another model: on resuming, it cannot change the encoding, the network or precision",
            ));
        }
        let training = match saved {
            Some(_) if model.recipe.optimizer == base.optimizer => Training::load(&mut model.parameters, &checkpoint)?,
            _ => Training::new(&mut model.parameters, &model.recipe.optimizer)?,
        };
        let seed = self.seed.or(saved.map(|run| run.seed)).unwrap_or(FieldSpec::DEFAULT_SEED);
        let solid = solid(mesh, &model.place, Some(model.recipe.settings.room))?;
        block_on(self.train(SdfTask::new(model, training, &solid, Run { is_gpu, seed }, self.rank())?, plan))
    }

    fn recipe(&self, base: Recipe) -> Result<Recipe> {
        let mut recipe = self.config.recipe(base)?;
        recipe.settings.batch = self.batch.unwrap_or(recipe.settings.batch);
        check_batch(recipe.settings.batch, Settings::BATCHES)?;
        Ok(recipe)
    }
}

/// The input without its strays, with a warning if they would have changed its box.
fn body(mesh: &Mesh, stray_share: f32) -> Cow<'_, Mesh> {
    let body = mesh.without_strays(stray_share.into());
    let lost = mesh.positions().len() - body.positions().len();
    let diagonal = |mesh: &Mesh| mesh.extent().map_or(0.0, |[low, high]| DVec3::from(low).distance(high.into()));
    if lost > 0 && diagonal(mesh) > MARGIN * diagonal(&body) {
        log::warn!(
            "{lost} stray vertices, far from the others, are left out. The setting sdf.stray_share=0 keeps far parts"
        );
    }
    body
}

/// The solid to train on, with a warning for what has to be guessed about it.
fn solid(mesh: &Mesh, place: &Place, room: Option<bool>) -> Result<Solid> {
    let solid = Solid::new(mesh, &place.bounds, room)?;
    if !mesh.triangles().is_empty() {
        if !mesh.is_closed() {
            log::warn!("the mesh is open: its holes are bridged");
        }
    } else if mesh.normals().is_empty() || mesh.normals().contains(&[0.0; 3]) {
        log::warn!("the point cloud lacks normals: they are estimated from each point's neighbours");
    } else if !solid.is_oriented {
        log::warn!("the point cloud's normals point to either side of it: they are turned to agree");
    }
    if room.is_none() && solid.facing.is_room() {
        log::warn!(
            "the surface is open and faces inward, so it is taken for a room. If it is a body, set sdf.room=false"
        );
    } else if room.is_none() && solid.facing.is_inward() {
        log::warn!(
            "the surface faces inward, and is taken for a body that is inside out. If it is a room, set sdf.room=true"
        );
    }
    Ok(solid)
}
