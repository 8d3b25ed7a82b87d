//! Work on an application's own device, and fields in its shaders and kernels, against the CPU.

#![cfg(any(feature = "wgpu", feature = "cuda"))]

#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "export")]
mod exports;
#[cfg(feature = "wgpu")]
mod frames;
#[cfg(feature = "wgpu")]
mod host;
#[cfg(feature = "wgpu")]
mod recording;
#[cfg(feature = "wgpu")]
mod textures;

use hashfield::spec::*;
use hashfield::{Array, Checkpoint, Device, Field, Trainer};

use crate::support::{Outcome, Rng, Suite, Target, close, ensure};

/// Of the largest value, between two devices in f32. A position's rounding, times a level's scale, is most of it.
const F32_TOLERANCE: f64 = 2e-4;

pub fn add(suite: &mut Suite) {
    #[cfg(feature = "wgpu")]
    for add in [frames::add, recording::add, textures::add] {
        add(suite);
    }
    #[cfg(feature = "cuda")]
    cuda::add(suite);
    #[cfg(feature = "export")]
    exports::add(suite);
}

fn small_grid() -> GridSpec {
    GridSpec::hash().levels(3).log2_hashmap_size(7).base_resolution(3).per_level_scale(1.9)
}

/// Three inputs and one output, in f32, by gradient descent: a step is linear in its rate and in its batch's weight.
fn small_trainer(device: &Device) -> Outcome<Trainer> {
    let spec = FieldSpec::new(3, small_grid()).network(Network::new(16, 1), 1).precision(Precision::F32);
    Ok(Trainer::new(random_field(device, &spec)?, Loss::L2, Sgd::new(0.1))?)
}

/// The same on every device, with parameters that all matter.
fn random_field(device: &Device, spec: &FieldSpec) -> Outcome<Field> {
    let mut field = Field::new(device, spec)?;
    field.set_parameters(&Rng::new(1).uniforms(spec.parameters()?, -0.5, 0.5))?;
    Ok(field)
}

/// Fields of four inputs and four outputs that between them have every step that a function can have.
fn exported() -> [(&'static str, FieldSpec); 4] {
    let smooth = small_grid().features(4).interpolation(Interpolation::Smoothstep).boundary(Boundary::Wrap);
    let parts = [smooth.on(2), Encoding::OneBlob(4).on(1), Encoding::Frequency(2).on(1)];
    let odd = Network::new(7, 2).activation(Activation::Sigmoid).output_activation(Activation::Tanh).bias(true).skip(1);
    let nearest = GridSpec::dense().levels(4).features(1).base_resolution(2).per_level_scale(1.3);
    [
        ("grid", FieldSpec::new(4, small_grid()).network(Network::new(32, 2), 4)),
        ("composite", FieldSpec::new(4, Encoding::concatenate(parts)).network(odd, 4)),
        ("lone-grid", FieldSpec::new(4, nearest.interpolation(Interpolation::Nearest))),
        ("no-parameters", FieldSpec::new(4, Encoding::IDENTITY)),
    ]
}

/// Those, and one that looks its tree up in constants, which a shader of a compact file cannot.
fn embedded() -> Vec<(&'static str, FieldSpec)> {
    let parts = [Encoding::Codebook(OctreeSpec::new(2).levels(1), 2).on(3), Encoding::IDENTITY.on(1)];
    let tree = FieldSpec::new(4, Encoding::concatenate(parts)).network(Network::new(16, 1), 4);
    exported().into_iter().chain([("codebook", tree)]).collect()
}

/// How many rows an exported function is tried on. It is called for every second one.
const ROWS: usize = 128;

/// Exports a field, and then changes it by training with an average, and by fading a level. Then exports it packed.
///
/// `export` returns what calls the function on the even rows of its argument, and leaves zeros in the odd ones.
fn check_function<Call: Fn(&[f32]) -> Outcome<Vec<f32>>>(
    device: &Device,
    spec: &FieldSpec,
    export: impl Fn(&Field) -> Outcome<Call>,
) -> Outcome {
    let batch = Array::new(device, 4, &Rng::new(2).uniforms(4 * ROWS, 0.0, 1.0))?;
    let mut trainer = Trainer::new(random_field(device, spec)?, Loss::L2, Optimizer::from(Adam::new(0.05)).ema(0.5))?;
    trainer.set_active_levels(Some(8.0))?;
    let call = export(trainer.field())?;
    for _ in 0..2 {
        trainer.step(&batch, &batch)?;
    }
    trainer.set_active_levels(Some(2.5))?;

    let mut checkpoint = Checkpoint::new("field");
    trainer.field().save_into(&mut checkpoint)?;
    check_call(call, &checkpoint)?;
    checkpoint.quantize(Some(7), 0.0)?;
    let decoded = Checkpoint::from_bytes(&checkpoint.to_bytes()?, "the model")?;
    check_call(export(&Field::from_checkpoint(device, &checkpoint.keep_packed())?)?, &decoded)
}

/// Against the field in `checkpoint`, on the CPU.
fn check_call(call: impl Fn(&[f32]) -> Outcome<Vec<f32>>, checkpoint: &Checkpoint) -> Outcome {
    let (cpu, mut inputs) = (Target::Cpu.device()?, Rng::new(2).uniforms(4 * ROWS, 0.0, 1.0));
    let mut expected = Field::from_checkpoint(cpu, checkpoint)?.infer(&Array::new(cpu, 4, &inputs)?)?.to_vec()?;
    expected.chunks_mut(8).for_each(|pair| pair[4..].fill(0.0));
    inputs[1] = f32::INFINITY;
    let outputs = call(&inputs)?;
    ensure(outputs[..4].iter().all(|y| y.is_nan()), || format!("an infinite input gave {:?}", &outputs[..4]))?;
    near("the outputs", &outputs[4..], &expected[4..])
}

fn near(what: &str, actual: &[f32], expected: &[f32]) -> Outcome {
    let largest = expected.iter().fold(0f32, |largest, value| largest.max(value.abs()));
    ensure(largest > 0.0, || format!("{what}: all zeros prove nothing"))?;
    close(what, actual, expected, F32_TOLERANCE * f64::from(largest), 0.0)
}

/// Handles cross threads.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Device, Array, hashfield::RowCount, Field, Trainer, hashfield::Readback<f32>)>();
    #[cfg(feature = "wgpu")]
    shareable::<(hashfield::embed::SharedWgpu, hashfield::embed::Painter, hashfield::embed::WgslFunction)>();
    #[cfg(feature = "cuda")]
    shareable::<(hashfield::embed::SharedCuda, hashfield::embed::SharedSlice<f32>, hashfield::embed::CudaFunction)>();
};
