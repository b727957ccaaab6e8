//! The work of one call of NCCL, or of one group: it has finished when the call is over and its launches are done.

use crate::system::{Lock, PerProcess, this_thread};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

/// A kernel of NCCL's, which the front end follows for us.
#[derive(Clone)]
pub struct Launch {
    pub number: u64,
    pub is_running: Arc<dyn Fn() -> bool + Send + Sync>,
}

pub struct Batch {
    thread: libc::pthread_t,
    /// The handles of its communicators and streams.
    handles: Vec<(u64, u64)>,
    launches: Lock<Vec<Launch>>,
    is_left_to_nccl: AtomicBool,
    is_done: AtomicBool,
}

#[derive(Default)]
struct Batches {
    /// NCCL may still launch for these. A non-blocking communicator does so later, on a thread of its own.
    launching: Lock<Vec<Arc<Batch>>>,
    launching_count: AtomicUsize,
    launched: Lock<Vec<Arc<Batch>>>,
}

static BATCHES: PerProcess<Batches> = PerProcess::new();

#[inline]
pub fn is_launching() -> bool {
    BATCHES.existing().is_some_and(|batches| batches.launching_count.load(Relaxed) > 0)
}

pub fn note_launch(stream: u64, launch: Launch) {
    let launching = BATCHES.launching.lock();
    // The front end knows the default stream by its other handle, 1.
    let has_stream = |batch: &&Arc<Batch>| batch.handles.iter().any(|handles| handles.1.max(1) == stream);
    let own = launching.iter().rfind(|batch| batch.thread == this_thread());
    if let Some(batch) = own.or_else(|| launching.iter().find(has_stream)) {
        batch.launches.lock().push(launch);
    }
}

impl Batch {
    pub fn begin(handles: Vec<(u64, u64)>) -> Arc<Self> {
        let (launches, is_left_to_nccl, is_done) = Default::default();
        let batch = Arc::new(Self { thread: this_thread(), handles, launches, is_left_to_nccl, is_done });
        BATCHES.launching.lock().push(batch.clone());
        BATCHES.launching_count.fetch_add(1, Relaxed);
        batch
    }

    /// Its call has returned, and NCCL goes on with it.
    pub fn leave_to_nccl(&self) {
        self.is_left_to_nccl.store(true, Relaxed);
    }

    pub fn is_left_to_nccl(&self) -> bool {
        self.is_left_to_nccl.load(Relaxed)
    }

    pub fn has_communicator(&self, handle: u64) -> bool {
        self.handles.iter().any(|handles| handles.0 == handle)
    }

    /// As of the last [`refresh`].
    pub fn is_done(&self) -> bool {
        self.is_done.load(Relaxed)
    }

    pub fn last_launch(&self) -> Option<u64> {
        self.launches.lock().last().map(|launch| launch.number)
    }
}

/// NCCL has launched all that it will for these.
pub fn end(is_meant: impl Fn(&Batch) -> bool) {
    if is_launching() {
        let ended: Vec<_> = BATCHES.launching.lock().extract_if(.., |batch| is_meant(batch)).collect();
        BATCHES.launching_count.fetch_sub(ended.len(), Relaxed);
        BATCHES.launched.lock().extend(ended);
    }
}

/// Finds out which have finished. It asks the front end, so hold no lock.
pub fn refresh() {
    let launched = BATCHES.launched.lock().clone();
    for batch in launched {
        let launches = batch.launches.lock().clone();
        batch.is_done.fetch_or(!launches.iter().any(|launch| (launch.is_running)()), Relaxed);
    }
    BATCHES.launched.lock().retain(|batch| !batch.is_done());
}
