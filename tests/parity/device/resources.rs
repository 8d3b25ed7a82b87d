//! Nothing grows with the length of a run. Each trial opens a device of its own, so that others do not move its counters.

use hashfield_core::Device;
use hashfield_core::kernel::Tape;
use hashfield_core::op::{
    Call, Composite, CompositeBackward, Count, March, Occupancy, Op, Render, Samples, Sampling, Scan, StepSchedule,
};

use super::adder;
use crate::fields::{HASH, Model};
use crate::reference::network::Activation;
use crate::support::{Outcome, Suite, Target, ensure, equal};

/// More kernels than any backend should keep.
const MANY_KERNELS: u32 = 1100;

pub fn add(suite: &mut Suite) {
    suite.on_targets(&Target::ALL, "resources/run-time-values", |target| run_time_values(&target.open()?));
    // The wgpu tiers share their cache's code.
    let backends = [Target::Cpu, Target::WgpuBaseline, Target::Cuda];
    suite.on_targets(&backends, "resources/large-number-of-kernels", |target| many_kernels(&target.open()?));
    suite.on_targets(&[Target::Cpu, Target::Cuda], "resources/threads", |target| threads(&target.open()?));
}

/// Every op, on new buffers, with every count, offset and setting depending on `turn`. Sizes shrink as it grows.
fn every_op(device: &Device, turn: u32) -> Outcome<Vec<Op>> {
    let (rays, room, real) = (500 - 23 * turn, 4000 - 100 * turn, turn as f32);
    let view =
        |words: u32| device.zeros("operand", (8 * turn + words).into()).map(|whole| whole.slice(8 * turn, words));
    let model = Model::new(Some(HASH), 0).dense(4, Activation::Sigmoid);
    let tape = Tape::new();
    tape.set_results(&model.record(&tape, &[0, 1, 2].map(|axis| tape.argument(axis)))?);
    let field = Call::new(&tape.finish("field")?, &[("parameters", &view(model.network.parameters() as u32)?)])?;

    let count = Count::live(&view(20)?, turn, rays);
    let sampling = Sampling {
        count: count.clone(),
        rays: view(8 * rays)?,
        schedule: StepSchedule { step: 0.01 + 0.001 * real, cone: 0.01 + 0.001 * real, max_steps: 100 - turn },
        occupancy: Occupancy { bits: view(32)?, resolution: 8, cascades: 2 },
    };
    let (spans, kept, blends, cutoff) = (view(2 * rays)?, view(rays)?, view(4 * rays)?, 0.5 - 0.01 * real);
    let samples = Samples { count: count.clone(), spans: spans.clone(), values: view(4 * room)?, channels: 3 };
    let (kept_spans, d_blends, d_values) = (view(2 * rays)?, view(4 * rays)?, view(5 * room)?);
    Ok(vec![
        Op::Clear(view(rays)?),
        Op::Copy { from: view(rays)?, to: view(rays)? },
        Op::rows(&adder(1)?, Count::fixed(rays), &[("words", &kept)])?,
        Op::rows(&adder(1)?, count.clone(), &[("words", &kept)])?,
        Op::March(March { sampling: sampling.clone(), spans, samples: view(3 * room)?, totals: view(3)? }),
        Op::Composite(Composite {
            samples: samples.clone(),
            cutoff,
            blends: blends.clone(),
            kept: kept.clone(),
            met_nan: view(1)?,
        }),
        Op::Scan(Scan { count, counts: kept, room, spans: kept_spans.clone(), totals: view(3)? }),
        Op::CompositeBackward(CompositeBackward {
            samples,
            end: None,
            kept: kept_spans,
            blends: blends.clone(),
            d_blends,
            d_values,
        }),
        Op::Render(Render { sampling, field, cutoff, blends }),
    ])
}

fn run_time_values(device: &Device) -> Outcome {
    let counters_after = |turn| -> Outcome<_> {
        device.run(&every_op(device, turn)?)?;
        device.finish()?;
        Ok(device.counters())
    };
    let warm = counters_after(0)?;
    ensure(warm.buffers == 0, || format!("buffers outlive their views and programs: {warm:?}"))?;
    (1..20).try_for_each(|turn| equal(&format!("the counters after turn {turn}"), &[counters_after(turn)?], &[warm]))
}

/// Runs new kernels until the cache has evicted some, while the first is still in a program and work is in flight.
fn many_kernels(device: &Device) -> Outcome {
    let words = device.zeros("words", 70)?;
    let op = |amount| -> Outcome<_> { Ok(Op::rows(&adder(amount)?, Count::fixed(70), &[("words", &words)])?) };
    let first = device.prepare(&[op(1)?])?;
    let evicted = || device.counters().compilations - device.counters().cached_kernels;
    let mut sum = 0;
    for amount in (2..MANY_KERNELS).take_while(|_| evicted() < 20) {
        device.run(&[op(amount)?])?;
        sum += amount;
    }
    let counters = device.counters();
    ensure(evicted() >= 20, || format!("the cache evicted next to nothing: {counters:?}"))?;
    first.run()?;
    device.run(&[op(2)?])?;
    equal("the sums", &device.read(&words)?.wait()?, &[sum + 3; 70])?;
    equal("the cached kernels", &[device.counters().cached_kernels], &[counters.cached_kernels])
}

/// Threads that share a device allocate, compile and evict while the others' kernels run.
fn threads(device: &Device) -> Outcome {
    const THREADS: u32 = 4;
    const KERNELS_EACH: u32 = 30;
    let work = |thread: u32| {
        (1..=KERNELS_EACH).try_for_each(|turn| {
            let (amount, rows) = (thread * KERNELS_EACH + turn, 3 << (turn % 16));
            let words = device.zeros("words", rows.into())?;
            let program = device.prepare(&[Op::rows(&adder(amount)?, Count::fixed(rows), &[("words", &words)])?])?;
            (0..8).try_for_each(|_| program.run())?;
            drop(program);
            equal("the sums", &device.read(&words)?.wait()?, &vec![8 * amount; rows as usize])
        })
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
    })
}
