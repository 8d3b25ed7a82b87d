//! Asking a model about points that the host has.

use crate::graph::Program;
use crate::{Array, Device, Graph, Real, Result, block_on};

/// The most rows in one launch.
const CHUNK: usize = 1 << 20;

/// A map from `IN` reals to `OUT`, for any number of rows.
pub(super) struct Probe<const IN: usize, const OUT: usize> {
    inputs: Array,
    outputs: Array,
    program: Program,
}

impl<const IN: usize, const OUT: usize> Probe<IN, OUT> {
    /// A probe for about `rows` rows at a time.
    pub fn new(
        name: &'static str,
        device: &Device,
        rows: usize,
        function: impl for<'t> FnOnce([Real<'t>; IN]) -> [Real<'t>; OUT],
    ) -> Result<Self> {
        let graph = Graph::new(device);
        let inputs = graph.input(rows.clamp(1, CHUNK), IN)?;
        let outputs = graph.map(name, &inputs, |thread| function(thread.row(&inputs).reals(0)).into())?;
        Ok(Self { inputs, outputs, program: graph.compile()? })
    }

    /// The results for `rows`. Waits for the device.
    pub fn run(&self, rows: &[[f32; IN]]) -> Result<Vec<[f32; OUT]>> {
        block_on(self.run_async(rows))
    }

    pub async fn run_async(&self, rows: &[[f32; IN]]) -> Result<Vec<[f32; OUT]>> {
        let mut results = Vec::with_capacity(rows.len());
        for chunk in rows.chunks(self.inputs.rows()) {
            self.inputs.write_words(0, chunk.as_flattened())?;
            self.program.run_with(&[(&self.inputs, &self.inputs.slice_rows(0..chunk.len())?)])?;
            results.extend_from_slice(self.outputs.slice_rows(0..chunk.len())?.read()?.await?.as_chunks().0);
        }
        Ok(results)
    }
}
