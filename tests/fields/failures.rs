//! Ways in which other neural-field libraries have crashed or silently gone wrong.

use hashfield::spec::*;
use hashfield::{Array, Batch, Error, Field, FieldConfig, Objective, Real, Sample, Trainer};
use hashfield_core::Device;

use crate::support::{Outcome, Rng, Suite, Target, ensure, equal, identical, refused};
use crate::{near, random_array, random_field, small_grid, small_spec};

/// The same f32 terms, summed in another order.
const REORDERED: f64 = 1e-4;

pub fn add(suite: &mut Suite) {
    suite.on_every_device("failure/1-colour-plus-eikonal-loss", colour_plus_eikonal);
    suite.on_every_device("failure/1-forward-passes-are-independent", forward_passes_are_independent);
    suite.on_every_device("failure/1-backward-needs-its-forward", backward_needs_its_forward);
    suite.on_every_device("failure/2-grid-inside-a-composite", grid_inside_a_composite);
    suite.on_every_device("failure/3-bad-step-changes-nothing", bad_step_changes_nothing);
    suite.on_every_device("failure/3-bad-row-stays-alone", bad_row_stays_alone);
    suite.on_every_device("failure/3-lasting-divergence-is-an-error", lasting_divergence);
    suite.on_every_device("failure/3-loss-scale-adapts", loss_scale_adapts);
    suite.on_targets(&Target::ALL, "failure/4-resources-stay-flat", |target| resources_stay_flat(&target.open()?));
    suite.on_every_device("failure/5-empty-batch", empty_batch);
    suite.on_every_device("failure/gradients-are-linear-in-f16", gradients_are_linear);
}

fn colour<'t>(sample: &Sample<'t>) -> Real<'t> {
    (0..3).fold(sample.constant(0.0), |sum, c| sum + (sample.outputs()[c] - sample.targets()[c]).abs())
}

fn eikonal<'t>(sample: &Sample<'t>) -> Real<'t> {
    let gradient = sample.gradient(sample.outputs()[0]);
    let excess = gradient.iter().fold(sample.constant(1e-12), |sum, &g| sum + g * g).sqrt() - 1.0;
    excess * excess
}

/// tiny-cuda-nn issue 301: a lone grid of 16 levels crashes when the batch is a multiple of a tile.
fn colour_plus_eikonal(device: &Device) -> Outcome {
    let rng = &mut Rng::new(9);
    let spec = FieldSpec::new(3, GridSpec::hash().per_level_scale(1.38)).precision(Precision::F32);
    let both = Objective::new(|sample| colour(sample) + eikonal(sample));
    let apart = [Objective::new(colour), Objective::new(eikonal)];
    let mut trainer = Trainer::new(Field::new(device, &spec)?, both.clone(), Sgd::new(0.0))?;
    for rows in [64, 128, 256] {
        let (x, targets) = (random_array(device, rows, 3, rng)?, random_array(device, rows, 3, rng)?);
        let batch = Batch::new(&x).targets(&targets);
        trainer.accumulate(&both, batch)?;
        let together = trainer.field().gradients()?;
        trainer.apply()?;
        apart.iter().try_for_each(|objective| trainer.accumulate(objective, batch))?;
        let summed = trainer.field().gradients()?;
        trainer.apply()?;
        // Of 12 million gradients, only the few that were touched need the slow comparison.
        let touched = together.chunks(16).zip(summed.chunks(16)).filter(|&pair| {
            [pair.0, pair.1].iter().any(|chunk| bytemuck::cast_slice::<_, u8>(chunk) != &[0; 64][..4 * chunk.len()])
        });
        let (together, summed): (Vec<_>, Vec<_>) = touched.unzip();
        near(&format!("{rows} rows"), &together.concat(), &summed.concat(), REORDERED)?;
    }
    equal("skipped steps", &[trainer.status()?.skipped_steps], &[0])
}

