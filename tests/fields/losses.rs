//! Each loss's value and gradient against formulas in f64, and objectives of a user's own.

use hashfield::spec::*;
use hashfield::{Array, Batch, Objective, Trainer};
use hashfield_core::Device;

use crate::support::{Outcome, Rng, Suite, refused};
use crate::{near, random_array, random_field, small_grid, small_spec};

const ROWS: usize = 37;

/// Sums of a few hundred f32 terms, in any order.
const TOLERANCE: f64 = 1e-4;

/// The weighted loss of one output and its derivative, from the row's predictions, the output's own, its target and
/// its weight.
type Formula = fn(&[f64], f64, f64, f64) -> [f64; 2];

pub fn add(suite: &mut Suite) {
    fn squared(e: f64, over: f64) -> [f64; 2] {
        [e * e / over, 2.0 * e / over]
    }
    fn absolute(e: f64, over: f64) -> [f64; 2] {
        [e.abs() / over, e.signum() / over]
    }
    let losses: [(Loss, Formula); _] = [
        (Loss::L2, |_, p, t, w| squared(p - t, 1.0 / w)),
        (Loss::RelativeL2, |_, p, t, w| squared(p - t, (p * p + 0.01) / w)),
        (Loss::RelativeL2Luminance, |row, p, t, w| {
            let luminance = 0.299 * (row[0] + row[3]) + 0.587 * (row[1] + row[4]) + 0.114 * (row[2] + row[5]);
            squared(p - t, (luminance * luminance + 0.01) / w)
        }),
        (Loss::L1, |_, p, t, w| absolute(p - t, 1.0 / w)),
        (Loss::RelativeL1, |_, p, t, w| absolute(p - t, (p.abs() + 0.01) / w)),
        (Loss::LogL1, |_, p, t, w| [w * (p - t).abs().ln_1p(), w * (p - t).signum() / (1.0 + (p - t).abs())]),
        (Loss::Mape, |_, p, t, w| absolute(p - t, (t.abs() + 0.01) / w)),
        (Loss::Smape, |_, p, t, w| absolute(p - t, ((p.abs() + t.abs()) / 2.0 + 0.01) / w)),
        (Loss::CrossEntropy, |_, p, t, w| [-w * t * p.ln(), -w * t / p]),
        (Loss::Variance, |_, p, t, w| [w * t * t * (1.0 / p - w), -w * t * t / (p * p)]),
        (Loss::HUBER, |_, p, t, w| match (p - t).abs() {
            ..=0.1 => squared(p - t, 1.0 / w),
            e => [w * (e - 0.05) / 5.0, w * (p - t).signum() / 5.0],
        }),
    ];
    for (loss, formula) in losses {
        let name = format!("loss/{loss:?}").replace("(0.1)", "");
        suite.on_every_device(&name, move |device| check(device, loss.into(), formula, 6));
    }
    suite.on_every_device("loss/closure", |device| {
        let quartic = Objective::per_output(|p, t| (p - t) * (p - t) * (p - t) * (p - t));
        check(device, quartic, |_, p, t, w| [w * (p - t).powi(4), 4.0 * w * (p - t).powi(3)], 1)
    });
    suite.on_every_device("loss/eikonal-fused-equals-by-hand", eikonal);
    suite.on_every_device("loss/wrong-shapes", wrong_shapes);
}

