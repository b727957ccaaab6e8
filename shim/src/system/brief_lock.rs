//! A lock for a few stores on the path of a cheap call. Nobody sleeps on it, which saves one of a mutex's two atomic steps.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub struct BriefLock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only by the thread that holds the lock.
unsafe impl<T: Send> Sync for BriefLock<T> {}

impl<T> BriefLock<T> {
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        struct Held<'a>(&'a AtomicBool);
        impl Drop for Held<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::Release);
            }
        }
        while self.held.swap(true, Ordering::Acquire) {
            std::thread::yield_now();
        }
        let _held = Held(&self.held);
        // SAFETY: this thread holds the lock.
        work(unsafe { &mut *self.value.get() })
    }
}