/// Two halves, outstanding together and taken in reverse, add up to the whole at every size around a tile.
fn forward_passes_are_independent(device: &Device) -> Outcome {
    let rng = &mut Rng::new(10);
    let field = random_field(device, &small_spec(3), rng)?;
    for rows in [1, 63, 64, 65, 127, 128, 129, 255, 256, 257] {
        let (x, d) = (rng.uniforms(6 * rows, 0.0, 1.0), rng.uniforms(6 * rows, -1.0, 1.0));
        let backward = |forward, d: &[f32], overwrite| -> Outcome<Vec<f32>> {
            let d = Array::new(device, 3, d)?;
            let pass = field.backward(forward).outputs(&d).input_gradient(&d).with_inputs();
            Ok(if overwrite { pass.overwrite() } else { pass }.run()?.inputs.ok_or("no gradient")?.to_vec()?)
        };
        let whole = field.forward_with_gradient(&Array::new(device, 3, &x)?, 0)?;
        let mut reused = Array::new(device, 3, &x[..3 * rows])?;
        let first = field.forward_with_gradient(&reused, 0)?;
        reused.write(&x[3 * rows..])?;
        let second = field.forward_with_gradient(&reused, 0)?;

        let (d_inputs, expected) = (backward(&whole, &d, true)?, field.gradients()?);
        let (late, early) = (backward(&second, &d[3 * rows..], true)?, backward(&first, &d[..3 * rows], false)?);
        near(&format!("inputs at {rows} rows"), &[early, late].concat(), &d_inputs, REORDERED)?;
        near(&format!("parameters at {rows} rows"), &field.gradients()?, &expected, REORDERED)?;
        backward(&whole, &d, false)?;
        near("twice", &field.gradients()?, &expected.iter().map(|g| 2.0 * g).collect::<Vec<_>>(), REORDERED)?;
    }
    Ok(())
}

fn backward_needs_its_forward(device: &Device) -> Outcome {
    let rng = &mut Rng::new(11);
    let (mut field, x) = (random_field(device, &small_spec(3), rng)?, random_array(device, 5, 3, rng)?);
    let forward = field.forward(&x)?;
    refused(field.backward(&forward).run(), "needs the gradient")?;
    refused(field.backward(&forward).input_gradient(&x).run(), "forward_with_gradient")?;
    refused(field.backward(&forward).outputs(&x).with_output_weights().run(), "no array of output weights")?;
    refused(field.backward(&forward).outputs(&Array::zeros(device, 4, 3)?).run(), "must be 5 × 3")?;
    refused(Field::new(device, &small_spec(3))?.backward(&forward).outputs(&x).run(), "another field")?;

    // What the forward pass did not compute, the backward pass does.
    let d_inputs = field.backward(&forward).outputs(&x).without_parameters().with_inputs().run()?.inputs;
    let expected = field.infer_with_gradient(&x, &x)?.1.to_vec()?;
    near("input gradient", &d_inputs.ok_or("no gradient")?.to_vec()?, &expected, REORDERED)?;
    ensure(field.gradients()?.iter().all(|&g| g == 0.0), || "the parameters got gradients".into())?;

    field.set_tensor("network.1.weight", &[0.5; 48])?;
    refused(field.backward(&forward).outputs(&x).run(), "have changed")?;
    let mut trainer = Trainer::new(field, Loss::L2, Optimizer::default())?;
    let forward = trainer.field().forward(&x)?;
    trainer.step(&x, &x)?;
    refused(trainer.field().backward(&forward).outputs(&x).run(), "have changed")
}

