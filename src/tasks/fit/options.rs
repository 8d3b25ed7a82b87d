//! Setting a training run up, from nothing or from a file.

use std::path::Path;

use crate::Checkpoint;
use crate::{Device, Error, Result, block_on};

use super::config::{defaults, resolution};
use super::domain::Domain;
use super::raster::Values;
use super::samples::Draws;
use super::trainer::{FitTask, Run};
use super::{Account, FitKind, FitTrainer, Signal, identity};
use crate::tasks::settings::check_batch;
use crate::train::{Options, Plan, RUN, own_seed};
use crate::{Field, Trainer};

/// The default batch is the signal's number of samples, within these bounds.
const MIN_BATCH: u32 = 1 << 10;
const MAX_BATCH_ON_GPU: u32 = 1 << 18;
const MAX_BATCH_ON_CPU: u32 = 1 << 14;

const MAX_BATCH: u32 = 1 << 24;

/// How to fit a field to a picture or a volume.
pub type FitOptions = Options<FitKind>;

impl FitOptions {
    /// Sets up the training of a new model: uploads the signal and compiles the kernels. Waits for the device.
    ///
    /// # Errors
    /// If an option is impossible, the config does not suit the signal, or the device has too little memory.
    pub fn start<S: Signal>(&self, device: &Device, signal: &S) -> Result<FitTrainer<S>> {
        block_on(self.start_async(device, signal))
    }

    /// As [`start`](Self::start), and in a browser too.
    pub async fn start_async<S: Signal>(&self, device: &Device, signal: &S) -> Result<FitTrainer<S>> {
        let plan = self.plan()?;
        let (size, label) = signal.shape();
        let samples = signal.samples(&label);
        let domain = Domain::new(size, label, &samples);
        let mut config = self.config.over(defaults(device.info(), &domain)?, resolution(size.as_ref()))?;
        config.seed = self.seed.unwrap_or(config.seed);
        let run = Run { seed: config.seed, batch: self.batch };
        let thumbnail = Some(identity::thumbnail(&domain, size, &samples));
        let mut account = Account { config, domain, spent: plan.start, thumbnail };
        if let Some(bytes) = self.size {
            account = account.sized(device.info(), bytes, self.config.has("network"))?;
        }
        let trainer = Trainer::from_config(device, &account.config)?;
        assemble(self, trainer, account, (size, &samples), run, plan).await
    }

    /// As [`start`](Self::start), for the model in a file. The signal may have another size than before.
    ///
    /// A budget is added to the training that the model has had, and the learning rate takes up the schedule of that
    /// longer run. Without one, an interrupted run is finished, and a finished one gets the default. A config can
    /// change how the model is trained, but not what it is.
    ///
    /// # Errors
    /// As [`start`](Self::start) and [`Fit::load`](super::Fit::load), or if the config describes another model or the
    /// signal has other channels, shows another subject or has another range.
    pub fn resume<S: Signal>(&self, device: &Device, signal: &S, path: impl AsRef<Path>) -> Result<FitTrainer<S>> {
        let checkpoint = Checkpoint::read(&path)?;
        let account = Account::<S>::read(&checkpoint)?;
        let (base, domain) = (&account.config, &account.domain);
        let (size, own_label) = signal.shape();
        // Another subject brings its own bit depth and names of channels, if it has as many.
        let is_relabelled = self.warm_start && signal.samples(&own_label).channels == domain.ranges.len();
        let label = if is_relabelled { own_label } else { domain.label.clone() };
        let samples = signal.samples(&label);
        let channels = samples.channels;
        if channels != domain.ranges.len() {
            let cause = format!("the model has {} channels, but the {} has {channels}", domain.ranges.len(), S::KIND);
            return Err(checkpoint.error(cause));
        }
        let mut config = self.config.over(base.clone(), resolution(domain.size.as_ref()))?;
        config.seed = base.seed;
        if config.spec()? != base.spec()? {
            return Err(checkpoint.error(
                "the config describes another model: on resuming, it cannot change the encoding, the network or precision",
            ));
        }

        let saved: Option<Run> = checkpoint.get(RUN)?;
        let plan = Plan::resumed(&checkpoint, self.budget)?;
        let run = Run {
            seed: self.seed.or(saved.map(|run| run.seed)).unwrap_or(base.seed),
            batch: self.batch.or(saved.and_then(|run| run.batch)),
        };
        let trainer = match saved {
            Some(_) if config.optimizer == base.optimizer => {
                Trainer::from_checkpoint(device, &checkpoint, Some(config.loss.into()))?
            }
            _ => Trainer::new(Field::from_checkpoint(device, &checkpoint)?, config.loss, &config.optimizer)?,
        };
        let account = Account { config, ..account }.resumed(&checkpoint, (size, label, &samples), self.warm_start)?;
        block_on(assemble(self, trainer, account, (size, &samples), run, plan))
    }
}

async fn assemble<S: Signal>(
    options: &FitOptions,
    trainer: Trainer,
    account: Account<S>,
    signal: (S::Size, &Values<'_>),
    run: Run,
    plan: Plan,
) -> Result<FitTrainer<S>> {
    let (device, domain) = (trainer.field().device(), &account.domain);
    if !domain.is_sound(trainer.field().outputs()) {
        return Err(Error::invalid(format!(
            "the {}'s values span {:?}, which f64 cannot measure",
            S::KIND,
            domain.ranges
        )));
    }
    if let Some(fills) = &domain.fills {
        let (count, example) = (fills.count(), format!("{:?}", fills.example() as f32));
        log::warn!(
            "{count} values, such as {example}, lie far from all others: the model stores them as they are, and fits the rest"
        );
    }
    let count = S::count(signal.0, trainer.field().outputs())? as u32;
    let on_gpu = (f64::from(MAX_BATCH_ON_GPU) * plan.horizon.share_on(device.info())) as u32;
    let most = if device.info().is_gpu { on_gpu } else { MAX_BATCH_ON_CPU };
    let rows = run.batch.unwrap_or(count.clamp(MIN_BATCH, most).next_power_of_two());
    check_batch(rows, 1..=MAX_BATCH)?;
    let draws = Draws { rows, seed: own_seed(run.seed, options.rank()), step: account.spent.steps };
    options.train(FitTask::new(trainer, account, signal, draws, run)?, plan).await
}
