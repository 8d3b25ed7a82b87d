//! Random trees of encodings: a container must pass every operation on to every child.

use hashfield::spec::*;
use hashfield::{Array, Field, Trainer};
use hashfield_core::Device;

use crate::models::{F32_TOLERANCE, check};
use crate::support::{Outcome, Rng, Suite, Target, close, ensure, identical};
use crate::{near, random_array, random_field, reference, small_grid};

const ROWS: usize = 9;

pub fn add(suite: &mut Suite) {
    for seed in 0..24 {
        // Each tree costs a GPU a dozen compilations, and what is tested is the same code for all.
        let targets = if seed < 2 { &Target::ALL[..] } else { &[Target::Cpu] };
        suite.on_targets(targets, &format!("tree/{seed}"), move |target| {
            let (device, rng) = (target.device()?, &mut Rng::new(seed));
            let (children, inputs) = children(rng, 2);
            let lone = FieldSpec::new(inputs, Encoding::concatenate(children.clone())).precision(Precision::F32);
            let whole = lone.clone().network(Network::new(16, 1).activation(Activation::Tanh), 3);
            equals_its_parts(device, &lone, &children, rng)
                .and_then(|()| check(device, &whole, F32_TOLERANCE))
                .and_then(|()| trains_and_reloads(device, &whole, rng))
                .map_err(|stop| stop.during(format_args!("{:?}", lone.encoding)))
        });
    }
}

/// Two or three children, and how many inputs they read.
fn children(rng: &mut Rng, depth: u32) -> (Vec<Child>, usize) {
    let trees: Vec<_> = (0..2 + rng.below(2)).map(|_| tree(rng, depth)).collect();
    let inputs = trees.iter().map(|(_, inputs)| inputs).sum();
    (trees.into_iter().map(|(encoding, inputs)| encoding.on(inputs)).collect(), inputs)
}

fn tree(rng: &mut Rng, depth: u32) -> (Encoding, usize) {
    let (inputs, count) = (1 + rng.below(3) as usize, 1 + rng.below(3) as usize);
    let grid = small_grid().levels(count).features(1 << rng.below(4));
    match rng.below(if depth == 0 { 8 } else { 11 }) {
        0 | 1 => (grid.into(), inputs),
        2 => (grid.interpolation(Interpolation::Smoothstep).into(), inputs),
        3 => (Encoding::Frequency(count), inputs),
        4 => (Encoding::TriangleWave(count), inputs),
        5 => (Encoding::OneBlob(1 << count), inputs),
        6 => (Encoding::SphericalHarmonics(count + 1), 3),
        7 => (Encoding::Identity { scale: 2.0, offset: -0.5 }, inputs),
        8 => {
            let (twin, inputs) = tree(rng, depth - 1);
            let reduction = [Reduction::Sum, Reduction::Product][rng.below(2) as usize];
            (Encoding::Composite(vec![twin.clone().on(inputs), twin.on_rest()], reduction), 2 * inputs)
        }
        _ => {
            let (children, inputs) = children(rng, depth - 1);
            (Encoding::concatenate(children), inputs)
        }
    }
}

/// The outputs, and the gradients of the inputs and of the parameters.
fn run(field: &Field, x: &[f32], dy: &[f32]) -> Outcome<[Vec<f32>; 3]> {
    let forward = field.forward(&Array::new(field.device(), field.inputs(), x)?)?;
    let dy = Array::new(field.device(), field.outputs(), dy)?;
    let dx = field.backward(&forward).outputs(&dy).with_inputs().run()?.inputs.ok_or("no input gradient")?;
    Ok([forward.outputs().to_vec()?, dx.to_vec()?, field.gradients()?])
}

/// `count` columns from `first` on.
fn columns(values: &[f32], first: usize, count: usize) -> Vec<f32> {
    values.chunks(values.len() / ROWS).flat_map(|row| &row[first..first + count]).copied().collect()
}

fn equals_its_parts(device: &Device, spec: &FieldSpec, children: &[Child], rng: &mut Rng) -> Outcome {
    let whole = random_field(device, spec, rng)?;
    let [x, dy] = [whole.inputs(), whole.outputs()].map(|width| rng.uniforms(ROWS * width, 0.0, 1.0));
    let ([y, dx, gradients], parameters) = (run(&whole, &x, &dy)?, whole.parameters()?);
    let (mut input, mut output, mut parameter) = (0, 0usize, 0);
    for (index, child) in children.iter().enumerate() {
        let spec = FieldSpec::new(child.inputs.ok_or("no inputs")?, child.encoding.clone()).precision(Precision::F32);
        let (mut part, own) = (Field::new(device, &spec)?, parameter..parameter + spec.parameters()?);
        part.set_parameters(&parameters[own.clone()])?;
        output = output.next_multiple_of(reference::alignment(&child.encoding));
        let next = children.get(index + 1).map_or(1, |next| reference::alignment(&next.encoding));
        let padding = (output + part.outputs()).next_multiple_of(next) - output - part.outputs();
        // Harmonics are padded in front, which moves the features of whatever ends with them.
        if padding == 0 || !ends_with_harmonics(&child.encoding) {
            let [own_y, own_dx, own_gradients] =
                run(&part, &columns(&x, input, part.inputs()), &columns(&dy, output, part.outputs()))?;
            near("outputs", &columns(&y, output, part.outputs()), &own_y, 1e-5)?;
            near("input gradient", &columns(&dx, input, part.inputs()), &own_dx, 1e-5)?;
            near("parameter gradient", &gradients[own.clone()], &own_gradients, 1e-5)?;
        }
        (input, output, parameter) = (input + part.inputs(), output + part.outputs(), own.end);
    }
    ensure((output, parameter) == (whole.outputs(), parameters.len()), || "the parts do not cover the whole".into())
}

fn ends_with_harmonics(encoding: &Encoding) -> bool {
    match encoding {
        Encoding::Composite(children, _) => children.last().is_some_and(|last| ends_with_harmonics(&last.encoding)),
        other => matches!(other, Encoding::SphericalHarmonics(_)),
    }
}

fn trains_and_reloads(device: &Device, spec: &FieldSpec, rng: &mut Rng) -> Outcome {
    let field = random_field(device, spec, rng)?;
    let before = field.tensors().map(|(name, _)| field.tensor(name)).collect::<Result<Vec<_>, _>>()?;
    let (x, targets) = (random_array(device, ROWS, spec.inputs, rng)?, random_array(device, ROWS, 3, rng)?);
    let mut trainer = Trainer::new(field, Loss::L2, Optimizer::from(Adam::new(1e-2)).ema(0.5).freeze("network.1"))?;
    trainer.step(&x, &targets)?;
    let field = trainer.field();
    for ((name, _), before) in field.tensors().zip(before) {
        let moved = field.tensor(name)? != before;
        ensure(moved != name.starts_with("network.1"), || format!("{name} moved: {moved}"))?;
    }

    let folder = tempfile::tempdir()?;
    trainer.save(folder.path().join("tree"))?;
    let loaded = Field::load(device, folder.path().join("tree"))?;
    ensure(loaded.spec() == spec, || "the spec has changed".into())?;
    identical("parameters", &loaded.parameters()?, &field.parameters()?)?;
    close("outputs", &loaded.infer(&x)?.to_vec()?, &field.infer(&x)?.to_vec()?, 0.0, 0.0)
}
