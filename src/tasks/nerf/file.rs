//! A model in a checkpoint.

use std::path::Path;
use std::sync::Mutex;

use crate::Checkpoint;
use crate::model::{Layout, Model};
use crate::{Device, Result, block_on};
use serde::Serialize;
use serde_json::Value;

use super::backdrop::Backdrop;
use super::config::Recipe;
use super::pixel::Footprint;
use super::radiance::Radiance;
use super::refine::Learnt;
use super::{Nerf, RefinedView, Split};
use crate::rays::OccupancyGrid;
use crate::train::{RUN, Spent};
use crate::{Bounds, Orbit};

const NERF: &str = "nerf";
const NEUS: &str = "neus";

/// The keys of the metadata.
const CONFIG: &str = "config";
const BOUNDS: &str = "bounds";
const ORBIT: &str = "orbit";
const BACKDROP: &str = "backdrop";
const OPAQUE: &str = "opaque";
const FOOTPRINT: &str = "footprint";

const BITS: &str = "occupancy.bits";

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
    /// The share of its occupancy grid's cells that hold anything.
    pub occupied: f64,
    /// See [`Bounds::aabb_scale`].
    pub aabb_scale: u32,
    /// Whether the optimizer's state is saved with it.
    pub resumable: bool,
    /// The config that it was trained with, with nothing left to the defaults.
    pub config: Value,
    /// What was learnt about each training photo. Empty unless something was [refined](super::NerfOptions::refine).
    pub refined: Vec<RefinedView>,
}

impl Summary {
    /// Describes a model file, without a device.
    ///
    /// # Errors
    /// As [`Nerf::load`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let Contents { recipe, radiance, bounds, bits, spent, learnt, weights, .. } = Contents::read(path.as_ref())?;
        let resumable = weights.checkpoint().is_some_and(|file| file.metadata().contains_key(RUN));
        Ok(Self { resumable, refined: learnt.views(&bounds), ..Self::new(&recipe, &radiance, &bits, spent) })
    }

    fn new(recipe: &Recipe, radiance: &Radiance, bits: &[u32], spent: Spent) -> Self {
        let occupied: f64 = bits.iter().map(|word| f64::from(word.count_ones())).sum();
        Self {
            parameters: radiance.parameters(),
            steps: spent.steps,
            seconds: spent.seconds,
            occupied: occupied / (32 * bits.len()) as f64,
            aabb_scale: recipe.architecture.aabb_scale,
            resumable: false,
            config: recipe.write(),
            refined: Vec::new(),
        }
    }
}

/// What a file says of its model, checked.
pub(super) struct Contents {
    pub recipe: Recipe,
    pub radiance: Radiance,
    pub bounds: Bounds,
    pub orbit: Orbit,
    pub bits: Vec<u32>,
    pub spent: Spent,
    pub backdrop: Option<Backdrop>,
    pub is_opaque: bool,
    pub footprint: Option<Footprint>,
    pub learnt: Learnt,
    pub split: Option<Split>,
    pub weights: Weights,
}

/// Where a file has its parameters.
pub(super) enum Weights {
    Named(Checkpoint),
    Flat(Vec<f32>),
}

impl Weights {
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        match self {
            Self::Named(checkpoint) => Some(checkpoint),
            Self::Flat(_) => None,
        }
    }
}

impl Contents {
    pub fn read(path: &Path) -> Result<Self> {
        #[cfg(feature = "formats")]
        if crate::formats::snapshot::Snapshot::is_named(path) && !Checkpoint::sniff(path) {
            return super::snapshot::read(path);
        }
        Self::of(Checkpoint::read(path)?)
    }

    pub fn of(checkpoint: Checkpoint) -> Result<Self> {
        if checkpoint.kind() != NEUS {
            checkpoint.expect_kind(NERF)?;
        }
        let (bounds, spent): (Bounds, _) = (checkpoint.get(BOUNDS)?, Spent::read(&checkpoint)?);
        let blame = |cause| checkpoint.error(format!("{CONFIG}: {cause}"));
        let recipe = Recipe::from_value(checkpoint.get(CONFIG)?, bounds.aabb_scale()).map_err(blame)?;
        let layout = Layout::restoring(&checkpoint)?;
        let cells = recipe.settings.cells(bounds.cascades())?;
        Ok(Self {
            radiance: Radiance::within(layout, &recipe.architecture).map_err(blame)?,
            orbit: checkpoint.get(ORBIT)?,
            backdrop: checkpoint.get(BACKDROP)?,
            is_opaque: checkpoint.get::<Option<_>>(OPAQUE)?.unwrap_or(false),
            footprint: checkpoint.get(FOOTPRINT)?,
            learnt: Learnt::load(&checkpoint)?,
            split: Split::load(&checkpoint, &bounds)?,
            bits: checkpoint.tensor(BITS, &[cells.count() as usize / 32])?,
            weights: Weights::Named(checkpoint),
            recipe,
            bounds,
            spent,
        })
    }

