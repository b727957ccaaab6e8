//! The program's `gputap.watch()` blocks.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

/// The program has such blocks, and is inside this many. Backward passes run on other threads, so any thread's count.
static IS_USED: AtomicBool = AtomicBool::new(false);
static DEPTH: AtomicI32 = AtomicI32::new(0);

pub fn change_depth(change: i32) {
    IS_USED.store(true, Relaxed);
    DEPTH.fetch_add(change.signum(), Relaxed);
}

pub(super) fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

/// Whether the program has such blocks, and is outside all of them.
pub(super) fn is_outside() -> bool {
    is_used() && DEPTH.load(Relaxed) <= 0
}
