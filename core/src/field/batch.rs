//! What one training pass reads.

use crate::graph::{Array, Thread};
use crate::kernel::{Flag, Real, poison};

/// What a dropped row holds instead: inside every encoding's domain, and where no built-in loss is singular.
const STAND_IN: f32 = 0.5;

/// The arrays of one training pass. All have the same rows. If the inputs are [counted](Array::counted), the batch is
/// their live rows.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Batch<'a> {
    pub(super) inputs: &'a Array,
    pub(super) targets: Option<&'a Array>,
    pub(super) weights: Option<&'a Array>,
    pub(super) drops: bool,
}

impl<'a> Batch<'a> {
    /// A batch of `inputs`, without targets so far.
    pub fn new(inputs: &'a Array) -> Self {
        Self { inputs, targets: None, weights: None, drops: false }
    }

    /// A column for each output, or for [`Objective::new`](super::Objective::new) whatever it reads.
    pub fn targets(self, targets: &'a Array) -> Self {
        Self { targets: Some(targets), ..self }
    }

    /// What multiplies each row's loss: one column, or for a loss per output one for each. The mean is still over the
    /// number of rows.
    pub fn weights(self, weights: &'a Array) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Gives no weight to a row with an input, target or weight that is not finite, and counts it in
    /// [`Status::dropped_rows`](crate::optimize::Status::dropped_rows). Otherwise such a row has the whole step skipped.
    pub fn drop_non_finite(self) -> Self {
        Self { drops: true, ..self }
    }

    /// The inputs, targets and weights.
    pub(super) fn arrays(self) -> [Option<&'a Array>; 3] {
        [Some(self.inputs), self.targets, self.weights]
    }
}

/// The thread's inputs, targets and weights, and whether its row is kept.
pub(super) fn load<'t>(thread: Thread<'t>, arrays: [Option<&Array>; 3], drops: bool) -> ([Vec<Real<'t>>; 3], Flag<'t>) {
    let parts = arrays.map(|array| array.map_or(Vec::new(), |array| thread.row(array).values()));
    let kept = if drops { poison(thread.0, &parts.concat()).equals(0) } else { thread.flag(true) };
    (parts.map(|part| part.into_iter().map(|value| kept.select(value, STAND_IN)).collect()), kept)
}
