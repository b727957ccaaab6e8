//! One piece of storage, which a buffer shares with its sub-buffers and images, and our own commands that read it.

use super::driver::{Event, WeakEvent};
use super::holds::Holds;
use super::queue::Queue;
use crate::system::Lock;
use crate::track::ledger::Life;
use gputap_format::journal::Name;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub struct Contents {
    pub life: Life,
    version: AtomicU64,
    /// The version, offset, size and type of the bytes that were last measured.
    pub measured: Lock<Option<[u64; 4]>>,
    /// The unified shared memory that it is known to hold pointers to, each by its start and its name.
    pub pointees: Lock<Vec<(u64, Name)>>,
    readers: Lock<Vec<Reader>>,
}

/// Our own commands that still have to read the storage.
struct Reader {
    last: WeakEvent,
    /// Their queue, if it is in order.
    ordered_on: Option<Name>,
    holds: Holds,
}

impl Contents {
    /// `is_tracked` unless it can change without a call.
    pub fn new(is_tracked: bool) -> Self {
        Self {
            life: Life::begin(is_tracked),
            version: AtomicU64::new(0),
            measured: Lock::default(),
            pointees: Lock::default(),
            readers: Lock::default(),
        }
    }

    /// Changes before and after the call of every command that may write.
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    pub fn touch(&self) {
        self.version.fetch_add(1, SeqCst);
    }

    pub fn read_until(&self, last: &Event, queue: &Queue, holds: &Holds) {
        let ordered_on = queue.in_order.then_some(queue.name);
        let is_covered =
            |older: &Reader| ordered_on.is_some() && older.ordered_on == ordered_on && older.holds == *holds;
        let readers = &mut self.readers.lock();
        readers.retain(|older| !older.last.is_gone() && !is_covered(older));
        readers.push(Reader { last: last.downgrade(), ordered_on, holds: holds.clone() });
    }

    /// All our commands that still read it, but for those that wait for a user event.
    pub fn all_readers(&self) -> Vec<Event> {
        let readers = self.readers.lock().iter().map(|it| (it.last.clone(), it.holds.clone())).collect::<Vec<_>>();
        readers.into_iter().filter(|(_, holds)| !holds.is_held()).filter_map(|(last, _)| last.upgrade()).collect()
    }

    /// Our commands that a write on `queue` has to wait for. Those that need a user event which the write does not need
    /// are left out: the write does not follow their launch, and may be what the program does before it sets that event.
    pub fn readers_before(&self, queue: &Queue, holds: &Holds) -> Vec<Event> {
        let readers = self.readers.lock();
        let matters = |reader: &&Reader| reader.ordered_on != Some(queue.name) && reader.holds.is_within(holds);
        readers.iter().filter(matters).filter_map(|reader| reader.last.upgrade()).collect()
    }
}