/// tiny-cuda-nn before e421b8b: the nested grid never got its parameters.
fn grid_inside_a_composite(device: &Device) -> Outcome {
    let config = FieldConfig::parse(
        r#"{ "n_input_dims": 14, "n_output_dims": 4,
             "loss": { "otype": "RelativeL2Luminance" },
             "optimizer": { "otype": "Ema", "decay": 0.95, "nested": { "otype": "ExponentialDecay",
                 "decay_start": 20, "decay_base": 0.33, "nested": { "otype": "Adam", "learning_rate": 1e-2 } } },
             "encoding": { "otype": "Composite", "nested": [
                 { "n_dims_to_encode": 3, "otype": "HashGrid", "log2_hashmap_size": 15 },
                 { "n_dims_to_encode": 5, "otype": "OneBlob", "n_bins": 4 },
                 { "n_dims_to_encode": 6, "otype": "Identity" } ] },
             "network": { "otype": "FullyFusedMLP", "n_neurons": 64, "n_hidden_layers": 2 } }"#,
    )?;
    let rng = &mut Rng::new(12);
    let x = Array::new(device, 14, &(0..32 * 14).map(|_| rng.normal()).collect::<Vec<_>>())?;
    let (targets, mut trainer) = (random_array(device, 32, 4, rng)?, Trainer::from_config(device, &config)?);
    let error = |field: &Field| -> Outcome<f32> {
        Ok(field.infer(&x)?.to_vec()?.iter().zip(targets.to_vec()?).map(|(y, t)| (y - t).powi(2)).sum())
    };
    let (before, table) = (error(trainer.field())?, trainer.field().tensor("encoding.0.table")?);
    (0..40).try_for_each(|_| trainer.step(&x, &targets))?;
    let after = error(trainer.field())?;
    ensure(after <= before / 4.0, || format!("the error went from {before} to {after}"))?;
    ensure(trainer.field().tensor("encoding.0.table")? != table, || "the grid has not trained".into())
}

/// A run with bad steps in it ends exactly where the run without them does, whatever the optimizer keeps.
fn bad_step_changes_nothing(device: &Device) -> Outcome {
    let wrapped = |rule: Optimizer| rule.decay(Decay::new(0.5).start(2).interval(1)).ema(0.8);
    let novograd = wrapped(Novograd::new(0.1).into()).wrap(Wrapper::Average(2)).wrap(Wrapper::Batched(2));
    let good = [0.3, 0.6, 0.2, 0.9];
    for optimizer in [wrapped(Adam::new(1e-2).into()), novograd] {
        let run = |bad: &[(usize, f32)]| -> Outcome<Trainer> {
            let mut trainer =
                Trainer::new(random_field(device, &small_spec(1), &mut Rng::new(13))?, Loss::L1, &optimizer)?;
            let mut step =
                |row: [f32; 4]| trainer.step(&Array::new(device, 3, &row[..3])?, &Array::new(device, 1, &row[3..])?);
            for index in 0..6 {
                step(good)?;
                if let Some(&(column, value)) = bad.get(index) {
                    step(std::array::from_fn(|at| if at == column { value } else { good[at] }))?;
                }
            }
            Ok(trainer)
        };
        let (clean, hit) =
            (run(&[])?, run(&[(0, f32::NAN), (3, f32::NAN), (2, f32::INFINITY), (3, f32::NEG_INFINITY)])?);
        near("parameters", &hit.field().parameters()?, &clean.field().parameters()?, 1e-6)?;
        let (clean, hit) = (clean.status()?, hit.status()?);
        equal("counts", &[hit.steps, hit.skipped_steps], &[10, 4])?;
        equal("scale and rate", &[16.0 * hit.loss_scale, hit.learning_rate], &[clean.loss_scale, clean.learning_rate])?;
    }
    Ok(())
}

