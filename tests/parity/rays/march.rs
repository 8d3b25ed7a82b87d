//! Marching: counts and ray indices exactly, distances within a tolerance.

use std::sync::LazyLock;

use hashfield_core::op::{March, Op, Sampling};

use super::scene::{Scene, any_ray, axis_ray, clutter};
use crate::harness::{Bench, Buffer, Cases, Rows, Word};
use crate::hostile::is_victim;
use crate::reference::march::{Cells, DISTANCE_TOLERANCE, Sample, Steps, march};
use crate::reference::scan::allocate;
use crate::support::{Outcome, ensure, equal};

const EVEN: Steps = Steps { step: 0.0173, cone: 0.0, most: 200 };
const CONE: Steps = Steps { step: 0.011, cone: 1.0 / 64.0, most: 400 };

static PLAIN: LazyLock<Scene> = LazyLock::new(|| Scene::new(EVEN, clutter(32, 1), 131, any_ray));
static CASCADED: LazyLock<Scene> = LazyLock::new(|| Scene::new(CONE, clutter(16, 4), 131, any_ray));

pub fn add(cases: &mut Cases) {
    cases.add("march/sizes", |bench| bench.each(&Rows::all(), |rows| check(bench, &PLAIN, rows, ample)));
    cases.add("march/cascades", |bench| bench.each(&Rows::up_to(257), |rows| check(bench, &CASCADED, rows, ample)));
    cases.add("march/large", |bench| {
        let sizes = [Rows::large(bench.device.info().is_gpu)];
        bench.each(&sizes, |rows| check(bench, &PLAIN, rows, |wanted| wanted.min(1 << 20)))
    });

    type Make = fn() -> Scene;
    let scenes: [(&str, Make); 14] = [
        ("lone-bricks", || Scene::new(Steps { step: 0.012, ..EVEN }, lone_bricks(), 521, any_ray)),
        ("lone-bricks-cone", || Scene::new(CONE, lone_bricks(), 521, any_ray)),
        ("inner-cascade-alone", || {
            let inner = |p: [f64; 3]| p.iter().all(|x| (0.0..1.0).contains(x));
            Scene::new(Steps { step: 0.04, ..EVEN }, Cells::new(8, 3, inner), 521, any_ray)
        }),
        ("axis-parallel", || Scene::new(EVEN, clutter(16, 1), 257, axis_ray)),
        ("axis-parallel-full", || Scene::new(EVEN, Cells::new(8, 1, |_| true), 131, axis_ray)),
        ("axis-parallel-cascades", || Scene::new(CONE, clutter(8, 3), 257, axis_ray)),
        ("one-brick", || Scene::new(EVEN, clutter(4, 2), 67, any_ray)),
        ("odd-resolution", || Scene::new(CONE, clutter(20, 2), 67, any_ray)),
        ("few-steps", || Scene::new(Steps { step: 0.05, most: 33, ..CONE }, Cells::new(4, 3, |_| true), 67, any_ray)),
        ("one-step", || Scene::new(Steps { step: 0.7, most: 1, ..EVEN }, Cells::new(4, 2, |_| true), 67, any_ray)),
        ("steps-over-bricks", || Scene::new(Steps { step: 0.3, ..EVEN }, clutter(32, 2), 131, any_ray)),
        ("most-steps", || Scene::new(Steps { step: 4e-4, most: 8192, ..EVEN }, clutter(8, 1), 13, any_ray)),
        ("widest-cone", || Scene::new(Steps { cone: 1.0, ..CONE }, Cells::new(4, 16, |[x, ..]| x < 9.0), 67, any_ray)),
        ("nerf-schedule", || {
            Scene::new(Steps { step: 3f32.sqrt() / 1024.0, cone: 1.0 / 256.0, most: 1024 }, clutter(64, 2), 37, any_ray)
        }),
    ];
    for (name, make) in scenes {
        let scene = LazyLock::new(make);
        cases.add(&format!("march/{name}"), move |bench| check(bench, &scene, Rows::fixed(scene.rays.len()), ample));
    }

    cases.add("march/room", |bench| {
        let rooms: [fn(usize) -> usize; 5] = [|all| all, |all| all - 1, |all| all / 2, |_| 1, |_| 0];
        (0..).zip(rooms).try_for_each(|(turn, room)| {
            bench.stage(format_args!("room {turn}"), || check(bench, &PLAIN, Rows::fixed(300), room))
        })
    });
    cases.add("march/full-empty-full", full_empty_full);
    cases.add("hostile/march", |bench| {
        bench.stage("even", || hostile(bench, &PLAIN))?;
        bench.stage("cone", || hostile(bench, &CASCADED))
    });
    cases.add("hostile/march-extreme-steps", extreme_steps);
}

