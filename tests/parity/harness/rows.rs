//! How many rows an op is run on, and how it learns that.

use std::fmt;

use bytemuck::Pod;
use hashfield_core::op::Count;

use super::{Bench, POISON};
use crate::support::Outcome;

/// Every size of subgroup, tile, workgroup and scan block that a backend is likely to have.
const TILES: [usize; 7] = [16, 32, 64, 128, 256, 1024, 2048];

#[derive(Clone, Copy)]
pub struct Rows {
    pub live: usize,
    pub capacity: usize,
    /// The count on the device, if it is there.
    word: Option<u32>,
}

impl Rows {
    /// A count that the host knows, with views that end where the rows do.
    pub fn fixed(rows: usize) -> Self {
        Self { live: rows, capacity: rows, word: None }
    }

    /// A count that only the device knows.
    pub fn counted(word: u32, capacity: usize) -> Self {
        Self { live: capacity.min(word as usize), capacity, word: Some(word) }
    }

    /// None, one, and either side of every tile, fixed and counted by turns; then counts far from their capacity.
    pub fn all() -> Vec<Self> {
        Self::up_to(usize::MAX)
    }

    /// Those of [`all`](Self::all) with at most `most` live rows, for costly kernels.
    pub fn up_to(most: usize) -> Vec<Self> {
        let sizes = TILES.into_iter().flat_map(|tile| [tile - 1, tile, tile + 1]);
        let by_turns = sizes.enumerate().map(|(turn, rows)| match turn % 2 {
            0 => Self::fixed(rows),
            _ => Self::counted(rows as u32, rows + 37),
        });
        let least = [Self::fixed(1), Self::fixed(0), Self::counted(0, 40), Self::counted(5, 0)];
        let far = [Self::counted(1, 700), Self::counted(u32::MAX, 45)];
        least.into_iter().chain(by_turns).chain(far).filter(|rows| rows.live <= most).collect()
    }

    /// Enough that persistent workgroups loop many times: on a GPU, and on the few cores of anything else.
    pub fn large(is_gpu: bool) -> Self {
        let rows = if is_gpu { 400_009 } else { 20_011 };
        Self::counted(rows, rows as usize + 1000)
    }

    pub fn count(self, bench: &Bench) -> Outcome<Count> {
        let capacity = self.capacity as u32;
        Ok(match self.word {
            None => Count::fixed(capacity),
            Some(word) => Count::live(&bench.buffer("count", 1, &[word])?.view, 0, capacity),
        })
    }

    /// `stride` words a row: the rows of `pool` over and over while they are live, then poison.
    pub fn cycle<T: Pod>(self, stride: usize, pool: &[T]) -> Vec<u32> {
        let pool: &[u32] = bytemuck::cast_slice(pool);
        let mut words = pool.repeat((self.live * stride).div_ceil(pool.len().max(1)));
        words.truncate(self.live * stride);
        words.resize(self.capacity * stride, POISON);
        words
    }

    /// `stride` poisoned words a row.
    pub fn poison(self, stride: usize) -> Vec<u32> {
        vec![POISON; self.capacity * stride]
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.word {
            None => write!(f, "{} rows", self.live),
            Some(word) => write!(f, "a count of {word} in {} rows", self.capacity),
        }
    }
}
