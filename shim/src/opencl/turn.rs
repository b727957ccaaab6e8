//! Keeps other threads' commands from getting between a launch and our copies of its buffers.

use super::events;
use crate::system::{Lock, PerProcess};
use std::cell::Cell;
use std::sync::{Condvar, PoisonError};
use std::time::Duration;

/// The thread whose turn it is may be in a driver that waits for us, so unlike a lock this gives way in the end.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Turns {
    taken: Lock<bool>,
    freed: Condvar,
}

static TURNS: PerProcess<Turns> = PerProcess::new();

thread_local! {
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
}

pub struct Turn {
    is_taken: bool,
}

impl Turn {
    pub fn take() -> Self {
        let patience = if IS_OURS.get() || events::in_callback() { Duration::ZERO } else { PATIENCE };
        let waited = TURNS.freed.wait_timeout_while(TURNS.taken.lock(), patience, |taken| *taken);
        let is_taken = !std::mem::replace(&mut *waited.unwrap_or_else(PoisonError::into_inner).0, true);
        IS_OURS.set(IS_OURS.get() || is_taken);
        Self { is_taken }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.is_taken {
            IS_OURS.set(false);
            *TURNS.taken.lock() = false;
            TURNS.freed.notify_one();
        }
    }
}
