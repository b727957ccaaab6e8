//! The `uninit` check: poisons fresh device memory, and looks for the poison in inputs and in what is read back.

use super::driver::{OwnCalls, checked};
use super::fills::{self, cuMemsetD32Async};
use super::launch::Job;
use super::marker::InStream;
use super::pools::{self, Owner};
use super::streams::Stream;
use crate::call::Call;
use crate::observe::poison::{self, ReadBack};
use crate::origin::Origin;
use crate::session::session;
use crate::track::allocations::{self, Allocation, Space};
use gputap_format::index::LastWrite;
use std::sync::Arc;

/// `stream` is the one in whose order the memory was allocated, if any. The host can read managed memory unseen, so that
/// is left alone.
pub fn fill(allocation: &Allocation, stream: Option<&Stream>) {
    if !poison::is_on() || allocation.space != Space::Device || allocation.size < 4 {
        return;
    }
    // SAFETY: the memory is this large, and the program has not seen it yet.
    let fill = |stream| unsafe { cuMemsetD32Async(allocation.base, poison::WORD, allocation.size / 4, stream) };
    let filled = stream.map_or_else(
        || fills::at_once(fill),
        |stream| {
            let _own = OwnCalls::enter(stream.context.handle);
            checked(fill(stream.handle), "the fill")
        },
    );
    if let Err(reason) = filled {
        session().gap("poison fill", || format!("uninit: {} holds no poison: {reason}", allocation.name));
    }
}

/// Reports `const` arguments that nothing has written. The caller is inside [`OwnCalls`].
pub fn check_inputs(job: &Job, number: u64, origin: &Origin) {
    for target in job.targets.iter().filter(|target| target.buffer.read_only) {
        let allocation = &target.allocation;
        // This launch is the last write by now if it has the memory as an output too.
        let is_fresh = allocation.space == Space::Device && *allocation.last_write.lock() == LastWrite::Nothing;
        if is_fresh && pools::owner(allocation) == Owner::Program {
            let mut source = InStream { address: allocation.base, stream: &job.stream };
            poison::confirm_never_written(
                job.stream.lane(),
                job.argument(target, number, origin),
                allocation.size,
                &mut source,
            );
        }
    }
}

/// Looks at what a successful copy has brought, or will bring, from the device to the host.
pub fn read_back(call: &Call, from: u64, bytes: u64, arrived_at: Option<u64>, stream: &Arc<Stream>) {
    let Some(allocation) = allocations::at(from).filter(|allocation| allocation.space == Space::Device) else { return };
    let launch = if let LastWrite::Launch(number) = *allocation.last_write.lock() { Some(number) } else { None };
    let (function, offset) = (call.row().name, from - allocation.base);
    let read = ReadBack { function, origin: Origin::of(call), memory: allocation.name, offset, length: bytes, launch };
    match arrived_at {
        // SAFETY: the driver has just filled these bytes, and they are the caller's until we return.
        Some(host) => {
            read.inspect([(offset, unsafe { std::slice::from_raw_parts(host as *const u8, bytes as usize) })])
        }
        None => {
            let _own = OwnCalls::enter(stream.context.handle);
            read.inspect_later(stream.lane(), &mut InStream { address: allocation.base, stream });
        }
    }
}
