//! Grid lookups and their transpose, one level of one batch at a time.
//!
//! Both first list the entries and weights of all corners, in vectors, and then go through the table in a loop so short
//! that many cache misses overlap. A scatter waits until a whole round of batches has stashed its gradients. Then each
//! task owns one level, or a slice of one, and needs no atomics. A large gather takes a round at a time too.

mod corners;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashfield_core::grid::{Derivative, GridLayout, Level};
use hashfield_core::kernel::Table;

pub use self::corners::Corners;
use crate::batch::{Batch, LINE, vectors, vectors_mut};
use crate::plan::{Gather, LANES, Locate, QUAD, Register, Scatter};
use crate::simd::{Isa, array};
use crate::{pool, prefetch};

/// About what a core's own cache holds.
pub const CACHE_WORDS: u32 = 1 << 17;

/// The fewest rows for which a scatter wakes other threads.
const SCATTER_GRAIN: usize = LANES;

/// A round of batches, and some registers of each.
#[derive(Clone, Copy)]
pub struct Stash<'a> {
    pub registers: &'a [Register],
    pub per_batch: usize,
    pub rows: usize,
}

impl Stash<'_> {
    /// Each batch's registers, and how many rows it has.
    fn batches(&self) -> impl Iterator<Item = (&[Register], usize)> {
        let rows = (0..self.rows).step_by(LANES).map(|first| (self.rows - first).min(LANES));
        self.registers.chunks(self.per_batch).zip(rows)
    }
}

/// How often `rows` rows come to each cache line of `level`, if they are spread evenly.
fn visits(layout: &GridLayout, level: &Level, rows: usize) -> usize {
    (rows << (layout.dimensions - 1)) / (level.entries as usize * layout.features as usize).div_ceil(LINE)
}

/// Reads a level from end to end if most of it is about to be used: memory is far faster in order.
fn warm(layout: &GridLayout, level: &Level, rows: usize, words: &[u32]) {
    if visits(layout, level, rows) >= 2 {
        std::hint::black_box(words.iter().step_by(LINE).fold(0, |all, word| all ^ word));
    }
}

impl Gather {
    fn level<I: Isa>(&self, isa: I, index: usize, corners: &Corners, words: &[u32], outputs: &mut [Register]) {
        let start = self.parameters(index).start;
        match outputs.len() {
            _ if self.table.half => interpolate_halves(isa, corners, words, start, outputs),
            1 => interpolate::<I, 1, 1>(isa, corners, &words[start..], outputs),
            2 => interpolate::<I, 2, 1>(isa, corners, &words[start..], outputs),
            4 => interpolate::<I, QUAD, 1>(isa, corners, &words[start..], outputs),
            _ => interpolate::<I, QUAD, 2>(isa, corners, &words[start..], outputs),
        }
    }

    fn parameters(&self, index: usize) -> Range<usize> {
        let (Level { first, entries, .. }, features) = (self.table.layout.levels[index], self.table.layout.features);
        let start = self.table.offset as usize + (first * features) as usize;
        start..start + (entries * features) as usize
    }

    /// The registers of a batch's position and features.
    pub fn registers(&self) -> usize {
        self.position.len() + self.table.layout.columns() as usize
    }

    /// Whether `rows` rows are better gathered [`ahead`](Self::ahead): the table outgrows a core's own cache, and a level's
    /// lines are used again before the next level evicts them.
    pub fn pays_ahead(&self, rows: usize) -> bool {
        let layout = &self.table.layout;
        layout.levels.len() > 1
            && layout.parameters() > CACHE_WORDS
            && layout.levels.iter().all(|level| visits(layout, level, rows) >= 2)
    }

    /// Gathers for a whole round, level by level. `features` gets them by level, and within that by batch.
    ///
    /// On a Zen 3 core, this halves the time to infer 2¹⁶ random points through a table of 48 MB.
    pub fn ahead<I: Isa>(&self, isa: I, positions: Stash, words: &[u32], features: &mut [Register]) {
        let layout = &*self.table.layout;
        let (batches, width) = (positions.rows.div_ceil(LANES), layout.features as usize);
        let share = batches.div_ceil(pool::threads().div_ceil(layout.levels.len()));
        let mut tasks = Vec::new();
        for (index, level) in
            features.chunks_mut(batches * width).enumerate().rev().filter(|(index, _)| self.columns.levels[*index])
        {
            tasks.extend(level.chunks_mut(share * width).zip((0..).step_by(share)).map(|part| (index, part)));
        }
        pool::each(tasks.into_iter(), |(index, (outputs, first))| {
            let (level, mut corners) = (&layout.levels[index], Corners::new());
            if !self.table.half {
                warm(layout, level, share * LANES, &words[self.parameters(index)]);
            }
            for (outputs, (position, rows)) in outputs.chunks_mut(width).zip(positions.batches().skip(first)) {
                corners.locate(isa, layout, level, self.columns.derivative, |axis| &position[axis], rows);
                self.level(isa, index, &corners, words, outputs);
            }
        });
    }
}

