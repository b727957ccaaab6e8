//! Work that may not end until the program, or a peer, goes on. Waiting behind it inside a call would hang them both.

use super::driver::OwnCalls;
use super::launch::Job;
use super::marker::Marker;
use super::streams::Stream;
use super::{counter, order};
use crate::call::Call;
use crate::launch::watches_memory;
use crate::observe::unsettled;
use crate::observe::waits::{self, Patience};
use crate::system::PerProcess;
use crate::track::allocations::Space;
use gputap_format::index::Role;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_WAITED_FOR_HOST: PerProcess<AtomicBool> = PerProcess::new();

/// Whether any stream was ever made to wait for the host, which may then fill an upload's source after the upload's call.
pub fn has_waited_for_host() -> bool {
    HAS_WAITED_FOR_HOST.load(Relaxed)
}

pub fn note_wait_for_host() {
    HAS_WAITED_FOR_HOST.store(true, Relaxed);
}

/// Right after a launch, inside [`OwnCalls`].
pub fn note_launch(job: &Job) {
    let kernel = job.invocation.function.kernel;
    for target in
        job.targets.iter().filter(|it| it.allocation.space == Space::Host && it.buffer.best_role() != Role::Read)
    {
        unsettled::add(target.allocation.base, target.allocation.end() - target.allocation.base);
    }
    if job.invocation.function.always_waits {
        obstruct(&job.stream, Patience::NONE);
    } else if job.targets.iter().any(|target| target.allocation.space == Space::Host) {
        obstruct(&job.stream, Patience::with(kernel, waits::SIGNALLED));
    }
}

/// The calls that make a stream wait for a value in memory, a semaphore or a function of the program's.
pub fn wait_in_stream(call: &mut Call) {
    if let Some(handle) = call.any_named(&["stream", "hStream"]).filter(|_| counter::is_on()) {
        Stream::of(call, handle).inspect(|stream| counter::note_wait_for_host(stream));
    }
    if let Some(seat) = order::streams::seat_of(call) {
        order::streams::enter_gate(&seat, !call.row().base.contains("Wait"));
    }
    if watches_memory()
        && call.forward()
        && let Some(stream) = call.any_named(&["stream", "hStream"]).and_then(|handle| Stream::of(call, handle))
        && !stream.is_captured()
    {
        let _own = OwnCalls::enter(stream.context.handle);
        note_wait_for_host();
        note_wait(&stream);
    }
}

/// The same for a graph's node, inside [`OwnCalls`].
pub fn note_wait(stream: &Arc<Stream>) {
    obstruct(stream, Patience::fixed(waits::SIGNALLED));
}

fn obstruct(stream: &Arc<Stream>, patience: Patience) {
    if let Ok(marker) = Marker::record(stream) {
        marker.ends_obstacle(patience);
    }
}
