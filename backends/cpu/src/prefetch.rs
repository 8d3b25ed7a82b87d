//! Asks for memory a little with each instruction, so that it works while the maths does. A burst would stall the core.

use std::collections::VecDeque;
use std::ops::Range;

use crate::batch::{Batch, LINE, vector_count, vectors};
use crate::plan::{Address, LANES, Reg, Register};
use crate::simd::Isa;

/// Asks at once for `count` registers, which need not exist.
pub fn registers<I: Isa>(isa: I, first: *const Register, count: usize) {
    (0..count * LANES).step_by(LINE).for_each(|word| isa.prefetch(first.cast::<u32>().wrapping_add(word)));
}

/// Rows of a slot that a register will choose.
struct Lookup {
    start: *const u32,
    address: Address,
    /// Those of the register that have not been asked for.
    vectors: Range<usize>,
}

/// What has yet to be asked for.
#[derive(Default)]
pub struct Prefetcher {
    streams: Vec<Range<*const u32>>,
    lookups: VecDeque<Lookup>,
}

impl Prefetcher {
    pub fn clear(&mut self) {
        self.streams.clear();
        self.lookups.clear();
    }

    /// Adds words, which come before those added earlier.
    pub fn stream(&mut self, start: *const u32, words: usize) {
        self.streams.push(start..start.wrapping_add(words));
    }

    /// Adds the rows that a batch of `rows` will load from a slot that begins at `start`.
    pub fn lookup(&mut self, start: *const u32, address: Address, rows: usize) {
        self.lookups.push_back(Lookup { start, address, vectors: 0..vector_count(rows) });
    }

    /// Asks for a line of a stream, and a vector of a lookup's rows.
    #[inline(always)]
    pub fn advance<I: Isa>(&mut self, batch: &Batch<I>) {
        if let Some(words) = self.streams.last_mut() {
            batch.isa.prefetch(words.start);
            words.start = words.start.wrapping_add(LINE);
            self.streams.pop_if(|words| words.start >= words.end);
        }
        if let Some(Lookup { start, address, vectors: left }) = self.lookups.front_mut() {
            for row in left.next().iter().flat_map(|&index| vectors(&batch.registers[address.rows])[index]) {
                batch.isa.prefetch(start.wrapping_add(row as usize * address.stride));
            }
            self.lookups.pop_front_if(|lookup| lookup.vectors.is_empty());
        }
    }

    /// Asks for all that is left of a lookup whose load is due.
    pub fn catch_up<I: Isa>(&mut self, batch: &Batch<I>, rows: Reg) {
        while self.lookups.front().is_some_and(|lookup| lookup.address.rows == rows) {
            self.advance(batch);
        }
    }
}