impl<I: Isa> Batch<'_, I> {
    pub fn locate(&mut self, Locate { address, table, position }: &Locate, corners: &mut Corners) {
        let (isa, layout, level) = (self.isa, &*table.layout, &table.layout.levels[0]);
        corners.locate(isa, layout, level, Derivative::default(), |axis| &self.registers[position[axis]], self.rows);
        let (first, rows) = (table.offset / layout.features + level.first, &mut self.registers[address.rows]);
        isa.enable(
            #[inline(always)]
            move || {
                for (index, cell) in corners.cells() {
                    vectors_mut(rows)[index] = isa.load(&cell[0].entries).int_add(first).words();
                }
            },
        )
    }

    pub fn gather(&mut self, gather: &Gather, words: &[u32], corners: &mut Corners) {
        let Gather { table: Table { layout, .. }, position, columns } = gather;
        let width = layout.features as usize;
        for (index, level) in layout.levels.iter().enumerate().filter(|(index, _)| columns.levels[*index]) {
            corners.locate(
                self.isa,
                layout,
                level,
                columns.derivative,
                |axis| &self.registers[position[axis]],
                self.rows,
            );
            gather.level(
                self.isa,
                index,
                corners,
                words,
                &mut self.registers[columns.block + index * width..][..width],
            );
        }
    }
}

/// For entries of `PARTS` times `N` features.
fn interpolate<I: Isa, const N: usize, const PARTS: usize>(
    isa: I,
    corners: &Corners,
    level: &[u32],
    outputs: &mut [Register],
) {
    let entries = level.as_chunks::<N>().0.as_chunks::<PARTS>().0;
    isa.enable(
        #[inline(always)]
        move || {
            for (part, outputs) in outputs.as_chunks_mut::<N>().0[..PARTS].iter_mut().enumerate() {
                for (index, cell) in corners.cells() {
                    corners.prefetch(isa, index, entries, 0);
                    let mut sums = [isa.real(0.0); N];
                    for corner in cell {
                        let features = isa.load_rows(array(
                            #[inline(always)]
                            |lane| &entries[corner.entries[lane] as usize][part],
                        ));
                        sums = array(
                            #[inline(always)]
                            |k| features[k].mul_add(isa.load(&corner.weights), sums[k]),
                        );
                    }
                    for k in 0..N {
                        vectors_mut(&mut outputs[k])[index] = sums[k].words();
                    }
                }
            }
        },
    )
}

/// For a level of f16 that begins at parameter `start`.
fn interpolate_halves<I: Isa>(isa: I, corners: &Corners, words: &[u32], start: usize, outputs: &mut [Register]) {
    let features = outputs.len() as u32;
    isa.enable(
        #[inline(always)]
        move || {
            for (first, output) in (start as u32..).zip(outputs) {
                for (index, cell) in corners.cells() {
                    let mut sum = isa.real(0.0);
                    for corner in cell {
                        let parameter = isa.load(&corner.entries).int_mul(features).int_add(first);
                        let half = (parameter >> 1).map(|word| words[word as usize]) >> ((parameter & 1) << 4);
                        sum = half.low_half().mul_add(isa.load(&corner.weights), sum);
                    }
                    vectors_mut(output)[index] = sum.words();
                }
            }
        },
    )
}

/// Adds a round's contributions, times `factor`, to `gradients`, and tells whether all were finite.
pub fn scatter<I: Isa>(isa: I, scatters: &[Scatter], stash: Stash, factor: f32, gradients: &mut [f32]) -> bool {
    let mut sorted: Vec<_> = scatters.iter().collect();
    sorted.sort_by_key(|scatter| scatter.table.offset);
    let tables: Vec<_> = sorted.chunk_by(|a, b| a.table == b.table).collect();
    let lie_apart =
        |a: &&[&Scatter], b: &&[&Scatter]| a[0].table.offset + a[0].table.layout.parameters() <= b[0].table.offset;
    let at_once = |tables| scatter_tables(isa, tables, stash, factor, gradients);
    tables.chunk_by(lie_apart).map(at_once).filter(|is_finite| !is_finite).count() == 0
}

