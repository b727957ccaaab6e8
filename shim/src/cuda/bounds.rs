//! The `bounds` check. The driver allocates a guard on either side, and the program only ever hears of the part between.

use super::args;
use super::codes::OUT_OF_MEMORY;
use super::driver::{OwnCalls, checked, cuMemGetAddressRange_v2, cuMemcpyAsync, cuMemsetD8Async};
use super::fills;
use super::launch::Job;
use super::marker::Marker;
use super::streams::Stream;
use crate::call::Call;
use crate::frameworks::pools::{self, Owner};
use crate::gaps;
use crate::observe::guards::{self, Guards};
use crate::observe::worker::Fence;
use crate::origin::Origin;
use crate::system::{peek, peek_list};
use crate::track::allocations::{self, Allocation, Space};
use gputap_format::index::Concern;
use gputap_specs::Kind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub const GUARD: u64 = guards::SIZE as u64;

/// An importer could not be told of the guards in such a pool.
static HAS_SHAREABLE_POOL: AtomicBool = AtomicBool::new(false);

/// Another process's guards can reach one that does not check bounds itself.
static HAS_ADOPTED: AtomicBool = AtomicBool::new(false);

pub fn create_pool(call: &mut Call) {
    let is_shareable = peek::<[u32; 2]>(call.arg("poolProps")).is_some_and(|[_, handle_types]| handle_types != 0);
    HAS_SHAREABLE_POOL.fetch_or(is_shareable, Relaxed);
}

/// Forwards a call that allocates. True if the memory came with room for guards.
pub fn allocate(call: &mut Call) -> bool {
    /// Every row starts where an allocation could.
    const LEAST_PITCH: u64 = 256;
    let enlarged = match call.row().base {
        _ if !guards::is_on() => None,
        "cuMemAllocPitch_v2" => {
            let args::cuMemAllocPitch_v2 { WidthInBytes: width, Height: height, .. } = call.args();
            let rows = (2 * GUARD).div_ceil(width.max(LEAST_PITCH));
            height.checked_add(rows).filter(|_| width > 0 && height > 0)
        }
        "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" if HAS_SHAREABLE_POOL.load(Relaxed) => None,
        "cuMemAlloc_v2" | "cuMemAllocManaged" | "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => {
            guards::outer_size(call.arg("bytesize"))
        }
        _ => None,
    };
    if let Some(larger) = enlarged
        && let Some(size) = call.parameter(&["bytesize", "Height"])
    {
        call.replace(size, larger);
        if call.forward() {
            skip_guard(call);
        }
        call.restore();
        if call.code != OUT_OF_MEMORY {
            return call.code == 0;
        }
    }
    if call.forward() && enlarged.is_some() {
        guards::cannot_guard("an allocation that takes the last free memory");
    }
    false
}

/// Moves the address that a successful call has written in its first parameter.
pub fn skip_guard(call: &Call) {
    let place = call.first() as *mut u64;
    // SAFETY: the driver has just written there.
    unsafe { place.write_unaligned(place.read_unaligned() + GUARD) };
}

/// `stream` is the one in whose order the memory was allocated, if any.
pub fn install(allocation: &Allocation, stream: Option<&Stream>) {
    let guards = allocation.guards.get_or_init(|| Guards::new(allocation.size));
    // SAFETY: both ranges were allocated for this.
    let fill = |start, stream| unsafe { cuMemsetD8Async(start, guards.fill(), GUARD, stream) };
    if let Err(reason) =
        fills::fresh(stream, |stream| fill(allocation.base - GUARD, stream).max(fill(allocation.end(), stream)))
    {
        guards.abandon();
        gaps::report(&[Concern::Bounds], gaps::NO_REMEDY, || {
            format!("bounds: {} has no guards: {reason}", allocation.name)
        });
    }
}

/// For guards that we have not filled, such as another process's: they are not judged, but shift addresses all the same.
pub fn adopt(allocation: &Allocation) {
    HAS_ADOPTED.store(true, Relaxed);
    allocation.guards.get_or_init(|| Guards::new(allocation.size)).abandon();
}

pub fn guarded(address: u64) -> Option<Arc<Allocation>> {
    (guards::is_on() || HAS_ADOPTED.load(Relaxed))
        .then(|| allocations::at(address))?
        .filter(|allocation| allocation.guards.get().is_some())
}

/// Gives the driver the start of what it allocated, where `dptr` is the start of a guarded allocation.
pub fn widen(call: &mut Call) -> Option<Arc<Allocation>> {
    let dptr = call.parameter(&["dptr", "p"])?;
    let allocation = guarded(call.get(dptr)).filter(|allocation| allocation.base == call.get(dptr))?;
    call.replace(dptr, allocation.base - GUARD);
    Some(allocation)
}