fn check(device: &Device, objective: Objective, formula: Formula, weight_columns: usize) -> Outcome {
    let rng = &mut Rng::new(3);
    let network = Network::new(16, 0).output_activation(Activation::Sigmoid);
    let spec = FieldSpec::new(3, Encoding::IDENTITY).network(network, 6).precision(Precision::F32);
    let mut trainer = Trainer::new(random_field(device, &spec, rng)?, Loss::L2, Sgd::new(0.0))?;
    let [x, targets, weights] = [3, 6, weight_columns].map(|columns| random_array(device, ROWS, columns, rng));
    let (x, targets, weights) = (x?, targets?, weights?);

    let (field, count) = (trainer.field(), ROWS * 6);
    let forward = field.forward(&x)?;
    let [p, t, w] = [forward.outputs(), &targets, &weights]
        .map(|array| array.to_vec().map(|values| values.into_iter().map(f64::from).collect::<Vec<_>>()));
    let (p, t, w) = (p?, t?, w?);
    let element =
        |at: usize| formula(&p[at / 6 * 6..], p[at], t[at], w[at * weight_columns / 6]).map(|x| x / count as f64);
    let d_outputs: Vec<_> = (0..count).map(|at| element(at)[1] as f32).collect();
    field.backward(&forward).outputs(&Array::new(device, 6, &d_outputs)?).run()?;
    let expected = field.gradients()?;
    trainer.apply()?;

    trainer.accumulate(&objective, Batch::new(&x).targets(&targets).weights(&weights))?;
    near("gradient", &trainer.field().gradients()?, &expected, TOLERANCE)?;
    trainer.apply()?;
    near("loss", &[trainer.status()?.loss], &[(0..count).map(|at| element(at)[0]).sum::<f64>()], TOLERANCE)
}

fn eikonal(device: &Device) -> Outcome {
    let rng = &mut Rng::new(4);
    let network = Network::new(16, 2).activation(Activation::Softplus);
    let spec = FieldSpec::new(3, small_grid()).network(network, 2).precision(Precision::F32);
    let objective = Objective::new(|sample| {
        let gradient = sample.gradient(sample.outputs()[1]);
        let excess = gradient.iter().fold(sample.constant(-1.0), |sum, &g| sum + g * g);
        sample.knob(7) * excess * excess
    });
    let mut trainer = Trainer::new(random_field(device, &spec, rng)?, objective.clone(), Sgd::new(0.0))?;
    let x = random_array(device, ROWS, 3, rng)?;
    trainer.set_knob(7, 0.25)?;
    trainer.accumulate(&objective, Batch::new(&x))?;
    let (field, fused) = (trainer.field(), trainer.field().gradients()?);

    let forward = field.forward_with_gradient(&x, 1)?;
    let gradients = forward.input_gradient().ok_or("no input gradient")?.to_vec()?;
    let excess = |g: &[f32]| g.iter().map(|g| g * g).sum::<f32>() - 1.0;
    let v: Vec<_> =
        gradients.chunks(3).flat_map(|row| row.iter().map(move |g| excess(row) * g / ROWS as f32)).collect();
    field.backward(&forward).input_gradient(&Array::new(device, 3, &v)?).overwrite().run()?;
    near("gradient", &fused, &field.gradients()?, TOLERANCE)
}

fn wrong_shapes(device: &Device) -> Outcome {
    let field = random_field(device, &small_spec(2), &mut Rng::new(5))?;
    let zeros = |rows, columns| Array::zeros(device, rows, columns);
    let (x, targets) = (zeros(4, 3)?, zeros(4, 2)?);
    refused(Array::new(device, 3, &[0.0; 4]), "4 values do not make rows of 3")?;
    refused(zeros(usize::MAX, 2), "holds at most")?;
    refused(field.infer(&targets), "the inputs are 4 × 2, but must be 4 × 3")?;
    refused(field.infer_into(&x, &mut zeros(3, 2)?), "the outputs are 3 × 2")?;
    refused(field.infer_with_gradient(&x, 2), "none is numbered 2")?;
    refused(field.infer(&Array::zeros(&crate::support::Target::Cpu.open()?, 4, 3)?), "another device")?;
    let mut trainer = Trainer::new(field, Loss::L2, Optimizer::default())?;
    refused(trainer.step(&x, &x), "the targets have 3 columns")?;
    refused(trainer.step(&x, &zeros(5, 2)?), "the targets have 5 rows")?;
    refused(trainer.step_on(Batch::new(&x).targets(&targets).weights(&x)), "the weights have 3 columns")?;
    refused(trainer.accumulate(&Objective::new(|sample| sample.knob(8)), Batch::new(&x)), "8 knobs")?;
    refused(Trainer::new(trainer.into_field(), Loss::RelativeL2Luminance, Optimizer::default()), "3 outputs")
}
