//! The buffers in which our kernel keeps a guilty launch's memory.
//!
//! Each queue has its own, since a driver may order all commands that write one buffer.

use super::chain::{Chain, enqueue};
use super::driver::Owned;
use super::table::is_live;
use crate::observe::reserve::{self, Ring, Taken};
use crate::system::Lock;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::sync::Arc;

/// For each context and device.
const MOST_QUEUES: usize = 3;

pub struct Reserve {
    buffer: Owned,
    ring: Lock<Ring>,
}

/// Each with its queue's name and handle.
#[derive(Default)]
pub struct Reserves(Lock<Vec<(Name, u64, Arc<Reserve>)>>);

impl Reserve {
    fn new(chain: &mut Chain) -> Result<Self, String> {
        let buffer = Owned::scratch(chain.queue.context, reserve::BYTES)?;
        // SAFETY: the buffer has room for the ring's head, and the driver copies the pattern.
        unsafe { enqueue!(chain, clEnqueueFillBuffer(buffer.handle, [0; 4].as_ptr(), 4, 0, 4)) }?;
        Ok(Self { buffer, ring: Lock::default() })
    }

    pub fn handle(&self) -> u64 {
        self.buffer.handle
    }

    pub fn tail(&self) -> u32 {
        self.ring.lock().tail
    }

    pub fn give_back(&self, taken: Taken) {
        self.ring.lock().give_back(taken);
    }
}

impl Reserves {
    /// `None` where our kernels could be made to wait for each other, and on a simulator, where memory is dear.
    pub fn of(&self, chain: &mut Chain) -> Option<Arc<Reserve>> {
        let (name, handle) = (chain.queue.name, chain.queue.handle);
        if !chain.queue.in_order || chain.is_held() || chain.queue.is_simulated() {
            return None;
        }
        let mut all = self.0.lock();
        if let Some((.., reserve)) = all.iter().find(|entry| entry.0 == name) {
            return Some(reserve.clone());
        }
        let released: Vec<_> =
            all.extract_if(.., |entry| entry.1 == handle || !is_live(Kind::Queue, entry.1)).collect();
        let has_room = all.len() < MOST_QUEUES;
        drop((all, released));
        let reserve = Arc::new(has_room.then(|| Reserve::new(chain).ok())??);
        self.0.lock().push((name, handle, reserve.clone()));
        Some(reserve)
    }
}
