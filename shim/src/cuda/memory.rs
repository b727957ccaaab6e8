//! Follows allocations of every kind.

use super::driver::{OwnCalls, ask, cuMemGetAddressRange_v2, cuMemHostGetDevicePointer_v2, current_context};
use super::streams::Stream;
use super::{bounds, pools, uninit};
use crate::call::Call;
use crate::observe::worker;
use crate::system::{Lock, PerProcess, peek};
use crate::track::allocations::{self, Allocation, Space};
use std::collections::HashMap;
use std::sync::Arc;

/// For memory that belongs to no context, by its start: a bit for each device that may read it.
static READERS: PerProcess<Lock<HashMap<u64, u64>>> = PerProcess::new();

/// What a successful call wrote through a parameter.
fn output(call: &Call, slot: usize) -> u64 {
    peek(call.word(slot)).unwrap_or(0)
}

fn note(call: &Call, base: u64, size: u64, space: Space, context: u64) -> Option<Arc<Allocation>> {
    (base != 0 && size != 0)
        .then(|| allocations::insert(call, base, size, space, context))
        .inspect(|new| pools::note(new))
}

/// Forwards a call that allocates at once. `size` reads the size from the finished call.
fn allocate_now(call: &mut Call, space: Space, size: impl FnOnce(&Call) -> u64) {
    let is_guarded = bounds::allocate(call);
    if call.code == 0
        && let Some(allocation) = note(call, output(call, 0), size(call), space, current_context())
    {
        if is_guarded {
            bounds::install(&allocation, None);
        }
        uninit::fill(&allocation, None);
    }
}

/// For the functions that start with the place for an address and a size.
pub fn allocate(call: &mut Call) {
    let space = match call.row().base {
        "cuMemAlloc_v2" => Space::Device,
        "cuMemAllocManaged" => Space::Shared,
        _ => Space::Host,
    };
    allocate_now(call, space, |call| call.word(1));
}

pub fn allocate_pitched(call: &mut Call) {
    allocate_now(call, Space::Device, |call| output(call, 1) * call.word(3));
}

/// Such memory outlives its context. What a capture allocates comes to be when its graph is launched.
pub fn allocate_in_stream(call: &mut Call) {
    let stream = Stream::of(call, call.word(call.row().params.len() - 1));
    let Some(stream) = stream.filter(|stream| !stream.is_captured()) else { return };
    let is_guarded = bounds::allocate(call);
    if call.code != 0 {
        return;
    }
    READERS.lock().insert(output(call, 0), 1 << (stream.context.device & 63));
    if let Some(allocation) = note(call, output(call, 0), call.word(1), Space::Device, 0) {
        if is_guarded {
            bounds::install(&allocation, Some(&stream));
        }
        uninit::fill(&allocation, Some(&stream));
    }
}

/// A graph that has just been launched allocates this.
pub fn allocated_by_graph(call: &Call, base: u64, size: u64, device: i32) {
    // A graph can be told to free what its last launch left.
    freed_by_graph(call, base);
    READERS.lock().insert(base, 1 << (device & 63));
    allocations::insert(call, base, size, Space::Device, 0);
}

pub fn freed_by_graph(call: &Call, base: u64) {
    starting_at(base).inspect(|allocation| allocations::remove(allocation, call.row().name));
}

fn starting_at(base: u64) -> Option<Arc<Allocation>> {
    allocations::at(base).filter(|found| found.base == base)
}

pub fn register(call: &mut Call) {
    if call.forward() {
        note(call, call.word(0), call.word(1), Space::Host, current_context());
    }
}

pub fn map(call: &mut Call) {
    if call.forward() {
        READERS.lock().remove(&call.word(0));
        note(call, call.word(0), call.word(1), Space::Mapped, 0);
    }
}

pub fn set_access(call: &mut Call) {
    const DEVICE: u32 = 1;
    if !call.forward() {
        return;
    }
    let mappings = mappings(call.word(0), call.word(1));
    let mut readers = READERS.lock();
    for [location, device, access] in (0..call.word(3)).filter_map(|at| peek::<[u32; 3]>(call.word(2) + at * 12)) {
        for mapping in mappings.iter().filter(|_| location == DEVICE) {
            let (devices, bit) = (readers.entry(mapping.base).or_default(), 1 << (device & 63));
            *devices = if access == 0 { *devices & !bit } else { *devices | bit };
        }
    }
}

