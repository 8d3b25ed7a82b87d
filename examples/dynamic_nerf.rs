//! Learns a scene that moves: one field warps each moment onto the middle one, and another holds that (Pumarola et al. 2021).

use hashfield::graph::{Random, Thread};
use hashfield::model::{FieldModel, Layout, Training};
use hashfield::rays::{Cells, OccupancyGrid, Rays, Round, Steps, Survey, Triple, dot, unit};
use hashfield::spec::{Adam, Encoding, GridSpec, Network, Optimizer, Precision};
use hashfield::{Array, Backend, FieldSpec, Graph, Model, Real, Result};

/// A random pixel of a film of a ball that flies by: its ray, its time, and its alpha and colour.
fn pixel(thread: Thread<'_>) -> Vec<Real<'_>> {
    let mut random = Random::new(thread.step(), &[thread.index()]);
    let [eye, aim] = [(); 2].map(|()| [(); 3].map(|()| random.uniform() - 0.5));
    let (eye, time) = (unit(eye), random.uniform());
    let direction = unit([0, 1, 2].map(|axis| 0.6 * aim[axis] - eye[axis]));
    let from_center = [eye[0] - 0.2 * (time - 0.5), eye[1], eye[2]];
    let along = dot(from_center, direction);
    let square = along * along - dot(from_center, from_center) + 0.04;
    let (alpha, depth) = (square.gt(0.0).select(1.0, 0.0), -along - square.max(0.0).sqrt());
    let color =
        [0, 1, 2].map(|axis| alpha * (0.5 + 0.5 * (20.0 * (from_center[axis] + depth * direction[axis])).sin()));
    [&eye.map(|x| x + 0.5)[..], &direction, &[time, alpha], &color].concat()
}

struct Moving {
    model: Model,
    warp: FieldModel,
    scene: FieldModel,
}

impl Moving {
    /// The density and the colour.
    fn at<'t>(&self, [x, y, z]: Triple<'t>, time: Real<'t>) -> [Real<'t>; 4] {
        let shift = self.warp.at(&self.model, &[x, y, z, time]);
        let shift = [0, 1, 2].map(|axis| 0.2 * (time - 0.5) * shift[axis]);
        let raw = self.scene.at(&self.model, &[x + shift[0], y + shift[1], z + shift[2]]);
        [raw[0].min(12.0).exp(), raw[1], raw[2], raw[3]]
    }
}

fn main() -> Result<()> {
    let device = Backend::Auto.open()?;
    let (batch, length, steps) = if device.info().is_gpu { (1 << 14, 0.004, 2000) } else { (1 << 9, 0.02, 400) };
    let mut layout = Layout::new();
    let warp = layout.field("warp", &FieldSpec::new(4, Encoding::Frequency(2)).network(Network::new(64, 2), 3))?;
    let grid = Encoding::from(GridSpec::hash().levels(8).features(4)).reaching(1.0 / f64::from(length));
    let scene = layout.field("scene", &FieldSpec::new(3, grid).network(Network::new(64, 2), 4))?;
    let mut model = Model::new(&device, layout, Precision::F16, 1)?;
    let training =
        Training::new(&mut model, Optimizer::from(Adam::new(1e-2).beta2(0.99).epsilon(1e-15)).group("warp", 0.2))?;
    let field = Moving { model, warp, scene };

    let (occupancy, graph) = (OccupancyGrid::full(&device, Cells::new(32, 1)?)?, Graph::training(&training));
    let pixels = graph.map("pixel", batch, pixel)?;
    let rays = Rays::new(&device, &pixels.slice_columns(0..6)?)?.within([0.0; 3], [1.0; 3])?;
    let samples =
        rays.jittered_by(&graph.steps()?)?.march(&occupancy, Steps::new(length), batch * (1.8 / length) as usize)?;
    let blend = samples.shade("shade", 1e-3, |sample| {
        let [density, red, green, blue] = field.at(sample.position, pixels.row(sample.ray()).real(6));
        vec![density * sample.length, red, green, blue]
    })?;
    let truth = pixels.slice_columns(7..11)?;
    let errors = Array::map("loss", &[blend.sums(), &truth], |row| {
        (0..4).map(|c| (row[c] - row[4 + c]) * (row[c] - row[4 + c]) / 4.0).collect()
    })?;
    graph.minimize(&errors)?;
    let step = graph.compile()?;

    // A cell is occupied if it is so at any time.
    let (survey, graph) = (Survey::new(&occupancy)?, Graph::new(&device));
    survey.record(&graph, |point| field.at(point, Random::new(point[0].to_bits(), &[]).uniform())[0])?;
    let update = graph.compile()?;

    for round in 0..steps / 16 {
        let start = std::time::Instant::now();
        survey.set_round(Round::new(round, 2.0))?;
        update.run()?;
        (0..16).try_for_each(|_| step.run())?;
        let (psnr, count) = (-10.0 * training.status()?.wait()?.loss.log10(), samples.counts()?.wait()?.samples);
        let (time, visible) = (start.elapsed() / 16, blend.visible_counts()?.to_vec()?.iter().sum::<f32>());
        println!(
            "step {}: {psnr:.1} dB in {time:.2?} a step, on {count} samples, {visible} of them visible",
            16 * (round + 1)
        );
    }
    Ok(())
}
