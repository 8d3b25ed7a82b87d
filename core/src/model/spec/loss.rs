//! Losses.

use super::{positive, require};
use crate::Result;

/// The penalty on one output, for a prediction `p`, a target `t` and `e = p - t`.
///
/// A step minimises its mean over rows and outputs. Denominators are held constant in the gradient.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Loss {
    /// `e²`.
    L2,
    /// `e² / (p² + 0.01)`.
    #[default]
    RelativeL2,
    /// `e² / (Y² + 0.01)`, where `Y` is the luminance of the first three outputs.
    RelativeL2Luminance,
    /// `|e|`.
    L1,
    /// `|e| / (|p| + 0.01)`.
    RelativeL1,
    /// `ln(1 + |e|)`.
    LogL1,
    /// `|e| / (|t| + 0.01)`.
    Mape,
    /// `|e| / ((|p| + |t|) / 2 + 0.01)`.
    Smape,
    /// `-t ln(p)`, with no softmax.
    CrossEntropy,
    /// `t² (1 / p - w)`, where `w` is the sample's weight: the inverse of the density it was drawn with.
    Variance,
    /// `e²` up to this `|e|`, and its tangent beyond.
    Huber(f32),
}

impl Loss {
    /// The Huber loss that instant-ngp trains radiance fields with.
    pub const HUBER: Self = Self::Huber(0.1);

    /// Checks the loss, and that it suits `outputs` outputs where they are known. `path` is its key.
    pub fn validate(&self, path: &str, outputs: Option<usize>) -> Result<()> {
        match (*self, outputs) {
            (Self::Huber(delta), _) => positive(path, "delta", delta),
            (Self::RelativeL2Luminance, Some(outputs)) => {
                require(path, "otype", "RelativeL2Luminance", outputs >= 3, "another for fewer than 3 outputs")
            }
            _ => Ok(()),
        }
    }
}
