//! Which launches have their memory looked at: those that the settings choose, inside the program's `watch` blocks.

use super::{Position, steps, watch};
use crate::session::{session, settings};
use crate::system::PerProcess;
use gputap_format::index::{Event, Kernel};
use gputap_format::settings::{MATCHED_SCOPE, MATCHED_WATCH};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

/// How many streams are being captured.
static CAPTURES: PerProcess<AtomicI32> = PerProcess::new();

static HAS_NOTED_WATCH: PerProcess<AtomicBool> = PerProcess::new();
static HAS_LEFT_OUT: PerProcess<AtomicBool> = PerProcess::new();
static HAS_MATCHED: PerProcess<AtomicBool> = PerProcess::new();

pub fn set_captures(count: usize) {
    CAPTURES.store(count as i32, Relaxed);
}

pub fn is_capturing() -> bool {
    CAPTURES.load(Relaxed) > 0
}

pub fn is_narrowed() -> bool {
    watch::is_used() || !settings().scope().is_all() || has_left_out()
}

/// Whether a launch at this step could be in scope.
pub fn is_open(step: u64) -> bool {
    settings().steps.contains(step) && !watch::is_outside()
}

pub fn includes(number: u64, kernel: &Kernel, position: Position) -> bool {
    !position.is_unwatched
        && settings().scope().includes(number, kernel, position.step, position.place.map(|entered| &entered.place))
}

/// Whether the frameworks are to be followed at this moment. Steps that are left out should cost little. But a graph that
/// is captured in one may run in another, what `--step-at` names may be in the middle of an operator, and `--time`
/// covers every step.
#[inline]
pub fn wants_labels() -> bool {
    let settings = settings();
    settings.needs_labels()
        && (settings.steps.contains(steps::current()) || settings.time || settings.step_at.is_some() || is_capturing())
}

/// Tells the run, once each, that the scope is the program's, and that it has held a launch.
pub fn note_launch(number: u64, kernel: &Kernel, position: Position) {
    let note = |setting: &str| session().index(&[Event::Matched { setting: setting.into(), item: String::new() }]);
    if watch::is_used() && !HAS_NOTED_WATCH.swap(true, Relaxed) {
        note(MATCHED_WATCH);
    }
    if !includes(number, kernel, position) {
        HAS_LEFT_OUT.store(true, Relaxed);
    } else if !HAS_MATCHED.swap(true, Relaxed) {
        note(MATCHED_SCOPE);
    }
}

/// The settings are about to change. `has_left_out` if they bring a check that earlier launches did not have.
pub fn begin_anew(has_left_out: bool) {
    HAS_MATCHED.store(false, Relaxed);
    HAS_LEFT_OUT.fetch_or(has_left_out, Relaxed);
}

/// Whether any launch so far was out of scope.
pub fn has_left_out() -> bool {
    HAS_LEFT_OUT.load(Relaxed)
}