/// Full bricks among empty ones. A ray that leaps from one empty brick to another must not miss the corner between.
fn lone_bricks() -> Cells {
    Cells::new(32, 2, |p| p.iter().all(|x| (8.0 * x).rem_euclid(2.0) < 1.0))
}

fn ample(wanted: usize) -> usize {
    wanted + 10
}

struct Outputs {
    spans: Buffer,
    samples: Buffer,
    totals: Buffer,
    room: usize,
}

impl Outputs {
    fn new(bench: &Bench, rays: usize, room: usize) -> Outcome<Self> {
        let (spans, totals) = (bench.output("spans", 2, rays)?, bench.output("totals", 3, 1)?);
        Ok(Self { spans, samples: bench.output("samples", 3, room)?, totals, room })
    }

    fn op(&self, sampling: Sampling) -> Op {
        let [spans, samples, totals] = [&self.spans, &self.samples, &self.totals].map(|buffer| buffer.view.clone());
        Op::March(March { sampling, spans, samples, totals })
    }

    /// `pool` holds each ray's samples, over and over.
    fn expect(&self, bench: &Bench, rays: usize, pool: &[Vec<Sample>]) -> Outcome {
        let counts: Vec<_> = pool.iter().map(|samples| samples.len() as u32).cycle().take(rays).collect();
        let allocation = allocate(&counts, self.room as u32);
        bench.expect_bits(&self.spans, allocation.spans.as_flattened())?;
        bench.expect_bits(&self.totals, &allocation.totals)?;
        let fitting = (0..allocation.totals[1]).zip(pool.iter().cycle());
        let words = fitting.flat_map(|(ray, samples)| {
            samples.iter().flat_map(move |sample| {
                let real = |value| Word::real(value, DISTANCE_TOLERANCE * sample.distance);
                [real(sample.distance), real(sample.length), Word::Bits(ray)]
            })
        });
        bench.expect(&self.samples, words)
    }

    /// Each ray's distances and lengths, provided that they are packed in order and name their ray.
    fn by_ray(&self, bench: &Bench) -> Outcome<Vec<Vec<[u32; 2]>>> {
        let (spans, samples) = (bench.read(&self.spans)?, bench.read(&self.samples)?);
        let counts: Vec<_> = spans.chunks(2).map(|span| span[1]).collect();
        let allocation = allocate(&counts, self.room as u32);
        equal("spans", &spans, allocation.spans.as_flattened())?;
        equal("totals", &bench.read(&self.totals)?, &allocation.totals)?;
        let mut samples = samples.chunks(3);
        let mut take = |ray: u32| match samples.next() {
            Some(&[distance, length, owner]) if owner == ray => Ok([distance, length]),
            other => Err(format!("ray {ray} has the sample {other:?}").into()),
        };
        (0..).zip(counts).map(|(ray, count)| (0..count).map(|_| take(ray)).collect()).collect()
    }
}

fn check(bench: &Bench, scene: &Scene, rows: Rows, room: impl Fn(usize) -> usize) -> Outcome {
    ensure(scene.samples.iter().any(|samples| !samples.is_empty()), || "no ray of the case hits anything".into())?;
    let wanted = scene.samples.iter().map(Vec::len).cycle().take(rows.live).sum();
    let outputs = Outputs::new(bench, rows.capacity, room(wanted))?;
    bench.run(&[outputs.op(scene.sampling(bench, rows, &rows.cycle(8, &scene.rays))?)])?;
    outputs.expect(bench, rows.live, &scene.samples)
}

