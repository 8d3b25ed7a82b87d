//! Dense layers, alone and on grids.

use super::Points::{Exact, Runs};
use super::Work::{Both, Infer, Probe, Second, Train};
use super::{HASH, Model, Sizes, Spec};
use crate::harness::Cases;
use crate::reference::grid::{Blend, Grid};
use crate::reference::network::Activation::{LeakyRelu, None as Linear, Relu, Sigmoid, Sine, Softplus, Tanh};
use crate::reference::network::{Activation, FEATURES, SIDE, layer};

/// A density network on a grid, and a colour network on its 16 outputs and on `side` more inputs.
pub fn nerf(side: usize) -> Model {
    Model::new(Some(Grid { levels: 8, features: 4, growth: 1.3, ..HASH }), side)
        .dense(64, Relu)
        .dense(16, Linear)
        .dense_on(&[layer(1), SIDE], 64, Relu)
        .dense(64, Relu)
        .dense(3, Sigmoid)
        .outputs(&[(layer(1), 1), (layer(4), 3)])
}

pub fn mlp(inputs: usize, hidden: &[usize], activation: Activation, outputs: usize) -> Model {
    let layers = hidden.iter().fold(Model::new(None, inputs), |model, &width| model.dense(width, activation));
    layers.dense(outputs, Linear)
}

/// No width is a multiple of anything, so no matrix but the first is aligned.
fn odd() -> Model {
    Model::new(None, 3).dense(17, Softplus).biased().dense(48, Sine).biased().dense(5, Sigmoid).biased()
}

/// A residual layer, and the input fed in again.
pub fn skips() -> Model {
    Model::new(None, 7)
        .dense(32, Tanh)
        .biased()
        .dense(32, LeakyRelu)
        .plus(layer(0))
        .dense_on(&[layer(1), SIDE], 17, Linear)
        .biased()
}

/// Layers and outputs too wide for registers, whose units of 16 columns fall into no equal groups.
fn wide() -> Model {
    Model::new(Some(HASH), 7)
        .dense_on(&[FEATURES, SIDE], 300, Relu)
        .biased()
        .dense(24, Tanh)
        .dense_on(&[layer(1), SIDE], 261, Sigmoid)
        .biased()
}

/// A distance field: the position enters beside its features.
pub fn distance(blend: Blend, activation: Activation) -> Model {
    Model::new(Some(Grid { blend, levels: 4, ..HASH }), 3)
        .dense_on(&[FEATURES, SIDE], 32, activation)
        .biased()
        .dense(2, Linear)
}

pub fn add(cases: &mut Cases) {
    let mut add = |name: &str, spec: Spec| spec.add_to(cases, &format!("dense/{name}"));

    add("nerf", Spec::new(nerf(16), Train).points(Runs));
    // So small a factor leaves nothing of a gradient that is scaled before it is f32.
    let half = Spec::new(nerf(16).half(), Train).points(Runs).factor(1e-9);
    add("nerf-half", half.clone());
    add("nerf-half-large", half.sizes(Sizes::Large, 67));
    add("nerf-half-infer", Spec::new(nerf(16).half(), Infer));

    add("one-weight", Spec::new(mlp(1, &[], Linear, 1), Both));
    add("16-half", Spec::new(mlp(16, &[16, 16], Relu, 16).half(), Both));
    add("32-half-probe", Spec::new(mlp(5, &[32, 32], Tanh, 1).half(), Probe));
    add("128", Spec::new(mlp(8, &[128, 128], Relu, 3), Both).sizes(Sizes::UpTo(257), 37));
    add("128-deep-half", Spec::new(mlp(32, &[128; 5], Tanh, 3).half(), Train).sizes(Sizes::UpTo(257), 19));
    add("wide-infer", Spec::new(mlp(6, &[150, 9], Tanh, 2), Infer).sizes(Sizes::UpTo(129), 11));
    add("odd", Spec::new(odd(), Both));
    add("odd-half", Spec::new(odd().half(), Both));
    add("48-100-half", Spec::new(mlp(40, &[48, 100, 64], Tanh, 20).half(), Both).sizes(Sizes::UpTo(257), 19));
    add("skips", Spec::new(skips(), Both));
    add("skips-half", Spec::new(skips().half(), Both));
    add("256-half", Spec::new(mlp(9, &[256, 256], Tanh, 4).half(), Both).sizes(Sizes::UpTo(129), 11));
    // On CUDA, its tiles fit the registers, and its weights do not fit shared memory.
    let streamed = mlp(9, &[256, 112, 256, 112, 256], Tanh, 4).half();
    add("256-112-half", Spec::new(streamed, Train).sizes(Sizes::UpTo(65), 5));
    add("1024", Spec::new(mlp(6, &[1024, 20], Sigmoid, 2), Both).sizes(Sizes::UpTo(129), 11));

    add("1024-half", Spec::new(mlp(6, &[1024, 20], Sigmoid, 2).half(), Both).sizes(Sizes::UpTo(129), 11));
    add("wide-half", Spec::new(wide().half(), Both).sizes(Sizes::UpTo(257), 11));
    add("wide-half-second", Spec::new(mlp(3, &[272, 20], Softplus, 1).half(), Second).sizes(Sizes::UpTo(65), 11));
    let exact = Model::new(None, 16).dense(272, Relu).biased().dense(4, Linear).half();
    add("wide-half-exact-large", Spec::new(exact, Train).points(Exact).factor(0.5).sizes(Sizes::Large, 67));

    let exact = Model::new(None, 16).dense(64, Relu).biased().dense(64, Relu).dense(4, Linear);
    for (name, model) in [("64-exact", exact.clone()), ("64-half-exact", exact.half())] {
        let spec = Spec::new(model, Train).points(Exact).factor(0.5);
        add(name, spec.clone());
        add(&format!("{name}-large"), spec.sizes(Sizes::Large, 263));
    }

    // Two lookups in one table, and two sums into each matrix.
    let shared =
        Model::new(Some(Grid { dimensions: 2, levels: 2, ..HASH }), 0).dense(16, Tanh).biased().dense(2, Linear);
    add("twice-half", Spec::new(shared.half(), Train).twice());

    add("second", Spec::new(distance(Blend::Smoothstep, Softplus), Second));
    add("second-relu-half", Spec::new(distance(Blend::Linear, Relu).half(), Second));
    add("second-deep-half", Spec::new(mlp(3, &[32, 32], Sine, 1).half(), Second));
}
