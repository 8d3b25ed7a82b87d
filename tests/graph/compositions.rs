//! Random compositions of every differentiable operator, against finite differences.

use hashfield::model::{FieldModel, Layout, Set, Table, Training};
use hashfield::rays::{Opacity, Prefix, Rays, Samples, Spacing};
use hashfield::spec::{Activation, Encoding, GridSpec, Interpolation, Network, Precision, Sgd};
use hashfield::{Array, Device, FieldSpec, Graph, Model, Real, Result};

use crate::support::{Outcome, Rng, Suite, Target, close, ensure, skip_as_slow};

const RAYS: usize = 13;
const SAMPLES: usize = 6;
const TABLE_ROWS: u32 = 5;

/// How many operators there are to draw from, and how many a composition has.
const OPERATORS: u32 = 15;
const LENGTH: u32 = 7;

/// Software Vulkan runs the first few.
const SEEDS: u64 = 30;
const QUICK_SEEDS: u64 = 5;

/// The shorter step of the differences. They are extrapolated, which leaves the roundings of f32 over this.
const STEP: f32 = 1.0 / 256.0;

pub fn add(suite: &mut Suite) {
    for seed in 0..SEEDS {
        suite.on_targets(&Target::ALL, &format!("compositions/{seed}"), move |target| {
            let device = target.device()?;
            skip_as_slow(seed >= QUICK_SEEDS && device.info().backend == "wgpu" && Target::wgpu_is_software())?;
            check(device, seed)
        });
    }
}

struct Parts {
    model: Model,
    fields: [FieldModel; 2],
    table: Table,
}

impl Parts {
    /// Smooth everywhere, and with parameters large enough to matter.
    fn new(device: &Device, rng: &mut Rng) -> Result<Self> {
        let (mut layout, network) = (Layout::new(), Network::new(16, 1).activation(Activation::Tanh));
        let grid = GridSpec::hash().levels(2).base_resolution(2).interpolation(Interpolation::Smoothstep);
        let fields = [
            layout.field("grid", &FieldSpec::new(2, grid).network(network.clone(), 3))?,
            layout.field("waves", &FieldSpec::new(2, Encoding::Frequency(1)).network(network, 2))?,
        ];
        let table = layout.table("table", [TABLE_ROWS as usize, 3], 0.0..=0.0)?;
        let mut model = Model::new(device, layout, Precision::F32, 0)?;
        model.write_flat(&rng.uniforms(model.read_flat(Set::Training)?.wait()?.len(), -0.5, 0.5))?;
        Ok(Self { model, fields, table })
    }
}

/// A graph that grows. Each operator takes the newest array of its kind, so that all reach the loss.
struct Composition<'a> {
    graph: &'a Graph,
    parts: &'a Parts,
    samples: Samples,
    of_rays: Vec<Array>,
    of_samples: Vec<Array>,
}

/// A bounded function of all of `values`.
fn mix<'t>(values: &[Real<'t>], rng: &mut Rng) -> Real<'t> {
    values
        .iter()
        .fold(values[0] * values[values.len() - 1] * 0.3, |sum, &value| sum + value * rng.uniform(-1.0, 1.0))
        .sin()
}

impl Composition<'_> {
    fn grow(&mut self, operator: u32, rng: &mut Rng) -> Result<()> {
        let (Parts { model, fields, table }, samples) = (self.parts, &self.samples);
        let [ray, sample] = [&self.of_rays, &self.of_samples].map(|arrays| &arrays[arrays.len() - 1]);
        let [old_ray, old_sample] =
            [&self.of_rays, &self.of_samples].map(|it| &it[rng.below(it.len() as u32) as usize]);
        let prefix = [Prefix::Inclusive, Prefix::Exclusive][rng.below(2) as usize];
        let mut fog =
            || samples.map("fog", &[sample], |it, row| vec![(1.5 + mix(row, rng)) * it.length, mix(row, rng), row[0]]);
        let (new_ray, new_sample) = match operator {
            0 => (Some(samples.sum(sample)?), None),
            1 => (None, Some(Array::concat(&[&samples.spread(ray)?, sample])?)),
            2 => (Some(samples.composite(&fog()?, 0.0)?.sums().clone()), None),
            3 => (Some(samples.accumulate(samples.weights(&fog()?, Opacity::Thickness)?.array(), old_sample)?), None),
            4 => (None, Some(samples.weights(&fog()?, Opacity::Thickness)?.transmittance().clone())),
            5 => (None, Some(samples.cumulative_sum(sample, prefix)?)),
            6 => (
                None,
                Some(samples.cumulative_product(
                    &Array::map("factor", &[sample], |row| vec![1.0 + 0.3 * row[0].sin()])?,
                    prefix,
                )?),
            ),
            7 => (
                Some(
                    samples
                        .distortion(samples.weights(&fog()?, Opacity::Thickness)?.array(), Spacing::Even)?
                        .losses()?,
                ),
                None,
            ),
            8 | 9 => {
                let field = &fields[operator as usize - 8];
                let values = samples.map("field", &[sample], |it, row| {
                    field.at(model, &[mix(row, rng), mix(&it.position, rng)].map(|x| 0.5 + 0.2 * x))
                })?;
                (None, Some(values))
            }
            10 => {
                let values = self.graph.map("table", ray, |thread| {
                    let (entry, row) = (table.row(model, thread.index() % TABLE_ROWS), thread.row(ray).values());
                    entry.iter().map(|&gain| gain * mix(&row, rng)).collect()
                })?;
                (Some(values), None)
            }
            11 => {
                let values = self.graph.map("gather", ray, |thread| {
                    let other = ray.row(thread.index() * thread.index() % RAYS as u32).values();
                    vec![mix(&[other, thread.row(old_ray).values()].concat(), rng), thread.first(old_ray).real(0)]
                })?;
                (Some(values), None)
            }
            12 => {
                let values = samples.map("of_its_ray", &[sample, old_sample], |it, row| {
                    vec![mix(&[row, &ray.row(it.ray()).values(), &it.direction].concat(), rng), mix(row, rng)]
                })?;
                (None, Some(values))
            }
            13 => (None, Some(sample.slice_columns(sample.columns() - 1..sample.columns())?)),
            _ => {
                // An eikonal term: the backward pass takes second derivatives.
                let values = self.graph.map("slope", ray, |thread| {
                    let row = thread.row(ray).values();
                    let point = [mix(&row, rng), mix(&row, rng)].map(|x| 0.5 + 0.2 * x);
                    thread.gradient(&[(fields[1].at(model, &point)[0], thread.real(0.3))], &point)
                })?;
                (Some(values), None)
            }
        };
        let joined = |new: Array| Array::map("join", &[&new, ray], |row| vec![mix(row, rng), mix(row, rng)]);
        let new_ray = new_ray.map(joined).transpose()?;
        self.of_rays.extend(new_ray);
        self.of_samples.extend(new_sample);
        Ok(())
    }
}