/// The mappings that follow each other from `start` on.
fn mappings(start: u64, size: u64) -> Vec<Arc<Allocation>> {
    let mapped_at =
        |address| allocations::at(address).filter(|found| found.space == Space::Mapped && address - start < size);
    std::iter::successors(mapped_at(start), |mapping| mapped_at(mapping.end())).collect()
}

/// A variable of a module or a library, or memory that a graphics API lends: the first two parameters get its address
/// and size.
pub fn borrow(call: &mut Call) {
    let space = if call.row().base == "cuLibraryGetManaged" { Space::Shared } else { Space::Borrowed };
    if call.forward() && allocations::at(output(call, 0)).is_none() {
        let lent = note(call, output(call, 0), output(call, 1), space, current_context());
        BORROWED.lock().entry(call.word(2)).or_default().extend(lent);
    }
}

/// By the module, library or resource that they go with.
static BORROWED: PerProcess<Lock<HashMap<u64, Vec<Arc<Allocation>>>>> = PerProcess::new();

pub fn return_borrowed(call: &Call, owner: u64) {
    let lent = BORROWED.lock().remove(&owner).unwrap_or_default();
    // Some went with a context, and their addresses may be another allocation's by now.
    lent.iter().filter(|lent| lent.is_live()).for_each(|lent| allocations::remove(lent, call.row().name));
}

pub fn unmap_resources(call: &mut Call) {
    if call.forward() {
        (0..call.u32(0).into())
            .filter_map(|at: u64| peek(call.word(1) + at * 8))
            .for_each(|owner| return_borrowed(call, owner));
    }
}

/// Another process's memory, whose size only the driver knows.
pub fn import(call: &mut Call) {
    let (mut base, mut size) = (0, 0);
    // SAFETY: the pointers are places for the answers.
    if call.forward() && unsafe { cuMemGetAddressRange_v2(&mut base, &mut size, output(call, 0)) } == 0 {
        let inner = call.row().base.starts_with("cuIpc").then(|| bounds::imported(call, base, size)).flatten();
        let (base, size) = inner.unwrap_or((base, size));
        let allocation = note(call, base, size, Space::Borrowed, current_context());
        allocation.filter(|_| inner.is_some()).inspect(|allocation| bounds::adopt(allocation));
    }
}

pub fn free(call: &mut Call) {
    let freed: Vec<_> = match call.row().base {
        "cuMemUnmap" => mappings(call.word(0), call.word(1)),
        _ => starting_at(call.word(0)).into_iter().collect(),
    };
    bounds::widen(call, 0);
    match call.row().base {
        "cuMemFreeAsync" if Stream::of(call, call.word(1)).is_none_or(|stream| stream.is_captured()) => {
            call.forward();
            return;
        }
        // These do not wait for the device, where a command of ours may still be reading.
        "cuMemUnmap" | "cuMemHostUnregister" | "cuIpcCloseMemHandle" if worker::is_busy() => _ = worker::drain(),
        _ => {}
    }
    if call.forward() {
        for allocation in freed {
            pools::forget(&allocation);
            allocations::remove(&allocation, call.row().name);
        }
    }
}

/// Where the memory that goes on from `allocation` without a hole ends. Only mappings adjoin on purpose.
pub fn end_of_range(allocation: &Allocation, most: u64, device: i32) -> u64 {
    let mut end = allocation.end();
    while allocation.space == Space::Mapped
        && end < most
        && let Some(next) = allocations::at(end).filter(|next| next.space == Space::Mapped && may_read(next, device))
    {
        end = next.end();
    }
    end.min(most)
}

fn may_read(allocation: &Allocation, device: i32) -> bool {
    READERS.lock().get(&allocation.base).is_some_and(|devices| devices >> (device & 63) & 1 == 1)
}

/// Whether a kernel of ours on this stream can read it. The program's kernel may hold a pointer that it never follows.
pub fn is_within_reach(allocation: &Allocation, stream: &Stream) -> bool {
    let context = &stream.context;
    match allocation.space {
        Space::Host => {
            let _own = OwnCalls::enter(context.handle);
            // SAFETY: the pointer is a place for the answer.
            ask(|address| unsafe { cuMemHostGetDevicePointer_v2(address, allocation.base, 0) }) == Some(allocation.base)
        }
        _ if allocation.context == 0 => may_read(allocation, context.device),
        _ => allocation.context == context.handle,
    }
}
