//! Where in a training step a value stopped being finite.

use serde::Serialize;

/// A part of a training step, in the order in which values pass through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// What the field was given.
    Inputs,
    /// What it was to give.
    Targets,
    /// What it gave.
    Outputs,
    /// The loss, its weights, or its sum over the batch.
    Loss,
    /// The backward pass. A few of these are how the loss scale finds its level.
    Gradients,
}

impl Stage {
    const ALL: [Self; 5] = [Self::Inputs, Self::Targets, Self::Outputs, Self::Loss, Self::Gradients];

    /// Its bit in the word of faults. Backends set the lowest one.
    pub(crate) fn bit(self) -> u32 {
        1 << (Self::Gradients as u32 - self as u32)
    }

    /// The earliest stage in a word of faults: the later ones inherited its values.
    pub(crate) fn first(faults: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|stage| faults & stage.bit() != 0)
    }

    /// What to do about faults that keep starting here.
    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Inputs | Self::Targets => "check the data for NaN and infinity",
            Self::Outputs | Self::Gradients => "lower the learning rate, or train in f32",
            Self::Loss => "check its weights, and that it is defined for every output and target",
        }
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Inputs => "the inputs",
            Self::Targets => "the targets",
            Self::Outputs => "the field's outputs",
            Self::Loss => "the loss",
            Self::Gradients => "the gradients",
        })
    }
}
