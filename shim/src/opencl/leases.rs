//! Keeps SVM alive while our own commands read it. The driver counts references to buffers, but frees SVM at once.

use super::allocator::Allocator;
use super::driver::{self, Owned};
use crate::system::Lock;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock, Weak};

/// While anyone holds it, the program's free of the allocation is put off.
pub struct Lease {
    allocator: Allocator,
    /// The context and the driver's address, once the program has freed it.
    freed: OnceLock<(Owned, u64)>,
}

/// The leases of one allocation.
pub struct Leases {
    allocator: Allocator,
    shared: Lock<Weak<Lease>>,
}

impl Leases {
    pub fn new(allocator: Allocator) -> Self {
        Self { allocator, shared: Lock::default() }
    }

    /// Only while the program cannot free the allocation: in a call that has it as an argument, or under another lease.
    pub fn take(&self) -> Arc<Lease> {
        let mut shared = self.shared.lock();
        let lease =
            shared.upgrade().unwrap_or_else(|| Arc::new(Lease { allocator: self.allocator, freed: OnceLock::new() }));
        *shared = Arc::downgrade(&lease);
        lease
    }

    pub fn are_held(&self) -> bool {
        self.shared.lock().strong_count() > 0
    }
}

impl Lease {
    /// Frees the allocation when the last holder lets go.
    ///
    /// # Safety
    /// The context is live, and `address` is an allocation of it that the program has given up.
    pub unsafe fn free(&self, context: u64, address: u64) {
        // SAFETY: the caller's promise.
        let context = unsafe { Owned::retain(context, driver::clRetainContext, driver::clReleaseContext) };
        let _ = self.freed.set((context, address));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((context, address)) = self.freed.get() {
            // SAFETY: see `free`; nothing of ours reads it any more.
            unsafe { self.allocator.free(context.handle, *address) };
        }
    }
}

/// What `clEnqueueSVMFree` is to free when its turn comes: each lease with its context and address.
pub type Doomed = Vec<(Arc<Lease>, u64, u64)>;

/// Stands in for the driver's own free in `clEnqueueSVMFree`.
///
/// # Safety
/// `doomed` is a `Box<Doomed>` that this call takes over.
pub unsafe extern "C" fn free_in_turn(_queue: u64, _count: u32, _pointers: *mut u64, doomed: *mut c_void) {
    // SAFETY: the caller's promise.
    for (lease, context, address) in *unsafe { Box::from_raw(doomed.cast::<Doomed>()) } {
        // SAFETY: the running command keeps the context alive, and the program has asked for this free.
        unsafe { lease.free(context, address) };
    }
}
