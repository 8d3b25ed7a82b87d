//! A bounded cache, for compiled kernels and prepared programs.

use std::collections::HashMap;
use std::hash::Hash;

use crate::Result;

/// Keeps the `capacity` values that were used last.
pub struct Cache<K, V> {
    entries: HashMap<K, (V, u64)>,
    capacity: usize,
    clock: u64,
    misses: u64,
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    /// An empty cache.
    pub fn new(capacity: usize) -> Self {
        Self { entries: HashMap::new(), capacity, clock: 0, misses: 0 }
    }

    /// The value for `key`, made by `make` if it is not there. Failures are not kept.
    pub fn get_or_make(&mut self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        self.clock += 1;
        if let Some((value, used)) = self.entries.get_mut(key) {
            *used = self.clock;
            return Ok(value.clone());
        }
        let value = make()?;
        self.misses += 1;
        if self.entries.len() >= self.capacity {
            let oldest = self.entries.values().map(|&(_, used)| used).min();
            self.entries.retain(|_, (_, used)| Some(*used) != oldest);
        }
        self.entries.insert(key.clone(), (value.clone(), self.clock));
        Ok(value)
    }

    /// Whether `key` has a value.
    pub fn contains(&self, key: &K) -> bool {
        self.entries.contains_key(key)
    }

    /// How many values it holds.
    pub fn held(&self) -> u64 {
        self.entries.len() as u64
    }

    /// How many values it has made.
    pub fn misses(&self) -> u64 {
        self.misses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evicts_the_least_recently_used() {
        let mut cache = Cache::new(2);
        for key in [1, 2, 1, 3] {
            assert_eq!(cache.get_or_make(&key, || Ok(10 * key)).unwrap(), 10 * key);
        }
        assert_eq!([1, 2, 3].map(|key| cache.contains(&key)), [true, false, true]);
        assert_eq!((cache.held(), cache.misses()), (2, 3));
    }
}
