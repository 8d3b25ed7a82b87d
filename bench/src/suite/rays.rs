//! Weights and accumulation, against the time that their bytes need.

use std::time::Instant;

use hashfield::rays::{Opacity, Ray, Recording, Samples, Spacing};
use hashfield::{Array, Result};
use hashfield_core::kernel::Tape;
use hashfield_core::op::Count;

use super::Sheet;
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
const TURNS: usize = 25;
const RUNS: usize = 5;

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
        if self.is_comparable {
            self.push(Row::new("their bytes at the card's bandwidth", needed, Unit::Microseconds));
        }
        Ok(())
    }

    /// The median microseconds that the device spends in `work` on a batch of `rays` through fog.
    fn time_samples(&self, rays: u32, work: impl Fn(&Samples, &Array) -> Result<()>) -> Result<f64> {
        let (recording, tape) = (Recording::new(&self.device)?, Tape::new());
        let batch = recording.rays(Count::fixed(rays), None)?;
        let [zero, one] = [0.0, 1.0].map(|x| tape.real(x));
        Ray::within([zero; 3], [one, zero, zero], zero, [[-one; 3], [one; 3]]).store(&tape);
        recording.rows(tape, "aim", Count::fixed(rays))?;
        let samples = batch.stratified(RAY_SAMPLES as usize, Spacing::Even)?;
        let fog = |_| samples.map("fog", &[], |sample, _| [&[sample.length], &sample.position[..]].concat());
        let batches: Vec<_> = (0..BATCHES).map(fog).collect::<Result<_>>()?;
        recording.finish()?.run()?;
        batches.iter().try_for_each(|values| work(&samples, values))?;
        let program = recording.finish()?;

        let run = |_| {
            self.device.finish()?;
            let start = Instant::now();
            (0..TURNS).try_for_each(|_| program.run())?;
            self.device.finish().map(|()| start.elapsed())
        };
        let mut times: Vec<_> = (0..RUNS).map(run).collect::<Result<_>>()?;
        times.sort();
        Ok(1e6 * times[RUNS / 2].as_secs_f64() / (TURNS * BATCHES) as f64)
    }
}