fn check(device: &Device, seed: u64) -> Outcome {
    let rng = &mut Rng::new(seed);
    let mut parts = Parts::new(device, rng)?;
    let training = Training::new(&mut parts.model, Sgd::new(1.0))?;
    let graph = Graph::training(&training);

    // An origin, a direction and two values. Ray 3 has no samples.
    let mut inputs = graph.input(RAYS, 8)?;
    let ranges: Vec<_> = (0..RAYS).map(|ray| [0.1, if ray == 3 { 0.0 } else { rng.uniform(0.5, 1.5) }]).collect();
    let rows = Array::concat(&[&inputs.slice_columns(0..6)?, &Array::from_rows(device, &ranges)?])?;
    let samples = Rays::new(device, &rows)?.stratified(SAMPLES, Spacing::Even)?;
    let (of_rays, of_samples) = (vec![inputs.slice_columns(6..8)?], vec![samples.positions()?]);
    let mut composition = Composition { graph: &graph, parts: &parts, samples, of_rays, of_samples };
    for turn in 0..LENGTH {
        // Three of each composition are not left to chance, so that the first five have all operators.
        let operator = if turn % 2 == 1 { 3 * seed as u32 + turn / 2 } else { rng.bits() };
        composition.grow(operator % OPERATORS, rng)?;
    }
    let ends = [composition.of_rays.pop(), composition.of_samples.pop()];
    let losses = ends.iter().flatten().map(|end| Array::map("loss", &[end], |row| vec![mix(row, rng)]));
    let losses: Vec<_> = losses.collect::<Result<_>>()?;
    let d_inputs = graph.backward(&[&losses[0], &losses[1]], &[&inputs])?.remove(0);
    graph.apply()?;
    let program = graph.compile()?;

    let mut point = rng.uniforms(8 * RAYS, -0.5, 0.5);
    point.chunks_mut(8).for_each(|row| row[3] += 1.5);
    point.extend(parts.model.read_flat(Set::Training)?.wait()?);
    let mut run = |point: &[f32]| -> Result<(f64, Vec<f32>)> {
        let (values, parameters) = point.split_at(8 * RAYS);
        inputs.write(values)?;
        parts.model.write_flat(parameters)?;
        program.run()?;
        let loss = [losses[0].to_vec()?, losses[1].to_vec()?].concat().into_iter().map(f64::from).sum();
        let stepped = parts.model.read_flat(Set::Training)?.wait()?;
        let d_parameters = parameters.iter().zip(stepped).map(|(before, after)| before - after);
        Ok((loss, d_inputs.to_vec()?.into_iter().chain(d_parameters).collect()))
    };

    let (_, gradient) = run(&point)?;
    // Nothing may be left over from one run for the next.
    close("the gradient of a second run", &run(&point)?.1, &gradient, 1e-5, 1e-4)?;
    ensure(gradient[..8 * RAYS].iter().any(|d| d.abs() > 0.01), || "the loss is flat".into())?;
    let (values, all) = (8 * RAYS, point.len());
    for (what, part) in [("inputs", 0..values), ("parameters", values..all), ("all", 0..all)] {
        let direction: Vec<_> =
            (0..all).map(|i| if part.contains(&i) { rng.uniform(-1.0, 1.0) } else { 0.0 }).collect();
        let mut difference = |step: f32| -> Result<f64> {
            let mut loss =
                |step: f32| run(&point.iter().zip(&direction).map(|(x, d)| x + step * d).collect::<Vec<_>>());
            Ok((loss(step)?.0 - loss(-step)?.0) / f64::from(2.0 * step))
        };
        let expected = (4.0 * difference(STEP)? - difference(2.0 * STEP)?) / 3.0;
        let terms: Vec<_> = gradient.iter().zip(&direction).map(|(g, d)| g * d).collect();
        let size = terms.iter().map(|term| term * term).sum::<f32>().sqrt();
        close(
            &format!("the slope along {what}"),
            &[terms.iter().sum()],
            &[expected],
            f64::from(2e-3 * (1.0 + size)),
            0.0,
        )?;
    }
    Ok(())
}
