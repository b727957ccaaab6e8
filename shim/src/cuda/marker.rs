//! A point in a stream, behind commands of ours, that tells when they are done.

use super::driver::{self, NOT_READY, OwnCalls, checked, cuEventCreate, cuEventQuery, cuEventRecord};
use super::streams::Stream;
use crate::observe::Source;
use crate::observe::waits::{self, Patience, Point, Waits};
use crate::observe::worker::{self, Fence, Progress};
use crate::system::{Lock, peek_bytes};
use crate::track::allocations::{self, Space};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

driver::cuda_functions! { fn cuStreamQuery(stream: u64); }

/// How far a stream's markers have come.
#[derive(Default)]
pub struct Sequence {
    recorded: AtomicU64,
    /// After a fault every query fails, also of markers that were passed before it. This remembers those.
    passed: AtomicU64,
    /// The marker behind the latest work that may wait for the program or a peer.
    obstructed_until: AtomicU64,
    /// The latest marker that has a fence, and the number up to which it is not worth asking about.
    latest: Lock<(Weak<Marker>, u64)>,
    pub waits: Waits,
}

pub struct Marker {
    pub event: u64,
    stream: Arc<Stream>,
    number: u64,
    /// The markers up to this number were recorded before this one.
    follows: u64,
}

impl Marker {
    /// The caller is inside [`OwnCalls`] of the stream's context.
    pub fn record(stream: &Arc<Stream>) -> Result<Self, String> {
        const DISABLE_TIMING: u32 = 2;
        let spare = stream.context.spare_events.lock().pop();
        let mut event = spare.unwrap_or(0);
        let follows = stream.markers.recorded.load(SeqCst);
        // SAFETY: the stream is live, and the event is ours and of its context.
        unsafe {
            if spare.is_none() {
                checked(cuEventCreate(&mut event, DISABLE_TIMING), "making an event")?;
            }
            let code = cuEventRecord(event, stream.handle);
            let marker = Self {
                event,
                stream: stream.clone(),
                number: stream.markers.recorded.fetch_add(1, SeqCst) + 1,
                follows,
            };
            checked(code, "the launch").map(|()| marker)
        }
    }

    /// Whether it is known to be done, without asking the driver.
    pub fn is_passed(&self) -> bool {
        self.number <= self.stream.markers.passed.load(SeqCst)
    }

    /// Whether there may still be something to wait for.
    pub fn is_pending(&self) -> bool {
        !self.is_passed() && !self.stream.context.is_destroyed()
    }

    /// Waits for it, and for all our other work, as long as they make progress.
    pub fn drain(self: Arc<Self>) {
        worker::after(self.stream.lane(), Some(self.fence()), drop);
        worker::drain();
    }

    pub fn progress(&self) -> Progress {
        let Stream { context, markers, .. } = &*self.stream;
        if self.is_passed() {
            return Progress::Done;
        } else if context.is_destroyed() {
            return Progress::Failed("its context was destroyed before the launch ended".into());
        }
        let _own = OwnCalls::enter(context.handle);
        // SAFETY: the event lives as long as its context.
        match unsafe { cuEventQuery(self.event) } {
            NOT_READY if markers.passed.load(SeqCst) < markers.obstructed_until.load(SeqCst) => Progress::Waiting,
            // With nothing ahead that waits, the device gets there by itself.
            NOT_READY => Progress::Running,
            0 => {
                let passed = if self.number == self.follows + 1 { self.number } else { self.follows };
                markers.passed.fetch_max(passed, SeqCst);
                Progress::Done
            }
            // Another thread may have seen it pass since we last looked, and then launched the kernel that faulted.
            _ if self.is_passed() => Progress::Done,
            code => Progress::Failed(checked(code, "the launch or one before it").err().unwrap_or_default()),
        }
    }

    pub fn fence(self: Arc<Self>) -> Fence {
        self.stream.markers.latest.lock().0 = Arc::downgrade(&self);
        Box::new(move || {
            self.look_ahead();
            self.progress()
        })
    }

    /// Each query takes locks of the driver's that the next launch needs. Where the device keeps up with the program, the
    /// latest marker answers for all.
    fn look_ahead(&self) {
        const PAUSE: u64 = 32;
        let latest = &self.stream.markers.latest;
        let ahead =
            Some(latest.lock()).filter(|it| it.1 < self.number && !self.is_passed()).and_then(|it| it.0.upgrade());
        if let Some(ahead) = ahead.filter(|ahead| ahead.number > self.number + 1)
            && ahead.progress() != Progress::Done
        {
            latest.lock().1 = ahead.number.min(self.number + PAUSE);
        }
    }

