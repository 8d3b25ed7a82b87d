//! Views of arrays give what copies of the same values give.

use hashfield::spec::{Adam, Loss, Sgd};
use hashfield::{Array, Batch, Device, RowCount, Trainer};

use crate::support::{Outcome, Rng, Suite, Target, equal, identical, refused};
use crate::{near, random_array, random_field, small_spec};

/// Sums of f32 in another order.
const REORDERED: f64 = 1e-5;

pub fn add(suite: &mut Suite) {
    suite.on_every_device("array/sharing", sharing);
    suite.on_every_device("array/inference", inference);
    suite.on_every_device("array/training", training);
    suite.on_every_device("array/refilled-before-backward", refilled);
    suite.on_targets(&[Target::Cpu], "array/copied-on-write", |target| nothing_is_copied_early(&target.open()?));
    suite.on_every_device("array/no-live-rows", no_live_rows);
    suite.on_every_device("array/dropped-rows", dropped_rows);
}

fn sharing(device: &Device) -> Outcome {
    let mut array = Array::from_rows(device, &[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
    let clone = array.clone();
    array.write(&[0.0; 6])?;
    equal("a clone", &clone.to_vec()?, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;

    let mut right = array.slice_columns(1..3)?;
    right.write(&[1.0, 2.0, 3.0, 4.0])?;
    right.slice_rows(1..2)?.slice_columns(1..2)?.write(&[9.0])?;
    equal("the whole", &array.to_vec()?, &[0.0, 1.0, 2.0, 0.0, 3.0, 9.0])?;
    array.write(&clone.to_vec()?)?;
    equal("a view", &right.to_vec()?, &[2.0, 3.0, 5.0, 6.0])?;

    equal("no rows", &right.slice_rows(2..2)?.to_vec()?, &[])?;
    refused(array.slice_rows(1..3), "no rows 1..3")?;
    refused(right.slice_columns(0..3), "no columns 0..3")?;
    refused(right.slice_columns(1..1), "no columns 1..1")
}

/// Rows of eight: padding, three inputs, padding, two outputs, padding.
fn inference(device: &Device) -> Outcome {
    let rng = &mut Rng::new(1);
    let (field, count) = (random_field(device, &small_spec(2), rng)?, RowCount::new(device, 0)?);
    let mut rows = random_array(device, 300, 8, rng)?;
    let (before, expected) = (rows.to_vec()?, field.infer(&copy(&rows.slice_columns(1..4)?)?)?.to_vec()?);
    for live in [0, 20, 21, 170, 300, u32::MAX] {
        rows.write(&before)?;
        count.write(live)?;
        let part = rows.counted(&count).slice_rows(20..290)?;
        field.infer_into(&part.slice_columns(1..4)?, &mut part.slice_columns(5..7)?)?;

        let (mut after, mut wanted) = (rows.to_vec()?, before.clone());
        let live = 20..live.clamp(20, 290) as usize;
        let outputs: Vec<_> = live.clone().flat_map(|row| [after[8 * row + 5], after[8 * row + 6]]).collect();
        near("the outputs", &outputs, &expected[2 * live.start..2 * live.end], REORDERED)?;
        for values in [&mut after, &mut wanted] {
            live.clone().for_each(|row| values[8 * row + 5..][..2].fill(0.0));
        }
        identical("all else", &after, &wanted)?;
    }
    refused(field.infer_into(&rows.slice_columns(1..4)?, &mut rows.slice_columns(3..5)?), "share a buffer")
}

fn training(device: &Device) -> Outcome {
    let trainer = || -> Outcome<_> {
        Ok(Trainer::new(random_field(device, &small_spec(2), &mut Rng::new(2))?, Loss::L2, Sgd::new(0.5))?)
    };
    let (mut on_views, mut on_copies) = (trainer()?, trainer()?);
    let (rows, count) = (random_array(device, 200, 5, &mut Rng::new(3))?, RowCount::new(device, 0)?);
    let (inputs, targets) = (rows.slice_columns(0..3)?, rows.slice_columns(3..5)?);
    // A batch of fixed size on either side of counted ones, each of which has another mean.
    for live in [None, Some(1), Some(130), None, Some(999)] {
        count.write(live.unwrap_or(0))?;
        on_views.step(&live.map_or_else(|| inputs.clone(), |_| inputs.counted(&count)), &targets)?;
        let first = |array: &Array| copy(&array.slice_rows(0..live.unwrap_or(200).min(200) as usize)?);
        on_copies.step(&first(&inputs)?, &first(&targets)?)?;
        near("the loss", &[on_views.status()?.loss], &[on_copies.status()?.loss], REORDERED)?;
    }
    near("the parameters", &on_views.field().parameters()?, &on_copies.field().parameters()?, REORDERED)?;

    count.write(70)?;
    let gradients = |inputs: &Array, d_outputs: &Array| -> Outcome<_> {
        let forward = on_views.field().forward(inputs)?;
        on_views.field().backward(&forward).outputs(d_outputs).overwrite().run()?;
        Ok(on_views.field().gradients()?)
    };
    let expected = gradients(&copy(&inputs.slice_rows(0..70)?)?, &copy(&targets.slice_rows(0..70)?)?)?;
    near("a backward pass", &gradients(&inputs.counted(&count), &targets)?, &expected, REORDERED)
}

/// Each way of writing what a forward pass has read leaves its gradients as they were.
fn refilled(device: &Device) -> Outcome {
    let field = random_field(device, &small_spec(2), &mut Rng::new(2))?;
    let random = |rows, columns, seed| random_array(device, rows, columns, &mut Rng::new(seed));
    let (d_outputs, d_gradient) = (random(8, 2, 3)?, random(8, 3, 4)?);
    let check = |what: &str, inputs: &Array, weights: &Array, refill: &mut dyn FnMut() -> hashfield::Result<()>| {
        let forward = field.forward_with_gradient(inputs, weights)?;
        let gradients = || -> Outcome<_> {
            let backward = field.backward(&forward).outputs(&d_outputs).input_gradient(&d_gradient);
            let d_inputs = backward.overwrite().with_inputs().run()?.inputs.ok_or("no gradient")?;
            Ok([d_inputs.to_vec()?, field.gradients()?].concat())
        };
        let expected = gradients()?;
        refill()?;
        near(what, &gradients()?, &expected, REORDERED)
    };
    let (inputs, weights, mut rows) = (random(8, 3, 5)?, random(8, 2, 6)?, random(10, 5, 7)?);
    let part = rows.slice_rows(1..9)?;
    let (left, mut right) = (part.slice_columns(0..3)?, part.slice_columns(3..5)?);
    check("by inference", &left, &right.clone(), &mut || field.infer_into(&inputs, &mut right))?;
    check("through the parent", &left, &right, &mut || rows.write(&[0.9; 50]))?;
    let count = RowCount::new(device, 5)?;
    check("the count", &inputs.counted(&count), &weights, &mut || count.write(2))?;
    check("through later views", &inputs, &weights, &mut || {
        inputs.slice_rows(0..8)?.write(&[0.9; 24])?;
        weights.slice_columns(0..1)?.write(&[-3.0; 8])
    })
}

/// A pass on a view costs no more memory than one on a whole array.
fn nothing_is_copied_early(device: &Device) -> Outcome {
    let field = random_field(device, &small_spec(2), &mut Rng::new(2))?;
    let rows = random_array(device, 64, 3, &mut Rng::new(3))?;
    // The first pass makes the program that all use.
    field.forward(&random_array(device, 1, 3, &mut Rng::new(4))?)?;
    let before = device.counters().buffers;
    let _passes = [field.forward(&rows)?, field.forward(&rows.slice_rows(1..9)?)?];
    equal("the buffers, which are the two outputs", &[device.counters().buffers - before], &[2])
}

/// Momentum would move the parameters if such a step were taken.
fn no_live_rows(device: &Device) -> Outcome {
    let field = random_field(device, &small_spec(2), &mut Rng::new(2))?;
    let mut trainer = Trainer::new(field, Loss::L2, Adam::new(1e-2))?;
    let (rows, count) = (random_array(device, 200, 5, &mut Rng::new(3))?, RowCount::new(device, 200)?);
    let (inputs, targets) = (rows.slice_columns(0..3)?.counted(&count), rows.slice_columns(3..5)?);
    trainer.step(&inputs, &targets)?;
    let (parameters, loss) = (trainer.field().parameters()?, trainer.status()?.loss);
    count.write(0)?;
    trainer.step(&inputs, &targets)?;
    identical("the parameters", &trainer.field().parameters()?, &parameters)?;
    let status = trainer.status()?;
    equal("the status", &[(status.steps, status.skipped_steps, status.loss)], &[(2, 0, loss)])
}

/// A dropped row is one without weight.
fn dropped_rows(device: &Device) -> Outcome {
    let step = |values: &[f32]| -> Outcome<_> {
        let field = random_field(device, &small_spec(2), &mut Rng::new(2))?;
        let (mut trainer, rows) = (Trainer::new(field, Loss::L2, Sgd::new(0.5))?, Array::new(device, 6, values)?);
        let (inputs, targets, weights) =
            (rows.slice_columns(0..3)?, rows.slice_columns(3..5)?, rows.slice_columns(5..6)?);
        trainer.step_on(Batch::new(&inputs).targets(&targets).weights(&weights).drop_non_finite())?;
        Ok((trainer.status()?, trainer.field().parameters()?))
    };
    let mut clean = Rng::new(3).uniforms(6 * 20, 0.0, 1.0);
    let mut dirty = clean.clone();
    for (row, column, value) in [(0, 1, f32::NAN), (7, 4, f32::INFINITY), (19, 5, f32::NEG_INFINITY)] {
        (dirty[6 * row + column], clean[6 * row + 5]) = (value, 0.0);
    }
    let ((status, parameters), (clean_status, expected)) = (step(&dirty)?, step(&clean)?);
    equal("the counts", &[status, clean_status].map(|s| (s.dropped_rows, s.skipped_steps)), &[(3, 0), (0, 0)])?;
    near("the loss", &[status.loss], &[clean_status.loss], REORDERED)?;
    near("the parameters", &parameters, &expected, REORDERED)
}

fn copy(array: &Array) -> Outcome<Array> {
    Ok(Array::new(array.device(), array.columns(), &array.to_vec()?)?)
}
