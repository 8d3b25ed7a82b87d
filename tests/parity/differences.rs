//! The reference's gradients, against finite differences of its own values.

use crate::fields::{HASH, Model, distance, nerf, skips};
use crate::reference::composite::blend;
use crate::reference::grid::{Blend, Grid, Kind};
use crate::reference::network::{Activation, Network};
use crate::reference::number::{Dual, Gradients};
use crate::support::{Outcome, Rng, Suite, ensure};

/// Less than half an ulp of any input, so that the grid's rounding to f32 stays as it was.
const INPUT_STEP: f64 = 2e-9;

/// Parameters are f32, and this is some tens of their ulps.
const PARAMETER_STEP: f32 = 4e-6;

/// Relative to 1 or to the derivative. Sums near 10 are 10⁻¹⁴ off in f64, and are divided by the step.
const TOLERANCE: f64 = 2e-5;

pub fn add(suite: &mut Suite) {
    let lone = |grid| Model::new(Some(grid), 0);
    let models = [
        ("linear-grid", lone(HASH)),
        ("smooth-grid", lone(Grid { blend: Blend::Smoothstep, dimensions: 4, levels: 2, ..HASH })),
        ("periodic-grid", lone(Grid { periodic: true, dimensions: 2, kind: Kind::Dense, ..HASH })),
        ("nerf", nerf(2)),
        ("skips", skips()),
        ("softplus", distance(Blend::Smoothstep, Activation::Softplus)),
        ("sine", distance(Blend::Linear, Activation::Sine)),
    ];
    for (name, model) in models {
        suite.add(&format!("reference/differences/{name}"), move || network(&model));
    }
    suite.add("reference/differences/composite", composite);
}

fn agree(what: std::fmt::Arguments, derivative: f64, difference: f64) -> Outcome {
    let agrees = (derivative - difference).abs() <= TOLERANCE * derivative.abs().max(1.0);
    ensure(agrees, || format!("{what} is {derivative}, but its finite difference is {difference}"))
}

/// `u · y` and its derivative along `v`: the loss of the first order, and what the second adds.
fn losses(network: &Network, parameters: &[f32], x: &[Dual], u: &[f32]) -> [f64; 2] {
    let outputs = network.forward(parameters, x).outputs;
    let dot = |part: fn(&Dual) -> f64| outputs.iter().zip(u).map(|(y, &u)| part(y) * f64::from(u)).sum();
    [dot(|y| y.primal.value), dot(|y| y.tangent.value)]
}

fn network(model: &Model) -> Outcome {
    let (network, rng) = (&model.network, &mut Rng::new(12));
    let mut parameters = model.parameters(rng, false);
    let u = rng.uniforms(network.outputs.len(), -1.0, 1.0);
    let x: Vec<_> = (0..network.inputs())
        .map(|_| Dual::new(rng.uniform(0.25, 1.0).into(), rng.uniform(-0.1, 0.1).into()))
        .collect();
    let mut gradients = Gradients::new(parameters.len());
    let d_x = network.backward(&parameters, &network.forward(&parameters, &x), &u, &mut gradients);

    let mut along_v = 0.0;
    for (axis, d) in d_x.iter().enumerate() {
        let [above, below] = [INPUT_STEP, -INPUT_STEP].map(|step| {
            let mut x = x.clone();
            x[axis].primal.value += step;
            losses(network, &parameters, &x, &u)
        });
        let [first, second] = [0, 1].map(|order| (above[order] - below[order]) / (2.0 * INPUT_STEP));
        agree(format_args!("the gradient of input {axis}"), d.primal.value, first)?;
        agree(format_args!("the second-order gradient of input {axis}"), d.tangent.value, second)?;
        along_v += first * x[axis].tangent.value;
    }
    agree(format_args!("the tangent"), losses(network, &parameters, &x, &u)[1], along_v)?;

    for &(index, sum) in gradients.sums.iter().step_by(gradients.sums.len() / 100 + 1) {
        let before = parameters[index];
        let [(high, above), (low, below)] = [PARAMETER_STEP, -PARAMETER_STEP].map(|step| {
            parameters[index] = before + step;
            (f64::from(parameters[index]), losses(network, &parameters, &x, &u).iter().sum::<f64>())
        });
        parameters[index] = before;
        agree(format_args!("the gradient of parameter {index}"), sum.total, (above - below) / (high - low))?;
    }
    Ok(())
}

fn composite() -> Outcome {
    let rng = &mut Rng::new(13);
    let mut row = || (0..4).map(|_| f64::from(rng.uniform(0.01, 0.6))).collect::<Vec<_>>();
    let (upstream, samples): (_, Vec<_>) = (row(), (0..20).map(|_| row()).collect());
    let forward = blend(&samples, 3, 0.05);
    ensure(forward.kept() < samples.len(), || "the cutoff drops no sample".into())?;
    for (sample, gradient) in forward.backward(&samples, &upstream).iter().enumerate() {
        for (column, &derivative) in gradient.iter().enumerate() {
            let [above, below] = [INPUT_STEP, -INPUT_STEP].map(|step| {
                let mut samples = samples.clone();
                samples[sample][column] += step;
                blend(&samples, 3, 0.05).sums.iter().zip(&upstream).map(|(sum, g)| sum * g).sum::<f64>()
            });
            agree(
                format_args!("column {column} of sample {sample}"),
                derivative,
                (above - below) / (2.0 * INPUT_STEP),
            )?;
        }
    }
    Ok(())
}