/// `cuStreamAttachMemAsync` takes whole allocations only, for which a length of 0 stands.
pub fn attach(call: &mut Call) {
    if widen(call).is_some_and(|allocation| allocation.size == call.arg("length")) {
        call.replace(args::cuStreamAttachMemAsync::length, 0);
    }
    call.forward();
}

/// Whether a copy or a fill runs into a guard. Without the guard, the driver would refuse it.
pub fn is_overrun(address: u64, bytes: u64) -> bool {
    guarded(address).is_some_and(|allocation| bytes > allocation.end() - address)
}

/// Overwrites an answer that the driver has just written, unless the program did not ask for it.
fn correct(place: *mut u64, value: u64) {
    if !place.is_null() {
        // SAFETY: see above.
        unsafe { place.write_unaligned(value) };
    }
}

pub fn address_range(call: &mut Call) {
    let args::cuMemGetAddressRange_v2 { pbase, psize, dptr } = call.args();
    if let Some(allocation) = guarded(dptr).filter(|_| call.forward()) {
        correct(pbase, allocation.base);
        correct(psize, allocation.size);
    }
}

/// `cuPointerGetAttribute` and `cuPointerGetAttributes`.
pub fn pointer_attributes(call: &mut Call) {
    const RANGE_START_ADDR: u32 = 11;
    const RANGE_SIZE: u32 = 12;
    let Some(allocation) = guarded(call.arg("ptr")).filter(|_| call.forward()) else { return };
    let asked = if call.row().base == "cuPointerGetAttributes" {
        let args::cuPointerGetAttributes { numAttributes: count, attributes, data, .. } = call.args();
        peek_list(attributes, count).zip(peek_list(data, count)).collect()
    } else {
        let args::cuPointerGetAttribute { data, attribute, .. } = call.args();
        vec![(attribute, data)]
    };
    for (attribute, place) in asked {
        let (outer, inner) = match attribute {
            RANGE_START_ADDR => (Some(allocation.base - GUARD), allocation.base),
            RANGE_SIZE => (outer_size(&allocation), allocation.size),
            _ => continue,
        };
        // The range can also be a larger one that the driver divides among allocations.
        if outer.is_some() && peek(place) == outer {
            correct(place as _, inner);
        }
    }
}

fn outer_size(allocation: &Allocation) -> Option<u64> {
    let (_own, mut size) = ((allocation.context != 0).then(|| OwnCalls::enter(allocation.context)), 0);
    // SAFETY: the pointers are places for the answers.
    (unsafe { cuMemGetAddressRange_v2(&mut 0, &mut size, allocation.base) } == 0).then_some(size)
}

/// Judges the guards of all that a launch points to.
pub fn check(job: &Job, origin: &Origin) {
    // A kernel that has one allocation twice is likelier to overrun it through the pointer that it writes.
    let mut targets: Vec<_> = job.targets.iter().filter(|target| target.allocation.name.kind == Kind::Mem).collect();
    targets.sort_by_key(|target| (target.allocation.base, target.buffer.read_only));
    targets.dedup_by_key(|target| target.allocation.base);
    for target in targets {
        let allocation = &target.allocation;
        if pools::owner(allocation) == Owner::Framework {
            guards::cannot_guard("the inside of a framework's pool");
        }
        match (allocation.guards.get(), allocation.space) {
            (Some(guards), _) => {
                let argument = job.argument(target, origin);
                guards
                    .check(job.stream.lane(), allocation.name, argument, |to| copy_guards(job, allocation, to as u64));
            }
            (None, Space::Host) => guards::cannot_guard("pinned host memory"),
            (None, _) if target.block.is_some() => {}
            (None, Space::Mapped) => guards::cannot_guard("memory that is mapped with cuMemMap"),
            (None, Space::Device) if allocation.context == 0 => {
                guards::cannot_guard(match HAS_SHAREABLE_POOL.load(Relaxed) {
                    true => "stream-ordered memory in a process that shares a pool",
                    false => "memory that a graph allocates",
                })
            }
            (None, Space::Device) => {}
            (None, _) => guards::cannot_guard("module variables and imported memory"),
        }
    }
}

fn copy_guards(job: &Job, allocation: &Allocation, to: u64) -> Result<Fence, String> {
    job.stream.context.pin_staging();
    // SAFETY: `Guards::check` keeps room for both until the fence has spoken.
    let copy = |to, from| checked(unsafe { cuMemcpyAsync(to, from, GUARD, job.stream.handle) }, "the copy");
    copy(to, allocation.base - GUARD)?;
    Ok(Marker::fence_after(&job.stream, copy(to + GUARD, allocation.end())))
}
