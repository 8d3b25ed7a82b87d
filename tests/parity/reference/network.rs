//! A grid and dense layers, wired in any way, with a backward pass written by hand.

use super::grid::{Grid, Lookup};
use super::number::{DEVIATIONS, Dual, Gradients, Noisy, SINGLE};

/// How many deviations a pre-activation keeps from a kink, so that no device sees it on the other side.
const KINK_MARGIN: f64 = 3.0;

pub const LEAK: f32 = 0.125;

#[derive(Clone, Copy, PartialEq)]
pub enum Activation {
    None,
    Relu,
    LeakyRelu,
    Sigmoid,
    Tanh,
    Sine,
    Softplus,
}

/// Indexes the vectors of a row: these two, then the output of each layer.
pub type Source = usize;
pub const FEATURES: Source = 0;
pub const SIDE: Source = 1;

pub const fn layer(index: usize) -> Source {
    2 + index
}

#[derive(Clone)]
pub struct Layer {
    /// Their concatenation is the layer's input.
    pub from: Vec<Source>,
    pub rows: usize,
    pub columns: usize,
    /// Where its row-major weights are in the parameters.
    pub weights: usize,
    pub biases: Option<usize>,
    pub activation: Activation,
    /// An earlier layer's output that is added to this one's.
    pub residual: Option<Source>,
}

/// A row's inputs are a position in the grid, if there is one, then the side input.
#[derive(Clone)]
pub struct Network {
    pub grid: Option<Grid>,
    pub side: usize,
    pub layers: Vec<Layer>,
    /// Each a vector and one of its columns.
    pub outputs: Vec<(Source, usize)>,
    /// Where the grid's parameters start. They come last.
    pub table: usize,
    /// Whether a device may round to f16.
    pub half: bool,
}

/// One row's forward pass.
pub struct Pass {
    pub outputs: Vec<Dual>,
    /// Whether every device has the same cells, and the same side of each kink.
    pub is_clear: bool,
    lookup: Option<Lookup>,
    vectors: Vec<Vec<Dual>>,
    /// Of each layer's activation.
    slopes: Vec<Vec<Dual>>,
}

impl Network {
    pub fn dimensions(&self) -> usize {
        self.grid.map_or(0, |grid| grid.dimensions)
    }

    pub fn inputs(&self) -> usize {
        self.dimensions() + self.side
    }

    pub fn parameters(&self) -> usize {
        self.table + self.grid.map_or(0, |grid| grid.parameters())
    }

    pub fn forward(&self, parameters: &[f32], inputs: &[Dual]) -> Pass {
        let (position, side) = inputs.split_at(self.dimensions());
        let lookup = self.grid.map(|grid| grid.lookup(self.table, position, self.half));
        let features = lookup.as_ref().map_or(Vec::new(), |lookup| lookup.features(parameters));
        let mut is_clear = lookup.as_ref().is_none_or(|lookup| lookup.is_clear);
        let (mut vectors, mut slopes) = (vec![features, side.to_vec()], Vec::new());
        for layer in &self.layers {
            let input = self.input(layer, &vectors);
            let unit = |row: usize| {
                let weights = &parameters[layer.weights + row * layer.columns..][..layer.columns];
                let terms = weights.iter().zip(&input).map(|(&w, &x)| (self.weight(w), x));
                let bias = layer.biases.map(|at| (self.weight(parameters[at + row]), Dual::constant(1.0)));
                let z = Dual::dot(terms.chain(bias), SINGLE).stored(self.half);
                if matches!(layer.activation, Activation::Relu | Activation::LeakyRelu) {
                    is_clear &= z.value().abs() >= KINK_MARGIN * z.primal.deviation();
                }
                let (y, slope) = layer.activation.of(z, self.half);
                (layer.residual.map_or(y, |source| (y + vectors[source][row]).stored(self.half)), slope)
            };
            let (output, slope) = (0..layer.rows).map(unit).unzip();
            vectors.push(output);
            slopes.push(slope);
        }
        let outputs = self.outputs.iter().map(|&(source, column)| vectors[source][column]).collect();
        Pass { outputs, is_clear, lookup, vectors, slopes }
    }

