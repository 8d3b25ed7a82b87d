//! A model in a checkpoint.

use std::path::Path;

use crate::Checkpoint;
use crate::{Device, Result, block_on};
use serde::Serialize;
use serde_json::Value;

use super::domain::{Coding, Domain, Spread};
use super::fills::Fills;
use super::raster::Raster;
use super::{Account, Fit, Signal, config};
use crate::tasks::thumbnail::Thumbnail;
use crate::train::{RUN, Spent};
use crate::{Field, FieldSpec, FloatPicture, Material, Volume};

/// The keys of the metadata.
const CONFIG: &str = "config";
const DOMAIN: &str = "domain";
const FIELD: &str = "field";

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
    /// The size of the signal that it was trained on.
    pub size: Vec<u32>,
    /// The least and the greatest value of each of that signal's channels; for a picture's colours, in sRGB.
    pub ranges: Vec<[f32; 2]>,
    /// How the field gives each channel. A picture's are its colours, any alpha, and then any extra ones.
    pub codings: Vec<Coding>,
    /// How many of the signal's values are stored as they are, and lie outside those ranges: see `docs/fitting.md`.
    pub fill_values: usize,
    /// Whether the optimizer's state is saved with it.
    pub resumable: bool,
    /// The config that it was trained with, with nothing left to the defaults.
    pub config: Value,
}

impl Summary {
    /// Describes the model of a picture, a volume or a material, without a device.
    ///
    /// # Errors
    /// As [`Fit::load`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::of(&Checkpoint::read(path)?)
    }

    pub(crate) fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let summary = match checkpoint.kind() {
            Volume::KIND => Account::<Volume>::read(checkpoint)?.summary(),
            crate::Series::KIND => Account::<crate::Series>::read(checkpoint)?.summary(),
            Material::KIND => Account::<Material>::read(checkpoint)?.summary(),
            _ => Account::<FloatPicture>::read(checkpoint)?.summary(),
        };
        Ok(Self { resumable: checkpoint.metadata().contains_key(RUN), ..summary? })
    }
}

impl<S: Signal> Account<S> {
    /// What a checkpoint says of its model, checked.
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        checkpoint.expect_kind(S::KIND)?;
        let blame = |cause| checkpoint.error(cause);
        let config = config::read(checkpoint.get(CONFIG)?).map_err(blame)?;
        let (spec, mut domain, spent): (FieldSpec, Domain<S>, Spent) =
            (checkpoint.get(FIELD)?, checkpoint.get(DOMAIN)?, Spent::read(checkpoint)?);
        S::count(domain.size, domain.ranges.len()).map_err(blame)?;
        if domain.codings.is_empty() {
            let coding = |(channel, &range)| S::coding(&domain.label, channel, Spread { range, mean: 0.0 });
            domain.codings = domain.ranges.iter().enumerate().map(coding).collect();
        }
        domain.fills = Fills::load(checkpoint, spec.inputs, domain.ranges.len())?;
        let is_sound = spec == config.spec().map_err(blame)?
            && spec.inputs == domain.size.as_ref().len()
            && domain.is_sound(spec.outputs().map_err(blame)?);
        if !is_sound {
            return Err(checkpoint.error(format!("its {CONFIG}, {FIELD} and {DOMAIN} are not those of one model")));
        }
        Ok(Self { config, domain, spent, thumbnail: Thumbnail::load(checkpoint)?.pop() })
    }

    /// A checkpoint with all but the field.
    pub fn begin_checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = Checkpoint::new(S::KIND);
        checkpoint.set(CONFIG, &config::write(&self.config)?)?;
        checkpoint.set(DOMAIN, &self.domain)?;
        self.domain.fills.iter().try_for_each(|fills| fills.save(&mut checkpoint))?;
        self.spent.save(&mut checkpoint)?;
        Thumbnail::save(self.thumbnail.as_slice(), &mut checkpoint)?;
        Ok(checkpoint)
    }

    /// One with the `field` too.
    pub async fn checkpoint(&self, field: &Field) -> Result<Checkpoint> {
        let mut checkpoint = self.begin_checkpoint()?;
        field.save_into_async(&mut checkpoint).await.map(|()| checkpoint)
    }

    fn summary(&self) -> Result<Summary> {
        let Domain { ranges, codings, fills, .. } = &self.domain;
        Ok(Summary {
            parameters: self.config.spec()?.parameters()?,
            steps: self.spent.steps,
            seconds: self.spent.seconds,
            size: self.domain.size.as_ref().to_vec(),
            ranges: ranges
                .iter()
                .zip(codings)
                .map(|(range, coding)| range.map(|end| coding.curved(end) as f32))
                .collect(),
            codings: codings.clone(),
            fill_values: fills.as_ref().map_or(0, Fills::count),
            resumable: false,
            config: config::write(&self.config)?,
        })
    }
}

impl<S: Signal> Fit<S> {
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

    pub(crate) fn from_checkpoint(device: &Device, checkpoint: &Checkpoint) -> Result<Self> {
        Ok(Self { account: Account::read(checkpoint)?, field: Field::from_checkpoint(device, checkpoint)? })
    }

    /// Saves what rendering needs; [`FitTrainer::save`](super::FitTrainer::save) adds the optimizer's state. The file is
    /// replaced atomically. Waits for the device.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) if it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        block_on(self.to_checkpoint())?.write(path)
    }

    /// What [`save`](Self::save) writes, in memory and without blocking.
    pub async fn to_checkpoint(&self) -> Result<Checkpoint> {
        self.account.checkpoint(&self.field).await
    }

    /// Describes the model.
    pub fn summary(&self) -> Result<Summary> {
        self.account.summary()
    }
}
