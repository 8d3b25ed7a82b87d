//! Weights and accumulation, against the time that their bytes need.

use hashfield::rays::{Opacity, Rays, Samples, Spacing};
use hashfield::{Array, Graph, Result};

use super::Sheet;
use crate::field::time;
use crate::peers;
use crate::row::{Row, Unit};

/// The power of two of the samples, on a GPU and elsewhere.
const GPU_SAMPLES: u32 = 22;
const CPU_SAMPLES: u32 = 16;
const RAY_SAMPLES: u32 = 64;

/// A sample has a thickness and a colour. A ray has a span, four sums and a count.
const SAMPLE_BYTES: u32 = 16;
const RAY_BYTES: u32 = 28;

/// Batches that take turns, so that none is still in the cache when its turn comes again.
const BATCHES: usize = 4;

/// The most that the two eager calls of a forward and a backward pass may take.
const BOTH_PASSES_US: f64 = 120.0;

impl Sheet<'_> {
    pub(super) fn rays(&mut self) -> Result<()> {
        let power = if self.device.info().is_gpu { GPU_SAMPLES } else { CPU_SAMPLES };
        let rays = (1 << power) / RAY_SAMPLES;
        let bytes = f64::from((SAMPLE_BYTES << power) + RAY_BYTES * rays);
        let needed = 1e6 * bytes / peers::BYTES_PER_SECOND;

        let fused = self.time_samples(rays, |samples, values| samples.composite(values, 0.0).map(drop))?;
        let row = Row::new(format!("composite 2^{power} samples"), fused, Unit::Microseconds);
        self.push(row.target(self.target(|t| t.composite_over_bytes * needed)));
        let apart = self.time_samples(rays, |samples, values| {
            let weights = samples.weights(values, Opacity::Thickness)?;
            samples.accumulate(weights.array(), &values.slice_columns(1..4)?).map(drop)
        })?;
        self.push(Row::new("the same as weights, then accumulate", apart, Unit::Microseconds));
        let row = Row::new("composite and its backward pass, eager", self.time_both_passes(rays)?, Unit::Microseconds);
        self.push(row.target(self.target(|_| BOTH_PASSES_US)));
        if self.is_comparable {
            self.push(Row::new("their bytes at the card's bandwidth", needed, Unit::Microseconds));
        }
        Ok(())
    }

    /// The median microseconds that the device spends in `work` on a batch of `rays` through fog: what it adds to a
    /// program that makes the fog.
    fn time_samples(&self, rays: u32, work: impl Fn(&Samples, &Array) -> Result<()>) -> Result<f64> {
        let time_with = |turns: usize| {
            let graph = Graph::new(&self.device);
            let (samples, batches) = self.fog(&graph.import(&self.aim(rays)?)?)?;
            batches[..turns].iter().try_for_each(|values| work(&samples, values))?;
            let program = graph.compile()?;
            time(&self.device, |_| program.run()).map(|time| time.as_secs_f64())
        };
        Ok(1e6 * (time_with(BATCHES)? - time_with(0)?) / BATCHES as f64)
    }

    fn time_both_passes(&self, rays: u32) -> Result<f64> {
        let (samples, batches) = self.fog(&self.aim(rays)?)?;
        let d_sums = Array::new(&self.device, 4, &vec![1.0; 4 * rays as usize])?;
        let both = |turn: usize| samples.composite(&batches[turn % BATCHES], 0.0)?.backward(&d_sums).map(drop);
        Ok(1e6 * time(&self.device, both)?.as_secs_f64())
    }

    fn aim(&self, rays: u32) -> Result<Array> {
        Array::from_rows(&self.device, &vec![[0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]; rays as usize])
    }

    /// Samples on `rays`, and their values in each batch.
    fn fog(&self, rays: &Array) -> Result<(Samples, Vec<Array>)> {
        let rays = Rays::new(&self.device, rays)?;
        let samples = rays.stratified(RAY_SAMPLES as usize, Spacing::Even)?;
        let fog = |_| samples.map("fog", &[], |sample, _| [&[sample.length], &sample.position[..]].concat());
        let batches = (0..BATCHES).map(fog).collect::<Result<_>>()?;
        Ok((samples, batches))
    }
}
