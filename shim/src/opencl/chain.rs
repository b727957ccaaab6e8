//! Our own commands around one launch. They run one after the other, on the launch's queue, whatever its mode.

use super::allocator::Allocator;
use super::driver::{self, Event, Owned, check};
use super::holds::Holds;
use super::memory::Memory;
use super::queue::Queue;
use crate::observe::waits::{Patience, Point};
use crate::observe::worker::{Fence, Lane, Progress};
use gputap_format::line::code_name;
use gputap_specs::Api;
use opencl_sys::{CL_COMPLETE, CL_FALSE};
use std::ptr::null;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Adds a command to a chain, inside an `unsafe` block. The queue, the wait list and the event are left out:
/// `enqueue!(chain, clEnqueueCopyBuffer(from, to, 0, 0, bytes))`.
macro_rules! enqueue {
    ($chain:expr, $function:ident($($argument:expr),*)) => {
        $chain.push(stringify!($function), |queue, count, waits, event| {
            $crate::opencl::driver::$function(queue, $($argument,)* count, waits, event)
        })
    };
}
pub(super) use enqueue;

pub struct Chain {
    pub queue: Arc<Queue>,
    pub lane: Lane,
    /// What the next command waits for, until there is a `last`.
    first_waits: Vec<u64>,
    last: Option<Event>,
    is_unflushed: bool,
    /// What the commands since the last fence use.
    in_use: Vec<Box<dyn Send>>,
    shared: Arc<Shared>,
}

struct Shared {
    holds: Holds,
    launch: OnceLock<Event>,
    /// The queue, where flushing it has to wait. Some drivers run the commands inside `clFlush`, user event or not.
    held_queue: Option<Owned>,
}

impl Chain {
    /// `first_waits` must stay valid until the first command is enqueued.
    pub fn new(queue: Arc<Queue>, holds: Holds, first_waits: Vec<u64>) -> Self {
        static UNORDERED: AtomicU64 = AtomicU64::new(1 << 32);
        let lane = if queue.in_order { queue.name.serial.into() } else { UNORDERED.fetch_add(1, Relaxed) };
        // SAFETY: the queue is live.
        let retain =
            || unsafe { Owned::retain(queue.handle, driver::clRetainCommandQueue, driver::clReleaseCommandQueue) };
        let shared = Arc::new(Shared { held_queue: holds.is_held().then(retain), holds, launch: OnceLock::new() });
        Self { queue, lane, first_waits, last: None, is_unflushed: false, in_use: Vec::new(), shared }
    }

    /// The first command waits for these too. They must stay until it is enqueued.
    pub fn begin_after(&mut self, events: &[Event]) {
        self.first_waits.extend(events.iter().map(Event::handle));
    }

    /// Further commands come after the launch.
    pub fn pass(&mut self, launch: &Event) {
        self.shared.launch.get_or_init(|| launch.clone());
        (self.first_waits, self.last) = (vec![launch.handle()], None);
    }

    pub fn is_held(&self) -> bool {
        self.shared.holds.is_held()
    }

    /// The last command since the start or the launch.
    pub fn last(&self) -> Option<&Event> {
        self.last.as_ref()
    }

    /// `enqueue` gets the queue, the wait list's length and address, and the place for the event.
    pub fn push(
        &mut self,
        function: &str,
        enqueue: impl FnOnce(u64, u32, *const u64, *mut u64) -> i32,
    ) -> Result<(), String> {
        // Intel's driver for Xe2 carries out a read that waits for nothing at once, and blocks until the queue is idle.
        if function.starts_with("clEnqueueRead")
            && self.last.is_none()
            && self.first_waits.is_empty()
            && self.queue.in_order
        {
            // SAFETY: the queue is live.
            self.enqueue("clEnqueueMarkerWithWaitList", |queue, count, waits, event| unsafe {
                driver::clEnqueueMarkerWithWaitList(queue, count, waits, event)
            })?;
        }
        self.enqueue(function, enqueue)
    }

    /// Enqueues a copy to the host.
    ///
    /// # Safety
    /// An allocation of this allocator holds the bytes, and `to` has room for them until the next fence has spoken.
    pub unsafe fn read_at(&mut self, allocator: Allocator, from: u64, bytes: u64, to: *mut u8) -> Result<(), String> {
        // SAFETY: the caller's promise.
        self.push(allocator.copy_function(), |queue, count, waits, event| unsafe {
            allocator.copy(queue, CL_FALSE, to, from, bytes, count, waits, event)
        })
    }

