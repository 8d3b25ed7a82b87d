//! Evaluating a field, with or without its gradient with respect to the inputs.

use super::Field;
use super::programs::Job;
use crate::graph::{Array, Graph, Snapshot};
use crate::kernel::{Real, Tape, largest, poison, poisoned, power_of_two};
use crate::model::Set;
use crate::{Result, invalid};

/// Which function of a row's outputs is differentiated with respect to its inputs. Made from a `usize` or an `&Array`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum OutputWeights {
    /// The output with this index: the distance of an SDF, say.
    One(usize),
    /// The sum of the outputs, each times its weight in this array of rows × outputs.
    Each(Array),
}

impl From<usize> for OutputWeights {
    fn from(output: usize) -> Self {
        Self::One(output)
    }
}

impl From<&Array> for OutputWeights {
    fn from(weights: &Array) -> Self {
        Self::Each(weights.clone())
    }
}

/// What [`OutputWeights`] mean for a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Along {
    One(usize),
    Each,
}

impl OutputWeights {
    pub(super) fn along(&self) -> Along {
        match *self {
            Self::One(output) => Along::One(output),
            Self::Each(_) => Along::Each,
        }
    }

    pub(super) fn array(&self) -> Option<&Array> {
        match self {
            Self::One(_) => None,
            Self::Each(weights) => Some(weights),
        }
    }
}

/// The results of a forward pass, and all that [`Field::backward`] needs of it.
///
/// It keeps its inputs and their count as the pass saw them, whatever is written to them later. So any number can be
/// outstanding and each can be used many times, for as long as the parameters stay as they are. Activations are not
/// kept: computing them again is faster than reading them back.
#[derive(Clone, Debug)]
pub struct Forward {
    pub(super) version: u64,
    pub(super) inputs: Snapshot,
    pub(super) along: Option<Along>,
    pub(super) weights: Option<Snapshot>,
    outputs: Array,
    input_gradient: Option<Array>,
}

impl Forward {
    /// Rows × outputs.
    pub fn outputs(&self) -> &Array {
        &self.outputs
    }

    /// Rows × inputs, if the pass was [`Field::forward_with_gradient`].
    pub fn input_gradient(&self) -> Option<&Array> {
        self.input_gradient.as_ref()
    }
}

impl Field {
    /// The outputs for `inputs`, one row each. Where an optimizer averages the parameters, this uses the average.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if the array has other columns or is on another device.
    pub fn infer(&self, inputs: &Array) -> Result<Array> {
        Ok(self.evaluate(Set::Inference, inputs, None)?.0)
    }

    /// As [`infer`](Self::infer), into an array of rows × outputs. Calling it again on the same arrays allocates
    /// nothing. The two are in different buffers, or are [other columns](Array::slice_columns) of the same rows.
    pub fn infer_into(&self, inputs: &Array, outputs: &mut Array) -> Result<()> {
        inputs.expect("inputs", inputs.rows(), self.inputs())?;
        outputs.expect("outputs", inputs.rows(), self.outputs())?;
        outputs.unshare()?;
        self.evaluate_into(Set::Inference, None, [Some(inputs), Some(outputs), None, None])
    }

    /// As [`infer`](Self::infer), and also the gradient of one output, or of a weighted sum of them, with respect to
    /// the inputs: an array of rows × inputs.
    pub fn infer_with_gradient(&self, inputs: &Array, of: impl Into<OutputWeights>) -> Result<(Array, Array)> {
        let (outputs, input_gradient) = self.evaluate(Set::Inference, inputs, Some(of.into()))?;
        Ok((outputs, input_gradient.expect("it was asked for")))
    }

    /// A pass that [`backward`](Self::backward) can follow. It uses the parameters being trained, never their average.
    pub fn forward(&self, inputs: &Array) -> Result<Forward> {
        self.pass(inputs, None)
    }

    /// As [`forward`](Self::forward), with the gradient of [`infer_with_gradient`](Self::infer_with_gradient). The
    /// backward pass differentiates both results.
    pub fn forward_with_gradient(&self, inputs: &Array, of: impl Into<OutputWeights>) -> Result<Forward> {
        self.pass(inputs, Some(of.into()))
    }

