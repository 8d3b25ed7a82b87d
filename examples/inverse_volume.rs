//! Recovers a cloud's density and albedo from pictures of it, in a box that tightens at every step.

use hashfield::graph::{Random, Thread};
use hashfield::model::{Layout, Training};
use hashfield::rays::{Ray, Rays, Spacing, Triple, dot, unit};
use hashfield::spec::{Adam, GridSpec, Precision};
use hashfield::{Array, Backend, FieldSpec, Graph, Model, Real, Result};

const STEPS: u16 = 400;
const RAYS: usize = 1024;

/// The density and the albedo that are to be found. Only their pictures reach the training.
fn cloud(point: Triple<'_>) -> [Real<'_>; 4] {
    let offset = point.map(|x| x - 0.5);
    let density = 5.0 * (1.0 - 8.0 * dot(offset, offset)).max(0.0) * (1.0 + 0.5 * (14.0 * point[0]).sin());
    [density, point[0], 1.0 - point[1], 0.5 + 0.4 * (9.0 * point[2]).cos()]
}

/// A random pixel of a random camera, as far as it lies in the box.
fn pixel<'t>(thread: Thread<'t>, bounds: &Array) -> Ray<'t> {
    let mut random = Random::new(thread.step(), &[thread.index()]);
    let [eye, aim] = [(); 2].map(|()| [(); 3].map(|()| random.uniform() - 0.5));
    let (eye, bounds) = (unit(eye).map(|x| 2.0 * x), thread.first(bounds));
    let direction = unit([0, 1, 2].map(|axis| aim[axis] - eye[axis]));
    Ray::within(eye.map(|x| x + 0.5), direction, thread.real(0.0), [bounds.reals(0), bounds.reals(3)])
}

fn main() -> Result<()> {
    let device = Backend::Auto.open()?;
    let mut layout = Layout::new();
    let voxels =
        layout.field("voxels", &FieldSpec::new(3, GridSpec::dense().levels(1).features(4).base_resolution(16)))?;
    let mut model = Model::new(&device, layout, Precision::F16, 1)?;
    let training = Training::new(&mut model, Adam::new(0.1))?;

    let (graph, mut bounds) = (Graph::training(&training), Array::zeros(&device, 1, 6)?);
    let rays = Rays::unchecked(&graph.map("pixel", RAYS, |thread| pixel(thread, &bounds).words())?)?;
    let samples = rays.jittered_by(&graph.steps()?)?.stratified(32, Spacing::Even)?;
    let truth = samples.map("cloud", &[], |sample, _| cloud(sample.position).to_vec())?;
    let guess = samples.map("voxels", &[], |sample, _| {
        let raw = voxels.at(&model, &sample.position);
        [raw[0].exp()].into_iter().chain(raw[1..].iter().map(|&x| 1.0 / (1.0 + (-x).exp()))).collect()
    })?;
    // Under an even light, each point sends its albedo's share of what it takes out of the ray.
    let render = |medium: &Array| {
        let values = samples.map("light", &[medium], |sample, it| [&[it[0] * sample.length], &it[1..]].concat())?;
        samples.composite(&values, 0.0).map(|blend| blend.sums().clone())
    };
    let pictures = [&render(&guess)?, &render(&truth)?];
    graph.minimize(&Array::map("compare", &pictures, |it| {
        (0..4).map(|c| (it[c] - it[4 + c]) * (it[c] - it[4 + c])).collect()
    })?)?;
    let program = graph.compile()?;

    for step in 0..=STEPS {
        let progress = f32::from(step) / f32::from(STEPS);
        bounds.write([[0.14 * progress; 3], [1.0 - 0.14 * progress; 3]].as_flattened())?;
        training.set_learning_rate_factor(1.0 - 0.9 * progress)?;
        program.run()?;
        if step % 100 == 0 {
            let (found, real) = (guess.to_vec()?, truth.to_vec()?);
            let inside: Vec<_> = found.chunks(4).zip(real.chunks(4)).filter(|(_, real)| real[0] > 1.0).collect();
            let [density, red] =
                [0, 1].map(|c| inside.iter().map(|(a, b)| (a[c] - b[c]).abs()).sum::<f32>() / inside.len() as f32);
            let kernels = device.counters().compilations;
            println!(
                "step {step}: a density of up to 7.5 is off by {density:.2}, the albedo by {red:.3}; {kernels} kernels so far"
            );
        }
    }
    Ok(())
}
