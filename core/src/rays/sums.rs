//! Sums and products along rays, and their gradients.

use crate::graph::Array;
use crate::kernel::Real;
use crate::op::{Count, Op, SegmentedScan};
use crate::{Error, Result, View};

use super::dot;
use super::{Rays, Samples};

/// Whether a sample is part of its own cumulative sum or product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    /// It is, with those before it.
    Inclusive,
    /// Only those before it are.
    Exclusive,
}

/// How a sample's depth is measured.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Depth {
    /// Along its ray.
    Distance,
    /// Along this unit vector, which for a camera is its forward axis.
    Z([f32; 3]),
}

/// What a [`SegmentedScan`] does.
#[derive(Clone, Copy)]
pub(super) struct Recurrence {
    pub affine: bool,
    pub start: f32,
    pub reversed: bool,
}

impl Recurrence {
    pub const SUM: Self = Self { affine: false, start: 0.0, reversed: false };
    pub const PRODUCT: Self = Self { affine: true, start: 1.0, reversed: false };
    /// Carries the gradient of a product from the far end.
    pub const PRODUCT_BACKWARD: Self = Self { affine: true, start: 0.0, reversed: true };

    /// Scans `values` over `spans`. Gives the totals, and fills `partials`.
    pub fn run(
        self,
        rays: &Rays,
        count: Count,
        spans: &View,
        values: &Array,
        partials: Option<&Array>,
    ) -> Result<Array> {
        let (Self { affine, start, reversed }, channels) = (self, self.channels(values));
        let totals = rays.results(&count, channels)?;
        rays.queue.push(Op::SegmentedScan(SegmentedScan {
            count,
            spans: spans.clone(),
            values: values.dense(&rays.queue)?.view().clone(),
            channels: channels as u32,
            affine,
            start,
            reversed,
            partials: partials.map(|partials| partials.view().clone()),
            totals: totals.view().clone(),
        }))?;
        Ok(totals)
    }

    fn channels(self, values: &Array) -> usize {
        values.columns() >> u32::from(self.affine)
    }
}

/// Each of these fails if an array has the wrong shape. They take any number of columns, each on its own.
impl Samples {
    /// Each ray's sum of an array of the samples. Its gradient is a [`spread`](Self::spread).
    pub fn sum(&self, values: &Array) -> Result<Array> {
        self.expect("values", values, None)?;
        let sums = Recurrence::SUM.run(&self.rays, self.ray_count(), &self.spans, values, None)?;
        Ok(self.with_adjoint(values, sums, Self::spread))
    }

    /// Gives each sample its ray's row of an array of the rays. Its gradient is a [`sum`](Self::sum).
    pub fn spread(&self, values: &Array) -> Result<Array> {
        self.rays.expect("rays' values", values, None)?;
        let kernel = self.kernel();
        let spread =
            kernel.write("spread", self.sample_count(), &kernel.read_at(values, self.load(&kernel, None).1))?;
        Ok(self.with_adjoint(values, spread, Self::sum))
    }

    /// Each ray's sum of `values`, each times its sample's one column of `weights`.
    pub fn accumulate(&self, weights: &Array, values: &Array) -> Result<Array> {
        self.expect("weights", weights, Some(1))?;
        self.sum(&self.map("accumulate", &[weights, values], |_, row| row[1..].iter().map(|&x| row[0] * x).collect())?)
    }

    /// The gradients of the weights and of the values of an [`accumulate`](Self::accumulate), from that of its sums.
    pub fn accumulate_backward(&self, weights: &Array, values: &Array, d_sums: &Array) -> Result<[Array; 2]> {
        self.expect("weights", weights, Some(1))?;
        self.rays.expect("gradients of the sums", d_sums, Some(values.columns()))?;
        let spread = self.spread(d_sums)?;
        let d_weights = self.map("accumulate_d_weights", &[values, &spread], |_, row| {
            pairs(row).map(|(value, d)| value * d).reduce(|sum, term| sum + term).into_iter().collect()
        })?;
        let d_values = self
            .map("accumulate_d_values", &[weights, &spread], |_, row| row[1..].iter().map(|&d| row[0] * d).collect())?;
        Ok([d_weights, d_values])
    }

    /// Samples × 1: the depths of their middles. Accumulated, they give a ray's depth times its opacity.
    pub fn depths(&self, depth: Depth) -> Result<Array> {
        let kernel = self.kernel();
        let (sample, _) = self.load(&kernel, None);
        let slant = match depth {
            Depth::Distance => kernel.tape.real(1.0),
            Depth::Z(axis) => dot(sample.direction, kernel.numbers(&axis.map(f32::to_bits))?.reals(0)),
        };
        kernel.write("sample_depths", self.sample_count(), &[sample.distance * slant])
    }

    /// Each sample's sum of the values on its ray so far.
    pub fn cumulative_sum(&self, values: &Array, prefix: Prefix) -> Result<Array> {
        let sums = self.summed(Recurrence::SUM, values, prefix)?;
        Ok(self.with_adjoint(values, sums, move |samples, d_sums| samples.cumulative_sum_backward(d_sums, prefix)))
    }

