//! The launches that look grids up [ahead](Kernel::steps_ahead_of) of a kernel.

use std::ops::Range;
use std::sync::Arc;

use hashfield_core::kernel::{Kernel, Lookup, Step};
use hashfield_core::op::{Call, Count};

use super::slots::entry_words;
use super::{Layout, ROW_UNIT, grid};
use crate::launch::{Launch, MAX_GROUPS};
use crate::shader::Element::Words;
use crate::shader::Part;
use crate::template::{Template, wgsl};

/// A lookup that is made ahead.
pub(super) struct Ahead {
    pub step: usize,
    position: Arc<Kernel>,
    scratch_column: u32,
}

impl Ahead {
    /// Those of `steps` for which it pays. They get scratch columns.
    ///
    /// It takes 40 µs off a step of 2¹⁸ rows on an H200. Inference, samples along rays, and kernels without cooperative
    /// matrices gain nothing.
    pub fn choose(kernel: &Kernel, steps: &[Step], uses_matrices: bool, scratch_columns: &mut u32) -> Vec<Self> {
        let pays = uses_matrices && kernel.gradients.is_some() && !kernel.coherent;
        let ahead = |(step, it): (usize, &Step)| {
            let Step::Gather(lookup) = it else { return None };
            let position = (pays && lookup.is_plain()).then(|| kernel.position_of(lookup))??;
            let scratch_column = *scratch_columns;
            *scratch_columns += lookup.table.layout.columns().div_ceil(8);
            Some(Self { step, position, scratch_column })
        };
        steps.iter().enumerate().filter_map(ahead).collect()
    }

    /// `ahead/fetch.wgsl`.
    pub fn fetch(&self, lookup: &Lookup) -> Template {
        let file = wgsl!("ahead/fetch").text("ID", self.step).number("SCRATCH_COLUMN", self.scratch_column);
        file.number("WORDS", lookup.table.layout.columns() / 2)
    }
}

impl Layout<'_> {
    /// The launches that leave the features of `rows`, in chunks of `longest` rows.
    pub(super) fn gather_ahead(&self, count: &Count, call: &Call, rows: &Range<u32>, longest: u32) -> Vec<Launch> {
        let launch = |ahead: &Ahead| {
            let Step::Gather(lookup) = &self.steps[ahead.step] else { unreachable!("not a gather") };
            let position = call.derived(&ahead.position, &[]).expect("its slots are among the kernel's");

            let words = entry_words(&lookup.table);
            let load = format!("table[params.table_at + word / {words}u]");
            let zeros = ", 0u".repeat(4 - words as usize);
            let table = format!("fn table_words_0(word: u32) -> vec4u {{ return vec4u({load}{zeros}); }}\n");
            let launch = Launch::new(format!("{}/gather", self.kernel.label), count, rows.clone(), 0);
            Layout::new(&position.kernel, self.capabilities)
                .with_steps(launch, &position, longest)
                .file(wgsl!("grid"))
                .part(Part::Text(table + &grid::constants(0, lookup)))
                .file(grid::gather(0, lookup))
                .file(wgsl!("ahead/gather").number("PART_WORDS", words))
                .word("scratch_column", ahead.scratch_column)
                .word("scratch_columns", self.scratch_columns)
                .word("scratch_start", self.scratch_start())
                .read("table", Words(words), &call.views[lookup.table.slot.0 as usize])
                .write("scratch", Words(1), self.rows_memory(longest))
                .groups(
                    (rows.len() as u32).div_ceil(ROW_UNIT).min(MAX_GROUPS),
                    lookup.table.layout.columns() / 2 / words,
                )
        };
        self.ahead.iter().map(launch).collect()
    }
}