    /// The fence for commands of which some may be in the stream, whatever their `outcome`. It reports a failure only
    /// once the device has let go of the memory that they write.
    pub fn fence_after(stream: &Arc<Stream>, outcome: Result<(), String>) -> Fence {
        let (stream, marker) = (stream.clone(), Self::record(stream));
        Box::new(move || match &marker {
            Ok(marker) => match (marker.progress(), &outcome) {
                (Progress::Done, Err(reason)) => Progress::Failed(reason.clone()),
                (progress, _) => progress,
            },
            Err(_) if is_busy(&stream) => Progress::Waiting,
            Err(reason) => Progress::Failed(reason.clone()),
        })
    }

    pub fn point(self: Arc<Self>) -> Point {
        Arc::new(move || self.progress())
    }

    /// Returns how far the stream has come when the wait ends.
    pub fn wait(self: &Arc<Self>, patience: Patience) -> Progress {
        self.stream.markers.waits.wait(self.stream.lane(), self.clone().point(), patience)
    }

    /// Whether the stream gets here soon.
    pub fn wait_briefly(self) -> bool {
        Arc::new(self).wait(Patience::fixed(waits::SHORTCUT)) == Progress::Done
    }

    /// The work before it may wait for the program. Until that has ended, no wait has more than this patience.
    pub fn ends_obstacle(self, patience: Patience) {
        let stream = self.stream.clone();
        stream.markers.obstructed_until.fetch_max(self.number, SeqCst);
        stream.markers.waits.expect_obstacle(stream.lane(), Arc::new(self).point(), patience);
    }
}

/// For want of a marker. Only its own thread can ask a per-thread stream, so that counts as busy while it lives.
fn is_busy(stream: &Stream) -> bool {
    if !stream.is_live() || super::fault::has_faulted(stream.context.handle) {
        return false;
    }
    let _own = OwnCalls::enter(stream.context.handle);
    // SAFETY: the stream is live, and a query does not touch a capture that is not there.
    stream.is_per_thread() || stream.is_captured() || unsafe { cuStreamQuery(stream.handle) } == NOT_READY
}

impl Drop for Marker {
    fn drop(&mut self) {
        self.stream.context.spare_events.lock().push(self.event);
    }
}

/// Device memory, as it is at this point of a stream.
pub struct InStream<'a> {
    pub address: u64,
    pub stream: &'a Arc<Stream>,
}

impl Source for InStream<'_> {
    unsafe fn copy(&mut self, offset: u64, length: u64, destination: *mut u8) -> Result<Fence, String> {
        self.stream.context.pin_staging();
        let (to, from) = (destination as u64, self.address + offset);
        if allocations::at(from).is_some_and(|allocation| allocation.space == Space::Host) {
            return HostCopy { to, from, length, has_failed: false.into() }.enqueue(self.stream);
        }
        // SAFETY: the caller's promise; the driver checks the source.
        checked(unsafe { driver::cuMemcpyAsync(to, from, length, self.stream.handle) }, "the copy")?;
        Ok(Marker::fence_after(self.stream, Ok(())))
    }
}

/// A copy from host memory, made by a host function. The driver's own would make this thread wait for the stream.
struct HostCopy {
    /// Room for `length` bytes, until the fence has spoken.
    to: u64,
    from: u64,
    length: u64,
    has_failed: AtomicBool,
}

impl HostCopy {
    fn enqueue(self, stream: &Arc<Stream>) -> Result<Fence, String> {
        let copy = Arc::new(self);
        let lent = Arc::into_raw(copy.clone());
        // SAFETY: `run` takes the reference that is lent.
        let code = unsafe { driver::cuLaunchHostFunc(stream.handle, Self::run as *const () as u64, lent as u64) };
        checked(code, "the copy")?;
        let mut fence = Marker::fence_after(stream, Ok(()));
        Ok(Box::new(move || match fence() {
            Progress::Done if copy.has_failed.load(SeqCst) => Progress::Failed("its host memory was gone".into()),
            progress => progress,
        }))
    }

    /// # Safety
    /// `lent` comes from [`HostCopy::enqueue`].
    unsafe extern "C" fn run(lent: *const Self) {
        // SAFETY: the caller's promise, and see `to`.
        unsafe {
            let copy = Arc::from_raw(lent);
            let room = std::slice::from_raw_parts_mut(copy.to as *mut u8, copy.length as usize);
            copy.has_failed.store(!peek_bytes(copy.from, room), SeqCst);
        }
    }
}