    /// The gradient of a [`cumulative_sum`](Self::cumulative_sum)'s values, from that of its sums.
    pub fn cumulative_sum_backward(&self, d_sums: &Array, prefix: Prefix) -> Result<Array> {
        self.summed(Recurrence { reversed: true, ..Recurrence::SUM }, d_sums, prefix)
    }

    /// Each sample's product of the values on its ray so far.
    pub fn cumulative_product(&self, values: &Array, prefix: Prefix) -> Result<Array> {
        let steps =
            self.map("product_steps", &[values], |_, row| [&vec![row[0].constant(0.0); row.len()], row].concat())?;
        let (before, _) = self.scan(Recurrence::PRODUCT, &steps)?;
        let products = match prefix {
            Prefix::Exclusive => before,
            Prefix::Inclusive => {
                self.map("product", &[&before, values], |_, row| pairs(row).map(|(a, b)| a * b).collect())?
            }
        };
        let factors = values.clone();
        Ok(self
            .with_adjoint(values, products, move |samples, d| samples.cumulative_product_backward(&factors, d, prefix)))
    }

    /// The gradient of a [`cumulative_product`](Self::cumulative_product)'s values, from that of its products. It is
    /// right where values are zero too.
    pub fn cumulative_product_backward(&self, values: &Array, d_products: &Array, prefix: Prefix) -> Result<Array> {
        self.expect("gradients of the products", d_products, Some(values.columns()))?;
        let (before, is_inclusive) = (self.cumulative_product(values, Prefix::Exclusive)?, prefix == Prefix::Inclusive);
        let steps = self.map("product_backward_steps", &[d_products, values], |_, row| {
            let terms = pairs(row).map(|(d, value)| if is_inclusive { d * value } else { d });
            terms.chain(pairs(row).map(|(_, value)| value)).collect()
        })?;
        let (behind, _) = self.scan(Recurrence::PRODUCT_BACKWARD, &steps)?;
        self.map("product_backward", &[&before, &behind, d_products], |_, row| {
            let (before, rest) = row.split_at(row.len() / 3);
            let own = pairs(rest).map(|(behind, d)| if is_inclusive { behind + d } else { behind });
            own.zip(before).map(|(sum, &before)| sum * before).collect()
        })
    }

    /// Rays × 6: the gradients of their origins and of their unit directions, with the samples' distances held fixed.
    ///
    /// `d_samples` has the gradients of the samples' positions (3 columns) and, if the field depends on them, of their
    /// directions (3 more).
    pub fn ray_gradients(&self, d_samples: &Array) -> Result<Array> {
        if ![3, 6].contains(&d_samples.columns()) {
            return Err(Error::invalid(format!("a sample's gradient has 3 or 6 columns, not {}", d_samples.columns())));
        }
        self.sum(&self.map("ray_gradients", &[d_samples], |sample, d| {
            let own = |axis: usize| d.get(3 + axis).copied().unwrap_or(d[0].constant(0.0));
            d[..3].iter().copied().chain((0..3).map(|axis| d[axis] * sample.distance + own(axis))).collect()
        })?)
    }

    /// `output`, whose gradient a graph passes on to `input` through `adjoint`.
    pub(super) fn with_adjoint(
        &self,
        input: &Array,
        output: Array,
        adjoint: impl FnOnce(&Self, &Array) -> Result<Array> + Send + 'static,
    ) -> Array {
        let (samples, from, to) = (self.clone(), output.clone(), input.clone());
        self.rays.queue.adjoint(&[input], &[&output], move |pass| pass.chain(&from, &to, |d| adjoint(&samples, &d)));
        output
    }

    /// The sums before each sample, and those of each ray.
    pub(super) fn running_sums(&self, values: &Array) -> Result<(Array, Array)> {
        self.scan(Recurrence::SUM, values)
    }

    /// The partials and the totals.
    pub(super) fn scan(&self, recurrence: Recurrence, values: &Array) -> Result<(Array, Array)> {
        self.expect("values", values, None)?;
        let partials = self.rays.results(&self.sample_count(), recurrence.channels(values))?;
        let totals = recurrence.run(&self.rays, self.ray_count(), &self.spans, values, Some(&partials))?;
        Ok((partials, totals))
    }

    fn summed(&self, recurrence: Recurrence, values: &Array, prefix: Prefix) -> Result<Array> {
        let (before, _) = self.scan(recurrence, values)?;
        match prefix {
            Prefix::Exclusive => Ok(before),
            Prefix::Inclusive => self.map("sum", &[&before, values], |_, row| pairs(row).map(|(a, b)| a + b).collect()),
        }
    }
}

/// The columns of two equally wide rows that lie side by side.
fn pairs<'t>(row: &[Real<'t>]) -> impl Iterator<Item = (Real<'t>, Real<'t>)> {
    row.iter().copied().zip(row[row.len() / 2..].iter().copied())
}
