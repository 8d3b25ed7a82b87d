//! How long training lasts.

use crate::{DeviceInfo, Error, Result};
use serde::{Deserialize, Serialize};

/// A GPU of this [speed](DeviceInfo::speed) or more gets the full-size defaults, whatever the budget.
const FAST_GPU: f32 = 0.125;

/// How long an H100 needs for the full-size defaults to repay their cost: about 2000 steps.
const FULL_SIZE_SECONDS: f64 = 2.5;

/// A GPU's batch is never smaller than the CPU's.
const LEAST_SHARE: f64 = 1.0 / 16.0;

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
pub struct Spent {
    /// The steps, the skipped ones too.
    pub steps: u64,
    /// The time that they took.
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

    /// The share of a GPU's full-size batch that `device` can afford: a power of two. A budget in steps gets all of it,
    /// so that its result depends on no timing.
    pub fn share_on(self, device: &DeviceInfo) -> f64 {
        match (self, device.speed.filter(|&speed| device.is_gpu && speed < FAST_GPU)) {
            (Self::Seconds(seconds), Some(speed)) => {
                (f64::from(speed) * seconds / FULL_SIZE_SECONDS).clamp(LEAST_SHARE, 1.0).log2().round().exp2()
            }
            _ => 1.0,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_gpu_that_is_short_of_time_gets_less_than_full_size() {
        let share = |speed, budget: Budget| {
            let mut device = DeviceInfo::new("wgpu", String::new(), String::new());
            (device.is_gpu, device.speed) = (true, speed);
            budget.share_on(&device)
        };
        let seconds = [0.0, 10.0, 60.0, 600.0].map(|seconds| share(Some(0.01), Budget::Seconds(seconds)));
        assert_eq!(seconds, [0.0625, 0.0625, 0.25, 1.0]);
        assert_eq!([Some(0.3), None].map(|speed| share(speed, Budget::Seconds(1.0))), [1.0; 2]);
        assert_eq!(share(Some(0.01), Budget::Steps(10)), 1.0);
    }
}
