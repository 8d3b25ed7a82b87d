//! Carries sums and products along rays. Each task owns a run of rays.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{cast_slice, cast_slice_mut};
use hashfield_core::op::SegmentedScan;

use crate::{memory, pool};

/// The fewest rays in a task.
const GRAIN: usize = 256;

pub fn run(op: &SegmentedScan) {
    let rays = memory::live(&op.count);
    let [channels, stride, samples] = [op.channels, op.stride(), op.samples()].map(|count| count as usize);
    let (spans, values) = (memory::read(&op.spans), memory::read(&op.values));
    let (mut partials, mut totals) = (op.partials.as_ref().map(memory::write), memory::write(&op.totals));
    // Nothing keeps the spans from overlapping.
    let partials = partials.as_deref_mut().map(memory::share);
    let (spans, values) = (&spans.as_chunks::<2>().0[..rays], cast_slice::<u32, f32>(&values));
    let share = pool::share(rays, GRAIN);
    let totals = cast_slice_mut::<u32, f32>(&mut totals).chunks_mut(share * channels);
    pool::each(spans.chunks(share).zip(totals), |(spans, totals)| {
        for (span, totals) in spans.iter().zip(totals.chunks_mut(channels)) {
            let start = samples.min(span[0] as usize);
            let count = (samples - start).min(span[1] as usize);
            for (channel, total) in totals.iter_mut().enumerate() {
                *total = (0..count).fold(op.start, |y, i| {
                    let sample = start + if op.reversed { count - 1 - i } else { i };
                    let term = sample * stride + channel;
                    if let Some(partials) = partials {
                        partials[sample * channels + channel].store(y.to_bits(), Relaxed);
                    }
                    values[term] + if op.affine { values[term + channels] * y } else { y }
                });
            }
        }
    });
}
