//! Grid lookups and their transpose, one level of one batch at a time.
//!
//! Both first list the entries and weights of all corners, in vectors, and then go through the table in a loop so short
//! that many cache misses overlap. A scatter waits until a whole round of batches has stashed its gradients. Then each
//! task owns one level, or a slice of one, and needs no atomics.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashfield_core::grid::{Derivative, GridLayout, Interpolation, Level, MAX_DIMENSIONS};

use crate::batch::{Batch, vector_count, vectors, vectors_mut};
use crate::plan::{Gather, LANES, QUAD, Register, Scatter};
use crate::pool;
use crate::simd::{Isa, Lanes, Octet, WIDTH, array};

/// The fewest rows for which a scatter wakes other threads.
const SCATTER_GRAIN: usize = LANES;

/// One corner of the cells of eight rows.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Corner {
    entries: Octet,
    weights: Octet,
}

/// The corners of a batch's cells on one level, vector by vector.
pub struct Corners {
    list: Vec<Corner>,
    per_cell: usize,
    vectors: usize,
}

/// `value % modulus`, which it rarely reaches.
#[inline(always)]
fn wrap<I: Isa>(value: Lanes<I>, modulus: u32) -> Lanes<I> {
    match value.int_min(modulus - 1).int_eq(value).bits() {
        u8::MAX => value,
        _ => value.map(|value| value % modulus),
    }
}

/// The weights of the lower and upper vertex along one axis, differentiated `order` times.
#[inline(always)]
fn weights<I: Isa>(
    isa: I,
    interpolation: Interpolation,
    order: u8,
    scale: f32,
    f: Lanes<I>,
) -> [Lanes<I>; 2] {
    let upper = match (interpolation, order) {
        (Interpolation::Smoothstep, 0) => f * f * f.mul_add(-2.0, 3.0),
        (Interpolation::Smoothstep, 1) => f * (isa.real(1.0) - f) * (6.0 * scale),
        (Interpolation::Smoothstep, 2) => f.mul_add(-12.0, 6.0) * (scale * scale),
        (Interpolation::Smoothstep, _) => isa.real(-12.0 * scale * scale * scale),
        (_, 0) => f,
        _ => isa.real(scale),
    };
    [if order == 0 { isa.real(1.0) - upper } else { upper.neg() }, upper]
}

impl Corners {
    pub fn new() -> Self {
        Self { list: Vec::new(), per_cell: 1, vectors: 0 }
    }

    fn cells(&self) -> impl Iterator<Item = (usize, &[Corner])> {
        (0..self.vectors.min(LANES / WIDTH)).zip(self.list.chunks_exact(self.per_cell))
    }

    fn locate<I: Isa>(
        &mut self,
        isa: I,
        layout: &GridLayout,
        level: &Level,
        derivative: Derivative,
        position: &[&Register],
        rows: usize,
    ) {
        let nearest = layout.interpolation == Interpolation::Nearest;
        self.per_cell = if nearest { 1 } else { 1 << position.len() };
        self.vectors = vector_count(rows);
        if self.list.len() < self.vectors * self.per_cell {
            self.list.resize(self.vectors * self.per_cell, Corner::default());
        }
        let site = Site { layout, level: *level, derivative, position, rows };
        let list = &mut self.list[..self.vectors * self.per_cell];
        match self.per_cell {
            1 => site.list::<I, 1>(isa, list),
            2 => site.list::<I, 2>(isa, list),
            4 => site.list::<I, 4>(isa, list),
            8 => site.list::<I, 8>(isa, list),
            _ => site.list::<I, 16>(isa, list),
        }
    }
}

/// Where a batch is on one level.
struct Site<'a> {
    layout: &'a GridLayout,
    level: Level,
    derivative: Derivative,
    position: &'a [&'a Register],
    rows: usize,
}

impl Site<'_> {
    #[inline(always)]
    fn combine<I: Isa>(&self, a: Lanes<I>, b: Lanes<I>) -> Lanes<I> {
        if self.level.hashed { a ^ b } else { a.int_add(b) }
    }

    /// The two vertices' terms of the entry along one axis, and their weights. Dead lanes are at the origin.
    #[inline(always)]
    fn axis<I: Isa>(&self, isa: I, axis: usize, index: usize) -> [[Lanes<I>; 2]; 2] {
        let Level { scale, resolution, factors, .. } = self.level;
        let live = isa.count_from((index * WIDTH) as u32).int_lt(isa.int(self.rows as u32));
        let p = (isa.load(&vectors(self.position[axis])[index]) & live).fused(scale, 0.5);
        let lower = p.floor().to_signed();
        let terms = if self.layout.periodic {
            [
                wrap(lower, resolution).int_mul(factors[axis]),
                wrap(lower.int_add(1), resolution).int_mul(factors[axis]),
            ]
        } else {
            let term = lower.int_mul(factors[axis]);
            [term, term.int_add(factors[axis])]
        };
        [
            terms,
            weights(isa, self.layout.interpolation, self.derivative[axis], scale, p - p.floor()),
        ]
    }

    /// Lists `C` corners for each cell.
    fn list<I: Isa, const C: usize>(self, isa: I, list: &mut [Corner]) {
        isa.enable(
            #[inline(always)]
            move || {
                for (index, cell) in (0..LANES / WIDTH).zip(list.as_chunks_mut::<C>().0) {
                    let (mut entries, mut weights) = ([isa.int(0); C], [isa.real(1.0); C]);
                    if C == 1 {
                        for axis in 0..self.position.len() {
                            entries[0] =
                                self.combine(entries[0], self.axis(isa, axis, index)[0][0]);
                        }
                    } else {
                        let mut axes = [[[isa.int(0); 2]; 2]; MAX_DIMENSIONS];
                        for (axis, place) in axes[..C.ilog2() as usize].iter_mut().enumerate() {
                            *place = self.axis(isa, axis, index);
                        }
                        for corner in 0..C {
                            [entries[corner], weights[corner]] = array(
                                #[inline(always)]
                                |k| axes[0][k][corner & 1],
                            );
                            for (axis, [terms, factors]) in
                                axes[..C.ilog2() as usize].iter().enumerate().skip(1)
                            {
                                entries[corner] =
                                    self.combine(entries[corner], terms[corner >> axis & 1]);
                                weights[corner] = weights[corner] * factors[corner >> axis & 1];
                            }
                        }
                    }
                    let size = self.level.entries;
                    for corner in 0..C {
                        let entry = if size.is_power_of_two() {
                            entries[corner] & (size - 1)
                        } else {
                            wrap(entries[corner], size)
                        };
                        cell[corner] =
                            Corner { entries: entry.words(), weights: weights[corner].words() };
                    }
                }
            },
        )
    }
}

