//! The packed copy of a kernel's weights, which is made before each run.

use std::collections::HashMap;

use hashfield_core::kernel::{Matrix, Slot, Step};
use hashfield_core::op::Call;

use super::Layout;
use super::tiled::ThreadTiles;
use crate::launch::{Launch, MAX_JOBS, Memory, Scratch, reach};
use crate::shader::Element::{Real, Words};
use crate::template::wgsl;

const THREADS: u32 = 128;

/// The most vec4s of outputs that a thread sums at once for its own row.
const MAX_THREAD_SPAN: u32 = 2;

/// Where a product's weights and biases start in the copy, in words.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub weights: u32,
    pub bias: Option<u32>,
    /// How many vec4s of outputs lie side by side, without cooperative matrices.
    pub span: u32,
    pub half: bool,
}

/// A matrix to copy: see `weights.wgsl`. Pairs are for outputs and inputs.
struct Job {
    slot: Slot,
    offset: u32,
    size: [u32; 2],
    padded: [u32; 2],
    strides: [u32; 2],
    tile: [u32; 2],
    per_word: u32,
}

impl Job {
    fn words(&self) -> u32 {
        self.padded[0] * self.padded[1] / self.per_word
    }
}

#[derive(Default)]
pub(super) struct Weights {
    /// The length of the copy.
    pub words: u64,
    products: HashMap<(Matrix, bool), Packed>,
    /// Each with its first word in the copy.
    jobs: Vec<(u32, Job)>,
}

impl Weights {
    /// `side` is that of the cooperative matrices, if products use them.
    pub fn new(steps: &[Step], half: bool, side: Option<u32>, tiling: Option<ThreadTiles>) -> Self {
        let mut this = Self::default();
        for step in steps {
            if let &Step::Dense { matrix, transposed, .. } = step
                && !this.products.contains_key(&(matrix, transposed))
            {
                let packed = this.add_product(matrix, transposed, half, side, tiling);
                this.products.insert((matrix, transposed), packed);
            }
        }
        this
    }

    pub fn of(&self, matrix: Matrix, transposed: bool) -> Packed {
        self.products[&(matrix, transposed)]
    }

    fn add_product(
        &mut self,
        matrix: Matrix,
        transposed: bool,
        half: bool,
        side: Option<u32>,
        tiling: Option<ThreadTiles>,
    ) -> Packed {
        let Matrix { slot, offset, rows, columns, bias } = matrix;
        let (size @ [outputs, inputs], strides) =
            if transposed { ([columns, rows], [1, columns]) } else { ([rows, columns], [columns, 1]) };
        let per_word = if half { 2 } else { 1 };
        let strips = tiling.map(|tiling| tiling.strips(outputs.div_ceil(4)));
        let span = strips.map_or(outputs.div_ceil(4).min(MAX_THREAD_SPAN), |strips| strips.lanes * strips.span);
        let tile = side.map_or([4 * span, per_word], |side| [side; 2]);
        let padded = [outputs.next_multiple_of(tile[0]), inputs.next_multiple_of(side.unwrap_or(4))];
        let weights = self.add(Job { slot, offset, size, padded, strides, tile, per_word });
        let bias = bias.filter(|_| !transposed).map(|offset| {
            let (padded, per_word) = ([1, padded[0]], if side.is_some() { 2 } else { 1 });
            let (size, strides) = ([1, outputs], [0, 1]);
            self.add(Job { slot, offset, size, padded, strides, tile: padded, per_word })
        });
        Packed { weights, bias, span, half }
    }

    fn add(&mut self, job: Job) -> u32 {
        // A copy too long for this to be exact is refused, as too long for a binding.
        let first = self.words as u32;
        self.words += u64::from(job.words().next_multiple_of(32));
        self.jobs.push((first, job));
        first
    }
}

impl Layout<'_> {
    pub(super) fn weights_memory(&self, rows: u32) -> Memory {
        match self.weights_in_scratch {
            true => self.rows_memory(rows),
            false => Memory::Scratch(Scratch::Weights, self.weights.words),
        }
    }

    /// The launches that make the copy, for steps that run on up to `rows` rows at a time.
    pub fn pack_weights(&self, call: &Call, rows: u32) -> Vec<Launch> {
        let launch = |jobs: &[(u32, Job)]| {
            let fields = |(first, job): &(u32, Job)| {
                [
                    ("first", *first),
                    ("words", job.words()),
                    ("offset", job.offset),
                    ("outputs", job.size[0]),
                    ("inputs", job.size[1]),
                    ("output_stride", job.strides[0]),
                    ("input_stride", job.strides[1]),
                    ("tile_outputs", job.tile[0]),
                    ("tile_inputs", job.tile[1]),
                    ("input_tiles", job.padded[1] / job.tile[1]),
                    ("per_word", job.per_word),
                ]
            };
            let longest = jobs.iter().map(|(_, job)| job.words()).fold(1, u32::max);
            Launch::single(format!("{}/weights", self.kernel.label))
                .file(wgsl!("weights").number("THREADS", THREADS))
                .jobs(&jobs.iter().map(fields).collect::<Vec<_>>())
                .read("parameters", Real, &call.views[jobs[0].1.slot.0 as usize])
                .within(Some(reach(jobs.iter().map(|(_, job)| job.offset..job.offset + job.size[0] * job.size[1]))))
                .write("weights", Words(1), self.weights_memory(rows))
                .groups(longest.div_ceil(THREADS).min(1024), jobs.len() as u32)
        };
        let by_slot = self.weights.jobs.chunk_by(|(_, a), (_, b)| a.slot == b.slot);
        by_slot.flat_map(|jobs| jobs.chunks(MAX_JOBS)).map(launch).collect()
    }
}
