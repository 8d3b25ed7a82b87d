//! Compact models whose tables stay packed, against the same files decoded.

use hashfield::spec::*;
use hashfield::{Array, Checkpoint, Field, Trainer};
use hashfield_core::Device;

use crate::support::{Outcome, Rng, Suite, Target, ensure, identical, refused};
use crate::{near, random_field, small_grid, sparse};

pub fn add(suite: &mut Suite) {
    let wrapped = small_grid().boundary(Boundary::Wrap).interpolation(Interpolation::Smoothstep);
    // Rows of whole words, of parts of one, and of codes that cross from one to the next.
    let cases = [
        ("grid-8-bits", 3, 8, small_grid().features(8).into()),
        ("grid-1-bit", 4, 1, small_grid().levels(2).into()),
        ("wrapped-5-bits", 2, 5, wrapped.features(8).into()),
        ("nearest-13-bits", 1, 13, small_grid().features(4).interpolation(Interpolation::Nearest).into()),
        ("lattice", 3, 3, Encoding::Permutohedral(small_grid().levels(2))),
        ("codebook", 3, 8, Encoding::Codebook(sparse::tree(3), 3)),
    ];
    for (name, inputs, bits, encoding) in cases {
        let network = Network::new(16, 1).activation(Activation::Softplus);
        let spec = FieldSpec::new(inputs, encoding).network(network, 2).precision(Precision::F32);
        suite.on_every_device(&format!("packed/{name}"), move |device| as_decoded(device, &spec, bits));
    }
    suite.on_targets(&[Target::Cpu], "packed/small-and-frozen", |target| small_and_frozen(&target.open()?));
}

fn compact(field: &Field, bits: Option<u32>) -> Outcome<Checkpoint> {
    let mut checkpoint = Checkpoint::new("field");
    field.save_into(&mut checkpoint)?;
    bits.map_or(Ok(()), |bits| checkpoint.quantize(Some(bits), 0.0))?;
    Ok(Checkpoint::from_bytes(&checkpoint.to_bytes()?, "the model")?)
}

/// In and around the unit cube.
fn as_decoded(device: &Device, spec: &FieldSpec, bits: u32) -> Outcome {
    let rng = &mut Rng::new(bits.into());
    let checkpoint = compact(&random_field(device, spec, rng)?, Some(bits))?;
    let decoded = Field::from_checkpoint(device, &checkpoint)?;
    let packed = Field::from_checkpoint(device, &checkpoint.keep_packed())?;
    refused(packed.parameters(), "is kept packed")?;

    let x = Array::new(device, spec.inputs, &rng.uniforms(300 * spec.inputs, -0.2, 1.2))?;
    let dy = Array::new(device, 2, &rng.uniforms(300 * 2, -1.0, 1.0))?;
    let results = |field: &Field| -> Outcome<Vec<f32>> {
        let forward = field.forward_with_gradient(&x, &dy)?;
        Ok([forward.outputs().to_vec()?, forward.input_gradient().ok_or("no gradient")?.to_vec()?].concat())
    };
    let (actual, expected) = (results(&packed)?, results(&decoded)?);
    near("the outputs", &actual[..600], &expected[..600], 1e-5)?;
    near("those and the inputs' gradient", &actual, &expected, 1e-5)?;
    let saved = Field::from_checkpoint(device, &compact(&packed, None)?)?;
    identical("the parameters that it saves", &saved.parameters()?, &decoded.parameters()?)
}

fn small_and_frozen(device: &Device) -> Outcome {
    let spec = FieldSpec::new(3, GridSpec::hash().levels(2).base_resolution(64).log2_hashmap_size(16));
    let checkpoint = compact(&random_field(device, &spec, &mut Rng::new(1))?, Some(2))?.keep_packed();
    let before = device.counters().bytes;
    let mut field = Field::from_checkpoint(device, &checkpoint)?;
    let (bytes, codes) = (device.counters().bytes - before, spec.parameters()? as u64 / 4);
    ensure((codes..codes + 1024).contains(&bytes), || format!("{codes} bytes of codes take {bytes}"))?;

    let forward = field.forward(&Array::zeros(device, 1, 3)?)?;
    let dy = Array::zeros(device, 1, 4)?;
    refused(field.backward(&forward).outputs(&dy).run(), "to get its parameters' gradients")?;
    refused(field.set_parameters(&vec![0.0; spec.parameters()?]), "to set its parameters")?;
    refused(Trainer::new(field, Loss::L2, Adam::new(1e-2)), "to train it")
}
