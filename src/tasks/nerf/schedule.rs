//! How long training lasts, and what changes as it goes.

use hashfield_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::rays::Round;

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
                Err(Error::invalid(format!(
                    "the budget is {seconds} seconds, but must be finite and not negative"
                )))
            }
            _ => Ok(self),
        }
    }

    /// The horizon of a model that gets this budget on top of `spent`.
    pub(super) fn after(self, spent: Spent) -> Self {
        match self {
            Self::Steps(steps) => Self::Steps(steps.saturating_add(spent.steps)),
            Self::Seconds(seconds) => Self::Seconds(seconds + spent.seconds),
        }
    }

    /// How far `spent` is along the way from `start` to this horizon, from 0 to 1.
    pub(super) fn fraction(self, start: Spent, spent: Spent) -> f64 {
        let (done, whole) = match self {
            Self::Steps(steps) => {
                ((spent.steps - start.steps) as f64, steps.saturating_sub(start.steps) as f64)
            }
            Self::Seconds(seconds) => (spent.seconds - start.seconds, seconds - start.seconds),
        };
        if done < whole { done / whole } else { 1.0 }
    }
}

impl Settings {
    /// What multiplies the learning rate at `step`, a `fraction` of the way to the horizon.
    pub fn rate_at(&self, step: u64, fraction: f32) -> f32 {
        let warm = ((step + 1) as f32 / self.rate_warmup.max(1) as f32).min(1.0);
        let left = ((1.0 - fraction) / (1.0 - self.anneal_start).max(f32::EPSILON)).min(1.0);
        self.rate
            * warm
            * (self.final_rate + (1.0 - self.final_rate) * left.powf(self.anneal_power))
    }

    /// The share of the batch to use a `fraction` of the way to the horizon.
    pub fn batch_share_at(&self, fraction: f32) -> f32 {
        self.first_batch.powf(1.0 - fraction)
    }

    /// The occupancy update that comes before `step`, if one does.
    pub fn round_before(&self, step: u64, seed: u32) -> Option<Round> {
        let (slow, warmup) = (u64::from(self.occupancy_interval), u64::from(self.occupancy_warmup));
        let interval = if step < warmup { slow.div_ceil(4) } else { slow };
        (step >= slow && step.is_multiple_of(interval))
            .then(|| self.round((step / interval) as u32, seed))
    }

    pub fn round(&self, number: u32, seed: u32) -> Round {
        let threshold = self.occupancy_threshold * self.occupancy_resolution as f32;
        Round {
            seed,
            number,
            revisit: self.occupancy_revisit,
            decay: self.occupancy_decay,
            threshold,
        }
    }
}
