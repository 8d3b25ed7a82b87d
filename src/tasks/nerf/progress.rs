//! What a trainer says of its run.

use serde::Serialize;

use crate::graph::Launch;

/// How a training run is going. Its loss is the mean of recent steps, per ray and channel.
pub type Progress = crate::train::Progress<Metrics>;

/// What the training of a radiance field measures besides its loss.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The peak signal-to-noise ratio of the pixels of recent steps, in dB.
    pub psnr: f32,
    /// The rays in a step.
    pub rays: u32,
    /// The samples that got a gradient in the last step.
    pub samples: u32,
    /// The samples that were marched, with the hidden ones.
    pub marched: u32,
}

/// Where the device's time goes: each launch's name and duration.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// A training step.
    pub step: Vec<Launch>,
    /// An update of the occupancy grid.
    pub occupancy: Vec<Launch>,
    /// A frame.
    pub frame: Vec<Launch>,
    /// The state after that step, with its counts of rays and samples.
    pub progress: Progress,
}
