//! A renderer's loop, in which only the GPU knows how many rows there are.

use std::collections::VecDeque;

use hashfield::embed::wgpu::BufferUsages;
use hashfield::spec::{Adam, FieldSpec, Loss, Network, Optimizer};
use hashfield::{Array, Field, Trainer};

use super::host::Host;
use super::{near, small_grid};
use crate::support::{Outcome, Rng, Suite, Target, ensure, equal};

/// How far the host may run ahead, as a swapchain would limit it. So many frames are also the warm-up.
const IN_FLIGHT: usize = 3;

pub fn add(suite: &mut Suite) {
    suite.on_targets(&[Target::WgpuBaseline, Target::WgpuNative, Target::WgpuMatrix], "embed/frames", frames);
}

/// Zero, one, everything and more than there is room for; then evenly spread over the orders of magnitude.
fn counts(frames: usize, rows: usize) -> Vec<u32> {
    let mut rng = Rng::new(1);
    let spread = std::iter::repeat_with(|| (rows as f32).powf(rng.uniform(0.0, 1.0)) as u32 - 1);
    [1; IN_FLIGHT]
        .into_iter()
        .chain([0, 1, rows as u32, u32::MAX])
        .chain(spread)
        .take(frames - 1)
        .chain([999])
        .collect()
}

fn frames(target: Target) -> Outcome {
    let host = Host::new(target)?;
    let (shared, device) = (&host.shared, host.shared.device());
    let (frames, rows, batch) = if device.info().is_gpu { (10_000, 4_000_000, 1 << 14) } else { (100, 2000, 256) };
    let spec = FieldSpec::new(3, small_grid()).network(Network::new(16, 1), 1);
    let mut trainer = Trainer::new(Field::new(device, &spec)?, Loss::L2, Optimizer::from(Adam::new(0.02)).ema(0.5))?;

    // Each row is a position, its target, and its prediction.
    let mut values = Rng::new(2).uniforms(5 * rows, 0.0, 1.0);
    values.chunks_mut(5).for_each(|row| row[3] = row[0] + row[1] * row[2]);
    let schedule = host.buffer(&counts(frames, rows), BufferUsages::COPY_SRC);
    let counter = host.buffer(&[0u32], BufferUsages::COPY_DST);
    let all = shared.array(&host.buffer(&values, BufferUsages::COPY_SRC), 0, rows, 5)?;
    let live = all.counted(&shared.count(&counter, 0)?);

    let mut record = |frame: usize| -> Outcome<_> {
        let mut encoder = host.encoder();
        encoder.copy_buffer_to_buffer(&schedule, 4 * frame as u64, &counter, 0, 4);
        let status = shared.record(&mut encoder, || {
            trainer.set_learning_rate_factor(1.0 - frame as f32 / frames as f32)?;
            for first in [batch, 0] {
                let part = live.slice_rows(first..first + batch)?;
                trainer.step(&part.slice_columns(0..3)?, &part.slice_columns(3..4)?)?;
            }
            trainer.field().infer_into(&live.slice_columns(0..3)?, &mut live.slice_columns(4..5)?)?;
            trainer.read_status()
        })?;
        Ok((encoder.finish(), status))
    };
    let warm_up: Vec<_> = (0..IN_FLIGHT).map(&mut record).collect::<Outcome<_>>()?;
    let submit = |(commands, status)| (host.queue.submit([commands]), status);
    let mut in_flight: VecDeque<_> = warm_up.into_iter().map(submit).collect();
    let (before, mut losses) = ((device.counters(), shared.activity()), Vec::new());
    for frame in IN_FLIGHT..frames + IN_FLIGHT {
        let (submission, mut status) = in_flight.pop_front().ok_or("no frame is in flight")?;
        host.wait_for(submission)?;
        let status = status.try_take()?.ok_or("a finished frame's status has not arrived")?;
        equal("the steps", &[status.steps], &[2 * (frame + 1 - IN_FLIGHT) as u64])?;
        losses.push(status.loss);
        if frame < frames {
            in_flight.push_back(submit(record(frame)?));
        }
    }
    equal("the resources", &[(device.counters(), shared.activity())], &[before])?;

    // Predicting the mean would leave 0.13.
    ensure(losses[frames - 1] < 0.02, || format!("the last loss is {}", losses[frames - 1]))?;
    let last = all.slice_rows(0..999)?;
    let expected = trainer.field().infer(&Array::new(device, 3, &last.slice_columns(0..3)?.to_vec()?)?)?;
    near("the last frame's predictions", &last.slice_columns(4..5)?.to_vec()?, &expected.to_vec()?)
}
