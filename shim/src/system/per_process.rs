//! State that a forked child does not inherit. The parent's other threads may have been in the middle of changing it, so
//! the child leaves it untouched and starts afresh.

use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between the process that loaded us and this one.
#[inline]
pub fn forks() -> u32 {
    FORKS.load(Ordering::Relaxed)
}

/// Called in a new child.
pub fn forget_parent() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

/// A static that is made on first use in each process, and never dropped.
pub struct PerProcess<T>(AtomicPtr<(u32, T)>);

impl<T: Default + Send + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// The value, if this process has used it.
    #[inline]
    pub fn existing(&self) -> Option<&T> {
        // SAFETY: the pointer is null or a leaked box.
        let (made_after, value) = unsafe { self.0.load(Ordering::Acquire).as_ref() }?;
        (*made_after == forks()).then_some(value)
    }

    #[cold]
    fn create(&self) -> &T {
        loop {
            let seen = self.0.load(Ordering::Acquire);
            if let Some(value) = self.existing() {
                return value;
            }
            let fresh = Box::into_raw(Box::new((forks(), T::default())));
            if self.0.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: another thread was first, so nobody else has seen this box.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

impl<T: Default + Send + Sync> std::ops::Deref for PerProcess<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.existing().unwrap_or_else(|| self.create())
    }
}

/// A mutex that outlives a panic of ours. It is a bare futex: `parking_lot`'s shared table could be locked at a fork.
///
/// Hold none across a driver call. "Locks" in docs/architecture.md has the order in which they may be nested.
#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` while it is held, also by this thread.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}
