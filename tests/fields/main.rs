//! Fields, trainers and their files, through the public API on every backend.

#[path = "../support/mod.rs"]
mod support;

mod arrays;
mod checkpoints;
mod configs;
mod failures;
mod jet;
mod losses;
mod matrices;
mod models;
mod optimizers;
mod packed;
mod reference;
mod sparse;
mod trees;

use std::process::ExitCode;

use hashfield::spec::{GridSpec, Network, Precision};
use hashfield::{Array, Field, FieldSpec};
use hashfield_core::Device;
use support::{Outcome, Rng, Suite, ensure};

fn main() -> ExitCode {
    let mut suite = Suite::end_to_end(&["model/f16", "checkpoint/version-1"]);
    for add in [configs::add, models::add, trees::add, losses::add, optimizers::add, checkpoints::add, failures::add] {
        add(&mut suite);
    }
    arrays::add(&mut suite);
    packed::add(&mut suite);
    sparse::add(&mut suite);
    suite.run()
}

/// A grid with dense and hashed levels.
fn small_grid() -> GridSpec {
    GridSpec::hash().levels(3).log2_hashmap_size(7).base_resolution(3).per_level_scale(1.9)
}

/// Three inputs and `outputs` outputs, in f32.
fn small_spec(outputs: usize) -> FieldSpec {
    FieldSpec::new(3, small_grid()).network(Network::new(16, 1), outputs).precision(Precision::F32)
}

/// A field whose every parameter matters: grids start near zero, and biases at it.
fn random_field(device: &Device, spec: &FieldSpec, rng: &mut Rng) -> Outcome<Field> {
    let mut field = Field::new(device, spec)?;
    let tensors: Vec<_> = field.tensors().map(|(name, shape)| (name.to_owned(), shape.to_vec())).collect();
    for (name, shape) in tensors {
        let is_matrix = name.starts_with("network") && shape.len() == 2;
        let bound = if is_matrix { (2.0 / shape[1] as f32).sqrt() } else { 0.5 };
        field.set_tensor(&name, &rng.uniforms(shape.iter().product(), -bound, bound))?;
    }
    Ok(field)
}

/// Uniform in [0, 1].
fn random_array(device: &Device, rows: usize, columns: usize, rng: &mut Rng) -> Outcome<Array> {
    Ok(Array::new(device, columns, &rng.uniforms(rows * columns, 0.0, 1.0))?)
}

/// Requires each element within `tolerance` times the largest expected one, which must not be zero.
fn near<E: Copy + Into<f64>>(what: &str, actual: &[f32], expected: &[E], tolerance: f64) -> Outcome {
    let largest = expected.iter().fold(0.0, |largest: f64, &value| largest.max(value.into().abs()));
    ensure(largest > 0.0 || expected.is_empty(), || format!("{what}: all zeros prove nothing"))?;
    support::close(what, actual, expected, tolerance * largest, 0.0)
}
