//! A long run, for what short ones cannot show: values that drift out of range, and resources that pile up.

use std::time::Instant;

use hashfield::demo::Demo;
use hashfield::nerf::{Budget, NerfTrainer};
use hashfield::{Error, Result};

use super::Sheet;
use crate::row::{Row, Unit, mebibytes};

/// Small, so that the run takes seconds: its length is what matters.
const BATCH: u32 = 4096;

/// The run is timed in so many parts. The first one warms up.
const PARTS: u64 = 10;

/// How much slower than the second part the last one may be.
const SLOWING: f64 = 1.1;

impl Sheet<'_> {
    pub(super) fn endurance(&mut self, steps: u64) -> Result<()> {
        let (device, scene) = (self.request.open()?, Demo::new().size(64).scene()?);
        let mut trainer = NerfTrainer::options().budget(Budget::Steps(steps)).batch(BATCH).start(&device, &scene)?;
        let mut parts = Vec::new();
        for _ in 0..PARTS {
            let start = Instant::now();
            (0..steps / PARTS).try_for_each(|_| trainer.step())?;
            trainer.progress()?;
            parts.push((1e6 * start.elapsed().as_secs_f64() / (steps / PARTS) as f64, device.counters()));
        }
        let (progress, psnr) = (trainer.progress()?, trainer.model().evaluate(scene.test())?.psnr);
        let ((early, warm), (late, last)) = (parts[1], parts[parts.len() - 1]);

        let run = format!("{steps} steps");
        self.push(Row::new(format!("{run}, of which {} skipped", progress.skipped_steps), psnr, Unit::Decibels));
        self.push(Row::new(format!("{run}, a step of the second tenth"), early, Unit::Microseconds));
        self.push(
            Row::new(format!("{run}, a step of the last tenth"), late, Unit::Microseconds).target(SLOWING * early),
        );
        self.push(Row::new(format!("{run}, device memory"), mebibytes(last.bytes), Unit::Mebibytes));
        if !(psnr.is_finite() && progress.loss.is_finite()) {
            return Err(Error::Diverged(format!("{run} ended with a loss of {} and {psnr} dB", progress.loss)));
        }
        if last != warm {
            return Err(Error::invalid(format!("in {run}, the resources went from {warm:?} to {last:?}")));
        }
        Ok(())
    }
}
