//! Weights and accumulation in one pass, which stops where a ray turns opaque.

use std::sync::{Arc, OnceLock};

use super::Samples;
use super::faults::Fault;
use crate::graph::{Array, Element, Pass, Snapshot};
use crate::op::{self, Composite, CompositeBackward, Op, SPAN_WORDS, totals};
use crate::{Result, View, invalid};

/// What [`Samples::composite`] gives. It keeps the values as they were, so they can be refilled before
/// [`backward`](Self::backward).
#[derive(Clone, Debug)]
pub struct Blend {
    samples: Samples,
    values: Snapshot,
    sums: Array,
    /// The sums as they were computed, since a view of them can be written.
    saved_sums: Snapshot,
    /// How many samples of each ray are visible.
    kept: View,
    /// Where a graph's backward pass is to list them.
    reserved: Arc<OnceLock<Samples>>,
}

impl Samples {
    /// Blends each ray's samples front to back, until its transmittance is below `cutoff`.
    ///
    /// A row of `values` is a sample's optical thickness, which is its density times its length, and then up to 64
    /// channels. A thickness that is negative or NaN counts as zero, and [`Rays::check`](super::Rays::check) reports NaN.
    ///
    /// In a graph, the map that gave `values` is differentiated only on the samples before the cutoff, and only on rays
    /// whose sums have a gradient that is not zero.
    ///
    /// # Errors
    /// If `values` has another shape, or `cutoff` is not from 0 to 1.
    pub fn composite(&self, values: &Array, cutoff: f32) -> Result<Blend> {
        self.expect("values", values, None)?;
        let (queue, rays) = (&self.rays.queue, self.ray_count());
        let (values, sums) = (values.dense(queue)?, self.rays.results(&rays, values.columns())?);
        let blend = Blend {
            samples: self.clone(),
            values: Snapshot::within(queue, &values)?,
            saved_sums: Snapshot::within(queue, &sums)?,
            sums,
            kept: queue.rows("the rays' visible counts", rays.capacity, 1)?,
            reserved: Arc::default(),
        };
        queue.push(Op::Composite(Composite {
            samples: blend.input(),
            cutoff,
            blends: blend.sums.view().clone(),
            kept: blend.kept.clone(),
            met_nan: self.rays.word_of(Fault::Blended),
        }))?;
        let saved = blend.clone();
        queue.adjoint(&[&values], &[&blend.sums], move |pass| saved.adjoint(pass));
        Ok(blend)
    }
}

impl Blend {
    /// For each ray, its opacity `Σ wᵢ` and then `Σ wᵢ · channelᵢ`. A background shows through by one less the opacity.
    pub fn sums(&self) -> &Array {
        &self.sums
    }

    /// The gradient of the values, from that of the [`sums`](Self::sums). It is zero past the cutoff.
    ///
    /// # Errors
    /// If `d_sums` has another shape than the sums.
    pub fn backward(&self, d_sums: &Array) -> Result<Array> {
        let (rays, columns) = (&self.samples.rays, self.sums.columns());
        rays.expect("gradients of the sums", d_sums, Some(columns))?;
        let count = self.samples.sample_count();
        let d_values = rays.queue.overwritten(&count, columns)?;
        self.differentiate(&self.kept, count.live, d_sums, &d_values).map(|()| d_values)
    }

    /// As [`backward`](Self::backward), for only the samples before the cutoff, so that a field's backward pass can skip
    /// the rest. Gives those samples, with `room` for so many, and their gradients, followed by a column to ignore.
    /// [`Rays::check`](super::Rays::check) reports rays that found no room.
    ///
    /// # Errors
    /// As `backward`, or if `room` is 0.
    pub fn backward_visible(&self, d_sums: &Array, room: usize) -> Result<(Samples, Array)> {
        self.samples.rays.expect("gradients of the sums", d_sums, Some(self.sums.columns()))?;
        self.compact(self.unfilled(room)?, self.kept.clone(), d_sums)
    }

    /// Gives a graph's backward pass `room` for fewer samples than there are, which saves memory. Rays that find none get
    /// no gradient. The result is the samples that get one, which that pass lists.
    ///
    /// # Errors
    /// If `room` is 0, or has been set before.
    pub fn reserve_backward(&self, room: usize) -> Result<Samples> {
        let visible = self.unfilled(room)?;
        self.reserved.set(visible.clone()).map_or(invalid("the backward pass has its room already"), |()| Ok(visible))
    }

