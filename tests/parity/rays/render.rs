//! Marching, a field and compositing in one op, against the references for all three.

use std::sync::{Arc, LazyLock};

use hashfield_core::kernel::{Kernel, Tape};
use hashfield_core::op::{Call, Op, Render};

use super::scene::{Scene, any_ray, axis_ray, clutter};
use crate::fields::{HASH, Model, nerf};
use crate::harness::{Bench, Buffer, Cases, Rows, Word};
use crate::hostile::others_identical;
use crate::reference::composite::blend;
use crate::reference::march::{Cells, DISTANCE_TOLERANCE, Ray, Sample, Steps};
use crate::reference::network::Activation::{Sigmoid, Tanh};
use crate::reference::network::{FEATURES, SIDE};
use crate::reference::number::{DEVIATIONS, Dual, Noisy};
use crate::support::{Outcome, Rng, ensure};

const EVEN: Steps = Steps { step: 0.0473, cone: 0.0, most: 100 };
const CONE: Steps = Steps { step: 0.021, cone: 1.0 / 32.0, most: 200 };

/// The density where the field's first output is zero.
const DENSITY: f32 = 6.0;

pub fn add(cases: &mut Cases) {
    let small = || Model::new(Some(HASH), 4).dense_on(&[FEATURES, SIDE], 16, Tanh).biased().dense(5, Sigmoid);
    let plain = || Scene::new(EVEN, clutter(16, 1), 47, any_ray);
    let cascaded = || Scene::new(CONE, clutter(16, 3), 47, any_ray);
    let mut add =
        |name: &str, model: Model, scene: fn() -> Scene, cutoff: f32, check: fn(&Picture, &Bench) -> Outcome| {
            let picture = LazyLock::new(move || Picture::new(model, scene(), cutoff));
            cases.add(name, move |bench| check(&picture, bench));
        };
    let some = |picture: &Picture, bench: &Bench| picture.check(bench, &[Rows::fixed(1), Rows::counted(131, 200)]);

    add("render/sizes", small(), plain, 0.1, |picture, bench| picture.check(bench, &Rows::all()));
    add("render/large", small(), plain, 0.1, |picture, bench| {
        picture.check(bench, &[Rows::large(bench.device.info().is_gpu)])
    });
    add("render/cascades", small(), cascaded, 1e-3, some);
    add("render/axis-parallel", small(), || Scene::new(EVEN, clutter(8, 2), 67, axis_ray), 0.0, some);
    add("render/nothing-there", small(), || Scene::new(EVEN, Cells::new(8, 1, |_| false), 5, any_ray), 0.1, some);
    add("render/nerf", nerf(4), plain, 0.1, some);
    add("render/nerf-half", nerf(4).half(), cascaded, 0.1, some);
    add("render/wide-half", Model::new(Some(HASH), 0).dense(272, Tanh).dense(4, Tanh).half(), plain, 0.1, some);
    add("render/grid-alone", Model::new(Some(HASH), 0).half_table(), cascaded, 0.1, some);
    add("render/no-primitives", Model::new(None, 7), cascaded, 0.1, some);
    add("render/opacity-alone", Model::new(None, 1), plain, 0.1, some);
    add("render/most-channels", Model::new(None, 3).dense(65, Tanh), plain, 0.1, some);
    add("hostile/render", small(), cascaded, 0.1, Picture::hostile);
    add("hostile/render-half", nerf(4).half(), plain, 0.1, Picture::hostile);
}

/// The field's inputs are the first of a sample's position, direction and distance. Its first output is the logarithm
/// of a density, and the rest are channels.
struct Picture {
    model: Model,
    parameters: Vec<f32>,
    scene: Scene,
    cutoff: f32,
    blends: Vec<Word>,
}

impl Picture {
    fn new(model: Model, mut scene: Scene, cutoff: f32) -> Self {
        let parameters = model.parameters(&mut Rng::new(11), false);
        let rays = std::mem::take(&mut scene.rays);
        let mut this = Self { model, parameters, scene, cutoff, blends: Vec::new() };
        for (ray, samples) in rays.iter().zip(std::mem::take(&mut this.scene.samples)) {
            if let Some(words) = this.blend(ray, &samples) {
                this.scene.rays.push(*ray);
                this.blends.extend(words);
            }
        }
        assert!(2 * this.scene.rays.len() > rays.len(), "too few rays keep clear of the cutoff");
        this
    }

    /// A sample's thickness and channels.
    fn shade(&self, ray: &Ray, sample: &Sample) -> Vec<Noisy> {
        let marched = |value| Noisy::exact(value).blurred(DISTANCE_TOLERANCE * (1.0 + sample.distance) / DEVIATIONS);
        let direction = ray[3..6].iter().map(|&d| Noisy::exact(d.into()));
        let arguments = sample.position.map(marched).into_iter().chain(direction).chain([marched(sample.distance)]);
        let inputs = arguments.take(self.model.network.inputs()).map(|primal| Dual { primal, ..Dual::default() });
        let mut outputs = self.model.network.forward(&self.parameters, &inputs.collect::<Vec<_>>()).outputs;
        outputs[0] = outputs[0].through([f64::from(DENSITY) * outputs[0].value().exp(); 3]);
        outputs[0].primal = outputs[0].primal * marched(sample.length);
        outputs.iter().map(|output| output.primal).collect()
    }

