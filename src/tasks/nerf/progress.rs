//! What a trainer says of its run.

use std::time::Duration;

use hashfield_core::optimize::Stage;
use serde::Serialize;

/// How a training run is going.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The steps that are done, those before a resumption included.
    pub steps: u64,
    /// The time that this trainer has trained for.
    pub seconds: f64,
    /// How much of this trainer's budget is spent, from 0 to 1.
    pub fraction: f64,
    /// Whether all of it is.
    pub finished: bool,
    /// The mean loss of recent steps, per ray and channel.
    pub loss: f32,
    /// The peak signal-to-noise ratio of their pixels, in dB.
    pub psnr: f32,
    /// The rays in a step.
    pub rays: u32,
    /// The samples that got a gradient in the last step.
    pub samples: u32,
    /// The samples that were evaluated to find those.
    pub marched: u32,
    /// The steps that changed nothing because a value was not finite.
    pub skipped_steps: u64,
    /// Where values stopped being finite in the last of those.
    pub last_fault: Option<Stage>,
}

/// Where the device's time goes: each launch's name and duration.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// A training step.
    pub step: Vec<(String, Duration)>,
    /// An update of the occupancy grid.
    pub occupancy: Vec<(String, Duration)>,
    /// A frame.
    pub frame: Vec<(String, Duration)>,
    /// The state after that step, with its counts of rays and samples.
    pub progress: Progress,
}
