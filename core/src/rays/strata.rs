//! Samplers that cut each ray into a given number of intervals: evenly, or where earlier samples had weight.

use crate::graph::{Array, KernelBuilder};
use crate::kernel::{Flag, Int, Real};
use crate::op::{Count, totals};
use crate::{Error, Result};

use super::batch::FARTHEST;
use super::faults::Fault;
use super::samples::LONGEST;
use super::{Ray, Rays, Samples};

/// The largest weight that resampling tells apart, and one over the least sum. Neither overflows in a sum or a quotient.
const HEAVIEST: f32 = 1e30;

/// The largest quantile: far enough below 1 that a GPU's rounding of `total / total` stays above it.
const LAST_QUANTILE: f32 = 1.0 - 1.0 / (1 << 20) as f32;

/// A measure of distance along a ray.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Spacing {
    /// The distance `t` itself.
    Even,
    /// `t` up to this distance `a`, or the ray's near if that is more, and `2a − a²/t` beyond. All of an unbounded ray
    /// thus measures as much as its first `2a`.
    ReciprocalBeyond(f32),
}

impl Spacing {
    /// The word that [`Ruler::new`] takes.
    pub(super) fn word(self) -> Result<u32> {
        match self {
            Self::Even => Ok(FARTHEST.to_bits()),
            Self::ReciprocalBeyond(reach) if (1.0 / FARTHEST..=FARTHEST).contains(&reach) => Ok(reach.to_bits()),
            Self::ReciprocalBeyond(reach) => {
                Err(Error::invalid(format!("the spacing changes at {reach}, which must be positive and finite")))
            }
        }
    }
}

/// A [`Spacing`] on one ray.
#[derive(Clone, Copy)]
pub(super) struct Ruler<'t>(Real<'t>);

impl<'t> Ruler<'t> {
    pub fn new(word: Real<'t>, ray: Ray<'t>) -> Self {
        Self(word.max(ray.near))
    }

    pub fn measure(self, distance: Real<'t>) -> Real<'t> {
        distance.le(self.0).select(distance, self.0 * (2.0 - self.0 / distance))
    }

    fn distance(self, measure: Real<'t>) -> Real<'t> {
        measure.le(self.0).select(measure, self.0 / (2.0 - measure / self.0).max(f32::EPSILON))
    }
}

/// How far through a range its `edge`-th edge lies, of the `count + 1` that cut it up. All but the outer two move with
/// `phase`, by up to half an interval.
pub(super) fn stratum<'t>(edge: Int<'t>, count: Int<'t>, phase: Real<'t>) -> Real<'t> {
    let inner = (edge.to_real() + phase - 0.5) / count.to_real();
    edge.equals(0).select(0.0, edge.equals(count).select(1.0, inner))
}

/// The distance and the length of the interval between two edges.
pub(super) fn interval([start, end]: [Real<'_>; 2]) -> [Real<'_>; 2] {
    [0.5 * (start + end), (end - start).max(0.0)]
}

pub(super) fn checked_count(count: usize, most: u32) -> Result<u32> {
    let refusal = || Error::invalid(format!("the count is {count} samples, but must be from 1 to {most}"));
    u32::try_from(count).ok().filter(|count| (1..=most).contains(count)).ok_or_else(refusal)
}

/// One edge of a ray that is being cut up.
struct Cut<'t> {
    ray: Int<'t>,
    edge: Int<'t>,
    count: Int<'t>,
    phase: Real<'t>,
    /// The sampler's own number.
    setting: Real<'t>,
}

impl Rays {
    /// Cuts each ray, from near to far, into `count` intervals that are equal by `spacing`. An even spacing needs rays
    /// that end: see [`within`](Self::within) and [`between`](Self::between).
    ///
    /// # Errors
    /// If `count` is not from 1 to 8192, or the spacing is impossible.
    pub fn stratified(&self, count: usize, spacing: Spacing) -> Result<Samples> {
        let samples = self.equally_many(self.count.clone(), count, |kernel| self.load(kernel, None).has_length())?;
        samples.cut("stratify", spacing.word()?, |kernel, cut| {
            let ray = self.load(kernel, Some(cut.ray));
            let ruler = Ruler::new(cut.setting, ray);
            let [near, far] = [ray.near, ray.far].map(|distance| ruler.measure(distance));
            ruler.distance(near + stratum(cut.edge, cut.count, cut.phase) * (far - near)).clamp(ray.near, ray.far)
        })
    }

