//! What the operators had to leave out or replace, for [`Rays::check`] to report.

use super::Rays;
use crate::graph::KernelBuilder;
use crate::kernel::Flag;
use crate::{Result, View, invalid};

/// In the order in which rendering meets them. Each has a word, which is not zero once it was met.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    Ray,
    Room,
    Opacity,
    Blended,
    Rendered,
    Weight,
    Distance,
    VisibleRoom,
}

/// What each [`Fault`] means.
pub(super) const FAULTS: [&str; 8] = [
    "Rays::new: a ray was not finite or had no direction, and got no samples",
    "Rays::march or Rays::in_cells: the room ran out, and rays were dropped; Samples::counts says how much is wanted",
    "Samples::weights: a value was not a number, and counted as empty",
    "Samples::composite: a value was not a number; a thickness that is none counted as empty",
    "Rays::render: a thickness was not a number, and counted as empty",
    "Samples::resample: a weight was not finite, and counted as zero",
    "Samples::sphere_trace: a distance was not finite, and its ray counted as a miss",
    "Blend::backward_visible: the room ran out, and rays were dropped from the gradient",
];

impl Rays {
    /// Whether all work on these rays so far, or in their program's last run, was given numbers and had room for every
    /// ray. Waits for the device.
    ///
    /// # Errors
    /// Names the earliest stage that had to replace a value or drop a ray. Stages that only pass NaN on to their results
    /// report nothing. It is an error too for rays that are [unchecked](Self::unchecked).
    pub fn check(&self) -> Result<()> {
        if !self.is_checked {
            return invalid("rays from Rays::unchecked keep no account of faults");
        }
        let words = self.queue.device.read::<u32>(&self.faults)?.wait()?;
        FAULTS.iter().zip(words).find(|&(_, word)| word != 0).map_or(Ok(()), |(cause, _)| invalid(cause))
    }

    pub(super) fn report(&self, kernel: &KernelBuilder, fault: Fault, is_met: Flag<'_>) {
        if self.is_checked {
            kernel.first("faults", &self.faults).or_int(fault as u32, is_met.to_int());
        }
    }

    pub(super) fn word_of(&self, fault: Fault) -> View {
        self.faults.slice(fault as u32, 1)
    }
}
