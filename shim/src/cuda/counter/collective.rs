//! Lets the record of NCCL's calls know when their kernels have finished.

use super::settle;
use crate::cuda::streams::Stream;
use crate::nccl;
use std::sync::Arc;

/// After the launch of a kernel that waits for its peers, once the counter knows of it.
pub fn note_launch(stream: &Arc<Stream>, number: u64) {
    if !nccl::is_launching() {
        return;
    }
    // The thread may give no further command for long, and the collective would pass for a stuck one meanwhile.
    settle(stream);
    let followed = Arc::downgrade(stream);
    let is_running = move || {
        let Some(stream) = followed.upgrade().filter(|stream| !stream.context.is_destroyed()) else { return false };
        let mut open = stream.counter.open.lock();
        open.advance(stream.counter.read());
        // Without a write behind it, nothing proves that it has not finished.
        (open.passed.launch()..open.written.launch()).contains(&number)
    };
    nccl::note_launch(stream.handle, nccl::Launch { number, is_running: Arc::new(is_running) });
}