fn bad_row_stays_alone(device: &Device) -> Outcome {
    let rng = &mut Rng::new(14);
    let field = random_field(device, &small_spec(3).precision(Precision::F16), rng)?;
    let (good, dy) = (rng.uniforms(3 * 33, 0.0, 1.0), random_array(device, 33, 3, rng)?);
    let run = |x: &[f32]| -> Outcome<[Vec<f32>; 2]> {
        let forward = field.forward(&Array::new(device, 3, x)?)?;
        let dx = field.backward(&forward).outputs(&dy).with_inputs().overwrite().run()?.inputs;
        Ok([forward.outputs().to_vec()?, dx.ok_or("no gradient")?.to_vec()?])
    };
    let expected = run(&good)?;
    for value in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e38, -1e38, -0.0, 1e-42] {
        for row in [0, 16, 32] {
            let mut x = good.clone();
            x[3 * row + 1] = value;
            for (mut actual, expected) in run(&x)?.into_iter().zip(&expected) {
                let own = 3 * row..3 * row + 3;
                ensure(value.is_finite() || actual[own.clone()].iter().all(|y| y.is_nan()), || {
                    format!("{value} was hidden")
                })?;
                actual[own.clone()].copy_from_slice(&expected[own]);
                identical(&format!("{value} in row {row}"), &actual, expected)?;
            }
            if !value.is_finite() {
                refused(field.gradients(), "not finite")?;
            }
        }
    }
    run(&good)?;
    Ok(field.gradients().map(drop)?)
}

fn lasting_divergence(device: &Device) -> Outcome {
    let mut trainer = Trainer::new(Field::new(device, &small_spec(1))?, Loss::L2, Optimizer::default())?;
    let (x, before) = (Array::new(device, 3, &[0.5; 3])?, trainer.field().parameters()?);
    let (bad, good) = (Array::new(device, 1, &[f32::NAN])?, Array::new(device, 1, &[1.0])?);
    (0..49).try_for_each(|_| trainer.step(&x, &bad))?;
    equal("skipped steps", &[trainer.status()?.skipped_steps], &[49])?;
    trainer.step(&x, &bad)?;
    ensure(matches!(trainer.status(), Err(Error::Diverged(_))), || "no divergence was reported".into())?;
    identical("parameters", &trainer.field().parameters()?, &before)?;
    trainer.step(&x, &good)?;
    near("the loss afterwards", &[trainer.status()?.loss], &[1.0], 1e-2)
}

/// The first gradients overflow until the scale has come down. Later it goes up again.
fn loss_scale_adapts(device: &Device) -> Outcome {
    let spec = FieldSpec::new(1, Encoding::IDENTITY).network(Network::new(16, 0), 1);
    let objective = Objective::new(|sample| sample.knob(0) * sample.outputs()[0]);
    let x = Array::new(device, 1, &[0.5])?;
    let start = |precision, rate| {
        let field = Field::new(device, &spec.clone().precision(precision))?;
        Trainer::new(field, objective.clone(), Sgd::new(rate))
    };
    let run = |trainer: &mut Trainer, slope, steps| -> Outcome<(u64, f32)> {
        trainer.set_knob(0, slope)?;
        (0..steps).try_for_each(|_| trainer.step_on(Batch::new(&x)))?;
        Ok(trainer.status().map(|status| (status.skipped_steps, status.loss_scale))?)
    };
    let trainer = &mut start(Precision::F32, 0.0)?;
    let (steep, flat) = (run(trainer, 1.5e38, 10)?, run(trainer, 1.0, 1000)?);
    equal("skipped steps and scale", &[steep, flat], &[(4, 2.0), (4, 4.0)])?;

    // This overflows four times on a device that rounds gradients to f16. Every other step must be a whole one.
    let trainer = &mut start(Precision::F16, 1e-5)?;
    let before = trainer.field().parameters()?[0];
    let (skipped, scale) = run(trainer, 3e4, 10)?;
    ensure([(0, 32.0), (4, 2.0)].contains(&(skipped, scale)), || format!("{skipped} skipped, scale {scale}"))?;
    let moved = before - trainer.field().parameters()?[0];
    near("the weight's change", &[moved], &[(10 - skipped) as f64 * 0.15], 1e-3)
}

