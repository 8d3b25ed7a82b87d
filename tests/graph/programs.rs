//! Programs on other arrays, and arrays of other elements.

use hashfield::graph::Element;
use hashfield::model::{Layout, Set, Training};
use hashfield::rays::{Rays, Spacing};
use hashfield::spec::{Precision, Sgd};
use hashfield::{Array, Device, Graph, Model, Result};

use crate::support::{Outcome, Rng, Suite, Target, close, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.on_targets(&Target::ALL, "programs/rebinding", |target| rebinding(&target.open()?));
    suite.on_every_device("programs/elements", elements);
    suite.on_every_device("programs/many_arrays", many_arrays);
    suite.on_every_device("programs/nonzero", nonzero);
    suite.on_every_device("programs/frozen_and_detached", frozen_and_detached);
    suite.on_every_device("programs/cutoff", cutoff);
    suite.on_every_device("programs/waves", waves);
    suite.on_every_device("programs/summed_between", summed_between);
}

/// Other arrays, with other numbers of rows, cost no memory and no compiling.
fn rebinding(device: &Device) -> Outcome {
    let graph = Graph::new(device);
    let input = graph.input(100, 2)?;
    let product = Array::map("product", &[&input], |row| vec![row[0] * row[1]])?;
    let gradient = graph.backward(&[&product], &[&input])?.remove(0);
    let (program, rng) = (graph.compile()?, &mut Rng::new(1));
    let batch = |rows| Ok([Array::new(device, 2, &rng.uniforms(2 * rows, -1.0, 1.0))?, Array::zeros(device, rows, 2)?]);
    let batches: Vec<_> = [100, 1, 37, 0, 100].map(batch).into_iter().collect::<Result<_>>()?;

    let before = device.counters();
    for [values, into] in batches.iter().cycle().take(3 * batches.len()) {
        program.run_with(&[(&input, values), (&gradient, into)])?;
    }
    let after = device.counters();
    equal("compilations and buffers", &[after.compilations, after.buffers], &[before.compilations, before.buffers])?;
    batches.iter().try_for_each(|[values, into]| {
        let swapped: Vec<_> = values.to_vec()?.chunks(2).flat_map(|row| [row[1], row[0]]).collect();
        equal("the gradient", &into.to_vec()?, &swapped)
    })
}

fn elements(device: &Device) -> Outcome {
    let reals = Array::from_rows(device, &[[1.0 + 1.0 / 4096.0, -2.5, 3.0], [0.1, 7.9, 1000.25]])?;
    let halves = reals.cast(Element::F16)?;
    equal("halves", &halves.to_vec()?, &[1.0, -2.5, 3.0, 1638.0 / 16384.0, 2022.0 / 256.0, 1000.0])?;
    equal("a column of halves", &halves.slice_columns(1..2)?.to_vec()?, &[-2.5, 2022.0 / 256.0])?;
    equal("integers", &reals.cast(Element::U32)?.read_words()?.wait()?, &[1, 0, 3, 0, 7, 1000])?;

    let graph = Graph::new(device);
    let (table, indices) = (graph.import(&halves)?, Array::from_words(device, 1, &[1u32, 0, 1, u32::MAX])?);
    let found = graph.map("look_up", &indices, |thread| vec![2.0 * table.row(thread.row(&indices).int(0)).real(2)])?;
    let gradient = graph.backward(&[&found], &[&table])?.remove(0);
    graph.compile()?.run()?;
    equal("what was gathered", &found.to_vec()?, &[2000.0, 6.0, 2000.0, 2000.0])?;
    equal("its gradient", &gradient.to_vec()?, &[0.0, 0.0, 2.0, 0.0, 0.0, 6.0])
}

