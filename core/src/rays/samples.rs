//! The one form that all samplers give: intervals, packed ray after ray.

use std::fmt;
use std::ops::Range;

use crate::graph::{Array, Element, KernelBuilder};
use crate::kernel::{Flag, Int, Real};
use crate::op::{Count, Op, SAMPLE_WORDS, SPAN_WORDS, Scan, totals};
use crate::{Error, Readback, Result, View};

use super::{Rays, Sample};

/// The most samples on one ray.
pub(super) const LONGEST: u32 = 8192;

/// Intervals on a batch of rays: ray after ray, and near to far. A clone costs nothing.
///
/// Only the device knows how many there are. An array *of the samples* has [`capacity`](Self::capacity) rows, of which
/// those past the count are ignored in inputs and zero in results. An array *of the rays* has a row for each ray.
#[derive(Clone)]
pub struct Samples {
    pub(super) rays: Rays,
    pub(super) spans: View,
    pub(super) totals: View,
    pub(super) intervals: View,
    /// If present, the last column of each row says which of the `intervals` the sample is.
    pub(super) picks: Option<Array>,
    pub(super) capacity: u32,
    /// No ray has more samples.
    pub(super) longest: u32,
    /// How many samplers came before, so that each has its own random numbers.
    pub(super) generation: u32,
}

/// How many samples a sampler found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Those that are listed.
    pub samples: usize,
    /// Those that there would be with room for all.
    pub wanted: usize,
    /// The rays, at the end of the batch, that were left without samples because the room ran out.
    pub dropped_rays: usize,
}

/// [`Samples`] on the host.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Listing {
    /// For each ray, which samples are its own.
    pub spans: Vec<Range<usize>>,
    /// For each sample, the distances at which it starts and ends.
    pub intervals: Vec<[f32; 2]>,
    /// For each sample, the index of its ray.
    pub rays: Vec<usize>,
}

/// A ray's samples, in a kernel.
#[derive(Clone, Copy)]
pub(super) struct Span<'t> {
    pub start: Int<'t>,
    pub count: Int<'t>,
    longest: u32,
}

impl<'t> Span<'t> {
    /// How many samples pass `test`, which takes their indices and holds for none after one that fails. It takes a fixed
    /// number of steps, and stays within the span whatever `test` says.
    pub fn leading(self, test: impl Fn(Int<'t>) -> Flag<'t>) -> Int<'t> {
        self.count.partition_point(self.longest.max(1).ilog2() + 1, |index| test(self.start + index))
    }
}

impl Rays {
    /// Samples that the host has chosen: for each ray, the distances at which its intervals start and end.
    ///
    /// # Errors
    /// Unless there is a list for each ray, of at most 8192 finite intervals that follow one another.
    pub fn with_intervals(&self, lists: &[impl AsRef<[[f32; 2]]>]) -> Result<Samples> {
        if lists.len() != self.len() {
            return Err(Error::invalid(format!(
                "{} lists of intervals were given for {} rays",
                lists.len(),
                self.len()
            )));
        }
        let (mut counts, mut rows) = (Vec::new(), Vec::new());
        for (ray, list) in (0..).zip(lists.iter().map(AsRef::as_ref)) {
            let edges = list.as_flattened();
            if list.len() > LONGEST as usize || !edges.is_sorted() || !edges.iter().all(|x| (2.0 * x).is_finite()) {
                return Err(Error::invalid(format!(
                    "the intervals of ray {ray} must be finite, follow one another and number at most {LONGEST}"
                )));
            }
            counts.push(list.len() as u32);
            rows.extend(
                list.iter().map(|[start, end]| [((start + end) / 2.0).to_bits(), (end - start).to_bits(), ray]),
            );
        }
        let (device, longest) = (&self.queue.device, counts.iter().copied().max().unwrap_or(0));
        let samples = self.unfilled(rows.len().max(1), longest)?;
        device.write(&samples.intervals, &rows)?;
        samples.allocate(self.count.clone(), device.upload("the rays' counts", &counts)?)
    }

    /// Buffers with `room` for samples.
    pub(super) fn unfilled(&self, room: usize, longest: u32) -> Result<Samples> {
        let capacity = self.capacity_for(room)?;
        Ok(Samples {
            rays: self.clone(),
            spans: self.queue.rows("the rays' spans", self.count.capacity, SPAN_WORDS)?,
            totals: self.queue.rows("the number of samples", 1, totals::WORDS)?,
            intervals: self.queue.rows("the list of samples", capacity, SAMPLE_WORDS)?,
            picks: None,
            capacity,
            longest,
            generation: 0,
        })
    }

