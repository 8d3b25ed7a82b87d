//! Multilayer perceptrons.

use super::{positive, require, within};
use crate::Result;

/// A multilayer perceptron. By default it has no biases: the ones that pad its input stand in for the first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Network {
    /// Neurons in each hidden layer, from 1 to 1024.
    pub width: usize,
    /// Hidden layers, from 0 to 64.
    pub hidden_layers: usize,
    /// What follows each hidden layer. Default ReLU.
    pub activation: Activation,
    /// What follows the last layer. Default none.
    pub output_activation: Activation,
    /// Whether every layer adds a trainable bias.
    pub bias: bool,
    /// The layer, counted from 0, that reads the network's input again, after the previous layer's output.
    pub skip: Option<usize>,
    /// How the weights start.
    pub initialization: Initialization,
}

impl Network {
    /// `hidden_layers` ReLU layers of `width` neurons each.
    pub fn new(width: usize, hidden_layers: usize) -> Self {
        Self {
            width,
            hidden_layers,
            activation: Activation::Relu,
            output_activation: Activation::None,
            bias: false,
            skip: None,
            initialization: Initialization::Auto,
        }
    }

    setters! {
        activation: Activation,
        output_activation: Activation,
        bias: bool,
        skip: usize,
        initialization: Initialization,
    }

    /// Checks every value. `path` is the network's key.
    pub fn validate(&self, path: &str) -> Result<()> {
        within(path, "n_neurons", self.width, 1..=1024)?;
        within(path, "n_hidden_layers", self.hidden_layers, 0..=64)?;
        if let Some(layer) = self.skip {
            require(path, "skip_layer", layer, (1..=self.hidden_layers).contains(&layer), "from 1 to n_hidden_layers")?;
        }
        if let Initialization::Sphere { radius } = self.initialization {
            positive(path, "sphere_radius", radius)?;
            use Activation::{LeakyRelu, Relu, Silu, Softplus, Squareplus};
            let ramp = matches!(self.activation, Relu | LeakyRelu | Softplus | Squareplus | Silu);
            let allowed = "another, unless the network has biases and a hidden layer with a ReLU-like activation";
            require(path, "initialization", "Sphere", self.bias && self.hidden_layers > 0 && ramp, allowed)?;
        }
        Ok(())
    }
}

impl Default for Network {
    fn default() -> Self {
        Self::new(128, 5)
    }
}

/// What a layer applies to each of its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// `x`.
    None,
    /// `max(x, 0)`.
    Relu,
    /// `x` above 0, else `0.01 x`.
    LeakyRelu,
    /// `exp(x)`.
    Exponential,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `tanh(x)`.
    Tanh,
    /// `ln(1 + exp(10 x)) / 10`.
    Softplus,
    /// `(10 x + sqrt(100 x² + 4)) / 20`.
    Squareplus,
    /// `sin(x)`.
    Sine,
    /// `x * sigmoid(x)`.
    Silu,
}

/// How a network's weights start. Biases start at zero unless stated.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Initialization {
    /// [`Siren`](Self::Siren) for sine activations, else [`Xavier`](Self::Xavier).
    Auto,
    /// Uniform within `±sqrt(6 / (rows + columns))`.
    Xavier,
    /// Uniform within `±30 / columns` in the first layer and `±sqrt(6 / columns)` after it (Sitzmann et al. 2020).
    Siren,
    /// Output 0 starts near the signed distance to a sphere about the origin of the first three features
    /// (Atzmon and Lipman 2020). Make those the position, centred by an identity encoding's offset.
    Sphere {
        /// The sphere's radius, in the units of those features.
        radius: f32,
    },
}
