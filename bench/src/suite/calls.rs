//! What the public calls cost beside the fused step.

use std::time::Instant;

use hashfield::{Array, Graph, Result};

use super::Sheet;
use crate::field::{Workload, median, time};
use crate::peers::{self, WORKLOADS};
use crate::row::{Row, Unit};

const ROWS: u32 = 1 << 18;

/// The most that forward, backward and apply may take, over `step`.
const OVER_STEP: f64 = 1.4;

/// The most that a call on arrays which it has never seen may cost the host, on CUDA.
const HOST_US: f64 = 10.0;

/// Few enough that the driver's queue does not fill.
const CALLS: usize = 256;

impl Sheet<'_> {
    pub(super) fn calls(&mut self) -> Result<()> {
        for peers::Workload { name, .. } in WORKLOADS {
            let Workload { mut trainer, batches, .. } =
                Workload::new(&self.device, &peers::config(name)?, ROWS, false)?;
            let step = time(&self.device, |turn| trainer.step(&batches[turn].0, &batches[turn].1))?;
            let errors = batches.iter().map(|(_, targets)| {
                Array::map("error", &[targets], |row| row.iter().map(|&value| (value - 0.5) / ROWS as f32).collect())
            });
            let errors: Vec<_> = errors.collect::<Result<_>>()?;
            let apart = time(&self.device, |turn| {
                let forward = trainer.field().forward(&batches[turn].0)?;
                trainer.field().backward(&forward).outputs(&errors[turn]).run()?;
                trainer.apply()
            })?;
            let row =
                Row::new(format!("forward, backward, apply, {name}"), 1e6 * apart.as_secs_f64(), Unit::Microseconds);
            self.push(row.target(OVER_STEP * 1e6 * step.as_secs_f64()));
        }
        let row = Row::new("the host's time for a run on new arrays", self.time_rebinding()?, Unit::Microseconds);
        self.push(row.target((self.device.info().backend == "cuda").then_some(HOST_US)));
        Ok(())
    }

    /// The median microseconds until a field's program returns, whose input and output are replaced.
    fn time_rebinding(&self) -> Result<f64> {
        let field = Workload::new(&self.device, &peers::config("grid3d")?, 1024, false)?.trainer.into_field();
        let graph = Graph::new(&self.device);
        let inputs = graph.input(1024, field.inputs())?;
        let outputs = Array::map("field", &[&inputs], |point| field.at(point))?;
        let program = graph.compile()?;

        let zeros = |like: &Array| Array::zeros(&self.device, like.rows(), like.columns());
        let arrays: Vec<_> = (0..CALLS).map(|_| Ok([zeros(&inputs)?, zeros(&outputs)?])).collect::<Result<_>>()?;
        self.device.finish()?;
        let times = arrays.iter().map(|[from, to]| {
            let start = Instant::now();
            program.run_with(&[(&inputs, from), (&outputs, to)]).map(|()| start.elapsed())
        });
        Ok(1e6 * median(times.collect::<Result<_>>()?).as_secs_f64())
    }
}
