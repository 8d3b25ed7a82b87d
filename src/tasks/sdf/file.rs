//! A model in a checkpoint.

use std::path::Path;

use crate::Checkpoint;
use crate::model::{FieldModel, Layout, Model};
use crate::{Device, Result, block_on};
use serde::Serialize;
use serde_json::Value;

use super::config::Recipe;
use super::{Place, Sdf};
use crate::tasks::thumbnail::Thumbnail;
use crate::train::{RUN, Spent};

const KIND: &str = "sdf";
/// The keys of the metadata.
const CONFIG: &str = "config";
const EXTENT: &str = "extent";

/// What a model holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The length of its flat parameter vector.
    pub parameters: usize,
    /// The steps that it was trained for.
    pub steps: u64,
    /// The time that they took.
    pub seconds: f64,
    /// The lowest and highest corners of the box around what it was trained on.
    pub extent: [[f64; 3]; 2],
    /// Whether the optimizer's state is saved with it.
    pub resumable: bool,
    /// The config that it was trained with, with nothing left to the defaults.
    pub config: Value,
}

impl Summary {
    /// Describes a model file, without a device.
    ///
    /// # Errors
    /// As [`Sdf::load`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let checkpoint = Checkpoint::read(path)?;
        let (recipe, place, spent) = account(&checkpoint)?;
        let resumable = checkpoint.metadata().contains_key(RUN);
        Ok(Self { resumable, ..Self::new(&recipe, &place, spent)? })
    }

    fn new(recipe: &Recipe, place: &Place, Spent { steps, seconds }: Spent) -> Result<Self> {
        let (parameters, extent) = (recipe.spec().parameters()?, place.extent.map(Into::into));
        Ok(Self { parameters, steps, seconds, extent, resumable: false, config: recipe.write() })
    }
}

/// What a checkpoint says of its model, checked.
fn account(checkpoint: &Checkpoint) -> Result<(Recipe, Place, Spent)> {
    checkpoint.expect_kind(KIND)?;
    let blame = |key, cause| checkpoint.error(format!("{key}: {cause}"));
    let recipe = Recipe::from_value(checkpoint.get(CONFIG)?).map_err(|cause| blame(CONFIG, cause))?;
    let place = Place::new(checkpoint.get(EXTENT)?).map_err(|cause| blame(EXTENT, cause))?;
    Ok((recipe, place, Spent::read(checkpoint)?))
}

impl Sdf {
    /// Loads a model that was saved on any device.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if the file is missing, damaged, or holds another kind of model.
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_checkpoint(device, &Checkpoint::read(path)?)
    }

    /// Loads a compact file, whose tables [stay packed](Checkpoint::keep_packed).
    pub fn load_packed(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_checkpoint(device, &Checkpoint::read(path)?.keep_packed())
    }

    /// Saves what queries need; [`SdfTrainer::save`](super::SdfTrainer::save) adds the optimizer's state. The file is
    /// replaced atomically. Waits for the device.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        block_on(self.to_checkpoint())?.write(path)
    }

    /// What [`save`](Self::save) writes, in memory and without blocking.
    pub async fn to_checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = self.begin_checkpoint()?;
        self.parameters.save_async(&mut checkpoint).await.map(|()| checkpoint)
    }

    /// A checkpoint's field, its cube, and whether it is a room.
    pub(crate) fn describe(checkpoint: &Checkpoint) -> Result<(crate::FieldSpec, crate::Bounds, bool)> {
        let (recipe, place, _) = account(checkpoint)?;
        Ok((recipe.spec(), place.bounds, recipe.settings.room))
    }

    /// Describes the model.
    pub fn summary(&self) -> Result<Summary> {
        Summary::new(&self.recipe, &self.place, self.spent)
    }

    pub(crate) fn from_checkpoint(device: &Device, checkpoint: &Checkpoint) -> Result<Self> {
        let (recipe, place, spent) = account(checkpoint)?;
        let (spec, mut layout) = (recipe.spec(), Layout::restoring(checkpoint)?);
        let field = FieldModel::new(&spec, &mut layout).map_err(|cause| checkpoint.error(cause))?;
        let parameters = Model::load(device, layout, spec.precision, checkpoint)?;
        Ok(Self {
            recipe,
            field,
            parameters,
            place,
            spent,
            bvh: Default::default(),
            thumbnail: Thumbnail::load(checkpoint)?.pop(),
        })
    }

    /// A checkpoint with all but the parameters.
    pub(super) fn begin_checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = Checkpoint::new(KIND);
        checkpoint.set(CONFIG, &self.recipe.write())?;
        checkpoint.set(EXTENT, &self.place.extent.map(|corner| corner.to_array()))?;
        self.spent.save(&mut checkpoint)?;
        Thumbnail::save(self.thumbnail.as_slice(), &mut checkpoint)?;
        Ok(checkpoint)
    }
}
