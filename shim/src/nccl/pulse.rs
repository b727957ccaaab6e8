//! What our thread tells of a process with communicators: that it is alive, where it is, and which lanes stand still.

use super::batch;
use super::communicators::COMMUNICATORS;
use super::lane::tell;
use crate::frameworks::python::whereabouts;
use crate::observe::ticker;
use crate::record::journal;
use crate::session::settings;
use crate::system::{Lock, PerProcess, now_ns};
use gputap_format::journal::collective::Collective;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LOOK_NS: u64 = 100_000_000;
const PULSE_NS: u64 = 1_000_000_000;

#[derive(Default)]
struct Latest {
    look_ns: u64,
    pulse_ns: u64,
    /// How much the journal had got when all was last told.
    journal_bytes: u64,
}

static LATEST: PerProcess<Lock<Latest>> = PerProcess::new();
static LATEST_CALL_NS: PerProcess<AtomicU64> = PerProcess::new();

pub fn note_call(time_ns: u64) {
    static HAS_BEGUN: PerProcess<OnceLock<()>> = PerProcess::new();
    LATEST_CALL_NS.store(time_ns, Relaxed);
    whereabouts::follow_this_thread();
    HAS_BEGUN.get_or_init(|| ticker::add(look));
}

fn look() {
    let (now, mut latest) = (now_ns(), LATEST.lock());
    if now - latest.look_ns < LOOK_NS {
        return;
    }
    let (since_pulse, written) = (now - latest.pulse_ns, journal::written_bytes());
    let may_wrap = written - latest.journal_bytes > settings().journal_limit / 4;
    latest.look_ns = now;
    latest.pulse_ns = if since_pulse >= PULSE_NS { now } else { latest.pulse_ns };
    drop(latest);
    look_at_lanes(may_wrap);
    if may_wrap {
        LATEST.lock().journal_bytes = journal::written_bytes();
    }
    let is_quiet = now.saturating_sub(LATEST_CALL_NS.load(Relaxed)) >= PULSE_NS;
    if since_pulse >= PULSE_NS {
        let frame = whereabouts::take_answer().filter(|_| is_quiet);
        tell(Collective::Pulse { time_ns: now, line: frame.map(|frame| frame.place.clone()).unwrap_or_default() });
    } else if is_quiet && since_pulse >= PULSE_NS - 2 * LOOK_NS {
        whereabouts::ask();
    }
}

fn look_at_lanes(tells_all: bool) {
    batch::refresh();
    for communicator in &mut COMMUNICATORS.lock().all {
        communicator.look(now_ns());
        if tells_all {
            communicator.tell_all(now_ns());
        }
    }
}

/// At exit.
pub fn conclude() {
    if COMMUNICATORS.existing().is_some() {
        look_at_lanes(true);
    }
}