    /// The ray's blend, unless the field's errors could move a sample across the cutoff.
    fn blend(&self, ray: &Ray, samples: &[Sample]) -> Option<Vec<Word>> {
        let (width, cutoff) = (self.model.network.outputs.len(), f64::from(self.cutoff));
        let shaded: Vec<_> = samples.iter().map(|sample| self.shade(ray, sample)).collect();
        let values: Vec<Vec<_>> = shaded.iter().map(|row| row.iter().map(|x| x.value).collect()).collect();
        let blend = blend(&values, width - 1, cutoff);
        let kept = &shaded[..blend.kept()];
        // Samples share their weights' roundings, so their errors are added as if all went the same way.
        let word = |column: usize| {
            let mut upstream = vec![0.0; width];
            upstream[column] = 1.0;
            let slopes = blend.backward(&values, &upstream).concat();
            let of_field: f64 = kept.iter().flatten().zip(slopes).map(|(x, slope)| slope.abs() * x.tolerance()).sum();
            let largest =
                kept.iter().map(|row| if column == 0 { 1.0 } else { row[column].value.abs() }).fold(0.0, f64::max);
            Word::real(blend.sums[column], of_field + largest * blend.tolerance())
        };
        let margin = kept.iter().map(|row| row[0].tolerance()).sum();
        blend.is_clear_of(cutoff, margin).then(|| (0..width).map(word).collect())
    }

    fn kernel(&self) -> Outcome<Arc<Kernel>> {
        let tape = Tape::new();
        let inputs: Vec<_> = (0..self.model.network.inputs() as u32).map(|index| tape.argument(index)).collect();
        let mut results = self.model.record(&tape, &inputs)?;
        let density = tape.first(tape.slot("settings", 1)).real(1);
        results[0] = density * results[0].exp() * tape.argument(7);
        tape.set_results(&results);
        Ok(tape.finish("render")?)
    }

    fn field(&self, bench: &Bench, parameters: &[f32]) -> Outcome<Call> {
        let kernel = self.kernel()?;
        let buffers = [
            bench.slot(&kernel, "parameters", parameters)?,
            bench.slot(&kernel, "halves", &self.model.halves(parameters))?,
            bench.slot(&kernel, "settings", &[f32::NAN, DENSITY])?,
        ];
        Ok(Call::new(&kernel, &buffers.each_ref().map(Buffer::named))?)
    }

    fn run(&self, bench: &Bench, field: &Call, rows: Rows, rays: &[u32]) -> Outcome<Buffer> {
        let blends = bench.output("blends", field.kernel.results.len(), rows.capacity)?;
        let sampling = self.scene.sampling(bench, rows, rays)?;
        let render = Render { sampling, field: field.clone(), cutoff: self.cutoff, blends: blends.view.clone() };
        let program = bench.prepare(&[Op::Render(render)])?;
        // A backend that hands out rays from a counter must start it again for the second run.
        program.run()?;
        bench.write(&blends, &rows.poison(field.kernel.results.len()))?;
        program.run()?;
        Ok(blends)
    }

    fn check(&self, bench: &Bench, sizes: &[Rows]) -> Outcome {
        let field = self.field(bench, &self.parameters)?;
        bench.each(sizes, |rows| {
            let blends = self.run(bench, &field, rows, &rows.cycle(8, &self.scene.rays))?;
            bench.expect(&blends, self.blends.iter().copied().cycle().take(rows.live * field.kernel.results.len()))
        })
    }

    fn hostile(&self, bench: &Bench) -> Outcome {
        let (rows, field) = (Rows::fixed(217), self.field(bench, &self.parameters)?);
        let (width, rays) = (field.kernel.results.len(), self.scene.spoilt(rows.live));
        let run = |field, rays: &[u32]| bench.read(&self.run(bench, field, rows, rays)?);
        let spoilt = run(&field, &rays)?;
        others_identical(width, &spoilt, &run(&field, &rows.cycle(8, &self.scene.rays))?)?;
        let reals = bytemuck::cast_slice::<u32, f32>;
        for (ray, blend) in reals(&rays).chunks(8).zip(reals(&spoilt).chunks(width)) {
            let is_sound = ray.iter().all(|word| word.is_finite()) || blend.iter().all(|&sum| sum == 0.0);
            ensure(is_sound, || format!("the ray {ray:?} blends to {blend:?}"))?;
        }
        let mut parameters = self.parameters.clone();
        parameters.iter_mut().step_by(97).for_each(|parameter| *parameter = f32::NAN);
        run(&self.field(bench, &parameters)?, &rays).map(drop)
    }
}
