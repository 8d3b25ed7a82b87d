//! Allocates samples to rays. At a nanosecond a ray, one thread does it.

use hashfield_core::op::{Scan, totals};

use crate::memory;

pub fn run(op: &Scan) {
    let rays = memory::live(&op.count);
    let (counts, mut spans) = (memory::read(&op.counts), memory::write(&op.spans));
    let spans = &mut spans.as_chunks_mut().0[..rays];
    spans.iter_mut().zip(&*counts).for_each(|(span, &count)| *span = [0, count]);
    allocate(spans, op.room, &mut memory::write(&op.totals));
}

/// Gives a start to each span, which holds its count, or empties it if it does not fit.
pub fn allocate(spans: &mut [[u32; 2]], room: u32, sums: &mut [u32]) {
    let (mut samples, mut rays, mut wanted) = (0, 0, 0u32);
    for span in spans {
        wanted = wanted.saturating_add(span[1]);
        if wanted <= room {
            span[0] = samples;
            (samples, rays) = (wanted, rays + 1);
        } else {
            *span = [0, 0];
        }
    }
    sums[totals::SAMPLES as usize] = samples;
    sums[totals::RAYS as usize] = rays;
    sums[totals::WANTED as usize] = wanted;
}
