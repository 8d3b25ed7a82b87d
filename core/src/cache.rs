//! A bounded cache, for compiled kernels and prepared programs.

use std::hash::Hash;
use std::num::NonZero;

use lru::LruCache;

use crate::Result;

/// Keeps the `capacity` values that were used last.
pub struct Cache<K, V> {
    entries: LruCache<K, V>,
    misses: u64,
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    /// An empty cache.
    pub fn new(capacity: usize) -> Self {
        Self { entries: LruCache::new(NonZero::new(capacity).unwrap_or(NonZero::<usize>::MIN)), misses: 0 }
    }

    /// The value for `key`, made by `make` if it is not there. Failures are not kept.
    pub fn get_or_make(&mut self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        self.entries.try_get_or_insert_ref(key, || make().inspect(|_| self.misses += 1)).cloned()
    }

    /// Whether `key` has a value.
    pub fn contains(&self, key: &K) -> bool {
        self.entries.contains(key)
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
