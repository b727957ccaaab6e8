//! The `uninit` check: poisons fresh device memory, and looks for the poison in inputs and in what is read back.

use super::copies::Transfer;
use super::driver::{OwnCalls, cuMemsetD32Async};
use super::fills;
use super::launch::Job;
use super::marker::InStream;
use super::streams::Stream;
use super::targets;
use crate::call::Call;
use crate::frameworks::pools::{self, Owner};
use crate::frameworks::torch;
use crate::gaps;
use crate::observe::Rectangle;
use crate::observe::poison::{self, ReadBack};
use crate::origin::Origin;
use crate::system::peek;
use crate::track::allocations::{self, Allocation, Space};
use gputap_format::index::Concern;
use gputap_format::index::LastWrite;
use std::ops::Range;
use std::sync::Arc;

/// `stream` is the one in whose order the memory was allocated, if any. The host can read managed memory unseen, so that
/// is left alone.
pub fn fill(allocation: &Allocation, stream: Option<&Stream>) {
    if !poison::is_on() || allocation.space != Space::Device || allocation.size < 4 {
        return;
    }
    // SAFETY: the memory is this large, and the program has not seen it yet.
    let fill = |stream| unsafe { cuMemsetD32Async(allocation.base, poison::WORD, allocation.size / 4, stream) };
    if let Err(reason) = fills::fresh(stream, fill) {
        gaps::report(&[Concern::Uninit], gaps::NO_REMEDY, || {
            format!("uninit: {} holds no poison: {reason}", allocation.name)
        });
    }
}

/// Reports `const` arguments that nothing has written. The caller is inside [`OwnCalls`].
pub fn check_inputs(job: &Job, origin: &Origin) {
    for target in job.targets.iter().filter(|target| target.buffer.read_only && !target.is_behind_object()) {
        let allocation = &target.allocation;
        // This launch is the last write by now if it has the memory as an output too.
        let is_fresh = allocation.space == Space::Device && allocation.life.last_write() == LastWrite::Nothing;
        if is_fresh && pools::owner(allocation) == Owner::Program {
            let mut source = InStream { address: allocation.base, stream: &job.stream };
            poison::confirm_never_written(
                job.stream.lane(),
                job.argument(target, origin),
                allocation.size,
                &mut source,
            );
        }
    }
}

/// Looks at what a successful copy has brought, or will bring, from the device to the host.
pub fn read_back(call: &Call, copy: &Transfer, has_arrived: bool, stream: &Arc<Stream>) {
    let Some(allocation) = allocations::at(copy.from).filter(|found| found.space == Space::Device) else { return };
    // A destination that we do not know can be device memory that came through the driver's private tables.
    if peek::<u8>(copy.to).is_none() {
        return;
    }
    let last_write = targets::life(&allocation, torch::block_at(copy.from).as_deref()).last_write();
    let launch = if let LastWrite::Launch(number) = last_write { Some(number) } else { None };
    let (function, offset, length) = (call.row().name, copy.from - allocation.base, copy.spans()[1].1);
    let read = ReadBack { function, origin: Origin::of(call), memory: allocation.name, offset, length, launch };
    let [on_host, on_device] = copy.rows.unwrap_or([Rectangle::line(0, copy.bytes); 2]);
    let rows = on_device.rows().map(|row| offset + row.start..offset + row.end);
    if has_arrived {
        // SAFETY: the driver has just filled these bytes, and they are the caller's until we return.
        let arrived = |row: Range<u64>| unsafe {
            std::slice::from_raw_parts((copy.to + row.start) as *const u8, (row.end - row.start) as usize)
        };
        read.inspect(rows.map(|row| row.start).zip(on_host.rows().map(arrived)));
    } else {
        let _own = OwnCalls::enter(stream.context.handle);
        read.inspect_later(stream.lane(), &mut InStream { address: allocation.base, stream }, rows.collect());
    }
}
