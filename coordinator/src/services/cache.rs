//! A bounded cache of values that can be rebuilt from the database.

use std::{
    hash::Hash,
    num::NonZero,
    sync::{Arc, Mutex},
};

use lru::LruCache;

/// A thread-safe LRU cache of shared values.
pub struct Cache<K, T>(Mutex<LruCache<K, Arc<T>>>);

impl<K: Hash + Eq, T> Cache<K, T> {
    pub fn new(capacity: usize) -> Self {
        Self(Mutex::new(LruCache::new(NonZero::new(capacity).expect("`capacity` is not zero"))))
    }

    pub fn get(&self, key: K) -> Option<Arc<T>> {
        self.0.lock().expect("the lock is never poisoned").get(&key).cloned()
    }

    pub fn remove(&self, key: K) -> Option<Arc<T>> {
        self.0.lock().expect("the lock is never poisoned").pop(&key)
    }

    /// Returns the cached value for `key`, and inserts `value` first if there is none.
    pub fn get_or_insert(&self, key: K, value: T) -> Arc<T> {
        self.0.lock().expect("the lock is never poisoned").get_or_insert(key, || Arc::new(value)).clone()
    }
}
