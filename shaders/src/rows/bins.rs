//! The launches of a [binned scatter](hashfield_core::kernel::bins).

use std::ops::Range;

use hashfield_core::kernel::Lookup;
use hashfield_core::kernel::bins::{AT_ONCE, Bins, MAX_ROUND_WORDS, STRIPE};

use super::Layout;
use super::grid::describe;
use crate::launch::{Launch, Memory, Scratch};
use crate::shader::Element::Words;
use crate::template::{Template, wgsl};

/// The most workgroups along one axis.
const MAX_BLOCKS: u32 = 65_535;

/// The threads of a workgroup that bins, and the words of records that each keeps in registers.
const BIN_THREADS: u32 = 256;
const THREAD_WORDS: u32 = 48;

/// How many of a slice's sums there are for each thread that adds to them.
const THREAD_SUMS: u32 = 16;

impl Layout<'_> {
    /// The plan for a lookup, if any of its levels could be binned. That pays where an add is more than one atomic: on
    /// an H200, float atomics scatter grid3d in 271 µs, and bins in 284 at best.
    pub(super) fn bins(&self, lookup: &Lookup) -> Option<Bins> {
        if self.capabilities.float_atomics && !self.kernel.exact {
            return None;
        }
        Bins::new(self.kernel, lookup, self.capabilities.workgroup_bytes)
            .filter(|bins| !bins.levels(u32::MAX).is_empty())
    }

    /// How many rows a thread bins.
    fn thread_rows(&self, bins: &Bins) -> u32 {
        let room = self.capabilities.workgroup_bytes / 4 - (bins.slices + 3);
        bins.thread_rows(THREAD_WORDS).min(room / (BIN_THREADS * bins.edges))
    }

    /// The most rows whose bins of one level fit in scratch.
    pub(super) fn most_binned_rows(&self, bins: &Bins) -> u32 {
        let rows = BIN_THREADS * self.thread_rows(bins);
        (self.capabilities.scratch_words() / bins.words(rows)).min(MAX_BLOCKS) * rows
    }

    /// Bins and sums `levels` for `rows` rows, as many levels at a time as scratch holds. `launch` starts a launch that
    /// can add to the table, and `with_feed` lets it read what the kernel left. Without levels, they are only compiled.
    pub(super) fn scatter_binned(
        &self,
        (lookup, bins): (&Lookup, &Bins),
        levels: Range<usize>,
        rows: u32,
        launch: impl Fn(&str) -> Launch,
        with_feed: impl Fn(Launch) -> Launch,
    ) -> Vec<Launch> {
        let thread_rows = self.thread_rows(bins);
        let (block_rows, features) = (BIN_THREADS * thread_rows, lookup.table.layout.features);
        let format = |file: Template| {
            describe(file, 0, lookup)
                .number("STRIPE", STRIPE)
                .number("SLICES", bins.slices)
                .number("EDGES", bins.edges)
                .number("RECORD_WORDS", bins.record_words)
                .number("VALUE_WORDS", bins.record_words - 1)
                .number("HEADER_WORDS", bins.header_words())
                .number("BIN_WORDS", bins.words(block_rows))
        };
        let bin = format(wgsl!("scatter/bin"))
            .number("THREADS", BIN_THREADS)
            .number("THREAD_ROWS", thread_rows)
            .number("THREAD_RECORDS", thread_rows * bins.edges)
            .number("VALUES", features << u32::from(bins.sloped));
        let sum_threads = (bins.slice_entries * features / THREAD_SUMS).clamp(256, self.capabilities.workgroup_threads);
        let sum = format(wgsl!("scatter/sum_bins"))
            .number("THREADS", sum_threads)
            .number("SLICE_ENTRIES", bins.slice_entries)
            .number("BLOCK_ROWS", block_rows)
            .number("LANES", bins.lanes(block_rows))
            .number("AT_ONCE", AT_ONCE)
            .flag("EXACT", self.kernel.exact)
            .flag("SLOPED", bins.sloped);

        let blocks = rows.div_ceil(block_rows);
        let level_words = blocks * bins.words(block_rows);
        let room = self.capabilities.scratch_words().min(MAX_ROUND_WORDS);
        let rounds = (levels.len() as u32).div_ceil((room / level_words).max(1)).max(1);
        let round = |round: u32| {
            let [first, end] = [round, round + 1].map(|edge| levels.start as u32 + edge * levels.len() as u32 / rounds);
            let memory = Memory::Scratch(Scratch::Batches, ((end - first) * level_words).into());
            let launch =
                |part| launch(part).file(wgsl!("scatter/fixed")).word("first_level", first).word("blocks", blocks);
            [
                with_feed(launch("bin"))
                    .file(bin.clone())
                    .write("bins", Words(1), memory.clone())
                    .groups(blocks, end - first),
                launch("sum_bins").file(sum.clone()).read("bins", Words(1), memory).groups(bins.slices, end - first),
            ]
        };
        (0..rounds).flat_map(round).collect()
    }
}
