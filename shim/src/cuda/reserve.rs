//! The pinned memory in which our kernel keeps a guilty launch's buffers. It takes none of the device's, and outlasts a fault.

use super::driver::{ask, cuMemHostAlloc};
use crate::observe::reserve::{self, Ring, Taken};
use crate::system::Lock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub struct Reserve {
    /// Its first word is the ring's tail.
    pub address: u64,
    ring: Lock<Ring>,
}

impl Reserve {
    /// In the current context, which it lives as long as.
    pub fn new() -> Option<Self> {
        const MAPPED: u32 = 2;
        // SAFETY: the pointer is a place for the answer.
        let address = ask(|address| unsafe { cuMemHostAlloc(address, reserve::BYTES as usize, MAPPED) })?;
        let reserve = Self { address, ring: Lock::default() };
        reserve.set_tail(0);
        Some(reserve)
    }

    fn set_tail(&self, tail: u32) {
        // SAFETY: the word is ours and aligned, and the device only reads it.
        unsafe { AtomicU32::from_ptr(self.address as *mut u32) }.store(tail, SeqCst);
    }

    /// The context must be alive.
    pub fn give_back(&self, taken: Taken) {
        let mut ring = self.ring.lock();
        self.set_tail(ring.give_back(taken));
    }

    /// The context must be alive, and the bytes those of a launch that has not given them back.
    pub fn read(&self, offset: u64, length: u64) -> Vec<u8> {
        assert!(offset + length <= reserve::BYTES);
        // SAFETY: they are inside, and the device has done with them.
        unsafe { std::slice::from_raw_parts((self.address + offset) as *const u8, length as usize) }.to_vec()
    }
}
