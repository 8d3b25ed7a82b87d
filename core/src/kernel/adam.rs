//! What a backend that interprets kernels must know to run Adam as a compiled loop.

use super::Value;

/// Says of a kernel that it is Adam with no options but these, on rows of four parameters.
///
/// Its slots are named `parameters`, `gradients`, `first_moment`, `second_moment`, `count`, `corrections`, and `averaged`
/// if it has an [`average_step`](Self::average_step). The values depend only on the row's number and on first rows, and
/// are the same throughout a tensor. The kernel's steps remain the definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlainAdam {
    /// The first row of each tensor. All are even.
    pub tensors: Vec<u32>,
    /// Whether parameters change. Gradients are cleared either way.
    pub updates: Value,
    /// Whether a parameter with a zero gradient is left alone.
    pub sparse: Value,
    /// The learning rate, before the bias correction.
    pub rate: Value,
    /// What times the parameter is added to its gradient.
    pub l2: Value,
    /// The largest magnitude of that sum.
    pub clip: Value,
    /// The decay of the first moment, and of the second.
    pub betas: [Value; 2],
    /// What is added to the second moment's root.
    pub epsilon: Value,
    /// How far the moving average goes towards the new parameter.
    pub average_step: Option<Value>,
}
