//! Samples that the host knows too, and the means to compare what is computed on them.

use std::ops::Range;

use hashfield::rays::{Listing, Rays, Samples};
use hashfield::{Array, Device};

use crate::support::{Outcome, Rng, close};

/// Absolute and relative: some hundred roundings of f32, as in a sum along the longest ray here.
pub const TOLERANCE: f64 = 2e-5;

/// Rays with none, one and more samples than a subgroup has lanes.
pub const LENGTHS: [usize; 7] = [5, 0, 1, 2, 40, 0, 9];

/// The rays' origins, and their directions, which are not yet of unit length.
pub fn random_rows(rng: &mut Rng, count: usize) -> Vec<[f32; 6]> {
    let row = |_| {
        let (origin, target) = (rng.uniforms(3, -0.7, 1.7), rng.uniforms(3, 0.0, 1.0));
        std::array::from_fn(|i| if i < 3 { origin[i] } else { target[i - 3] - origin[i - 3] })
    };
    (0..count).map(row).collect()
}

pub fn rays<const N: usize>(device: &Device, rows: &[[f32; N]]) -> Outcome<Rays> {
    Ok(Rays::new(device, &Array::from_rows(device, rows)?)?)
}

pub fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&x| x.into()).collect()
}

pub fn agrees(what: &str, actual: &Array, expected: &[f64]) -> Outcome {
    close(what, &actual.to_vec()?, expected, TOLERANCE, TOLERANCE)
}

/// The gradient of `Σ upstream · function(x)`, by central differences.
pub fn differences(x: &[f64], upstream: &[f64], function: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    const STEP: f64 = 1e-7;
    let loss = |index: usize, step: f64| {
        let mut x = x.to_vec();
        x[index] += step;
        function(&x).iter().zip(upstream).map(|(y, u)| y * u).sum::<f64>()
    };
    (0..x.len()).map(|index| (loss(index, STEP) - loss(index, -STEP)) / (2.0 * STEP)).collect()
}

pub struct Batch<'a> {
    pub device: &'a Device,
    pub samples: Samples,
    pub listing: Listing,
    pub rng: Rng,
}

impl<'a> Batch<'a> {
    /// Intervals of uneven lengths, some with gaps between them.
    pub fn new(device: &'a Device) -> Outcome<Self> {
        let rows = random_rows(&mut Rng::new(1), LENGTHS.len());
        Self::on(device, &rays(device, &rows)?, &LENGTHS, 2)
    }

    pub fn on(device: &'a Device, rays: &Rays, lengths: &[usize], seed: u64) -> Outcome<Self> {
        let mut rng = Rng::new(seed);
        let list = |&length: &usize| {
            let mut end = 0.5;
            let interval = |_| {
                let start = end + rng.uniform(-0.1, 0.05).max(0.0);
                end = start + rng.uniform(0.01, 0.1);
                [start, end]
            };
            (0..length).map(interval).collect::<Vec<_>>()
        };
        let samples = rays.with_intervals(&lengths.iter().map(list).collect::<Vec<_>>())?;
        Ok(Self { device, listing: samples.list()?, samples, rng })
    }

    pub fn len(&self) -> usize {
        self.listing.rays.len()
    }

    /// The samples on the same ray as sample `index`.
    pub fn span(&self, index: usize) -> Range<usize> {
        self.listing.spans[self.listing.rays[index]].clone()
    }

    pub fn middle(&self, index: usize) -> f64 {
        widen(&self.listing.intervals[index]).iter().sum::<f64>() / 2.0
    }

    pub fn length(&self, index: usize) -> f64 {
        let [start, end] = self.listing.intervals[index].map(f64::from);
        end - start
    }

    /// Rows of numbers in a range. With `extremes`, one in twelve is at each end of it.
    pub fn random(
        &mut self,
        rows: usize,
        columns: usize,
        range: [f32; 2],
        extremes: bool,
    ) -> Outcome<(Array, Vec<f64>)> {
        let value = |_| match self.rng.below(12) {
            end @ 0..2 if extremes => range[end as usize],
            _ => self.rng.uniform(range[0], range[1]),
        };
        let values: Vec<_> = (0..rows * columns).map(value).collect();
        Ok((Array::new(self.device, columns, &values)?, widen(&values)))
    }

    /// A gradient that comes from further on.
    pub fn upstream(&mut self, rows: usize, columns: usize) -> Outcome<(Array, Vec<f64>)> {
        self.random(rows, columns, [-1.0, 1.0], false)
    }

    /// `columns` numbers for each sample.
    pub fn per_sample(&self, columns: usize, value: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        (0..self.len() * columns).map(|at| value(at / columns, at % columns)).collect()
    }

    /// `columns` sums for each ray, over its samples.
    pub fn per_ray(&self, columns: usize, term: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let sum = |at: usize| self.listing.spans[at / columns].clone().map(|i| term(i, at % columns)).sum();
        (0..self.listing.spans.len() * columns).map(sum).collect()
    }

    /// For each sample, its weight and its transmittance.
    pub fn light(&self, alpha: impl Fn(usize) -> f64) -> Vec<f64> {
        self.per_sample(2, |i, column| {
            [alpha(i), 1.0][column] * (self.span(i).start..i).map(|j| 1.0 - alpha(j)).product::<f64>()
        })
    }
}
