//! Tells a call that failed for good from one that the thread tried again, with success: an allocation, or a poll.

use super::Call;
use crate::findings;
use crate::system::{Lock, PerProcess, this_thread};
use std::cell::Cell;
use std::collections::HashMap;

/// A thread's failed tries at one request.
struct Tries {
    function: u32,
    /// What the last one asked for.
    request: Request,
    /// How many there were, by the key of their finding.
    failures: HashMap<String, u64>,
    reason: &'static str,
}

static WAITING: PerProcess<Lock<HashMap<libc::pthread_t, Tries>>> = PerProcess::new();

thread_local! {
    /// Spares the calls of other threads the lock.
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy)]
enum Request {
    Bytes(u64),
    /// The times of this event.
    Times(u64),
}

impl Request {
    fn of(call: &Call) -> Option<Self> {
        if let (Some(width), Some(height)) = (call.named("WidthInBytes"), call.named("Height")) {
            return Some(Self::Bytes(width.saturating_mul(height)));
        }
        call.any_named(&["bytesize", "size"]).map(Self::Bytes).or_else(|| call.named("event").map(Self::Times))
    }
}

impl Tries {
    fn is_continued_by(&self, call: &Call) -> bool {
        match (self.request, Request::of(call).filter(|_| call.id() == self.function)) {
            // PyTorch asks for the same size again, and XLA for a tenth less each time.
            (Request::Bytes(last), Some(Request::Bytes(now))) => (last - last / 8..=last).contains(&now),
            (Request::Times(last), Some(Request::Times(now))) => last == now,
            _ => false,
        }
    }
}

impl Call<'_> {
    /// Whether it repeats an allocation of this thread that has just failed.
    pub fn is_retry(&self) -> bool {
        IS_WAITING.get() && WAITING.lock().get(&this_thread()).is_some_and(|tries| tries.is_continued_by(self))
    }
}

/// Takes a failed call. Its finding is excused with `reason` if a retry succeeds.
pub(super) fn await_retry(call: &Call, key: String, reason: &'static str) {
    let Some(request) = Request::of(call) else { return };
    let mut waiting = WAITING.lock();
    // A new thread can have the id of one that has ended.
    let earlier = waiting.remove(&this_thread()).filter(|tries| IS_WAITING.get() && tries.is_continued_by(call));
    let mut failures = earlier.map(|tries| tries.failures).unwrap_or_default();
    *failures.entry(key).or_default() += 1;
    waiting.insert(this_thread(), Tries { function: call.id(), request, failures, reason });
    IS_WAITING.set(true);
}

/// Takes every recorded call that has not failed.
#[inline]
pub(super) fn see_success(call: &Call) {
    if IS_WAITING.get() {
        settle(call);
    }
}

/// With a launch or another call of the function, the thread has moved on.
#[cold]
fn settle(call: &Call) {
    let mut waiting = WAITING.lock();
    let is_same_function = waiting.get(&this_thread()).is_none_or(|tries| tries.function == call.id());
    if !is_same_function && call.launch.is_none() {
        return;
    }
    IS_WAITING.set(false);
    let Some(tries) = waiting.remove(&this_thread()).filter(|tries| tries.is_continued_by(call)) else { return };
    drop(waiting);
    crate::holders::recover(call.row().name);
    for (key, count) in &tries.failures {
        findings::excuse(key, *count, tries.reason);
    }
}
