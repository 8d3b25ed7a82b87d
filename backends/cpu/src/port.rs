//! Loads and stores: between the rows of a view and the registers of a batch.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::batch::{Batch, vector_count, vectors, vectors_mut};
use crate::plan::{Address, ROWS, Reg};
use crate::simd::{Isa, WIDTH, array};

/// A task's access to a slot.
pub enum Port<'a> {
    Read(&'a [u32]),
    /// The rows from `first` on.
    Own {
        words: &'a mut [u32],
        first: u32,
    },
    Atomic(&'a [AtomicU32]),
}

impl Port<'_> {
    /// Where a row would be.
    pub fn pointer(&self, row: u32, stride: usize) -> *const u32 {
        match *self {
            Self::Read(words) => words.as_ptr().wrapping_add(row as usize * stride),
            Self::Own { ref words, first } => words.as_ptr().wrapping_add((row - first) as usize * stride),
            Self::Atomic(words) => words.as_ptr().wrapping_add(row as usize * stride).cast(),
        }
    }

    /// The words of a slot that holds a table.
    pub fn table(&self) -> &[u32] {
        match self {
            Self::Read(words) => words,
            Self::Own { words, .. } => words,
            Self::Atomic(_) => unreachable!("a table is never shared with writers"),
        }
    }
}

/// Calls a method whose const parameter is the number of columns.
macro_rules! by_width {
    ($regs:ident, $call:expr) => {
        match *$regs {
            [a] => by_width!(@ $regs [a] $call),
            [a, b] => by_width!(@ $regs [a, b] $call),
            [a, b, c, d] => by_width!(@ $regs [a, b, c, d] $call),
            _ => unreachable!("1, 2 or 4 columns move together"),
        }
    };
    (@ $regs:ident $array:tt $call:expr) => {{
        let $regs = $array;
        $call
    }};
}

impl<I: Isa> Batch<'_, I> {
    pub fn load(&mut self, port: &Port, address: Address, regs: &[Reg]) {
        let (words, first) = match *port {
            Port::Read(words) => (words, 0),
            Port::Own { ref words, first } => (&**words, first),
            Port::Atomic(words) => {
                let last = words.len() / address.stride - 1;
                for lane in 0..self.rows {
                    let row = last.min(self.registers[address.rows][lane] as usize);
                    for (&reg, word) in regs.iter().zip(&words[row * address.stride + address.column..]) {
                        self.registers[reg][lane] = word.load(Relaxed);
                    }
                }
                return;
            }
        };
        by_width!(regs, self.load_columns(words, first, address, regs));
    }

    pub fn store(&mut self, port: &mut Port, address: Address, regs: &[Reg]) {
        match *port {
            Port::Read(_) => unreachable!("a slot that is stored to is not read-only"),
            Port::Own { ref mut words, first } => {
                by_width!(regs, self.store_columns(words, first, address, regs))
            }
            Port::Atomic(words) => {
                let rows = words.len().checked_div(address.stride).unwrap_or(usize::MAX);
                for lane in 0..self.rows {
                    let row = self.registers[address.rows][lane] as usize;
                    if row < rows {
                        for (&reg, word) in regs.iter().zip(&words[row * address.stride + address.column..]) {
                            word.store(self.registers[reg][lane], Relaxed);
                        }
                    }
                }
            }
        }
    }

    /// If the batch's columns are one unbroken run of words, the row where it starts. That may be past the view's end.
    fn unbroken(&self, address: Address, columns: usize, first: u32) -> Option<usize> {
        let start = self.first.filter(|_| address.rows == ROWS && address.stride == columns)?;
        Some((start - first) as usize)
    }

    fn load_columns<const N: usize>(&mut self, words: &[u32], first: u32, address: Address, regs: [Reg; N]) {
        let (isa, count, start) = (self.isa, vector_count(self.rows), self.unbroken(address, N, first));
        let registers = &mut *self.registers;
        isa.enable(
            #[inline(always)]
            move || {
                let unbroken = start.and_then(|start| words.as_chunks::<N>().0.get(start..)).unwrap_or_default();
                let unbroken = unbroken.as_chunks::<WIDTH>().0;
                let last = (words.len() / address.stride - 1) as u32;
                for index in 0..count {
                    let columns = match unbroken.get(index) {
                        Some(rows) if N == 1 => [isa.load(&array(|lane| rows[lane][0])); N],
                        Some(rows) => isa.load_rows(array(|lane| &rows[lane])),
                        None if address.stride == N => {
                            let (rows, numbers) = (words.as_chunks::<N>().0, &vectors(&registers[address.rows])[index]);
                            let last = rows.len().checked_sub(1).expect("a slot has a row");
                            isa.load_rows(array(
                                #[inline(always)]
                                |lane| &rows[last.min(numbers[lane].wrapping_sub(first) as usize)],
                            ))
                        }
                        None => {
                            let rows = isa.load(&vectors(&registers[address.rows])[index]).int_sub(first).int_min(last);
                            let starts = rows.int_mul(address.stride as u32).int_add(address.column as u32).words();
                            isa.load_rows(array(
                                #[inline(always)]
                                |lane| {
                                    let start = starts[lane] as usize;
                                    words[start..start + N].as_array().expect("N words were taken")
                                },
                            ))
                        }
                    };
                    for (reg, column) in regs.into_iter().zip(columns) {
                        vectors_mut(&mut registers[reg])[index] = column.words();
                    }
                }
            },
        )
    }

    fn store_columns<const N: usize>(&self, words: &mut [u32], first: u32, address: Address, regs: [Reg; N]) {
        let (isa, live, start) = (self.isa, self.rows, self.unbroken(address, N, first));
        let (numbers, columns) = (&self.registers[address.rows], regs.map(|reg| vectors(&self.registers[reg])));
        isa.enable(
            #[inline(always)]
            move || {
                let rows = words.len().checked_div(address.stride).unwrap_or(usize::MAX);
                for index in 0..vector_count(live) {
                    let values = isa.to_rows::<N>(array(
                        #[inline(always)]
                        |k| isa.load(&columns[k][index]),
                    ));
                    let lanes = (live - index * WIDTH).min(WIDTH);
                    if let (Some(start), WIDTH) = (start, lanes)
                        && start + (index + 1) * WIDTH <= rows
                    {
                        words[(start + index * WIDTH) * N..][..WIDTH * N].copy_from_slice(values.as_flattened());
                        continue;
                    }
                    if address.stride == N && lanes == WIDTH {
                        let rows = words.as_chunks_mut::<N>().0;
                        for (number, value) in vectors(numbers)[index].iter().zip(values) {
                            if let Some(row) = rows.get_mut(number.wrapping_sub(first) as usize) {
                                *row = value;
                            }
                        }
                        continue;
                    }
                    for (lane, value) in values.iter().enumerate() {
                        let row = vectors(numbers)[index][lane].wrapping_sub(first) as usize;
                        if lane < lanes && row < rows {
                            let start = row * address.stride + address.column;
                            words[start..start + N].copy_from_slice(value);
                        }
                    }
                }
            },
        )
    }
}
