//! Asking a model about points that the host has.

use hashfield_core::kernel::{Real, Tape};
use hashfield_core::model::{Parameters, Set};
use hashfield_core::op::{Count, Op};
use hashfield_core::{Device, Program, Result, View};

/// The most rows in one launch.
const CHUNK: usize = 1 << 20;

/// A kernel from `IN` reals to `OUT`, with buffers to run it on any number of rows.
pub(super) struct Probe<const IN: usize, const OUT: usize> {
    device: Device,
    capacity: usize,
    count: View,
    inputs: View,
    outputs: View,
    program: Program,
}

impl<const IN: usize, const OUT: usize> Probe<IN, OUT> {
    /// A probe for about `rows` rows at a time. `record` may use the inference set of `parameters`, and `views`.
    pub fn new(
        label: &'static str,
        rows: usize,
        parameters: &Parameters,
        views: &[(&str, &View)],
        record: impl for<'t> FnOnce(&'t Tape, [Real<'t>; IN]) -> [Real<'t>; OUT],
    ) -> Result<Self> {
        let tape = Tape::new();
        let results = record(&tape, tape.row(tape.slot("inputs", IN as u32)).reals(0));
        tape.row(tape.slot("outputs", OUT as u32)).set_reals(0, &results);

        let (device, capacity) = (parameters.device().clone(), rows.clamp(1, CHUNK));
        let count = device.zeros("the number of queries", 1)?;
        let inputs = device.zeros("the queries", (capacity * IN) as u64)?;
        let outputs = device.zeros("the answers", (capacity * OUT) as u64)?;
        let own = [("inputs", &inputs), ("outputs", &outputs)];
        let views = [&own, views, &parameters.views(Set::Inference)].concat();
        let op = Op::rows(&tape.finish(label)?, Count::live(&count, 0, capacity as u32), &views)?;
        parameters.refresh()?;
        Ok(Self { program: device.prepare(&[op])?, device, capacity, count, inputs, outputs })
    }

    /// The results for `rows`. Waits for the device.
    pub fn run(&self, rows: &[[f32; IN]]) -> Result<Vec<[f32; OUT]>> {
        let mut results = Vec::with_capacity(rows.len());
        for chunk in rows.chunks(self.capacity) {
            self.device.write(&self.count, &[chunk.len() as u32])?;
            self.device.write(&self.inputs, chunk.as_flattened())?;
            self.program.run()?;
            let live = self.outputs.slice(0, (chunk.len() * OUT) as u32);
            results.extend_from_slice(self.device.read::<f32>(&live)?.wait()?.as_chunks().0);
        }
        Ok(results)
    }
}
