//! How long training lasts.

use std::path::Path;

use hashfield_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// How long to train. The learning rate falls so that the model has settled when the budget is spent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Budget {
    /// Exactly this many steps.
    Steps(u64),
    /// This long, to within a few steps. Loading, compiling and saving do not count.
    Seconds(f64),
}

impl Default for Budget {
    /// A minute.
    fn default() -> Self {
        Self::Seconds(60.0)
    }
}

/// An amount of training.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Spent {
    pub steps: u64,
    pub seconds: f64,
}

impl Budget {
    pub(super) fn checked(self) -> Result<Self> {
        match self {
            Self::Seconds(seconds) if !(0.0..f64::INFINITY).contains(&seconds) => {
                Err(Error::invalid(format!("the budget is {seconds} seconds, but must be finite and not negative")))
            }
            _ => Ok(self),
        }
    }

    /// The horizon of a run that resumes from the file at `path`: what was `asked` for on top of `spent`, or else that of
    /// an `interrupted` run.
    pub(super) fn resumed(asked: Option<Self>, interrupted: Option<Self>, spent: Spent, path: &Path) -> Result<Self> {
        if let (None, Some(horizon)) = (asked, interrupted) {
            return horizon.checked().map_err(|cause| Error::file(path, cause));
        }
        Ok(match asked.unwrap_or_default().checked()? {
            Self::Steps(steps) => Self::Steps(steps.saturating_add(spent.steps)),
            Self::Seconds(seconds) => Self::Seconds(seconds + spent.seconds),
        })
    }

    /// How far `spent` is along the way from `start` to this horizon, from 0 to 1.
    pub(super) fn fraction(self, start: Spent, spent: Spent) -> f64 {
        let (done, whole) = match self {
            Self::Steps(steps) => ((spent.steps - start.steps) as f64, steps.saturating_sub(start.steps) as f64),
            Self::Seconds(seconds) => (spent.seconds - start.seconds, seconds - start.seconds),
        };
        if done < whole { done / whole } else { 1.0 }
    }
}