    /// One integer for each ray: how many of its samples are before the cutoff.
    pub fn visible_counts(&self) -> Result<Array> {
        let rays = &self.samples.rays;
        let counts = Array::from_view(&rays.queue.device, &self.kept, 0, Element::U32, [rays.len(), 1])?;
        Ok(counts.with_count(&rays.queue, &self.sums.count(&rays.queue)?))
    }

    fn adjoint(&self, pass: &mut Pass) -> Result<()> {
        let (kernel, rays) = (self.samples.kernel(), self.samples.ray_count());
        let gradients = pass.take_into(&kernel, &self.sums, &rays)?;
        let row: Vec<_> = gradients.iter().map(|gradient| gradient.unwrap_or(kernel.tape.real(0.0))).collect();
        let is_zero = (row.iter().fold(kernel.tape.int(0), |bits, gradient| bits | gradient.to_bits()) << 1).equals(0);
        let kept = self.samples.rays.queue.rows("the rays' visible counts", rays.capacity, 1)?;
        let count = is_zero.select_int(0, kernel.row("kept", &self.kept, 1, None).int(0));
        kernel.row("wanted", &kept, 1, None).set_int(0, count);
        let d_sums = kernel.write("composite_gradients", rays, &row)?;

        let visible = self.reserved.get().cloned().map_or_else(|| self.unfilled(self.samples.capacity()), Ok)?;
        let (visible, d_values) = self.compact(visible, kept, &d_sums)?;
        let columns = (0..row.len() as u32).filter(|&column| column == 0 || gradients[column as usize].is_some());
        pass.add_columns(&self.values.array(), &d_values, columns, visible.sample_count(), Some(row.len() as u32));
        Ok(())
    }

    /// Room for visible samples and their gradients.
    fn unfilled(&self, room: usize) -> Result<Samples> {
        let rays = &self.samples.rays;
        let visible = Samples {
            spans: rays.queue.rows("the rays' visible spans", rays.count.capacity, SPAN_WORDS)?,
            totals: rays.queue.rows("the number of visible samples", 1, totals::WORDS)?,
            capacity: rays.capacity_for(room)?,
            ..self.samples.listed()?
        };
        Ok(Samples { picks: Some(rays.results(&visible.sample_count(), self.sums.columns() + 1)?), ..visible })
    }

    /// Lists so many samples of each ray as are `kept`, with their gradients.
    fn compact(&self, visible: Samples, kept: View, d_sums: &Array) -> Result<(Samples, Array)> {
        let mut visible = visible.allocate(self.samples.ray_count(), kept)?;
        if visible.capacity < self.samples.capacity {
            visible = visible.reporting(Fault::VisibleRoom)?;
        }
        let d_values = visible.picks.clone().expect("visible samples are picked");
        self.differentiate(&visible.spans, None, d_sums, &d_values).map(|()| (visible, d_values))
    }

    fn differentiate(&self, kept: &View, end: Option<View>, d_sums: &Array, d_values: &Array) -> Result<()> {
        let queue = &self.samples.rays.queue;
        queue.push(Op::CompositeBackward(CompositeBackward {
            samples: self.input(),
            end,
            kept: kept.clone(),
            blends: self.saved_sums.array().view().clone(),
            d_blends: d_sums.dense(queue)?.view().clone(),
            d_values: d_values.view().clone(),
        }))
    }

    fn input(&self) -> op::Samples {
        let (count, spans) = (self.samples.ray_count(), self.samples.spans.clone());
        let values = self.values.array();
        op::Samples { count, spans, values: values.view().clone(), channels: values.columns() as u32 - 1 }
    }
}

impl Samples {
    /// The same samples with a row of intervals each, so that others can be picked from them.
    fn listed(&self) -> Result<Self> {
        if self.picks.is_none() {
            return Ok(self.clone());
        }
        let kernel = self.kernel();
        let (sample, ray) = self.load(&kernel, None);
        let words = [sample.distance.to_bits(), sample.length.to_bits(), ray];
        Ok(Self {
            intervals: kernel.write_ints("sample_list", self.sample_count(), &words)?,
            picks: None,
            ..self.clone()
        })
    }
}
