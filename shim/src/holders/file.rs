//! Keeps the process's `memory.json` current, for a reader in another terminal or after a kill.

use super::{accounts, neighbours, totals};
use crate::observe::ticker;
use crate::session::session;
use crate::system::{Lock, PerProcess, now_ns, private_file, without_cancellation, without_write_signals};
use gputap_format::layout;
use gputap_format::memory::Memory;
use std::io::Write;
use std::sync::OnceLock;

/// In the long run the file is written this often, but a burst of changes is written sooner.
const INTERVAL_NS: u64 = 1_000_000_000;
const SHORTEST_INTERVAL_NS: u64 = 50_000_000;
const BURST: u64 = 64;

/// An allowance of writes.
#[derive(Default)]
struct Budget {
    /// The time at which the writes so far would be done, at one an interval.
    spent_until_ns: u64,
}

#[derive(Default)]
struct Writer {
    /// What the file has: the accounts' changes, and the launches.
    version: Option<(u64, u64)>,
    written_ns: u64,
    for_changes: Budget,
    /// Apart, so that a busy program has some left when it fails.
    for_failures: Budget,
    is_closed: bool,
}

static WRITER: PerProcess<Lock<Writer>> = PerProcess::new();

impl Budget {
    fn spend(&mut self) -> bool {
        let now = now_ns();
        let has_some = self.spent_until_ns <= now + BURST * INTERVAL_NS;
        if has_some {
            self.spent_until_ns = self.spent_until_ns.max(now) + INTERVAL_NS;
        }
        has_some
    }
}

pub fn keep_current() {
    static HAS_BEGUN: PerProcess<OnceLock<()>> = PerProcess::new();
    HAS_BEGUN.get_or_init(|| ticker::add(look));
}

fn version() -> Option<(u64, u64)> {
    Some((accounts::all().into_iter().map(|account| account.version()).sum(), totals::now().launches))
}

fn look() {
    if let Some(mut writer) = WRITER.try_lock()
        && now_ns() - writer.written_ns >= SHORTEST_INTERVAL_NS
        && writer.version != version()
        && writer.for_changes.spend()
    {
        writer.write();
    }
}

pub fn write() {
    WRITER.lock().write();
}

/// A program can fail and retry in every step. Past the budget, our thread writes it.
pub fn write_failure() {
    let mut writer = WRITER.lock();
    writer.version = None;
    if writer.for_failures.spend() {
        writer.write();
    }
}

/// At exit. Our thread must not be cut off in the middle of a later write.
pub fn conclude() {
    if let Some(mut writer) = WRITER.existing().map(Lock::lock) {
        writer.write();
        writer.is_closed = true;
    }
}

impl Writer {
    fn write(&mut self) {
        let Some(recording) = session().recording.as_ref().filter(|_| !self.is_closed) else { return };
        (self.version, self.written_ns) = (version(), now_ns());
        let folder = &recording.folder;
        let draft = folder.join(".memory.tmp");
        let replace = || {
            let neighbours = |device: &_| neighbours::on(device, folder).unwrap_or_default();
            let accounts = accounts::all().into_iter().map(|account| account.describe(neighbours)).collect();
            let memory = Memory { start_ticks: neighbours::start_ticks(std::process::id()).unwrap_or(0), accounts };
            let text = serde_json::to_vec(&memory)?;
            private_file().truncate(true).open(&draft)?.write_all(&text)?;
            std::fs::rename(&draft, folder.join(layout::MEMORY))
        };
        if without_cancellation(|| without_write_signals(replace)).is_err() {
            // An older one could name the wrong holder. A reader says that it is missing, and our thread tries again.
            let _ = [&draft, &folder.join(layout::MEMORY)].map(std::fs::remove_file);
            self.version = None;
        }
    }
}
