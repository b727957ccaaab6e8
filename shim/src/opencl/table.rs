//! What we know about the objects of one kind, by handle.

use crate::system::{HandleMap, Lock, PerProcess};
use std::sync::Arc;

/// An entry stays after its object is released, until the driver gives the handle to a new one.
pub struct Table<T: 'static>(PerProcess<HandleMap<Lock<Option<Arc<T>>>>>);

impl<T: Send + Sync> Table<T> {
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    pub fn get(&self, handle: u64) -> Option<Arc<T>> {
        self.0.get(handle)?.lock().clone()
    }

    pub fn all(&self) -> impl Iterator<Item = Arc<T>> {
        self.0.iter().filter_map(|entry| entry.1.lock().clone())
    }

    pub fn remove(&self, handle: u64) -> Option<Arc<T>> {
        self.0.get(handle)?.lock().take()
    }

    pub fn insert(&self, handle: u64, object: T) -> Arc<T> {
        let object = Arc::new(object);
        let _replaced = self.0.get_or_default(handle).lock().replace(object.clone());
        object
    }
}

/// Whether the program holds a reference to the object, so that we may hand it to the driver.
pub fn is_live(kind: gputap_specs::Kind, handle: u64) -> bool {
    crate::track::names::find(kind, handle).is_some_and(|identity| identity.is_live())
}

/// Whether the program still holds this very object, and not a later one with its handle.
pub fn is_still(kind: gputap_specs::Kind, handle: u64, name: gputap_format::journal::Name) -> bool {
    crate::track::names::find(kind, handle).is_some_and(|identity| identity.is_live() && identity.name() == name)
}