/// The same for tables that lie one after another, given as the scatters into each.
fn scatter_tables<I: Isa>(isa: I, tables: &[&[&Scatter]], stash: Stash, factor: f32, mut rest: &mut [f32]) -> bool {
    let slices = (pool::threads() / tables.iter().map(|it| it[0].table.layout.levels.len()).sum::<usize>()).max(1);
    let (mut tasks, mut passed) = (Vec::new(), 0);
    for &scatters in tables {
        let Table { offset, layout, .. } = &scatters[0].table;
        let features = layout.features as usize;
        rest = &mut rest[(offset - passed) as usize..];
        passed = offset + layout.parameters();
        for (index, level) in layout.levels.iter().enumerate() {
            let (entries, share) = (level.entries as usize, (level.entries as usize).div_ceil(slices));
            let sums = rest.split_off_mut(..entries * features).expect("the view reaches the table's end");
            let slices = sums.chunks_mut(share * features).zip((0..).step_by(share));
            tasks.extend(slices.map(|slice| (scatters, index, slice)));
        }
    }
    let finite = AtomicBool::new(true);
    let work = |(scatters, index, (sums, first)): (&[&Scatter], usize, (&mut [f32], u32))| {
        let layout = &*scatters[0].table.layout;
        let features = layout.features as usize;
        let mut corners = Corners::new();
        warm(layout, &layout.levels[index], stash.rows * scatters.len(), bytemuck::cast_slice(sums));
        for (registers, rows) in stash.batches() {
            let terms = scatters.iter().flat_map(|scatter| scatter.terms.iter().map(move |term| (scatter, term)));
            for (scatter, term) in terms.filter(|(_, term)| term.levels[index]) {
                let next = registers.as_ptr().wrapping_add(stash.per_batch);
                prefetch::registers(isa, next.wrapping_add(scatter.position), layout.dimensions as usize);
                prefetch::registers(isa, next.wrapping_add(term.block + index * features), features);
                corners.locate(
                    isa,
                    layout,
                    &layout.levels[index],
                    term.derivative,
                    |axis| &registers[scatter.position + axis],
                    rows,
                );
                let add = match features {
                    1 => accumulate::<I, 1, 1>,
                    2 => accumulate::<I, 2, 1>,
                    4 => accumulate::<I, QUAD, 1>,
                    _ => accumulate::<I, QUAD, 2>,
                };
                if !add(isa, &corners, &registers[term.block + index * features..], factor, sums, first) {
                    finite.store(false, Relaxed);
                }
            }
        }
    };
    // The finest levels take longest, so they go first.
    match stash.rows {
        ..SCATTER_GRAIN => tasks.into_iter().for_each(work),
        _ => pool::each(tasks.into_iter().rev(), work),
    }
    finite.into_inner()
}

/// Adds to `sums`, which are the entries from `first` on, and tells whether every contribution was finite.
fn accumulate<I: Isa, const N: usize, const PARTS: usize>(
    isa: I,
    corners: &Corners,
    columns: &[Register],
    factor: f32,
    sums: &mut [f32],
    first: u32,
) -> bool {
    let entries = sums.as_chunks_mut::<N>().0.as_chunks_mut::<PARTS>().0;
    isa.enable(
        #[inline(always)]
        move || {
            let mut largest = isa.int(0);
            for (part, columns) in columns.as_chunks::<N>().0[..PARTS].iter().enumerate() {
                for (index, cell) in corners.cells() {
                    corners.prefetch(isa, index, entries, first);
                    let gradient: [_; N] = array(
                        #[inline(always)]
                        |k| isa.load(&vectors(&columns[k])[index]) * factor,
                    );
                    for corner in cell {
                        let terms: [_; N] = array(
                            #[inline(always)]
                            |k| gradient[k] * isa.load(&corner.weights),
                        );
                        for term in terms {
                            largest = largest.int_max(term.abs());
                        }
                        for (entry, term) in corner.entries.iter().zip(isa.to_rows(terms)) {
                            if let Some(sums) = entries.get_mut(entry.wrapping_sub(first) as usize) {
                                sums[part] = array(|k| sums[part][k] + f32::from_bits(term[k]));
                            }
                        }
                    }
                }
            }
            largest.is_finite().bits() == u8::MAX
        },
    )
}
