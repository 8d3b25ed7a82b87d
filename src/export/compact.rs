//! Model files without their training state, and with quantised parameters.

use std::fmt;
use std::path::Path;

use crate::{Checkpoint, Result};

/// What only going on with a run exactly where it stopped needs.
const TRAINING_STATE: [&str; 4] = ["optimizer", "training", "run", "occupancy.densities"];

/// A pixel is the sum of many samples, so a radiance field bears coarser steps: with these, a feature takes at most 5.6 bits.
const RADIANCE_STEP: f32 = 1.0 / 12.0;

/// A model of any task in few bytes. Its file loads as any other does.
pub struct Compact(pub(super) Checkpoint);

impl Compact {
    /// The model in a file, with its grids in 8 bits, or in the [bits](crate::spec::GridSpec::bits) that they were trained
    /// for. A compact file stays as it is.
    ///
    /// # Errors
    /// If the file is missing or damaged.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Checkpoint::read(path)?, None)
    }

    /// As [`open`](Self::open), for a model in memory, and with so many `bits` for each of its grids' features. Fewer than
    /// 6 cost much quality, unless the model was trained for them.
    ///
    /// # Errors
    /// As [`Checkpoint::quantize`].
    pub fn new(mut checkpoint: Checkpoint, bits: Option<u32>) -> Result<Self> {
        TRAINING_STATE.into_iter().for_each(|name| checkpoint.remove(name));
        checkpoint.quantize(bits, if checkpoint.kind() == "nerf" && bits.is_none() { RADIANCE_STEP } else { 0.0 })?;
        Ok(Self(checkpoint))
    }

    /// Writes the file, atomically.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.write(path)
    }
}

impl fmt::Debug for Compact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Compact").field(&self.0.kind()).finish()
    }
}