    /// The model on `device`, and what it came from.
    pub fn upload(self, device: &Device) -> Result<(Nerf, Weights)> {
        let Self {
            recipe,
            radiance,
            bounds,
            orbit,
            bits,
            spent,
            backdrop,
            is_opaque,
            footprint,
            learnt,
            split,
            weights,
        } = self;
        let (layout, precision) = (radiance.layout.clone(), recipe.architecture.precision);
        let parameters = match &weights {
            Weights::Named(checkpoint) => Model::load(device, layout, precision, checkpoint)?,
            Weights::Flat(flat) => {
                let mut parameters = Model::new(device, layout, precision, 0)?;
                parameters.write_flat(flat)?;
                parameters
            }
        };
        let grid = OccupancyGrid::new(device, recipe.settings.cells(bounds.cascades())?, &bits)?;
        let (corrections, renderer) = (learnt.upload(device, &bounds)?, Mutex::default());
        Ok((
            Nerf {
                recipe,
                radiance,
                parameters,
                grid,
                bounds,
                orbit,
                spent,
                backdrop,
                is_opaque,
                footprint,
                split,
                corrections,
                moment: super::motion::MIDDLE,
                renderer,
            },
            weights,
        ))
    }
}

impl Nerf {
    /// Loads a model that was saved on any device, or a snapshot of instant-ngp's (`.ingp`, `.msgpack`).
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if the file is missing, damaged, or holds another kind of model.
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Ok(Contents::read(path.as_ref())?.upload(device)?.0)
    }

    /// Loads a compact file, whose tables [stay packed](Checkpoint::keep_packed).
    pub fn load_packed(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_checkpoint(device, Checkpoint::read(path)?.keep_packed())
    }

    pub(crate) fn from_checkpoint(device: &Device, checkpoint: Checkpoint) -> Result<Self> {
        Ok(Contents::of(checkpoint)?.upload(device)?.0)
    }

    /// Saves what rendering needs; [`NerfTrainer::save`](super::NerfTrainer::save) adds the optimizer's state. The file
    /// is replaced atomically. Waits for the device.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        block_on(self.to_checkpoint())?.write(path)
    }

    /// What [`save`](Self::save) writes, in memory and without blocking.
    pub async fn to_checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = self.begin_checkpoint().await?;
        self.parameters.save_async(&mut checkpoint).await.map(|()| checkpoint)
    }

    /// Describes the model. Waits for the device.
    pub fn summary(&self) -> Result<Summary> {
        let refined = self.learnt()?.views(&self.bounds);
        Ok(Summary { refined, ..Summary::new(&self.recipe, &self.radiance, &self.read_bits()?, self.spent) })
    }

    /// A checkpoint with all but the parameters.
    pub(super) async fn begin_checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = Checkpoint::new(if self.is_neus() { NEUS } else { NERF });
        self.backdrop.iter().try_for_each(|backdrop| checkpoint.set(BACKDROP, backdrop))?;
        checkpoint.set(OPAQUE, &self.is_opaque)?;
        self.footprint.iter().try_for_each(|footprint| checkpoint.set(FOOTPRINT, footprint))?;
        checkpoint.set(CONFIG, &self.recipe.write())?;
        checkpoint.set(BOUNDS, &self.bounds)?;
        checkpoint.set(ORBIT, &self.orbit)?;
        self.spent.save(&mut checkpoint)?;
        self.learnt_async().await?.save(&mut checkpoint)?;
        self.split.iter().try_for_each(|split| split.save(&mut checkpoint))?;
        let bits = self.grid.bits()?.await?;
        checkpoint.insert(BITS, &[bits.len()], &bits);
        Ok(checkpoint)
    }

    /// The photos' corrections, of which there may be none. Waits for the device.
    pub(super) fn learnt(&self) -> Result<Learnt> {
        block_on(self.learnt_async())
    }

    pub(super) async fn learnt_async(&self) -> Result<Learnt> {
        match &self.corrections {
            Some(corrections) => corrections.read().await,
            None => Ok(Learnt::default()),
        }
    }

    pub(super) fn read_bits(&self) -> Result<Vec<u32>> {
        self.grid.bits()?.wait()
    }
}