/// More than WebGPU lets a kernel bind.
fn many_arrays(device: &Device) -> Outcome {
    let graph = Graph::new(device);
    let factor = |index: u8| graph.import(&Array::new(device, 1, &[1.0, f32::from(index)])?);
    let factors: Vec<_> = (1..=12).map(factor).collect::<Result<_>>()?;
    let factors: Vec<_> = factors.iter().collect();
    let squares =
        Array::map("squares", &factors, |row| vec![row.iter().fold(row[0].constant(0.0), |sum, &x| sum + x * x)])?;
    let gradients = graph.backward(&[&squares], &factors)?;
    graph.compile()?.run()?;
    equal("the sums", &squares.to_vec()?, &[12.0, 650.0])?;
    (1u8..)
        .zip(gradients)
        .try_for_each(|(index, it)| equal("a gradient", &it.to_vec()?, &[2.0, 2.0 * f32::from(index)]))
}

fn nonzero(device: &Device) -> Outcome {
    let values: Vec<_> = (0..3000u16).map(|row| f32::from(row % 7 / 5) * -f32::from(row)).collect();
    let graph = Graph::new(device);
    let input = graph.import(&Array::new(device, 1, &values)?)?;
    let rows = input.nonzero()?;
    let picked = graph.map("pick", &rows, |thread| input.row(thread.row(&rows).int(0)).values())?;
    graph.compile()?.run()?;
    let mut expected: Vec<_> = values.iter().copied().filter(|&value| value != 0.0).collect();
    expected.resize(values.len(), 0.0);
    equal("the values that are not zero", &picked.to_vec()?, &expected)
}

/// A model with one table of one value.
fn scalar(device: &Device, value: f32) -> Result<(Model, hashfield::model::Table)> {
    let mut layout = Layout::new();
    let table = layout.table("value", [1, 1], value..=value)?;
    Ok((Model::new(device, layout, Precision::F32, 0)?, table))
}

fn frozen_and_detached(device: &Device) -> Outcome {
    let ((mut trained, a), (frozen, b)) = (scalar(device, 2.0)?, scalar(device, 3.0)?);
    let training = Training::new(&mut trained, Sgd::new(0.125))?;
    let graph = Graph::training(&training);
    let own = graph.map("own", 4, |thread| a.row(&trained, thread.int(0)))?;
    let loss = Array::map("loss", &[&own, &own.detach()], |row| {
        vec![row[0] * row[1] * b.row(&frozen, row[0].thread().int(0))[0]]
    })?;
    graph.minimize(&loss)?;
    graph.compile()?.run()?;
    close("the mean loss", &[training.status()?.wait()?.loss], &[12.0], 1e-5, 0.0)?;
    close("the trained value", &trained.read_flat(Set::Training)?.wait()?, &[2.0 - 6.0 / 8.0], 1e-6, 0.0)?;
    equal("the frozen value", &frozen.read_flat(Set::Training)?.wait()?, &[3.0])
}

/// The graph differentiates only the samples before the cutoff, and gets what the eager call does on all.
fn cutoff(device: &Device) -> Outcome {
    let (rng, graph) = (&mut Rng::new(2), Graph::new(device));
    let rows = Array::from_rows(device, &[[0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]; 40])?;
    let (values, d_sums) = (rng.uniforms(40 * 50 * 3, 0.0, 0.4), rng.uniforms(40 * 3, -1.0, 1.0));
    let (values, d_sums) = (Array::new(device, 3, &values)?, Array::new(device, 3, &d_sums)?);
    let blend = |rows: &Array| {
        let samples = Rays::new(device, rows)?.stratified(50, Spacing::Even)?;
        samples.composite(&samples.map("halve", &[&values], |_, row| row.iter().map(|&x| 0.5 * x).collect())?, 0.05)
    };
    let expected: Vec<_> = blend(&rows)?.backward(&d_sums)?.to_vec()?.iter().map(|d| 0.5 * d).collect();
    equal("the last sample's gradient", &expected[147..150], &[0.0; 3])?;

    let sums = blend(&graph.import(&rows)?)?.sums().clone();
    let loss = Array::map("dot", &[&sums, &d_sums], |row| (0..3).map(|c| row[c] * row[3 + c]).collect())?;
    let gradient = graph.backward(&[&loss], &[&values])?.remove(0);
    graph.compile()?.run()?;
    close("the gradient", &gradient.to_vec()?, &expected, 1e-6, 0.0)
}

