//! Remembers results across threads. A run holds equal dumps once, so most of its files come up again and again.

use anyhow::Result;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

pub struct Cache<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Copy> Cache<K, V> {
    /// Two threads may both do the work: one that waited for the other could be holding up its own share of it.
    pub fn get(&self, key: K, work: impl FnOnce() -> Result<V>) -> Result<V> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = entries().get(&key) {
            return Ok(known);
        }
        let value = work()?;
        entries().insert(key, value);
        Ok(value)
    }
}