    fn pass(&self, inputs: &Array, of: Option<OutputWeights>) -> Result<Forward> {
        let (inputs, along) = (inputs.with_present_count()?, of.as_ref().map(OutputWeights::along));
        let (outputs, input_gradient) = self.evaluate(Set::Training, &inputs, of.clone())?;
        let weights = of.as_ref().and_then(OutputWeights::array).map(Array::snapshot).transpose()?;
        Ok(Forward {
            version: self.model.version().get(),
            inputs: inputs.snapshot()?,
            along,
            weights,
            outputs,
            input_gradient,
        })
    }

    /// The outputs, and the input gradient if there are `weights`.
    fn evaluate(&self, set: Set, inputs: &Array, weights: Option<OutputWeights>) -> Result<(Array, Option<Array>)> {
        inputs.expect("inputs", inputs.rows(), self.inputs())?;
        match &weights {
            Some(OutputWeights::Each(weights)) => weights.expect("output weights", inputs.rows(), self.outputs())?,
            Some(OutputWeights::One(output)) if *output >= self.outputs() => {
                return invalid(format!("the field has {} outputs, so none is numbered {output}", self.outputs()));
            }
            _ => {}
        }
        let outputs = inputs.zeros_like(self.outputs())?;
        let gradient = weights.as_ref().map(|_| inputs.zeros_like(self.inputs())).transpose()?;
        let arrays = [Some(inputs), Some(&outputs), weights.as_ref().and_then(OutputWeights::array), gradient.as_ref()];
        self.evaluate_into(set, weights.as_ref().map(OutputWeights::along), arrays)?;
        Ok((outputs, gradient))
    }

    /// The `arrays` are the inputs, the outputs, the output weights and the input gradient.
    fn evaluate_into(&self, set: Set, along: Option<Along>, arrays: [Option<&Array>; 4]) -> Result<()> {
        let record = |graph: &Graph, [inputs, outputs, weights, gradient]: [Option<&Array>; 4]| {
            let [inputs, outputs] = [inputs, outputs].map(|array| array.expect("every evaluation has them"));
            graph.for_each("infer", inputs, |thread| {
                let x = thread.row(inputs).values();
                let (y, poison) = (self.at(&x), poison(thread.0, &x));
                let weights = weights.map_or(Vec::new(), |weights| thread.row(weights).values());
                thread.row(outputs).set_reals(0, &poisoned(&y, poison));
                if let Some((along, gradient)) = along.zip(gradient) {
                    let slopes = InputGradient::trace(thread.0, &x, &y, along, &weights).unscaled();
                    thread.row(gradient).set_reals(0, &poisoned(&slopes, poison));
                }
            })
        };
        self.template(Job::Evaluate(set, along), arrays, || self.graph(set), record)?.run(&arrays)
    }
}

/// The gradient of a row's weighted outputs. The weights are divided by `unit` on their way through f16.
pub(super) struct InputGradient<'t> {
    pub weights: Vec<Real<'t>>,
    pub gradient: Vec<Real<'t>>,
    unit: Real<'t>,
}

impl<'t> InputGradient<'t> {
    /// `weights` count only [`Along::Each`].
    pub fn trace(tape: &'t Tape, x: &[Real<'t>], y: &[Real<'t>], along: Along, weights: &[Real<'t>]) -> Self {
        let (outputs, weights, unit) = match along {
            Along::One(output) => (&y[output..=output], vec![tape.real(1.0)], tape.real(1.0)),
            Along::Each => {
                let unit = power_of_two(largest(tape, weights));
                (y, weights.iter().map(|&weight| weight / unit).collect(), unit)
            }
        };
        let seeds: Vec<_> = outputs.iter().copied().zip(weights.iter().copied()).collect();
        Self { gradient: tape.gradient(&seeds, x), weights, unit }
    }

    pub fn unscaled(&self) -> Vec<Real<'t>> {
        self.gradient.iter().map(|&component| component * self.unit).collect()
    }
}
