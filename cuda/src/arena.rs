//! Places tiles in a stretch of memory, reusing what dead ones leave.

use std::ops::Range;

/// First-fit allocation, in any unit.
#[derive(Default)]
pub struct Arena {
    /// Sorted by start.
    taken: Vec<Range<u32>>,
    peak: u32,
}

impl Arena {
    /// The lowest free range of `size`.
    pub fn take(&mut self, size: u32) -> Range<u32> {
        let (mut index, mut start) = (0, 0);
        while let Some(next) = self.taken.get(index).filter(|next| next.start - start < size) {
            (index, start) = (index + 1, next.end);
        }
        self.taken.insert(index, start..start + size);
        self.peak = self.peak.max(start + size);
        start..start + size
    }

    pub fn release(&mut self, range: &Range<u32>) {
        self.taken.retain(|taken| taken != range);
    }

    /// How much memory all ranges so far have needed.
    pub fn peak(&self) -> u32 {
        self.peak
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reuses_the_first_gap_that_fits() {
        let mut arena = Arena::default();
        let [a, _, c, _] = [2, 1, 4, 1].map(|size| arena.take(size));
        arena.release(&a);
        arena.release(&c);
        assert_eq!([3, 2, 2].map(|size| arena.take(size)), [3..6, 0..2, 8..10]);
        assert_eq!(arena.peak(), 10);
    }
}
