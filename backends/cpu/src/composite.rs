//! Blends samples along rays, and the gradient of that. Each task owns a run of rays.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{cast_slice, cast_slice_mut};
use hashfield_core::op::{Composite, CompositeBackward, MAX_THICKNESS};

use crate::{memory, pool};

/// The fewest rays in a task.
const GRAIN: usize = 128;

/// The light that gets through the samples so far.
#[derive(Clone, Copy)]
pub struct Light {
    transmittance: f64,
}

impl Light {
    pub const FULL: Self = Self { transmittance: 1.0 };

    /// Whether the next sample is kept.
    pub fn reaches(self, cutoff: f32) -> bool {
        self.transmittance >= cutoff.into()
    }

    /// Passes through a sample, and returns its weight.
    fn pass(&mut self, thickness: f32) -> f32 {
        // NaN counts as zero.
        let thickness = f64::from(if thickness > 0.0 { thickness.min(MAX_THICKNESS) } else { 0.0 });
        let passing = (-thickness).exp();
        // `exp_m1` is slow, and in f64 only the thinnest samples need its care.
        let opacity = if thickness < 1e-8 { thickness } else { 1.0 - passing };
        let weight = self.transmittance * opacity;
        self.transmittance *= passing;
        weight as f32
    }

    /// Passes through a sample, and adds it to `blend`.
    pub fn blend(&mut self, thickness: f32, channels: impl Iterator<Item = f32>, blend: &mut [f32]) {
        let weight = self.pass(thickness);
        blend[0] += weight;
        blend[1..].iter_mut().zip(channels).for_each(|(sum, channel)| *sum += weight * channel);
    }
}

/// The rows of `values` that are in a span.
fn samples(values: &[f32], width: usize, [start, count]: [u32; 2]) -> impl Iterator<Item = &[f32]> + Clone {
    let rest = values.get((start as usize).saturating_mul(width)..).unwrap_or_default();
    rest.chunks_exact(width).take(count as usize)
}

pub fn forward(op: &Composite) {
    let (rays, width) = (memory::live(&op.samples.count), op.samples.channels as usize + 1);
    let (spans, values) = (memory::read(&op.samples.spans), memory::read(&op.samples.values));
    let (mut blends, mut kept) = (memory::write(&op.blends), memory::write(&op.kept));
    let (spans, values, mut met_nan) = (&spans.as_chunks().0[..rays], cast_slice(&values), memory::write(&op.met_nan));
    let met_nan = &memory::share(&mut met_nan)[0];
    let share = pool::share(rays, GRAIN);
    let outputs = cast_slice_mut(&mut blends).chunks_mut(share * width).zip(kept.chunks_mut(share));
    pool::each(spans.chunks(share).zip(outputs), |(spans, (blends, kept))| {
        for ((&span, blend), kept) in spans.iter().zip(blends.chunks_mut(width)).zip(kept) {
            let mut light = Light::FULL;
            blend.fill(0.0);
            *kept = 0;
            for sample in samples(values, width, span) {
                if !light.reaches(op.cutoff) {
                    break;
                }
                if sample.iter().any(|value| value.is_nan()) {
                    met_nan.store(1, Relaxed);
                }
                light.blend(sample[0], sample[1..].iter().copied(), blend);
                *kept += 1;
            }
        }
    });
}

pub fn backward(op: &CompositeBackward) {
    let (rays, width) = (memory::live(&op.samples.count), op.samples.channels as usize + 1);
    let inputs = [&op.samples.spans, &op.kept, &op.samples.values, &op.blends, &op.d_blends];
    let inputs = inputs.map(memory::read);
    let [spans, kept, values, blends, d_blends] = inputs.each_ref().map(|words| &**words);
    let (spans, stride) = (spans.as_chunks::<2>().0, op.stride() as usize);
    let [values, blends, d_blends] = [values, blends, d_blends].map(cast_slice::<u32, f32>);
    let mut d_values = memory::write(&op.d_values);
    if let Some(end) = &op.end {
        let end = (memory::read(end)[0] as usize).saturating_mul(stride);
        let rows = d_values.get_mut(end..).unwrap_or_default();
        rows.chunks_exact_mut(stride).for_each(|row| row.fill(0));
    }
    // Nothing keeps the spans from overlapping.
    let d_values = memory::share(&mut d_values);
    let dot = |a: &[f32], b: &[f32]| -> f64 { a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum() };
    let differentiate = |ray: usize| {
        let g = &d_blends[ray * width..][..width];
        let destination = if op.compacts() { kept.as_chunks().0[ray] } else { [spans[ray][0], kept[ray]] };
        let [start, kept] = destination.map(|word| word as usize);
        let outputs = d_values.get(start.saturating_mul(stride)..).unwrap_or_default();
        let rows = samples(values, width, spans[ray]).zip(outputs.chunks_exact(stride));
        let mut behind = dot(g, &blends[ray * width..]);
        let mut light = Light::FULL;
        for (index, (sample, output)) in rows.clone().take(kept).enumerate() {
            let weight = light.pass(sample[0]);
            let s = f64::from(g[0]) + dot(&g[1..], &sample[1..]);
            behind -= f64::from(weight) * s;
            let d_thickness = (light.transmittance * s - behind) as f32;
            output[0].store(d_thickness.to_bits(), Relaxed);
            (1..width).for_each(|c| output[c].store((weight * g[c]).to_bits(), Relaxed));
            output[width..].iter().for_each(|pick| pick.store(spans[ray][0] + index as u32, Relaxed));
        }
        if !op.compacts() {
            rows.skip(kept).flat_map(|(_, output)| output).for_each(|word| word.store(0, Relaxed));
        }
    };
    let share = pool::share(rays, GRAIN);
    pool::each((0..rays).step_by(share), |first| {
        (first..rays.min(first + share)).for_each(differentiate);
    });
}
