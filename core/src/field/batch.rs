//! What one training pass reads.

use super::{Array, Columns, poison};
use crate::kernel::{Flag, Real, Tape};

const SLOTS: [&str; 3] = ["inputs", "targets", "weights"];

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

    /// The arrays that it has, by the names of their slots.
    pub(super) fn arrays(self) -> Vec<(&'static str, &'a Array)> {
        SLOTS.into_iter().zip(self.parts()).filter_map(|(name, array)| Some((name, array?))).collect()
    }

    pub(super) fn shape(self) -> Shape {
        Shape { columns: self.parts().map(|array| array.map_or(Columns::dense(0), Array::layout)), drops: self.drops }
    }

    fn parts(self) -> [Option<&'a Array>; 3] {
        [Some(self.inputs), self.targets, self.weights]
    }
}

/// What a [`Batch`] means for a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    /// Of the inputs, targets and weights. An absent array has none.
    columns: [Columns; 3],
    drops: bool,
}

impl Shape {
    /// The row's inputs, targets and weights, and whether it is kept.
    pub fn load(self, tape: &Tape) -> ([Vec<Real<'_>>; 3], Flag<'_>) {
        let parts = [0, 1, 2].map(|part| self.columns[part].load(tape, SLOTS[part]));
        let kept = if self.drops { poison(tape, &parts.concat()).equals(0) } else { tape.flag(true) };
        (parts.map(|part| part.into_iter().map(|value| kept.select(value, STAND_IN)).collect()), kept)
    }
}
