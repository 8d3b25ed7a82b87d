//! Tables that stay on the device as the codes of a compact file, and the lookups that decode them.
//!
//! Their words are [`Constants`]. The lookups are traced as scalar maths, so no backend knows of them.

use std::sync::Arc;

use super::{Constants, Layout, Tensor, Weights};
use crate::Result;
use crate::checkpoint::{Checkpoint, Coding, Run};
use crate::grid::{GridLayout, Interpolation};
use crate::kernel::{Int, Real};

/// The words before a run's codes: its `low` and its `step`. So other weights need no other kernel.
const HEADER: u32 = 2;

/// A table's codes.
#[derive(Debug)]
pub(crate) struct Codes {
    coding: Coding,
    /// One for each level of a grid, or for all rows of choices.
    runs: Vec<(Run, Constants)>,
}

impl Layout {
    /// The same tensors, of which those that `checkpoint` has as codes take no room among the parameters.
    ///
    /// # Errors
    /// If the checkpoint lacks a tensor, or has it in another shape.
    pub(super) fn packed_as_in(&self, checkpoint: &Checkpoint) -> Result<Self> {
        let mut packed = self.clone();
        let can_be_codes = |tensor: &Tensor| tensor.grid.is_some() || self.choices.contains(&tensor.name);
        for (index, tensor) in self.tensors.iter().enumerate().filter(|(_, tensor)| can_be_codes(tensor)) {
            let Some((coding, runs)) = checkpoint.codes(tensor)? else { continue };
            let add = |(run, codes): (Run, Vec<u32>)| {
                let words = [&[run.low, run.step], bytemuck::cast_slice(&codes)].concat();
                Ok((run, packed.constants(&tensor.name, &words)?))
            };
            let runs = runs.into_iter().map(add).collect::<Result<_>>()?;
            packed.tensors[index].codes = Some(Arc::new(Codes { coding, runs }));
        }
        packed.closed_up()
    }

    /// Puts the tensors that are codes in `checkpoint`, as they came.
    pub(super) fn save_codes(&self, checkpoint: &mut Checkpoint) {
        for (tensor, codes) in self.tensors.iter().filter_map(|tensor| Some((tensor, tensor.codes.as_deref()?))) {
            let words = codes.runs.iter().flat_map(|(_, words)| &words.values(self)[HEADER as usize..]);
            let words: Vec<_> = words.map(|word| word.to_bits()).collect();
            checkpoint.insert_codes(&tensor.name, &tensor.shape, codes.coding.clone(), &words);
        }
    }
}

impl Codes {
    /// The features of `grid` at `position`, as [`Tape::grid`](crate::kernel::Tape::grid) gives them.
    pub fn interpolate<'t>(
        &self,
        weights: &Weights<'_, 't>,
        grid: &GridLayout,
        position: &[Real<'t>],
    ) -> Vec<Real<'t>> {
        let (thread, mut features) = (weights.thread(), Vec::new());
        let sides = if grid.interpolation == Interpolation::Nearest { 1 } else { 2 };
        for (index, level) in grid.levels.iter().enumerate() {
            // Each axis doubles the corners, which are a key and a weight.
            let mut corners = vec![(thread.int(0), thread.real(1.0))];
            for (&x, factor) in position.iter().zip(level.factors) {
                let x = x * level.scale + 0.5;
                let (lower, weight) = (wrapped(x.floor()), grid.interpolation.weight(x - x.floor()));
                let term = |at: Int<'t>| if grid.periodic { at % level.resolution * factor } else { at * factor };
                let ends = [(term(lower), 1.0 - weight), (term(lower + 1), weight)].into_iter().take(sides);
                let join = |key: Int<'t>, term: Int<'t>| if level.hashed { key ^ term } else { key + term };
                let extend =
                    |(term, share)| corners.iter().map(move |&(key, weight)| (join(key, term), weight * share));
                corners = ends.flat_map(extend).collect();
            }
            let mut sums = vec![thread.real(0.0); grid.features as usize];
            for (key, weight) in corners {
                let entry = if level.hashed { key & (level.entries - 1) } else { key % level.entries };
                let codes = self.row(weights, index, entry, grid.features);
                sums.iter_mut().zip(codes).for_each(|(sum, code)| *sum = *sum + weight * code.to_real());
            }
            features.extend(sums.into_iter().map(|sum| self.value(weights, index, sum)));
        }
        features
    }

    /// The features of one entry of a table that has one level.
    pub fn features<'t>(&self, weights: &Weights<'_, 't>, entry: Int<'t>, columns: u32) -> Vec<Real<'t>> {
        self.row(weights, 0, entry, columns).into_iter().map(|code| self.value(weights, 0, code.to_real())).collect()
    }

    /// The option that a row of choices names, or the last row if there is none such.
    pub fn choice<'t>(&self, weights: &Weights<'_, 't>, row: Int<'t>) -> Int<'t> {
        self.row(weights, 0, row.min(self.runs[0].0.count - 1), 1)[0]
    }

    fn value<'t>(&self, weights: &Weights<'_, 't>, level: usize, code: Real<'t>) -> Real<'t> {
        let [low, step] = [0, 1].map(|word| self.runs[level].1.trace(weights, weights.thread().int(word)));
        low + step * code
    }

    /// The codes of a row of `columns` in a level's run.
    fn row<'t>(&self, weights: &Weights<'_, 't>, level: usize, row: Int<'t>, columns: u32) -> Vec<Int<'t>> {
        let (Run { bits, .. }, words) = self.runs[level];
        // 32 rows fill `row_bits` words exactly, so no product overflows.
        let (row_bits, bit) = (bits * columns, (row & 31) * (bits * columns));
        let (first, shift) = ((row >> 5) * row_bits + (bit >> 5) + HEADER, bit & 31);
        // The row's words, as if it began one. Only a power of two never leaves a word for the next.
        let aligned = |index: u32| match [0, 1].map(|next| words.word(weights, first + (index + next))) {
            [low, _] if row_bits.is_power_of_two() => low >> shift,
            [low, high] => low >> shift | high << 1 << (31 - shift),
        };
        let code = |column: u32| {
            let (word, offset) = (column * bits / 32, column * bits % 32);
            let low = aligned(word) >> offset;
            (if offset + bits > 32 { low | aligned(word + 1) << (32 - offset) } else { low }) & ((1 << bits) - 1)
        };
        (0..columns).map(code).collect()
    }
}

/// A whole number as an `i32`, read as a `u32`.
fn wrapped(x: Real<'_>) -> Int<'_> {
    x.to_int().min(i32::MAX as u32) - (-x).to_int().min(1 << 31)
}
