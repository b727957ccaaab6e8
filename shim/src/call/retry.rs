//! Tells an allocation that failed for good from one that the thread tried again, with success.

use super::Call;
use crate::findings;
use crate::system::{Lock, PerProcess, this_thread};
use std::cell::Cell;
use std::collections::HashMap;

/// A thread's failed tries at one allocation.
struct Tries {
    function: u32,
    /// What the last one asked for.
    bytes: u64,
    /// How many there were, by the key of their finding.
    failures: HashMap<String, u64>,
    reason: &'static str,
}

static WAITING: PerProcess<Lock<HashMap<libc::pthread_t, Tries>>> = PerProcess::new();

thread_local! {
    /// Spares the calls of other threads the lock.
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
}

fn wanted_bytes(call: &Call) -> Option<u64> {
    if let (Some(width), Some(height)) = (call.named("WidthInBytes"), call.named("Height")) {
        return Some(width.saturating_mul(height));
    }
    call.any_named(&["bytesize", "size"])
}

impl Tries {
    /// PyTorch asks for the same size again, and XLA for a tenth less each time.
    fn is_continued_by(&self, call: &Call) -> bool {
        let sizes = self.bytes - self.bytes / 8..=self.bytes;
        call.id() == self.function && wanted_bytes(call).is_some_and(|bytes| sizes.contains(&bytes))
    }
}

impl Call<'_> {
    /// Whether it repeats an allocation of this thread that has just failed.
    pub fn is_retry(&self) -> bool {
        IS_WAITING.get() && WAITING.lock().get(&this_thread()).is_some_and(|tries| tries.is_continued_by(self))
    }
}

/// Takes a failed allocation. Its finding is excused with `reason` if a retry succeeds.
pub(super) fn await_retry(call: &Call, key: String, reason: &'static str) {
    let Some(bytes) = wanted_bytes(call) else { return };
    let mut waiting = WAITING.lock();
    // A new thread can have the id of one that has ended.
    let earlier = waiting.remove(&this_thread()).filter(|tries| IS_WAITING.get() && tries.is_continued_by(call));
    let mut failures = earlier.map(|tries| tries.failures).unwrap_or_default();
    *failures.entry(key).or_default() += 1;
    waiting.insert(this_thread(), Tries { function: call.id(), bytes, failures, reason });
    IS_WAITING.set(true);
}

/// Takes every recorded call that has not failed.
#[inline]
pub(super) fn see_success(call: &Call) {
    if IS_WAITING.get() {
        settle(call);
    }
}

/// With a launch or another allocation, the thread has moved on.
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
