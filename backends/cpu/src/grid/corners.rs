//! Which entries of a level a batch uses, and with what weights.

use hashfield_core::grid::{Derivative, GridLayout, Interpolation, Level, MAX_DIMENSIONS};

use super::CACHE_WORDS;
use crate::batch::{vector_count, vectors};
use crate::plan::{LANES, Register};
use crate::simd::{Isa, Lanes, Octet, WIDTH, array};

/// How far ahead entries are asked for, in vectors of corners. On a Zen 4 core, that takes a third off a scatter to a
/// table of 48 MB.
const CORNERS_AHEAD: usize = 16;

/// One corner of the cells of eight rows.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Corner {
    pub entries: Octet,
    pub weights: Octet,
}

/// The corners of a batch's cells on one level, vector by vector.
pub struct Corners {
    list: Vec<Corner>,
    per_cell: usize,
    vectors: usize,
}

/// `value % modulus`, where `value` rarely reaches twice that.
#[inline(always)]
fn wrap<I: Isa>(value: Lanes<I>, modulus: u32) -> Lanes<I> {
    let value = value.int_min(value.int_sub(modulus));
    match value.int_min(modulus - 1).int_eq(value).bits() {
        u8::MAX => value,
        _ => value.map(|value| value % modulus),
    }
}

/// The weights of the lower and upper vertex along one axis, differentiated `order` times.
#[inline(always)]
fn weights<I: Isa>(isa: I, interpolation: Interpolation, order: u8, scale: f32, f: Lanes<I>) -> [Lanes<I>; 2] {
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

    /// Each vector's index and corners.
    #[inline(always)]
    pub fn cells(&self) -> impl Iterator<Item = (usize, &[Corner])> {
        (0..self.vectors.min(LANES / WIDTH)).zip(self.list.chunks_exact(self.per_cell))
    }

    /// Asks for the entries that will be used soon after vector `index`, unless they are all in the core's cache.
    /// `entries` are those from `first` on. Neighbours along x mostly share a line.
    #[inline(always)]
    pub fn prefetch<I: Isa, T>(&self, isa: I, index: usize, entries: &[T], first: u32) {
        if size_of_val(entries) <= 4 * CACHE_WORDS as usize {
            return;
        }
        let ahead = CORNERS_AHEAD >> self.per_cell.trailing_zeros();
        let start = if index == 0 { 0 } else { index + ahead };
        let [start, end] = [start, index + ahead + 1].map(|vector| vector.min(self.vectors) * self.per_cell);
        for corner in self.list[start..end].iter().step_by(self.per_cell.min(2)) {
            for entry in corner.entries {
                isa.prefetch(entries.as_ptr().wrapping_add(entry.wrapping_sub(first) as usize).cast());
            }
        }
    }

    /// Lists the corners around `rows` positions, given a register for each axis.
    pub fn locate<'a, I: Isa>(
        &mut self,
        isa: I,
        layout: &GridLayout,
        level: &Level,
        derivative: Derivative,
        position: impl Fn(usize) -> &'a Register,
        rows: usize,
    ) {
        let dimensions = layout.dimensions as usize;
        let axes: [_; MAX_DIMENSIONS] = array(|axis| position(axis.min(dimensions - 1)));
        let position = &axes[..dimensions];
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
            [wrap(lower, resolution).int_mul(factors[axis]), wrap(lower.int_add(1), resolution).int_mul(factors[axis])]
        } else {
            let term = lower.int_mul(factors[axis]);
            [term, term.int_add(factors[axis])]
        };
        [terms, weights(isa, self.layout.interpolation, self.derivative[axis], scale, p - p.floor())]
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
                            entries[0] = self.combine(entries[0], self.axis(isa, axis, index)[0][0]);
                        }
                    } else {
                        let axes: [_; MAX_DIMENSIONS] = array(
                            #[inline(always)]
                            |axis| if 1 << axis < C { self.axis(isa, axis, index) } else { [[isa.int(0); 2]; 2] },
                        );
                        for corner in 0..C {
                            [entries[corner], weights[corner]] = array(
                                #[inline(always)]
                                |k| axes[0][k][corner & 1],
                            );
                            for (axis, [terms, factors]) in axes[..C.ilog2() as usize].iter().enumerate().skip(1) {
                                entries[corner] = self.combine(entries[corner], terms[corner >> axis & 1]);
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
                        cell[corner] = Corner { entries: entry.words(), weights: weights[corner].words() };
                    }
                }
            },
        )
    }
}