/// Dr.Jit issue 210: values that changed with each step were compiled into kernels, which piled up.
fn resources_stay_flat(device: &Device) -> Outcome {
    let (rng, spec) = (&mut Rng::new(15), small_spec(1).precision(Precision::F16));
    let objective = Objective::new(|sample| sample.outputs()[0].abs() + sample.knob(0) * eikonal(sample));
    let optimizer =
        |rate| Optimizer::from(Adam::new(rate).beta1(rate)).decay(Decay::new(0.5).start(3).interval(2)).ema(rate);
    let mut trainer = Trainer::new(Field::new(device, &spec)?, objective.clone(), optimizer(0.01))?;
    let mut counters = Vec::new();
    for round in 0..4 {
        for rows in [300, 1 + rng.below(300) as usize, 1 + rng.below(300) as usize, 7] {
            trainer.set_learning_rate_factor(rng.uniform(0.1, 1.0))?;
            trainer.set_active_levels(Some(rng.uniform(1.0, 3.0)))?;
            trainer.set_knob(0, rng.uniform(0.0, 1.0))?;
            let x = random_array(device, rows, 3, rng)?;
            trainer.step_on(Batch::new(&x))?;
            trainer.field().infer_into(&x, &mut Array::zeros(device, rows, 1)?)?;
        }
        // Another model, with other hyper-parameters, comes and goes.
        let other = Field::new(device, &spec.clone().seed(round))?;
        Trainer::new(other, objective.clone(), optimizer(rng.uniform(0.1, 0.9)))?.apply()?;
        device.finish()?;
        counters.push(device.counters());
    }
    equal("counters", &counters[1..], &[counters[0]; 3])?;
    drop(trainer);
    device.finish()?;
    equal("buffers left", &[device.counters().buffers], &[0])
}

fn empty_batch(device: &Device) -> Outcome {
    let rng = &mut Rng::new(16);
    let mut trainer = Trainer::new(random_field(device, &small_spec(3), rng)?, Loss::L2, Optimizer::default())?;
    let (full, empty) = (random_array(device, 9, 3, rng)?, Array::new(device, 3, &[])?);
    trainer.step(&full, &full)?;
    let before = trainer.field().parameters()?;
    trainer.step(&empty, &empty)?;
    let field = trainer.field();
    identical("parameters", &field.parameters()?, &before)?;
    let forward = field.forward_with_gradient(&empty, 0)?;
    let d_inputs = field.backward(&forward).outputs(&empty).input_gradient(&empty).with_inputs().run()?.inputs;
    equal("rows", &[field.infer(&empty)?.to_vec()?.len(), d_inputs.ok_or("no gradient")?.rows()], &[0, 0])?;
    ensure(field.gradients()?.iter().all(|&g| g == 0.0), || "an empty batch has a gradient".into())
}

/// nerfacc issue 307: quality depended on an extra factor on the loss, because small gradients vanished in f16.
fn gradients_are_linear(device: &Device) -> Outcome {
    let rng = &mut Rng::new(17);
    let spec = FieldSpec::new(3, small_grid().per_level_scale(60.0)).network(Network::new(32, 2), 3);
    let field = random_field(device, &spec, rng)?;
    let (forward, d) =
        (field.forward_with_gradient(&random_array(device, 50, 3, rng)?, 0)?, rng.uniforms(150, -1.0, 1.0));
    for second_order in [false, true] {
        let unscaled = |scale: f32| -> Outcome<[Vec<f32>; 2]> {
            let d = Array::new(device, 3, &d.iter().map(|d| d * scale).collect::<Vec<_>>())?;
            let pass = field.backward(&forward).overwrite().with_inputs();
            let d_inputs = if second_order { pass.input_gradient(&d) } else { pass.outputs(&d) }.run()?.inputs;
            Ok([field.gradients()?, d_inputs.ok_or("no gradient")?.to_vec()?]
                .map(|all| all.iter().map(|g| g / scale).collect()))
        };
        let expected = unscaled(1.0)?;
        for exponent in [-40, -20, -10, 10, 20, 40] {
            for (actual, expected) in unscaled(2f32.powi(exponent))?.iter().zip(&expected) {
                near(&format!("at 2^{exponent}"), actual, expected, REORDERED)?;
            }
        }
    }
    Ok(())
}