    fn enqueue(
        &mut self,
        function: &str,
        enqueue: impl FnOnce(u64, u32, *const u64, *mut u64) -> i32,
    ) -> Result<(), String> {
        let last = self.last.as_ref().map(Event::handle);
        let waits = if last.is_some() { last.as_slice() } else { &self.first_waits };
        let (list, mut event) = (if waits.is_empty() { null() } else { waits.as_ptr() }, 0);
        check(function, enqueue(self.queue.handle, waits.len() as u32, list, &mut event))?;
        self.is_unflushed = true;
        // PoCL aborts when a user event cancels a command whose event nobody holds.
        if let Some(earlier) = self.last.replace(Event::adopt(event)).filter(|_| self.shared.held_queue.is_some()) {
            self.keep(earlier);
        }
        Ok(())
    }

    /// Holds on to something until the commands up to the next fence have run. Some drivers wait inside a release.
    pub fn keep(&mut self, in_use: impl Send + 'static) {
        self.in_use.push(Box::new(in_use));
    }

    /// The same for memory that the next command reads.
    pub fn will_read(&mut self, memory: &Memory) {
        self.in_use.extend(memory.lease().map(|lease| Box::new(lease) as _));
    }

    /// The same for a buffer, whose handle it returns.
    pub fn keep_buffer(&mut self, buffer: Owned) -> u64 {
        let handle = buffer.handle;
        self.keep(buffer);
        handle
    }

    /// Starts the commands so far, and returns what tells when they are done.
    pub fn fence(&mut self) -> Fence {
        let mut needs_flush = self.shared.held_queue.is_some();
        if std::mem::take(&mut self.is_unflushed) && !needs_flush {
            // SAFETY: the queue is live.
            unsafe { driver::clFlush(self.queue.handle) };
        }
        let (last, shared) = (self.last.clone(), self.shared.clone());
        let (follows_launch, is_simulated) = (shared.launch.get().is_some(), self.queue.is_simulated());
        let mut in_use = std::mem::take(&mut self.in_use);
        // A driver that has run them already has no threads of its own, and may not expect ours to free memory.
        if !in_use.is_empty() && last.as_ref().is_none_or(|last| last.status() <= CL_COMPLETE) {
            in_use.clear();
        }
        Box::new(move || {
            let _in_use = &in_use;
            let launch = || shared.launch.get().map(Event::status);
            let status = last.as_ref().map_or(CL_COMPLETE, Event::status);
            // The code of a cancelled command is the driver's choice, and says nothing.
            if let Some(event) = shared.holds.failed().filter(|_| status <= CL_COMPLETE) {
                return Progress::Failed(format!("it waited for {event}, which was set to an error"));
            }
            match status {
                ..=CL_COMPLETE if follows_launch && launch() < Some(0) => {
                    failed("its launch or transfer", launch().unwrap_or(0))
                }
                CL_COMPLETE => Progress::Done,
                code @ ..0 => failed("its copy", code),
                _ if shared.holds.is_held() => Progress::Held,
                _ => {
                    let is_over = launch() == Some(CL_COMPLETE);
                    // Another queue's command may wait for ours. A simulator would run the launch on this thread.
                    let may_flush = (is_over || !is_simulated) && std::mem::take(&mut needs_flush);
                    if let Some(queue) = shared.held_queue.as_ref().filter(|_| may_flush) {
                        // SAFETY: we hold the queue.
                        unsafe { driver::clFlush(queue.handle) };
                    }
                    // Not every driver reports `CL_RUNNING`, and with no user event ahead the device gets there by itself.
                    if is_over { Progress::Imminent } else { Progress::Running }
                }
            }
        })
    }

    /// Whether the commands so far have run before `patience` is at its end.
    pub fn completes(&mut self, patience: Patience) -> bool {
        let Some(last) = self.last.clone().filter(|_| !self.is_held()) else { return false };
        // SAFETY: the queue is live.
        unsafe { driver::clFlush(self.queue.handle) };
        self.queue.waits.wait(self.lane, point(last), patience) == Progress::Done
    }
}

/// The end of a command that has been flushed.
pub fn point(event: Event) -> Point {
    Arc::new(move || match event.status() {
        CL_COMPLETE => Progress::Done,
        code @ ..0 => failed("it", code),
        _ => Progress::Running,
    })
}

fn failed(what: &str, code: i32) -> Progress {
    Progress::Failed(format!("{what} ended with {}", code_name(Api::OpenCl, code)))
}