impl<I: Isa> Batch<'_, I> {
    pub fn gather(&mut self, gather: &Gather, words: &[u32], corners: &mut Corners) {
        let Gather { table, position, columns } = gather;
        let (isa, features) = (self.isa, table.layout.features as usize);
        for (index, level) in
            table.layout.levels.iter().enumerate().filter(|(index, _)| columns.levels[*index])
        {
            let axes: [_; MAX_DIMENSIONS] =
                array(|axis| &self.registers[position[axis.min(position.len() - 1)]]);
            corners.locate(
                isa,
                &table.layout,
                level,
                columns.derivative,
                &axes[..position.len()],
                self.rows,
            );
            let outputs = &mut self.registers[columns.block + index * features..][..features];
            let start = table.offset as usize + level.first as usize * features;
            match features {
                _ if table.half => interpolate_halves(isa, corners, words, start, outputs),
                1 => interpolate::<I, 1, 1>(isa, corners, &words[start..], outputs),
                2 => interpolate::<I, 2, 1>(isa, corners, &words[start..], outputs),
                4 => interpolate::<I, QUAD, 1>(isa, corners, &words[start..], outputs),
                _ => interpolate::<I, QUAD, 2>(isa, corners, &words[start..], outputs),
            }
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
fn interpolate_halves<I: Isa>(
    isa: I,
    corners: &Corners,
    words: &[u32],
    start: usize,
    outputs: &mut [Register],
) {
    let features = outputs.len() as u32;
    isa.enable(
        #[inline(always)]
        move || {
            for (first, output) in (start as u32..).zip(outputs) {
                for (index, cell) in corners.cells() {
                    let mut sum = isa.real(0.0);
                    for corner in cell {
                        let parameter = isa.load(&corner.entries).int_mul(features).int_add(first);
                        let half = (parameter >> 1).map(|word| words[word as usize])
                            >> ((parameter & 1) << 4);
                        sum = half.low_half().mul_add(isa.load(&corner.weights), sum);
                    }
                    vectors_mut(output)[index] = sum.words();
                }
            }
        },
    )
}

/// What a round of batches left for its scatters.
pub struct Stash<'a> {
    pub registers: &'a [Register],
    pub per_batch: usize,
    pub rows: usize,
}

/// Adds a round's contributions, times `factor`, to `gradients`, and tells whether all were finite.
pub fn scatter<I: Isa>(
    isa: I,
    scatter: &Scatter,
    stash: &Stash,
    factor: f32,
    gradients: &mut [f32],
) -> bool {
    let layout = &*scatter.table.layout;
    let (dimensions, features) = (layout.dimensions as usize, layout.features as usize);
    let slices = (pool::threads() / layout.levels.len()).max(1);
    let mut rest = &mut gradients[scatter.table.offset as usize..];
    let mut tasks = Vec::new();
    for (index, level) in layout.levels.iter().enumerate() {
        let (entries, share) = (level.entries as usize, (level.entries as usize).div_ceil(slices));
        let sums =
            rest.split_off_mut(..entries * features).expect("the view reaches the table's end");
        tasks.extend(
            sums.chunks_mut(share * features).zip((0..).step_by(share)).map(|slice| (index, slice)),
        );
    }
    let finite = AtomicBool::new(true);
    let work = |(index, (sums, first)): (usize, (&mut [f32], u32))| {
        let mut corners = Corners::new();
        for (batch, registers) in stash.registers.chunks(stash.per_batch).enumerate() {
            let rows = (stash.rows - batch * LANES).min(LANES);
            let axes: [_; MAX_DIMENSIONS] =
                array(|axis| &registers[scatter.position + axis.min(dimensions - 1)]);
            for term in scatter.terms.iter().filter(|term| term.levels[index]) {
                corners.locate(
                    isa,
                    layout,
                    &layout.levels[index],
                    term.derivative,
                    &axes[..dimensions],
                    rows,
                );
                let add = match features {
                    1 => accumulate::<I, 1, 1>,
                    2 => accumulate::<I, 2, 1>,
                    4 => accumulate::<I, QUAD, 1>,
                    _ => accumulate::<I, QUAD, 2>,
                };
                if !add(
                    isa,
                    &corners,
                    &registers[term.block + index * features..],
                    factor,
                    sums,
                    first,
                ) {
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
                            if let Some(sums) = entries.get_mut(entry.wrapping_sub(first) as usize)
                            {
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