    pub(super) fn capacity_for(&self, room: usize) -> Result<u32> {
        match room {
            _ if self.is_empty() => Ok(0),
            1..0x8000_0000 => Ok(room as u32),
            _ => Err(Error::invalid(format!("the room is {room} samples, but must be from 1 to 2^31 − 1"))),
        }
    }
}

impl Samples {
    /// The rays that they lie on.
    pub fn rays(&self) -> &Rays {
        &self.rays
    }

    /// The rows of an array of the samples.
    pub fn capacity(&self) -> usize {
        self.capacity as usize
    }

    /// Queues a read of how many there are.
    pub fn counts(&self) -> Result<Readback<Counts>> {
        let rays = self.rays.len();
        self.rays.queue.device.read_with(&self.totals, move |words| {
            let [samples, wanted, fitted] =
                [totals::SAMPLES, totals::WANTED, totals::RAYS].map(|word| words[word as usize] as usize);
            Ok(Counts { samples, wanted, dropped_rays: rays.saturating_sub(fitted) })
        })
    }

    /// Downloads them. Waits for the device.
    pub fn list(&self) -> Result<Listing> {
        let (kernel, device) = (self.kernel(), &self.rays.queue.device);
        let (sample, ray) = self.load(&kernel, None);
        let [start, end] = sample.ends().map(Real::to_bits);
        let rows = kernel.write_ints("samples_read", self.sample_count(), &[start, end, ray])?;
        let rows = device.read::<u32>(&rows.slice(0, 3 * self.counts()?.wait()?.samples as u32))?.wait()?;
        let spans = device.read::<u32>(&self.spans)?.wait()?;
        Ok(Listing {
            spans: spans.chunks(2).map(|span| span[0] as usize..(span[0] + span[1]) as usize).collect(),
            intervals: rows.chunks(3).map(|row| [row[0], row[1]].map(f32::from_bits)).collect(),
            rays: rows.chunks(3).map(|row| row[2] as usize).collect(),
        })
    }

    /// Samples × 3: their middles, for a field to be evaluated at.
    pub fn positions(&self) -> Result<Array> {
        self.map("sample_positions", &[], |sample, _| sample.position.into())
    }