/// One program, while its rays, cells and count come and go.
fn full_empty_full(bench: &Bench) -> Outcome {
    let (scene, rays) = (&*PLAIN, PLAIN.rays.len());
    let rows = Rows::counted(rays as u32, rays);
    let sampling = scene.sampling(bench, rows, &rows.cycle(8, &scene.rays))?;
    let outputs = Outputs::new(bench, rays, ample(scene.samples.iter().map(Vec::len).sum()))?;
    let program = bench.prepare(&[outputs.op(sampling.clone())])?;
    let away = [6.0, 6.0, 6.0, 0.6, 0.0, 0.8, 0.0, 50.0];
    let misses = [march(&away, scene.steps, &scene.cells).expect("it is far from every cell")];
    let live = sampling.count.live.as_ref().expect("the count is on the device");
    let changes = [
        ("looking away", &sampling.rays, rows.cycle(8, &away), rows.cycle(8, &scene.rays), rays),
        ("no cells", &sampling.occupancy.bits, vec![0; scene.bits.len()], scene.bits.clone(), rays),
        ("no rays", live, vec![0], vec![rays as u32], 0),
    ];
    let run = |stage: &str, rays, pool| {
        program.run()?;
        bench.stage(stage, || outputs.expect(bench, rays, pool))
    };
    run("at first", rays, &scene.samples)?;
    for (name, view, empty, full, rays_meanwhile) in changes {
        bench.device.write(view, &empty)?;
        run(name, rays_meanwhile, &misses)?;
        bench.device.write(view, &full)?;
        bench.write(&outputs.samples, &vec![0u32; 3 * outputs.room])?;
        run(&format!("after {name}"), rays, &scene.samples)?;
    }
    Ok(())
}

fn hostile(bench: &Bench, scene: &Scene) -> Outcome {
    let rows = Rows::fixed(433);
    let run = |rays: &[u32]| {
        let outputs = Outputs::new(bench, rows.live, rows.live * scene.steps.most as usize)?;
        bench.run(&[outputs.op(scene.sampling(bench, rows, rays)?)])?;
        outputs.by_ray(bench)
    };
    let rays = scene.spoilt(rows.live);
    let (clean, spoilt) = (run(&rows.cycle(8, &scene.rays))?, run(&rays)?);
    for (index, ray) in bytemuck::cast_slice::<u32, f32>(&rays).chunks(8).enumerate() {
        let count = spoilt[index].len();
        let most = if ray.iter().all(|word| word.is_finite()) { scene.steps.most as usize } else { 0 };
        ensure(count <= most, || format!("the ray {ray:?} has {count} samples"))?;
        ensure(is_victim(index) || spoilt[index] == clean[index], || {
            format!("ray {index} was not spoilt, but changed")
        })?;
    }
    Ok(())
}

/// Steps too short to change a distance, and so long that the second edge overflows.
fn extreme_steps(bench: &Bench) -> Outcome {
    let (scene, rows) = (&*CASCADED, Rows::fixed(217));
    for (step, cone) in [(f32::MIN_POSITIVE, 0.0), (1e-30, 1e-30), (1e-12, 1.0), (f32::MAX, 1e-41)] {
        bench.stage(format_args!("a step of {step:e} and a cone of {cone:e}"), || {
            let mut sampling = scene.sampling(bench, rows, &scene.spoilt(rows.live))?;
            (sampling.schedule.step, sampling.schedule.cone) = (step, cone);
            let outputs = Outputs::new(bench, rows.live, rows.live * scene.steps.most as usize)?;
            bench.run(&[outputs.op(sampling)])?;
            outputs.by_ray(bench).map(drop)
        })?;
    }
    Ok(())
}
