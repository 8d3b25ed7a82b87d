//! What the options and the config files of all built-in tasks have in common.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use super::{Budget, Peers, Plan, Spent, Task, TrainLoop};
use crate::config::Document;
use crate::{Error, Result};

/// A kind of built-in task, with the options that only it has.
pub trait Kind: Clone + Debug + Default {
    /// One line for each key of `document` that such a task ignores.
    ///
    /// # Errors
    /// If a type is unknown or a value impossible.
    fn warnings(document: &Document) -> Result<Vec<String>>;
}

/// What a task is to use instead of its defaults: `NerfConfig`, `SdfConfig` or `FitConfig`.
#[derive(Clone, Debug, Default)]
pub struct Config<K> {
    pub(crate) document: Option<Document>,
    warnings: Vec<String>,
    kind: PhantomData<K>,
}

impl<K: Kind> Config<K> {
    /// Reads a file and its `parent` chain, and logs its [`warnings`](Self::warnings).
    ///
    /// # Errors
    /// If a file is missing or malformed, a type is unknown or a value impossible. The message names the key.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let config = Self::from_document(&Document::read(&path)?)?;
        config.warnings.iter().for_each(|warning| log::warn!("{}: {warning}", path.as_ref().display()));
        Ok(config)
    }

    /// Parses JSON text, and logs its [`warnings`](Self::warnings).
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn parse(text: &str) -> Result<Self> {
        let config = Self::from_document(&Document::parse(text)?)?;
        config.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(config)
    }

    /// Reads a document, and logs nothing.
    ///
    /// # Errors
    /// If a type is unknown or a value impossible.
    pub fn from_document(document: &Document) -> Result<Self> {
        Ok(Self { warnings: K::warnings(document)?, document: Some(document.clone()), kind: PhantomData })
    }

    /// One line for each key that is ignored.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.document.as_ref().is_some_and(|document| !document.value()[key].is_null())
    }
}

/// How to train a task: `NerfOptions`, `SdfOptions` or `FitOptions`, each of which can `start` and `resume`.
#[derive(Clone, Debug, Default)]
pub struct Options<K> {
    pub(crate) config: Config<K>,
    pub(crate) budget: Option<Budget>,
    pub(crate) seed: Option<u32>,
    pub(crate) batch: Option<u32>,
    pub(crate) warm_start: bool,
    pub(crate) size: Option<u64>,
    pub(crate) peers: Option<Arc<dyn Peers>>,
    pub(crate) own: K,
}

impl<K: Kind> Options<K> {
    /// The defaults, which suit the device, the input and the budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// Overrides the defaults.
    #[must_use]
    pub fn config(self, config: Config<K>) -> Self {
        Self { config, ..self }
    }

    /// How long to train. The default is a minute.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Decides the initial parameters and the samples that are drawn, whatever the config says.
    #[must_use]
    pub fn seed(self, seed: u32) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The samples that get a gradient in each step, whatever the config says: from 1 to 2²⁴ for a fit, and else from 256
    /// to 2²².
    #[must_use]
    pub fn batch(self, samples: u32) -> Self {
        Self { batch: Some(samples), ..self }
    }

    /// Has `start` choose the encoding with which the model's compact file takes at most so many `bytes`, and train it for
    /// few [bits](crate::spec::GridSpec::bits). `export::Compact` makes that file of the saved model.
    ///
    /// Starting fails if the config has an encoding too, or if no model is so small.
    #[must_use]
    pub fn size(self, bytes: u64) -> Self {
        Self { size: Some(bytes), ..self }
    }

    /// Lets `resume` take the model of another subject as its starting point: that of the time step before, say.
    #[must_use]
    pub fn warm_start(self) -> Self {
        Self { warm_start: true, ..self }
    }

    /// Trains [among](TrainLoop::among) `peers`, which have the same input and options. Each draws a whole
    /// [batch](Self::batch) of its own, and holds only its share of a scene's photos, which therefore cannot be refined.
    #[must_use]
    pub fn peers(self, peers: Arc<dyn Peers>) -> Self {
        Self { peers: Some(peers), ..self }
    }

    pub(crate) fn rank(&self) -> u32 {
        self.peers.as_ref().map_or(0, |peers| peers.rank())
    }

    /// The loop for `task`.
    pub(crate) async fn train<T: Task>(&self, task: T, plan: Plan) -> Result<TrainLoop<T>> {
        self.peers.iter().cloned().try_fold(TrainLoop::new_async(task, plan).await?, TrainLoop::among)
    }

    /// That of a new model.
    pub(crate) fn plan(&self) -> Result<Plan> {
        if self.size.is_some() && self.config.has("encoding") {
            return Err(Error::invalid(
                "a size chooses the encoding, so the config must have none. Or give that `bits`",
            ));
        }
        Plan::new(Spent::default(), self.budget.unwrap_or_default())
    }
}
