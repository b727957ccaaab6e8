//! The history of one piece of storage, which a buffer shares with its sub-buffers and images.

use super::driver::{Event, WeakEvent};
use super::holds::Holds;
use super::queue::Queue;
use crate::system::Lock;
use gputap_format::{index::LastWrite, journal::Name};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How many writes to different ranges are told apart.
const MOST_WRITES: usize = 64;

/// A command whose writes we cannot see has run.
static LOST_TRACK: AtomicBool = AtomicBool::new(false);

pub struct Contents(Lock<State>);

#[derive(Default)]
struct State {
    /// Oldest first.
    writes: Vec<(Range<u64>, LastWrite)>,
    version: u64,
    /// It can change without a call, or in another order than that of the calls.
    volatile: bool,
    /// The addresses at which it is mapped for writing.
    mappings: Vec<u64>,
    readers: Vec<Reader>,
}

/// Our own commands that still have to read the storage.
struct Reader {
    last: WeakEvent,
    /// Their queue, if it is in order.
    ordered_on: Option<Name>,
    holds: Holds,
}

pub fn lose_track() {
    LOST_TRACK.store(true, Relaxed);
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Contents {
    pub fn new(first: LastWrite, volatile: bool) -> Self {
        Self(Lock::new(State { writes: vec![(0..u64::MAX, first)], volatile, ..State::default() }))
    }

    pub fn last_write(&self, range: &Range<u64>) -> LastWrite {
        let state = self.0.lock();
        let newest = state.writes.iter().rev().find(|write| overlap(&write.0, range));
        newest.filter(|_| state.is_tracked()).map(|write| write.1.clone()).unwrap_or_default()
    }

    /// Changes with every command that may write.
    pub fn version(&self) -> u64 {
        self.0.lock().version
    }

    /// Whether the bytes are sure to be the same as long as the version is.
    pub fn is_tracked(&self) -> bool {
        self.0.lock().is_tracked()
    }

    /// A command that may write is about to be enqueued.
    pub fn touch(&self) {
        self.0.lock().version += 1;
    }

    /// A write that is `held` by a user event may take place after later ones.
    pub fn written(&self, range: Range<u64>, by: LastWrite, held: bool) {
        let mut state = self.0.lock();
        state.writes.retain(|(older, _)| older.start < range.start || range.end < older.end);
        if state.writes.len() == MOST_WRITES {
            state.writes.remove(0);
            state.writes[0] = (0..u64::MAX, LastWrite::Unknown);
        }
        state.writes.push((range, by));
        state.version += 1;
        state.volatile |= held;
    }

    pub fn mapped(&self, address: u64) {
        self.0.lock().mappings.push(address);
    }

    pub fn unmapped(&self, address: u64) {
        let mappings = &mut self.0.lock().mappings;
        if let Some(at) = mappings.iter().position(|&mapped| mapped == address) {
            mappings.swap_remove(at);
        }
    }

    pub fn read_until(&self, last: &Event, queue: &Queue, holds: &Holds) {
        let ordered_on = queue.in_order.then_some(queue.name);
        let is_covered =
            |older: &Reader| ordered_on.is_some() && older.ordered_on == ordered_on && older.holds == *holds;
        let readers = &mut self.0.lock().readers;
        readers.retain(|older| !older.last.is_gone() && !is_covered(older));
        readers.push(Reader { last: last.downgrade(), ordered_on, holds: holds.clone() });
    }

    /// Our commands that a write on `queue` has to wait for. Those that need a user event which the write does not need
    /// are left out: the write does not follow their launch, and may be what the program does before it sets that event.
    pub fn readers_before(&self, queue: &Queue, holds: &Holds) -> Vec<Event> {
        let state = self.0.lock();
        let matters = |reader: &&Reader| reader.ordered_on != Some(queue.name) && reader.holds.is_within(holds);
        state.readers.iter().filter(matters).filter_map(|reader| reader.last.upgrade()).collect()
    }
}

impl State {
    fn is_tracked(&self) -> bool {
        !self.volatile && self.mappings.is_empty() && !LOST_TRACK.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_knows_its_own_last_write_or_says_that_it_does_not() {
        let contents = Contents::new(LastWrite::Nothing, false);
        contents.written(0..8, LastWrite::Launch(1), false);
        assert_eq!(contents.last_write(&(4..12)), LastWrite::Launch(1));
        assert_eq!(contents.last_write(&(8..12)), LastWrite::Nothing);
        (2..200).for_each(|launch| contents.written(launch * 8..launch * 8 + 8, LastWrite::Launch(launch), false));
        assert_eq!(contents.last_write(&(0..8)), LastWrite::Unknown);
        assert_eq!(contents.last_write(&(1500..1504)), LastWrite::Launch(187));
    }
}
