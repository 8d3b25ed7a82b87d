//! What a run says of itself.

use std::ops::Deref;

use serde::Serialize;

use crate::Stage;

/// How a training run is going. It dereferences to the task's own `metrics`.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Progress<M = ()> {
    /// The steps that are done, those before a resumption included.
    pub steps: u64,
    /// The time that this trainer has trained for.
    pub seconds: f64,
    /// How much of this trainer's budget is spent, from 0 to 1.
    pub fraction: f64,
    /// Whether all of it is.
    pub finished: bool,
    /// The loss of the last step, or of recent ones.
    pub loss: f32,
    /// The steps that changed nothing because a value was not finite.
    pub skipped_steps: u64,
    /// Where values stopped being finite in the last of those.
    pub last_fault: Option<Stage>,
    /// What only this task measures.
    #[serde(flatten)]
    pub metrics: M,
}

impl<M> Progress<M> {
    /// The same with what `function` makes of the metrics.
    pub fn map<N>(self, function: impl FnOnce(M) -> N) -> Progress<N> {
        let Self { steps, seconds, fraction, finished, loss, skipped_steps, last_fault, metrics } = self;
        Progress { steps, seconds, fraction, finished, loss, skipped_steps, last_fault, metrics: function(metrics) }
    }
}

impl<M> Deref for Progress<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.metrics
    }
}
