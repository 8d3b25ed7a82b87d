//! A multilayer perceptron, resolved for a number of inputs and outputs.

use super::initialize::Start;
use super::weights::Signature;
use super::{Layout, Role, Weights};
use crate::kernel::{Matrix, Real, Vector};
use crate::spec::{Activation, MAX_WIDTH, Network, within};
use crate::{Error, Result};

/// tiny-cuda-nn stores a multiple of this many rows in a last layer.
const STORED_ROWS: usize = 16;

/// A network in a [`Layout`].
#[derive(Clone, Debug)]
pub struct Mlp {
    pub(super) spec: Network,
    pub(super) layers: Vec<Layer>,
    signature: Signature,
}

/// The indices of a layer's tensors.
#[derive(Clone, Debug)]
pub(super) struct Layer {
    pub weight: usize,
    /// What multiplies the network's input.
    pub skip: Option<usize>,
    pub bias: Option<usize>,
    pub activation: Activation,
}

impl Layout {
    /// Adds a network. `inputs` includes any padding. `name` is its key in the config, and begins the names of its
    /// tensors: `name.0.weight`, `name.0.bias`, `name.2.skip`.
    ///
    /// # Errors
    /// [`Error::Config`] if the network is impossible.
    pub fn network(&mut self, name: &str, spec: &Network, inputs: usize, outputs: usize) -> Result<Mlp> {
        spec.validate(name)?;
        within("", "n_output_dims", outputs, 1..=MAX_WIDTH)?;
        if !(1..=MAX_WIDTH).contains(&inputs) {
            return Err(Error::config(name, format!("is given {inputs} features, but takes 1 to {MAX_WIDTH}")));
        }
        let layer = |index| {
            let (rows, stored, activation) = match index == spec.hidden_layers {
                true => (outputs, outputs.next_multiple_of(STORED_ROWS), spec.output_activation),
                false => (spec.width, spec.width, spec.activation),
            };
            let mut tensor = |kind: &str, shape: Vec<usize>| {
                let surplus = (stored - rows) * shape[1..].iter().product::<usize>();
                self.add(format!("{name}.{index}.{kind}"), shape, Role::Network, surplus, None)
            };
            Ok(Layer {
                weight: tensor("weight", vec![rows, if index == 0 { inputs } else { spec.width }])?,
                skip: (spec.skip == Some(index)).then(|| tensor("skip", vec![rows, inputs])).transpose()?,
                bias: spec.bias.then(|| tensor("bias", vec![rows])).transpose()?,
                activation,
            })
        };
        let layers = (0..=spec.hidden_layers).map(layer).collect::<Result<_>>()?;
        let mlp = Mlp { spec: spec.clone(), layers, signature: Signature { layout: self.id, inputs, outputs } };
        self.starts.push(Start::Network(mlp.clone()));
        Ok(mlp)
    }
}

impl Mlp {
    /// The outputs for `inputs`, after the output activation.
    pub fn trace<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        weights.checked(self.signature, inputs.len(), || self.layers(weights, inputs))
    }

    fn layers<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        let tensors = weights.layout.tensors();
        let matrix = |weight: usize, bias: Option<usize>| Matrix {
            slot: weights.slot,
            offset: tensors[weight].offset,
            rows: tensors[weight].shape[0] as u32,
            columns: tensors[weight].shape[1] as u32,
            bias: bias.map(|bias| tensors[bias].offset),
        };
        let input = weights.tape.vector(inputs);
        let linear = |layer: &Layer, previous: Vector<'t>| {
            let product = previous.dense(matrix(layer.weight, layer.bias));
            layer.skip.map_or(product, |skip| product + input.dense(matrix(skip, None)))
        };
        let (last, hidden) = self.layers.split_last().expect("a network has a layer");
        let hidden = hidden.iter().fold(input, |x, layer| linear(layer, x).map(|x| layer.activation.trace(x)));
        // On scalars, which are always f32: an exponential would overflow a tile of f16.
        linear(last, hidden).columns().into_iter().map(|x| last.activation.trace(x)).collect()
    }
}

impl Activation {
    /// The activation of `x`. Where the slope follows from the result, the backward pass keeps only that.
    pub fn trace(self, x: Real<'_>) -> Real<'_> {
        match self {
            Self::None => x,
            Self::Relu => x.with_slope(x.max(0.0), |_, y| y.gt(0.0).select(1.0, 0.0)),
            Self::LeakyRelu => x.with_slope(x.max(x * 0.01), |_, y| y.gt(0.0).select(1.0, 0.01)),
            Self::Exponential => x.exp(),
            Self::Sigmoid => sigmoid(x),
            Self::Tanh => x.tanh(),
            Self::Softplus => {
                let softplus = x.max(0.0) + (1.0 + (x.abs() * -10.0).exp()).ln() * 0.1;
                x.with_slope(softplus, |_, y| 1.0 - (y * -10.0).exp())
            }
            Self::Squareplus => x.with_slope((x + (x * x + 0.04).sqrt()) * 0.5, |_, y| y * y / (y * y + 0.01)),
            Self::Sine => x.sin(),
            Self::Silu => x * sigmoid(x),
        }
    }
}

/// The exponent is limited because some GPUs do not promise that `1 / ∞` is 0.
fn sigmoid(x: Real<'_>) -> Real<'_> {
    x.with_slope(1.0 / (1.0 + (-x).min(80.0).exp()), |_, y| y * (1.0 - y))
}
