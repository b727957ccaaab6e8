//! Keeps our events while the program cancels commands. PoCL goes on using an event after it has shown it as failed and
//! dropped its own reference, so it would abort if our thread let go of that event just then.

use super::driver::clReleaseEvent;
use crate::system::{Lock, PerProcess};

#[derive(Default)]
struct Cancelling {
    calls: usize,
    /// Our references that are due for release.
    events: Vec<u64>,
}

static CANCELLING: PerProcess<Lock<Cancelling>> = PerProcess::new();

/// Lasts for a call that sets a user event to an error.
pub struct Cancellation(());

impl Cancellation {
    pub fn begin() -> Self {
        CANCELLING.lock().calls += 1;
        Self(())
    }
}

impl Drop for Cancellation {
    fn drop(&mut self) {
        let mut cancelling = CANCELLING.lock();
        // A driver's callback may have forked.
        cancelling.calls = cancelling.calls.saturating_sub(1);
        let events = if cancelling.calls == 0 { std::mem::take(&mut cancelling.events) } else { Vec::new() };
        drop(cancelling);
        // SAFETY: these references were handed over to us.
        events.into_iter().for_each(|event| _ = unsafe { release_event(event) });
    }
}

/// # Safety
/// The caller gives up a reference that it owns.
pub unsafe fn release_event(event: u64) -> i32 {
    if let Some(mut cancelling) = CANCELLING.existing().map(Lock::lock).filter(|cancelling| cancelling.calls > 0) {
        cancelling.events.push(event);
        return 0;
    }
    // SAFETY: the caller's promise.
    unsafe { clReleaseEvent(event) }
}
