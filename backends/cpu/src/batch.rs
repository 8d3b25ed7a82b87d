//! The rows that are being computed, and the scalar maths on them.

use std::cell::Cell;

use hashfield_core::kernel::{Binary, Unary};

use crate::plan::{LANES, Reg, Register};
use crate::simd::{Isa, Lanes, Octet, WIDTH, array};

/// Lanes from `rows` on hold anything, and may be computed with.
pub struct Batch<'a, I> {
    pub isa: I,
    pub registers: &'a mut [Register],
    pub rows: usize,
    /// The number of the first row, as long as the others follow it without gaps.
    pub first: Option<u32>,
}

#[inline(always)]
pub fn vectors(register: &Register) -> &[Octet; LANES / WIDTH] {
    bytemuck::cast_ref(register)
}

#[inline(always)]
pub fn vectors_mut(register: &mut Register) -> &mut [Octet; LANES / WIDTH] {
    bytemuck::cast_mut(register)
}

/// Words in a cache line.
pub const LINE: usize = 2 * WIDTH;

pub const LINES: usize = LANES / LINE;

#[inline(always)]
pub fn lines(register: &Register) -> &[[Octet; 2]; LINES] {
    bytemuck::cast_ref(register)
}

#[inline(always)]
pub fn lines_mut(register: &mut Register) -> &mut [[Octet; 2]; LINES] {
    bytemuck::cast_mut(register)
}

/// How many vectors `rows` rows take. The bound spares every loop over them its index checks.
#[inline(always)]
pub fn vector_count(rows: usize) -> usize {
    rows.min(LANES).div_ceil(WIDTH)
}

/// The sum of the reals in the first `rows` lanes.
#[inline(always)]
pub fn sum<I: Isa>(isa: I, register: &Register, rows: usize) -> f32 {
    let (whole, rest) = register[..rows].as_chunks();
    let mut sums = isa.real(0.0);
    for vector in whole {
        sums = sums + isa.load(vector);
    }
    sums.words().iter().chain(rest).map(|&bits| f32::from_bits(bits)).sum()
}

/// Matches an operation, with a loop over the batch in each arm.
macro_rules! elementwise {
    ($batch:ident, $op:ident, $out:ident, $operands:expr, $names:pat, { $($case:pat => $result:expr,)* }) => {
        match $op {
            $($case => $batch.map($out, $operands, #[inline(always)] |$names| $result),)*
        }
    };
}

impl<I: Isa> Batch<'_, I> {
    #[inline(always)]
    pub fn map<const N: usize>(&mut self, out: Reg, operands: [Reg; N], function: impl Fn([Lanes<I>; N]) -> Lanes<I>) {
        self.isa.enable(
            #[inline(always)]
            move || {
                // As cells, because `out` may be an operand too.
                let (isa, registers) = (self.isa, Cell::from_mut(&mut *self.registers).as_slice_of_cells());
                let cells = |reg: Reg| registers[reg].as_array_of_cells().as_chunks::<WIDTH>().0;
                let (out, operands) = (cells(out), array::<_, N>(|k| cells(operands[k])));
                for line in 0..self.rows.min(LANES).div_ceil(LINE) {
                    for index in 2 * line..2 * line + 2 {
                        let result = function(array(
                            #[inline(always)]
                            |k| isa.load(&array(|lane| operands[k][index][lane].get())),
                        ));
                        out[index].iter().zip(result.words()).for_each(|(cell, word)| cell.set(word));
                    }
                }
            },
        )
    }

    #[inline(always)]
    pub fn unary(&mut self, op: Unary, out: Reg, a: Reg) {
        elementwise!(self, op, out, [a], [a], {
            Unary::Neg => a.neg(),
            Unary::Abs => a.abs(),
            Unary::Floor => a.floor(),
            Unary::Sqrt => a.sqrt(),
            Unary::Exp => a.exp(),
            Unary::Ln => a.ln(),
            Unary::Sin => a.sin(),
            Unary::Cos => a.cos(),
            Unary::Tanh => a.tanh(),
            Unary::IsFinite => a.is_finite(),
            Unary::Not => !a,
            Unary::ToInt => a.to_int(),
            Unary::ToReal => a.to_real(),
            Unary::ToBits | Unary::FromBits => a,
            Unary::FromHalf => a.low_half(),
        })
    }

    #[inline(always)]
    pub fn binary(&mut self, op: Binary, out: Reg, a: Reg, b: Reg) {
        elementwise!(self, op, out, [a, b], [a, b], {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Min => a.min_number(b),
            Binary::Max => a.max_number(b),
            Binary::Atan2 => a.zip(b, |a, b| Binary::Atan2.apply(a, b)),
            Binary::Less => a.lt(b),
            Binary::LessEqual => a.le(b),
            Binary::PackHalves => a.to_half() | (b.to_half() << 16),
            Binary::IntAdd => a.int_add(b),
            Binary::IntSub => a.int_sub(b),
            Binary::IntMul => a.int_mul(b),
            Binary::IntDiv => a.zip(b, |a, b| Binary::IntDiv.apply(a, b)),
            Binary::IntMin => a.int_min(b),
            Binary::IntMax => a.int_max(b),
            Binary::IntLess => a.int_lt(b),
            Binary::IntEqual => a.int_eq(b),
            Binary::And | Binary::Both => a & b,
            Binary::Or | Binary::Either => a | b,
            Binary::Xor => a ^ b,
            Binary::ShiftLeft => a << (b & 31),
            Binary::ShiftRight => a >> (b & 31),
        })
    }

    /// Keeps the rows where `flag` is set, and moves their lanes of the `needed` registers to the front.
    pub fn guard(&mut self, flag: Reg, needed: &[Reg]) {
        self.isa.enable(
            #[inline(always)]
            move || {
                let mut masks = [0; LANES / WIDTH];
                let masks = &mut masks[..vector_count(self.rows)];
                for (mask, flags) in masks.iter_mut().zip(vectors(&self.registers[flag])) {
                    *mask = self.isa.load(flags).bits();
                }
                if let Some(last) = masks.last_mut() {
                    *last &= u8::MAX >> (self.rows.wrapping_neg() % WIDTH);
                }
                let kept = masks.iter().map(|mask| mask.count_ones() as usize).sum();
                if kept == self.rows {
                    return;
                }
                (self.rows, self.first) = (kept, None);
                for &reg in needed.iter().filter(|_| kept > 0) {
                    let (register, mut end) = (&mut self.registers[reg], 0);
                    for (index, &mask) in masks.iter().enumerate() {
                        let kept = self.isa.load(&vectors(register)[index]).compress(mask);
                        register[end..end + WIDTH].copy_from_slice(&kept.words());
                        end += mask.count_ones() as usize;
                    }
                }
            },
        )
    }
}
