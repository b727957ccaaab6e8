//! What new memory starts with under the `bounds` and `uninit` checks.

use super::devices;
use super::driver::{self, Owned};
use crate::gaps;
use crate::observe::guards::{self, Guards};
use crate::observe::poison;
use crate::system::peek_bytes;
use gputap_format::index::Concern;
use std::ffi::c_void;
use std::sync::Arc;

/// It lies in pages of its own. Those that are left zero cost nothing.
pub struct Filling {
    pub address: u64,
    pub bytes: u64,
}

impl Filling {
    /// `inner` bytes from `host`, or of poison if that is NULL, between the guards if there are any.
    pub fn new(inner: u64, host: u64, guards: Option<&Guards>) -> Option<Self> {
        let margin = if guards.is_some() { guards::SIZE } else { 0 };
        let bytes = inner as usize + 2 * margin;
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: this makes a new mapping.
        let address = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0) };
        if address == libc::MAP_FAILED {
            gaps::report(&[Concern::Bounds, Concern::Uninit], gaps::NO_REMEDY, || {
                "new memory got no guards or poison, for lack of host memory".into()
            });
            return None;
        }
        let filling = Self { address: address as u64, bytes: bytes as u64 };
        // SAFETY: the mapping is new and ours alone.
        let (front, rest) = unsafe { std::slice::from_raw_parts_mut(address.cast::<u8>(), bytes) }.split_at_mut(margin);
        let (middle, back) = rest.split_at_mut(inner as usize);
        if let Some(guards) = guards {
            front.fill(guards.fill());
            back.fill(guards.fill());
        }
        if host != 0 {
            // One system call moves at most 2 GiB.
            let mut chunks = (0..).zip(middle.chunks_mut(1 << 30));
            chunks.all(|(index, chunk)| peek_bytes(host + (index << 30), chunk)).then_some(())?;
        } else if poison::is_on() {
            middle.as_chunks_mut().0.fill(poison::WORD.to_ne_bytes());
        }
        Some(filling)
    }

    /// Runs a command that reads the pages, on a queue of our own, so that it waits for none of the program's work.
    /// `enqueue` gets the queue and must block. Without a `device`, any of the context's will do.
    pub fn upload(
        self,
        context: u64,
        device: Option<u64>,
        enqueue: impl FnOnce(u64, &Self) -> Result<(), String>,
    ) -> bool {
        let device = device.or_else(|| devices::of_context(context).first().copied()).unwrap_or(0);
        // SAFETY: the context is live, and the device is one of its own.
        let create = |code| unsafe { driver::clCreateCommandQueue(context, device, 0, code) };
        let queue = Owned::create("clCreateCommandQueue", driver::clReleaseCommandQueue, create);
        let uploaded = queue.and_then(|queue| enqueue(queue.handle, &self));
        uploaded
            .inspect_err(|why| {
                gaps::report(&[Concern::Bounds, Concern::Uninit], gaps::NO_REMEDY, || {
                    format!("new memory got no guards or poison: {why}")
                })
            })
            .is_ok()
    }

    /// Keeps the pages until the driver has destroyed a buffer that it has just made over them.
    pub fn lend_to(self: &Arc<Self>, buffer: u64) {
        unsafe extern "C" fn take_back(_buffer: u64, filling: *mut c_void) {
            // SAFETY: this is the reference that was lent, and the driver calls only once.
            drop(unsafe { Arc::from_raw(filling.cast::<Filling>()) });
        }
        // SAFETY: the buffer is live. If the driver refuses, the pages stay for ever.
        unsafe { driver::clSetMemObjectDestructorCallback(buffer, take_back, Arc::into_raw(self.clone()) as _) };
    }
}

impl Drop for Filling {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing uses it any more.
        unsafe { libc::munmap(self.address as _, self.bytes as usize) };
    }
}