/// `shade` gives what a map and a composite do, and evaluates few of the hidden samples. What an earlier run left in
/// their rows does not matter.
fn waves(device: &Device) -> Outcome {
    const RAYS: usize = 60;
    const SAMPLES: usize = 100;
    const CUTOFF: f32 = 0.01;
    let (rng, graph) = (&mut Rng::new(3), Graph::new(device));
    let rows = Array::from_rows(device, &[[0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]; RAYS])?;
    // Each ray meets a surface one sample later than the one before, and the last meets none.
    let row = |index: usize| {
        let is_inside = index % SAMPLES >= index / SAMPLES && index / SAMPLES < RAYS - 1;
        [if is_inside { rng.uniform(1.5, 3.0) } else { rng.uniform(-0.01, 0.02) }, rng.uniform(0.0, 1.0)]
    };
    let fog: Vec<_> = (0..RAYS * SAMPLES).flat_map(row).collect();
    let (mut values, d_sums) =
        (Array::new(device, 2, &fog)?, Array::new(device, 2, &rng.uniforms(2 * RAYS, -1.0, 1.0))?);
    let plain = Rays::new(device, &rows)?.stratified(SAMPLES, Spacing::Even)?.composite(&values, CUTOFF)?;
    let (expected, d_expected) = (plain.sums().to_vec()?, plain.backward(&d_sums)?.to_vec()?);

    let mut evaluated = Array::zeros(device, RAYS * SAMPLES, 1)?;
    let samples = Rays::new(device, &graph.import(&rows)?)?.stratified(SAMPLES, Spacing::Even)?;
    refused(samples.shade("of_rays", CUTOFF, |sample| sample.thread().row(&d_sums).values()), "needs")?;
    let blend = samples.shade("fog", CUTOFF, |sample| {
        sample.thread().row(&evaluated).set_real(0, sample.length.constant(1.0));
        sample.thread().row(&values).values()
    })?;
    let loss = Array::map("dot", &[blend.sums(), &d_sums], |row| vec![row[0] * row[2], row[1] * row[3]])?;
    let gradient = graph.backward(&[&loss], &[&values])?.remove(0);
    let program = graph.compile()?;
    values.write(&[0.0, f32::INFINITY].repeat(RAYS * SAMPLES))?;
    program.run()?;
    values.write(&fog)?;
    evaluated.write(&[0.0; RAYS * SAMPLES])?;
    program.run()?;

    equal("the sums", &blend.sums().to_vec()?, &expected)?;
    close("the gradient", &gradient.to_vec()?, &d_expected, 1e-6, 0.0)?;
    let counts: Vec<f32> = evaluated.to_vec()?.chunks(SAMPLES).map(|ray| ray.iter().sum()).collect();
    ensure(counts[0] <= 16.0 && counts[RAYS - 1] == SAMPLES as f32, || format!("the rays evaluated {counts:?} samples"))
}

/// As several devices do, that train one model.
fn summed_between(device: &Device) -> Outcome {
    let (mut model, value) = scalar(device, 1.0)?;
    let training = Training::new(&mut model, Sgd::new(0.25))?;
    let graph = Graph::training(&training);
    graph.minimize(&graph.map("loss", 1, |thread| value.row(&model, thread.int(0)))?)?;
    graph.compile()?.run_around(|| {
        let mut gradients = training.gradients()?;
        gradients.write(&gradients.to_vec()?.iter().map(|own| 3.0 * own).collect::<Vec<_>>())
    })?;
    close("the value", &model.read_flat(Set::Training)?.wait()?, &[0.25], 1e-6, 0.0)
}