    /// Computes a row for each sample, from the sample and from its rows of `inputs`, side by side. `name` is what
    /// errors and profiles call the kernel.
    ///
    /// # Errors
    /// If an input has other rows, the result is empty, or `name` is no identifier.
    pub fn map(
        &self,
        name: &'static str,
        inputs: &[&Array],
        function: impl for<'t> FnOnce(Sample<'t>, &[Real<'t>]) -> Vec<Real<'t>>,
    ) -> Result<Array> {
        inputs.iter().try_for_each(|input| self.expect("inputs", input, None))?;
        let kernel = self.kernel();
        kernel.write(name, self.sample_count(), &function(self.load(&kernel, None).0, &kernel.read(inputs)))
    }

    /// The gradient of a [`map`](Self::map)'s inputs, side by side, from that of its results.
    ///
    /// # Errors
    /// As `map`, or if `d_results` has another shape than the results.
    pub fn map_backward(
        &self,
        name: &'static str,
        inputs: &[&Array],
        d_results: &Array,
        function: impl for<'t> FnOnce(Sample<'t>, &[Real<'t>]) -> Vec<Real<'t>>,
    ) -> Result<Array> {
        inputs.iter().try_for_each(|input| self.expect("inputs", input, None))?;
        let kernel = self.kernel();
        // Each is a value of its own, even where one array is given twice.
        let own = |input| Real::with_slope(input, input, |input, _| input.constant(1.0));
        let inputs: Vec<_> = kernel.read(inputs).into_iter().map(own).collect();
        let results = function(self.load(&kernel, None).0, &inputs);
        self.expect("gradients of the results", d_results, Some(results.len()))?;
        let seeds: Vec<_> = results.into_iter().zip(kernel.read(&[d_results])).collect();
        kernel.write(name, self.sample_count(), &kernel.tape.gradient(&seeds, &inputs))
    }

    /// Those samples whose row of `keep`, which has one column, is positive.
    ///
    /// # Errors
    /// If `keep` has another shape.
    pub fn retain(&self, keep: &Array) -> Result<Self> {
        self.expect("marks", keep, Some(1))?;
        let marks = self.map("retain_mark", &[keep], |_, keep| {
            // The bits of NaN and of negative numbers are above those of infinity.
            vec![(keep[0].to_bits() - 1).lt(f32::INFINITY.to_bits()).select(1.0, 0.0)]
        })?;
        let (ranks, counts) = self.running_sums(&marks)?;
        let kept = Self { generation: self.generation, ..self.rays.unfilled(self.capacity(), self.longest)? };
        let kept = kept.allocate_reals(self.ray_count(), &counts)?;

        let kernel = self.kernel();
        let ((sample, ray), row) = (self.load(&kernel, None), kernel.read(&[&marks, &ranks]));
        kernel.tape.guard(row[0].gt(0.0));
        kept.store(
            &kernel,
            kept.span(&kernel, Some(ray)).start + row[1].to_int(),
            ray,
            [sample.distance, sample.length],
        );
        kernel.run("retain", self.sample_count()).map(|()| kept)
    }

    /// Their [`counts`](Self::counts) for kernels: one row with the integers `samples`, the rays that were not dropped, and
    /// `wanted`.
    pub fn totals(&self) -> Result<Array> {
        Array::from_view(&self.rays.queue.device, &self.totals, 0, Element::U32, [1, totals::WORDS as usize])
    }

    /// The rays that were not dropped.
    pub(super) fn ray_count(&self) -> Count {
        Count { live: Some(self.totals.slice(totals::RAYS, 1)), ..self.rays.count.clone() }
    }

    /// The live rows of an array of the samples.
    pub(super) fn sample_count(&self) -> Count {
        Count::live(&self.totals, totals::SAMPLES, self.capacity)
    }

    pub(super) fn kernel(&self) -> KernelBuilder<'_> {
        self.rays.queue.kernel()
    }

    pub(super) fn expect(&self, what: &str, array: &Array, columns: Option<usize>) -> Result<()> {
        self.rays.queue.admit(array)?;
        array.expect(what, self.capacity(), columns.unwrap_or(array.columns()))
    }

    /// Gives each of the rays in `count` as many samples as its word of `counts` says, while there is room.
    pub(super) fn allocate(self, count: Count, counts: View) -> Result<Self> {
        let (spans, totals) = (self.spans.clone(), self.totals.clone());
        self.rays.queue.push(Op::Scan(Scan { count, counts, room: self.capacity, spans, totals })).map(|()| self)
    }

    /// The same, for counts that are sums of reals.
    pub(super) fn allocate_reals(self, count: Count, counts: &Array) -> Result<Self> {
        let kernel = self.kernel();
        let counts = kernel.write_ints("sample_counts", count.clone(), &[kernel.read(&[counts])[0].to_int()])?;
        self.clone().allocate(count, counts)
    }

    /// Sample `index`, or else that of the row being computed, and the index of its ray.
    pub(super) fn load<'t>(&self, kernel: &'t KernelBuilder, index: Option<Int<'t>>) -> (Sample<'t>, Int<'t>) {
        kernel.tape.expect_coherent_rows();
        let picked = self.picks.as_ref().map(|picks| {
            let columns = picks.columns() as u32;
            kernel.row("d_values", picks.view(), columns, index).int(columns - 1)
        });
        let row = kernel.row("samples", &self.intervals, SAMPLE_WORDS, picked.or(index));
        let (ray, distance) = (self.rays.load(kernel, Some(row.int(2))), row.real(0));
        let sample = Sample::new(ray.at(distance), ray.direction, distance, row.real(1));
        (Sample { ray: Some(row.int(2)), ..sample }, row.int(2))
    }

    /// Writes sample `index`, from its distance and length.
    pub(super) fn store<'t>(&self, kernel: &'t KernelBuilder, index: Int<'t>, ray: Int<'t>, interval: [Real<'t>; 2]) {
        let row = kernel.row("samples", &self.intervals, SAMPLE_WORDS, Some(index));
        row.set_reals(0, &interval);
        row.set_int(2, ray);
    }

    /// That of ray `index`, or else of the row being computed.
    pub(super) fn span<'t>(&self, kernel: &'t KernelBuilder, index: Option<Int<'t>>) -> Span<'t> {
        let row = kernel.row("spans", &self.spans, SPAN_WORDS, index);
        Span { start: row.int(0), count: row.int(1), longest: self.longest }
    }
}

impl fmt::Debug for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Samples(up to {} on {} rays)", self.capacity, self.rays.len())
    }
}