    /// Allocates `count` samples to each of `rays` that `has_any`.
    fn equally_many(
        &self,
        rays: Count,
        count: usize,
        has_any: impl for<'t> FnOnce(&'t KernelBuilder) -> Flag<'t>,
    ) -> Result<Samples> {
        let (kernel, each) = (self.queue.kernel(), checked_count(count, LONGEST)?);
        let samples = self.unfilled(self.len().saturating_mul(count), each)?;
        let counts = [has_any(&kernel).select_int(kernel.numbers(&[each])?.int(0), 0)];
        samples.allocate(rays.clone(), kernel.write_ints("sample_counts", rays, &counts)?)
    }
}

impl Samples {
    /// `count` new intervals on each ray that has any, crowded where `weights` are large: importance sampling by the
    /// inverse of their cumulative distribution.
    ///
    /// Each old sample's weight is spread evenly over it. New edge `k` is at the quantile `(k + ½) / (count + 1)`, where
    /// jitter replaces the half by a random number. A ray whose weights are all zero counts its samples equally.
    /// A weight that is negative or not finite counts as zero, and [`Rays::check`] reports the latter. No gradient passes.
    ///
    /// # Errors
    /// If `weights` is not samples × 1, or `count` is not from 1 to 8192.
    pub fn resample(&self, weights: &Array, count: usize) -> Result<Self> {
        let table = self.distribution(weights)?;
        let samples =
            self.rays.equally_many(self.ray_count(), count, |kernel| !self.span(kernel, None).count.equals(0))?;
        Self { generation: self.generation + 1, ..samples }.cut("resample", 0, |kernel, cut| {
            let quantile = ((cut.edge.to_real() + cut.phase) / (cut.count + 1).to_real()).min(LAST_QUANTILE);
            let span = self.span(kernel, Some(cut.ray));
            let passed = span.leading(|index| kernel.read_at(&table, index)[1].le(quantile));
            let row = kernel.read_at(&table, span.start + passed.min(span.count - 1));
            let share = ((quantile - row[0]) / (row[1] - row[0]).max(1.0 / HEAVIEST)).clamp(0.0, 1.0);
            (row[2] + share * (row[3] - row[2])).min(row[3])
        })
    }

    /// Samples × 4: the quantiles at which each starts and ends, then the distances.
    fn distribution(&self, weights: &Array) -> Result<Array> {
        self.expect("weights", weights, Some(1))?;
        let kernel = self.kernel();
        let weight = kernel.read(&[weights])[0];
        self.rays.report(&kernel, Fault::Weight, !weight.is_finite());
        let sound = weight.is_finite().select(weight.clamp(0.0, HEAVIEST), 0.0);
        let masses = kernel.write("resample_masses", self.sample_count(), &[sound, sound.constant(1.0)])?;
        let (before, totals) = self.running_sums(&masses)?;

        let kernel = self.kernel();
        let (sample, ray) = self.load(&kernel, None);
        let rows = [kernel.read(&[&masses]), kernel.read(&[&before]), kernel.read_at(&totals, ray)];
        let has_mass = rows[2][0].ge(1.0 / HEAVIEST);
        let [own, before, total] = rows.map(|row| has_mass.select(row[0], row[1]));
        let row = [[before / total, (before + own) / total], sample.ends()];
        kernel.write("resample_table", self.sample_count(), row.as_flattened())
    }

    /// Fills in samples that are equally many on each ray that has any, from where their edges are.
    fn cut(
        self,
        label: &'static str,
        setting: u32,
        locate: impl for<'t> Fn(&'t KernelBuilder, Cut<'t>) -> Real<'t>,
    ) -> Result<Self> {
        let kernel = self.kernel();
        let numbers = kernel.numbers(&[self.longest, self.generation, setting])?;
        let (count, row) = (numbers.int(0), kernel.tape.row_number());
        let (ray, own) = (row / count, row % count);
        let live = kernel.first("totals", &self.totals).int(totals::RAYS);
        let span = self.span(&kernel, Some(ray));
        kernel.tape.guard(ray.lt(live) & own.lt(span.count));
        let phase = self.rays.jitter(&kernel, ray, numbers.int(1)).unwrap_or(kernel.tape.real(0.5));
        let edges =
            [own, own + 1].map(|edge| locate(&kernel, Cut { ray, edge, count, phase, setting: numbers.real(2) }));
        self.store(&kernel, span.start + own, ray, interval(edges));
        kernel.run(label, Count::fixed(self.capacity)).map(|()| self.clone())
    }
}
