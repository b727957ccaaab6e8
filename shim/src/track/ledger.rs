//! This process's ledger. Both APIs enter their commands here.

use crate::record::journal;
use crate::system::{Lock, PerProcess};
use gputap_format::journal::{Launched, Name, Note};
use gputap_ledger::{Access, Command, Entry, Memory, OpenLaunches, Writes};
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many open launches of a queue are remembered by name.
const REMEMBERED: usize = 1024;

pub struct Ledger {
    pub writes: Writes,
    pub open: OpenLaunches,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { writes: Writes::default(), open: OpenLaunches::remembering(REMEMBERED) }
    }
}

static LEDGER: PerProcess<Lock<Ledger>> = PerProcess::new();

/// No other lock may be taken while this one is held.
pub fn read() -> MutexGuard<'static, Ledger> {
    LEDGER.lock()
}

pub fn enter(command: Command, accesses: &[Access]) {
    let entry = Entry { command, accesses };
    let mut ledger = LEDGER.lock();
    ledger.writes.enter(&entry);
    let has_changed = ledger.open.enter(&entry);
    drop(ledger);
    // The command finds the open launches of a process that died from these.
    if let Command::Wait { queue, launches } = entry.command
        && has_changed
    {
        journal::note(Note::Finished { queue, first: *launches.start(), last: *launches.end() });
    }
}

/// For the moment at which memory begins to be followed: anything may have written what there is.
pub fn forget_writes() {
    let launch = Launched { number: 0, kernel: 0, queue: Name::DEFAULT_STREAM, held_by: None, tag: Default::default() };
    LEDGER
        .lock()
        .writes
        .enter(&Entry { command: Command::Launch { launch, time_ns: 0 }, accesses: &[Access::ANYTHING] });
}

/// One life of some memory, which ends when this is dropped.
pub struct Life(pub Memory);

impl Life {
    /// `is_tracked` unless the host or another process can write it without a call.
    pub fn begin(is_tracked: bool) -> Self {
        // A forked child counts on, so that its parent's memory is unknown to it.
        static BEGUN: AtomicU64 = AtomicU64::new(0);
        let life = Self(Memory(BEGUN.fetch_add(1, Relaxed)));
        enter(Command::Allocate { is_tracked }, &[life.whole()]);
        life
    }

    pub fn whole(&self) -> Access {
        Access::written(self.0, Access::WHOLE)
    }

    /// The latest command that may have changed any of it.
    pub fn last_write(&self) -> gputap_format::index::LastWrite {
        read().writes.last(self.0, &Access::WHOLE)
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        enter(Command::Free, &[self.whole()]);
    }
}