    /// Adds the gradient of `Σ upstream · outputs` to `gradients`, and returns that of the inputs.
    pub fn backward(&self, parameters: &[f32], pass: &Pass, upstream: &[f32], gradients: &mut Gradients) -> Vec<Dual> {
        let mut adjoints: Vec<_> = pass.vectors.iter().map(|v| vec![Dual::default(); v.len()]).collect();
        let accumulate = |sum: &mut Dual, term: Dual| *sum = (*sum + term.stored(self.half)).stored(self.half);
        for (&(source, column), &weight) in self.outputs.iter().zip(upstream) {
            accumulate(&mut adjoints[source][column], Dual::constant(weight.into()));
        }
        for (index, this) in self.layers.iter().enumerate().rev() {
            let d_output = adjoints[layer(index)].clone();
            if let Some(source) = this.residual {
                adjoints[source].iter_mut().zip(&d_output).for_each(|(sum, &d)| accumulate(sum, d));
            }
            let d_z = d_output.iter().zip(&pass.slopes[index]).map(|(&d, &slope)| (d * slope).stored(self.half));
            let d_z: Vec<_> = d_z.collect();
            let input = self.input(this, &pass.vectors);
            for (row, &d) in d_z.iter().enumerate() {
                for (column, &x) in input.iter().enumerate() {
                    gradients.add(this.weights + row * this.columns + column, d, x);
                }
                if let Some(biases) = this.biases {
                    gradients.add(biases + row, d, Dual::constant(1.0));
                }
            }
            let mut column = 0;
            for &source in &this.from {
                for sum in &mut adjoints[source] {
                    let weights = parameters[this.weights + column..].iter().step_by(this.columns);
                    let terms = d_z.iter().zip(weights).map(|(&d, &w)| (self.weight(w), d));
                    accumulate(sum, Dual::dot(terms, SINGLE));
                    column += 1;
                }
            }
        }
        let d_position = pass.lookup.iter().flat_map(|at| at.backward(parameters, &adjoints[FEATURES], gradients));
        d_position.chain(adjoints[SIDE].iter().copied()).collect()
    }

    fn input(&self, layer: &Layer, vectors: &[Vec<Dual>]) -> Vec<Dual> {
        layer.from.iter().flat_map(|&source| &vectors[source]).map(|x| x.stored(self.half)).collect()
    }

    fn weight(&self, weight: f32) -> Noisy {
        Noisy::exact(weight.into()).stored(self.half)
    }
}

impl Activation {
    /// The value and the slope at `z`. A device may take the slope from the stored value, and so does this.
    fn of(self, z: Dual, half: bool) -> (Dual, Dual) {
        let (x, one) = (z.value(), Dual::constant(1.0));
        let s = 1.0 / (1.0 + (-x).exp());
        let sigmoid = [s, s * (1.0 - s), s * (1.0 - s) * (1.0 - 2.0 * s)];
        match self {
            Self::None => (z, one),
            Self::Relu | Self::LeakyRelu if x > 0.0 => (z, one),
            Self::Relu | Self::LeakyRelu => {
                let slope = Dual::constant(if self == Self::Relu { 0.0 } else { LEAK.into() });
                let mut y = (z * slope).stored(half);
                if -x < DEVIATIONS * z.primal.deviation() {
                    y.primal.variance = z.primal.variance;
                }
                (y, slope)
            }
            Self::Sigmoid => {
                let y = z.through(sigmoid).stored(half);
                (y, y * (one - y))
            }
            Self::Tanh => {
                let t = x.tanh();
                let y = z.through([t, 1.0 - t * t, -2.0 * t * (1.0 - t * t)]).stored(half);
                (y, (one - y) * (one + y))
            }
            Self::Sine => {
                let (sin, cos) = x.sin_cos();
                (z.through([sin, cos, -sin]).stored(half), z.through([cos, -sin, -cos]))
            }
            Self::Softplus => (z.through([x.exp().ln_1p(), s, sigmoid[1]]).stored(half), z.through(sigmoid)),
        }
    }
}
