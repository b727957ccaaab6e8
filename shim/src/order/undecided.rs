//! Counts the pairs of commands that may race, and that we could not judge.

use crate::session::session;
use crate::system::PerProcess;
use gputap_format::index::Event;
use gputap_format::settings::Check;
use gputap_format::status::Counter;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static PAIRS: PerProcess<AtomicU64> = PerProcess::new();

pub fn add(count: u64) {
    if count > 0 && session().settings.checks(Check::Order) {
        let before = PAIRS.fetch_add(count, Relaxed);
        if before.checked_ilog2() != (before + count).checked_ilog2() {
            conclude();
        }
    }
}

/// Keeps what is yet to be judged where a reader finds it if the process is killed.
pub fn note_open(counter: Counter, count: usize) {
    if let Some(recording) = &session().recording {
        recording.status.set(counter, count as u64);
    }
}

pub fn conclude() {
    if let pairs @ 1.. = PAIRS.load(Relaxed) {
        session().index(&[Event::Undecided { pairs }]);
    }
}
