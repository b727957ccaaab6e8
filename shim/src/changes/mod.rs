//! Takes up what `gputap set` has asked for. Settings change only between launches, so each launch has one set of them.
//!
//! The requests are in a file, which a launch looks at now and then. Unlike a mapping, that reaches other machines too.

mod gate;
mod switch;

use crate::guard::guarded;
use crate::session::{Recording, session};
use crate::system::{Lock, PerProcess, coarse_now_ns};
use gate::{Gate, Inside};
use gputap_format::layout;
use gputap_format::settings::changes::{self, Variables};
use std::fs;
use std::sync::atomic::{AtomicU64, Ordering};

const INTERVAL_NS: u64 = 250_000_000;

#[derive(Default)]
struct Changes {
    gate: Gate,
    /// `u64::MAX` while a thread looks.
    next_look_ns: AtomicU64,
    taken: Lock<Taken>,
}

/// How much of the file has been taken up, and what that has led to.
#[derive(Clone, Default)]
struct Taken {
    bytes: u64,
    requests: usize,
    variables: Option<Variables>,
}

static CHANGES: PerProcess<Changes> = PerProcess::new();

/// The first step of a call that launches. The settings stay as they are until the result is dropped.
#[inline]
pub fn before_launch() -> Option<Inside<'static>> {
    let (recording, changes) = (session().recording.as_ref()?, &*CHANGES);
    let due_ns = changes.next_look_ns.load(Ordering::Relaxed);
    if coarse_now_ns() >= due_ns
        && changes.next_look_ns.compare_exchange(due_ns, u64::MAX, Ordering::Acquire, Ordering::Relaxed).is_ok()
    {
        guarded(|| _ = changes.look(recording));
        changes.next_look_ns.store(coarse_now_ns() + INTERVAL_NS, Ordering::Release);
    }
    Some(changes.gate.enter())
}

impl Changes {
    /// Whatever keeps it from finishing, the next look tries again.
    #[cold]
    fn look(&self, recording: &Recording) -> Option<()> {
        let path = recording.folder.with_file_name(layout::CHANGES);
        let found = fs::metadata(&path).ok()?;
        let taken = self.taken.lock().clone();
        let file = (found.is_file() && found.len() > taken.bytes).then(|| fs::read(path).ok())??;
        let requests = changes::requests(&file);
        let fresh = requests.get(taken.requests..).filter(|fresh| !fresh.is_empty())?;
        let old = taken.variables.unwrap_or_else(|| recording.variables.clone());
        let mut new = old.clone();
        fresh.iter().for_each(|request| changes::apply(&mut new, request));
        let _closed = self.gate.close()?;
        *self.taken.lock() = Taken { bytes: file.len() as u64, requests: requests.len(), variables: Some(new.clone()) };
        switch::between(&old, new, requests.len() as u64);
        Some(())
    }
}
