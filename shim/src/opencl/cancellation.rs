//! Keeps our events while the program cancels commands. PoCL goes on using an event after it has shown it as failed and
//! dropped its own reference, so it would abort if our thread let go of that event just then.

use crate::system::{Lock, PerProcess};

#[derive(Default)]
struct Cancelling {
    calls: usize,
    releases: Vec<Box<dyn FnOnce() + Send>>,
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
        let due = if cancelling.calls == 0 { std::mem::take(&mut cancelling.releases) } else { Vec::new() };
        drop(cancelling);
        due.into_iter().for_each(when_over);
    }
}

/// Runs `release` now, or else when no call is cancelling any more.
pub fn when_over(release: impl FnOnce() + Send + 'static) {
    let cancelling = CANCELLING.existing().map(Lock::lock).filter(|cancelling| cancelling.calls > 0);
    match cancelling {
        Some(mut cancelling) => cancelling.releases.push(Box::new(release)),
        None => release(),
    }
}
