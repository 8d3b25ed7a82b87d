//! Where a run starts and ends, and how a checkpoint remembers that.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Budget, Spent};
use crate::{Checkpoint, Result};

/// The keys of the metadata.
const SPENT: &str = "spent";

/// In a checkpoint from which training can go on exactly where it stopped, the key of an object that describes the run. A
/// task may put keys of its own in it.
pub const RUN: &str = "run";

/// Where a run starts and ends.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// What the model has had before it.
    pub start: Spent,
    /// Counted from the model's first step.
    pub horizon: Budget,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    horizon: Budget,
    is_finished: bool,
    #[serde(flatten)]
    task: Map<String, Value>,
}

impl Plan {
    /// For a model that has had so much, and gets `budget` more.
    ///
    /// # Errors
    /// If the budget is a time that is negative or not finite.
    pub fn new(start: Spent, budget: Budget) -> Result<Self> {
        let horizon = match budget.checked()? {
            Budget::Steps(steps) => Budget::Steps(steps.saturating_add(start.steps)),
            Budget::Seconds(seconds) => Budget::Seconds(seconds + start.seconds),
        };
        Ok(Self { start, horizon })
    }

    /// For the model in `checkpoint`. Without a `budget`, an interrupted run is finished, and a finished one gets the
    /// default.
    ///
    /// # Errors
    /// As [`new`](Self::new) and [`Spent::read`].
    pub fn resumed(checkpoint: &Checkpoint, budget: Option<Budget>) -> Result<Self> {
        let start = Spent::read(checkpoint)?;
        match (budget, checkpoint.get(RUN)?) {
            (None, Some(Saved { horizon, is_finished: false, .. })) => {
                Ok(Self { start, horizon: horizon.checked().map_err(|cause| checkpoint.error(cause))? })
            }
            _ => Self::new(start, budget.unwrap_or_default()),
        }
    }

    pub(super) fn save(self, spent: Spent, is_finished: bool, checkpoint: &mut Checkpoint) -> Result<()> {
        let task = checkpoint.get::<Option<_>>(RUN)?.unwrap_or_default();
        checkpoint.set(RUN, &Saved { horizon: self.horizon, is_finished, task })?;
        spent.save(checkpoint)
    }
}

impl Spent {
    /// What the model in `checkpoint` has had.
    ///
    /// # Errors
    /// If the checkpoint does not say, or no model can have had that.
    pub fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let spent: Self = checkpoint.get(SPENT)?;
        match spent.steps < 1 << 62 && spent.seconds >= 0.0 {
            true => Ok(spent),
            false => Err(checkpoint.error(format!("{SPENT}: no model was trained for {spent:?}"))),
        }
    }

    /// Puts it in `checkpoint`.
    pub fn save(self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.set(SPENT, &self)
    }
}
