//! Evaluating a field on a few samples of each ray at a time, so that rays which have turned opaque drop out.

use std::ops::Range;

use super::{Blend, Sample, Samples};
use crate::graph::Array;
use crate::kernel::Real;
use crate::op::{MAX_THICKNESS, SPAN_WORDS, totals};
use crate::{Result, View};

/// After how many of a ray's samples each wave ends, before one that takes the rest. On a GPU, a wave's launches cost as much
/// as 100,000 samples, and models take shorter steps.
const CPU_ENDS: &[u32] = &[4, 8, 16];
const GPU_ENDS: &[u32] = &[16, 32];

/// A ray goes on for this much thickness past the cutoff, because compositing rounds its sums differently.
const MARGIN: f32 = 0.01;

impl Samples {
    /// A [`map`](Self::map) and a [`composite`](Self::composite) of its results, which spares `field` most of the samples
    /// past the cutoff. The sums and the gradients are the same. Whatever else `field` does, such as a store, is done for
    /// the visible samples and for some others, which depend on the device.
    ///
    /// # Errors
    /// As those two.
    pub fn shade(
        &self,
        name: &'static str,
        cutoff: f32,
        field: impl for<'t> FnOnce(Sample<'t>) -> Vec<Real<'t>>,
    ) -> Result<Blend> {
        let (kernel, ends) = (self.kernel(), if self.rays.queue.device.info().is_gpu { GPU_ENDS } else { CPU_ENDS });
        let values =
            kernel.write_in_parts(name, self.sample_count(), &field(self.load(&kernel, None).0), |values, run| {
                let picks = self.rays.queue.rows("the samples of a wave", self.capacity, 1)?;
                let (mut passed, mut depths) = (0..0, None);
                for end in ends.iter().copied().chain([u32::MAX]) {
                    let wave = passed.end..end;
                    let (counts, deeper) = self.survivors(values, cutoff, depths, passed, wave.len() as u32)?;
                    run(&picks, self.list_wave(&picks, counts, wave.clone())?.sample_count())?;
                    (passed, depths) = (wave, Some(deeper));
                }
                Ok(())
            })?;
        self.composite(&values, cutoff)
    }

    /// For each ray: how many of its next `width` samples may be visible, and the thickness in front of those. That is
    /// its word of `depths` and the thickness of the samples that were just `passed`.
    fn survivors(
        &self,
        values: &Array,
        cutoff: f32,
        depths: Option<View>,
        passed: Range<u32>,
        width: u32,
    ) -> Result<(View, View)> {
        let kernel = self.kernel();
        let numbers = kernel.numbers(&[passed.start, passed.end, width, (MARGIN - cutoff.ln()).to_bits()])?;
        let ([first, next, width], opaque) = ([0, 1, 2].map(|word| numbers.int(word)), numbers.real(3));
        let (span, values) = (self.span(&kernel, None), values.detach());
        let before = depths.map_or(kernel.tape.real(0.0), |depths| kernel.row("before", &depths, 1, None).real(0));
        let depth = (0..passed.len() as u32).fold(before, |depth, index| {
            let thickness = values.row(span.start + first + index).real(0);
            depth + thickness.gt(0.0).select(thickness.min(MAX_THICKNESS), 0.0)
        });
        let depths = self.rays.queue.rows("the rays' thicknesses", self.rays.count.capacity, 1)?;
        kernel.row("depths", &depths, 1, None).set_real(0, depth);
        let count = depth.gt(opaque).select_int(0, (span.count.max(next) - next).min(width));
        Ok((kernel.write_ints("wave_count", self.ray_count(), &[count])?, depths))
    }

    /// Fills `picks` with the indices of so many samples of each ray as `counts` says, from the start of `wave` on.
    fn list_wave(&self, picks: &View, counts: View, wave: Range<u32>) -> Result<Self> {
        let queue = &self.rays.queue;
        let spans = queue.rows("the rays' spans", self.rays.count.capacity, SPAN_WORDS)?;
        let totals = queue.rows("the number of samples", 1, totals::WORDS)?;
        let listed = Self { spans, totals, ..self.clone() }.allocate(self.ray_count(), counts)?;

        // A thread takes all of a ray's few samples, or one of the last wave's many.
        let (kernel, is_last) = (self.kernel(), wave.end == u32::MAX);
        let ray = is_last.then(|| self.load(&kernel, None).1);
        let (first, span) =
            (self.span(&kernel, ray).start + kernel.numbers(&[wave.start])?.int(0), listed.span(&kernel, ray));
        let (ranks, count) = match is_last {
            true => (vec![kernel.tape.row_number() - first], self.sample_count()),
            false => ((0..wave.len() as u32).map(|rank| kernel.tape.int(rank)).collect(), self.ray_count()),
        };
        for rank in ranks {
            // A store past the end does nothing.
            let place = rank.lt(span.count).select_int(span.start + rank, u32::MAX);
            kernel.row("picks", picks, 1, Some(place)).set_int(0, first + rank);
        }
        kernel.run("wave_list", count).map(|()| listed)
    }
}
