//! The parameters that a model starts with. They depend on the seed alone, not on the device.

use std::f32::consts::PI;

use super::{Layout, Mlp, Tensor};
use crate::kernel::{Random, Tape};
use crate::op::{Call, Count, Op};
use crate::spec::{Activation, Initialization};
use crate::{Device, Result, View};

/// How some tensors start. Numbers are indices of tensors.
#[derive(Clone, Debug)]
pub(super) enum Start {
    /// Drawn on the device, because tables are large.
    Uniform(usize, [f32; 2]),
    Constant(usize, f32),
    Values(usize, Vec<f32>),
    Network(Mlp),
}

/// Fills `buffer`, which holds zeros.
pub(super) fn initialize(device: &Device, layout: &Layout, buffer: &View, seed: u32) -> Result<()> {
    let tensors = layout.tensors();
    let view = |tensor: usize| buffer.slice(tensors[tensor].offset, tensors[tensor].range().len() as u32);
    let mut draws = Draws(seed.into());
    for start in &layout.starts {
        match start {
            Start::Uniform(tensor, range) => fill_uniform(device, &view(*tensor), *range, draws.bits())?,
            &Start::Constant(tensor, value) => {
                device.write(&view(tensor), &vec![value; tensors[tensor].range().len()])?
            }
            Start::Values(tensor, values) => device.write(&view(*tensor), values)?,
            Start::Network(mlp) => {
                let values = match mlp.spec.initialization {
                    Initialization::Sphere { radius } => sphere(mlp, tensors, radius, &mut draws),
                    _ => uniform(mlp, tensors, &mut draws),
                };
                values.iter().try_for_each(|(tensor, values)| device.write(&view(*tensor), values))?;
            }
        }
    }
    Ok(())
}

fn fill_uniform(device: &Device, view: &View, [low, high]: [f32; 2], seed: u32) -> Result<()> {
    let tape = Tape::new();
    let settings = tape.first(tape.slot("settings", 1));
    let unit = Random::new(settings.int(0), &[tape.row_number()]).uniform();
    // A sum and then a product, which no compiler can fuse and round differently.
    tape.row(tape.slot("values", 1)).set_real(0, (unit + settings.real(1)) * settings.real(2));
    let settings = device.upload("settings", &[seed, (low / (high - low)).to_bits(), (high - low).to_bits()])?;
    let call = Call::new(&tape.finish("initialize")?, &[("settings", &settings), ("values", view)])?;
    device.run(&[Op::Rows(Count::fixed(view.words()), call)])
}

/// Xavier's or SIREN's weights. Like tiny-cuda-nn, Xavier's bound counts the rows that the flat vector adds.
fn uniform(mlp: &Mlp, tensors: &[Tensor], draws: &mut Draws) -> Vec<(usize, Vec<f32>)> {
    let siren = match mlp.spec.initialization {
        Initialization::Auto => mlp.spec.activation == Activation::Sine,
        chosen => chosen == Initialization::Siren,
    };
    let mut values = Vec::new();
    for (index, layer) in mlp.layers.iter().enumerate() {
        let (weight, matrices) = (&tensors[layer.weight], [Some(layer.weight), layer.skip].into_iter().flatten());
        let rows = (weight.shape[0] + weight.surplus / weight.shape[1]) as f32;
        let columns = matrices.clone().map(|matrix| tensors[matrix].shape[1]).sum::<usize>() as f32;
        let bound = match (siren, index) {
            (true, 0) => 30.0 / columns,
            (true, _) => (6.0 / columns).sqrt(),
            (false, _) => (6.0 / (rows + columns)).sqrt(),
        };
        values
            .extend(matrices.map(|matrix| (matrix, tensors[matrix].range().map(|_| draws.signed() * bound).collect())));
    }
    values
}

/// Geometric initialisation. Ramps along evenly spread directions add up to a function of the distance alone. Later
/// layers start near the identity, and a constant last row is fitted to read that sum as the distance.
///
/// The usual random layers give a sphere only when they are very wide, and with a rounded ramp not even a closed shape.
fn sphere(mlp: &Mlp, tensors: &[Tensor], radius: f32, draws: &mut Draws) -> Vec<(usize, Vec<f32>)> {
    let (last, hidden) = mlp.layers.split_last().expect("a network has a layer");
    let width = mlp.spec.width;
    // A row of Kaiming's initialisation has this length over three inputs.
    let length = (6.0 / width as f32).sqrt();
    let mut values: Vec<(usize, Vec<f32>)> = Vec::new();
    for (index, layer) in hidden.iter().enumerate() {
        let columns = tensors[layer.weight].shape[1];
        let weight = |at: usize| match (index, at / columns, at % columns) {
            (0, row, axis @ 0..3) => fibonacci_direction(row, width)[axis] * length,
            (0, ..) => 0.0,
            (_, row, column) => f32::from(row == column) + draws.signed() * length / 32.0,
        };
        values.push((layer.weight, (0..width * columns).map(weight).collect()));
    }
    let mean_sum_at = |distance: f32| {
        let sum = |direction: [f32; 3]| {
            let layer = |x: Vec<f32>, (_, matrix): &(usize, Vec<f32>)| {
                let neuron = |row: &[f32]| ramp(mlp.spec.activation, row.iter().zip(&x).map(|(w, x)| w * x).sum());
                matrix.chunks(matrix.len() / width).map(neuron).collect()
            };
            values.iter().fold(direction.map(|x| x * distance).to_vec(), layer).iter().sum::<f32>()
        };
        (0..PROBES).map(|probe| sum(fibonacci_direction(probe, PROBES))).sum::<f32>() / PROBES as f32
    };
    let (inside, outside) = (mean_sum_at(0.9 * radius), mean_sum_at(1.1 * radius));
    let slope = 0.2 * radius / (outside - inside);
    let slope = if slope.is_finite() { slope } else { (PI / width as f32).sqrt() };
    let bound = (3.0 / width as f32).sqrt();
    let weight = |at| if at < width { slope } else { draws.signed() * bound };
    values.push((last.weight, (0..tensors[last.weight].range().len()).map(weight).collect()));
    values.extend(last.bias.map(|bias| (bias, vec![-slope * (inside + outside) / 2.0])));
    values
}

/// How many directions [`sphere`] averages over.
const PROBES: usize = 32;

/// One of `count` evenly spread unit vectors.
fn fibonacci_direction(index: usize, count: usize) -> [f32; 3] {
    let z = (2 * index + 1) as f32 / count as f32 - 1.0;
    let (sin, cos) = (index as f32 * PI * (3.0 - 5f32.sqrt())).sin_cos();
    [cos * (1.0 - z * z).sqrt(), sin * (1.0 - z * z).sqrt(), z]
}

/// The activations that [`sphere`] accepts, on the host.
fn ramp(activation: Activation, x: f32) -> f32 {
    match activation {
        Activation::LeakyRelu => x.max(0.01 * x),
        Activation::Softplus => x.max(0.0) + (-10.0 * x.abs()).exp().ln_1p() / 10.0,
        Activation::Squareplus => (x + (x * x + 0.04).sqrt()) / 2.0,
        Activation::Silu => x / (1.0 + (-x).exp()),
        _ => x.max(0.0),
    }
}

/// SplitMix64 (Steele et al. 2014).
struct Draws(u64);

impl Draws {
    fn bits(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    }

    /// Uniform in `[-1, 1)`.
    fn signed(&mut self) -> f32 {
        (self.bits() >> 8) as f32 / (1 << 23) as f32 - 1.0
    }
}
