//! Reconstructs a volume from its line integrals, as a CT scanner does.

use hashfield::graph::{Random, Thread};
use hashfield::model::{Layout, Training};
use hashfield::rays::{Rays, Spacing, Triple};
use hashfield::spec::{Adam, GridSpec, Precision};
use hashfield::{Array, Backend, FieldSpec, Graph, Model, Real, Result};

const STEPS: u32 = 300;
const RAYS: usize = 1024;
const SAMPLES: usize = 48;

/// What is scanned: a ball with a denser core and a cavity. Only its integrals reach the training.
fn phantom(point: Triple<'_>) -> Real<'_> {
    let ball = |center: [f32; 3], radius: f32| {
        let [x, y, z] = [0, 1, 2].map(|axis| point[axis] - center[axis]);
        (0.5 + 20.0 * (radius - (x * x + y * y + z * z).sqrt())).clamp(0.0, 1.0)
    };
    ball([0.5; 3], 0.4) + ball([0.35, 0.5, 0.5], 0.15) - ball([0.68, 0.55, 0.5], 0.1)
}

/// A random level ray through the unit cube, from all around it.
fn beam(thread: Thread<'_>) -> Vec<Real<'_>> {
    let mut random = Random::new(thread.step(), &[thread.index()]);
    let ((sin, cos), side) = ((2.0 * random.uniform()).sin_cos_pi(), 1.4 * (random.uniform() - 0.5));
    vec![0.5 - cos - side * sin, 0.5 - sin + side * cos, random.uniform(), cos, sin, thread.real(0.0)]
}

fn main() -> Result<()> {
    let device = Backend::Auto.open()?;
    let grid = GridSpec::dense().levels(3).features(1).base_resolution(8).per_level_scale(2.0);
    let mut layout = Layout::new();
    let levels = layout.field("density", &FieldSpec::new(3, grid))?;
    let mut model = Model::new(&device, layout, Precision::F16, 1)?;
    let training = Training::new(&mut model, Adam::new(1e-2))?;

    let graph = Graph::training(&training);
    let rays = Rays::new(&device, &graph.map("beam", RAYS, beam)?)?.within([0.0; 3], [1.0; 3])?;
    let samples = rays.jittered_by(&graph.steps()?)?.stratified(SAMPLES, Spacing::Even)?;
    let densities = samples.map("absorb", &[], |sample, _| {
        let level = levels.at(&model, &sample.position);
        vec![level[0] + level[1] + level[2], phantom(sample.position)]
    })?;
    let terms =
        samples.map("integrate", &[&densities], |sample, it| vec![it[0] * sample.length, it[1] * sample.length])?;
    let errors = Array::map("compare", &[&samples.sum(&terms)?], |sum| vec![(sum[0] - sum[1]) * (sum[0] - sum[1])])?;
    graph.minimize(&errors)?;
    let program = graph.compile()?;

    for step in 0..=STEPS {
        program.run()?;
        if step % 50 == 0 {
            let (pairs, count) = (densities.to_vec()?, samples.counts()?.wait()?.samples);
            let mean = pairs.chunks(2).take(count).map(|pair| (pair[0] - pair[1]).abs()).sum::<f32>() / count as f32;
            println!("step {step}: the density, which is from 0 to 2, is off by {mean:.3} on average");
        }
    }
    Ok(())
}
