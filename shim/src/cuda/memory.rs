//! Follows allocations of every kind.

use super::driver::{OwnCalls, ask, cuMemGetAddressRange_v2, current_context};
use super::order::seat::{self, Seat};
use super::order::{stale, streams, transfers};
use super::streams::Stream;
use super::{access, args, bounds, contexts, holdings, in_flight, uninit};
use crate::call::Call;
use crate::frameworks::pools;
use crate::gaps;
use crate::observe::poison;
use crate::order::Purpose;
use crate::origin::Origin;
use crate::system::{Lock, PerProcess, peek, peek_list};
use crate::track::allocations::{self, Allocation, Space};
use crate::track::names;
use gputap_format::index::Concern;
use gputap_specs::Kind;
use std::collections::HashMap;
use std::sync::Arc;

/// What a successful call has written to a place.
fn output(place: u64) -> u64 {
    peek(place).unwrap_or(0)
}

pub fn note(call: &Call, base: u64, size: u64, space: Space, context: u64) -> Option<Arc<Allocation>> {
    (base != 0 && size != 0)
        .then(|| allocations::insert(call, base, size, space, context))
        .inspect(|new| pools::note(new))
}

/// Forwards a call that allocates at once. `size` reads the size from the finished call.
fn allocate_now(call: &mut Call, space: Space, size: impl FnOnce(&Call) -> u64) {
    let is_guarded = bounds::allocate(call);
    if call.code != 0 {
        return;
    }
    let base = output(call.first());
    if let Some(allocation) = note(call, base, size(call), space, contexts::owner_of_new(base)) {
        holdings::enter(call, &allocation, None);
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
    allocate_now(call, space, |call| call.arg("bytesize"));
}

pub fn allocate_pitched(call: &mut Call) {
    allocate_now(call, Space::Device, |call| output(call.arg("pPitch")) * call.arg("Height"));
}

/// Such memory outlives its context. What a capture allocates comes to be when its graph is launched.
pub fn allocate_in_stream(call: &mut Call) {
    let stream = Stream::of(call, call.arg("hStream"));
    let Some(stream) = stream.filter(|stream| !stream.is_captured()) else { return };
    let is_guarded = bounds::allocate(call);
    if call.code != 0 {
        return;
    }
    let base = output(call.arg("dptr"));
    // A stream's own pool is on its device. One that the program names may be anywhere.
    access::set_home(base, (call.row().base == "cuMemAllocAsync").then_some(stream.context.device));
    let Some(allocation) = note(call, base, call.arg("bytesize"), Space::Device, 0) else { return };
    holdings::enter(call, &allocation, Some(stream.context.device));
    if seat::is_on() {
        transfers::enter_lifetime(call, &Seat::in_stream(&stream), &allocation, Purpose::Allocate).accepted(None);
    }
    if (is_guarded || poison::is_on()) && !access::is_within_reach(&allocation, &stream) {
        if is_guarded {
            bounds::adopt(&allocation);
        }
        return gaps::report(&[Concern::Bounds, Concern::Uninit], gaps::NO_REMEDY, || {
            format!(
                "{} has no guards or poison: the stream that allocates it has no access to its pool",
                allocation.name
            )
        });
    }
    if is_guarded {
        bounds::install(&allocation, Some(&stream));
    }
    uninit::fill(&allocation, Some(&stream));
}

/// A graph that has just been launched allocates this.
pub fn allocated_by_graph(call: &Call, base: u64, size: u64, device: i32) {
    // A graph can be told to free what its last launch left.
    freed_by_graph(call, base);
    access::set_home(base, Some(device));
    holdings::enter(call, &allocations::insert(call, base, size, Space::Device, 0), Some(device));
}

pub fn freed_by_graph(call: &Call, base: u64) {
    starting_at(base).inspect(|allocation| forget(call, allocation));
}

fn starting_at(base: u64) -> Option<Arc<Allocation>> {
    allocations::at(base).filter(|found| found.base == base)
}

pub fn register(call: &mut Call) {
    let args::cuMemHostRegister { p: base, bytesize, .. } = call.args();
    if call.forward() {
        note(call, base, bytesize, Space::Host, contexts::owner_of_new(base));
    }
}

/// A variable of a module or a library, or memory that a graphics API lends.
pub fn borrow(call: &mut Call) {
    let space = if call.row().base == "cuLibraryGetManaged" { Space::Shared } else { Space::Borrowed };
    if call.forward() && allocations::at(output(call.first())).is_none() {
        let size = call.any_named(&["bytes", "pSize"]).map_or(0, output);
        let owner = call.any_named(&["hmod", "library", "resource"]).unwrap_or(0);
        let lent = note(call, output(call.first()), size, space, current_context());
        BORROWED.lock().entry(owner).or_default().extend(lent);
    }
}

/// Memory that we did not see being made, as the driver describes it now. The CUDA runtime gets the address of a module's
/// variable through a private table.
pub fn ask_about(address: u64, stream: &Stream) -> Option<Arc<Allocation>> {
    /// So that the same range keeps its name.
    static MET: PerProcess<Lock<HashMap<[u64; 3], Arc<Allocation>>>> = PerProcess::new();
    let context = stream.context.handle;
    let _own = OwnCalls::enter(context);
    // SAFETY: the pointers are places for the answers.
    let range = |(base, size): &mut (u64, u64)| unsafe { cuMemGetAddressRange_v2(base, size, address) };
    let (base, size) = ask(range).filter(|&(base, size)| address.wrapping_sub(base) < size)?;
    // With no context of its own, it is read only where the driver says that this device may.
    let make = || Arc::new(Allocation::new(names::next(Kind::Mem), base, size, Space::Borrowed, 0));
    Some(MET.lock().entry([context, base, size]).or_insert_with(make).clone())
}

/// By the module, library or resource that they go with.
static BORROWED: PerProcess<Lock<HashMap<u64, Vec<Arc<Allocation>>>>> = PerProcess::new();

/// Forwards a call that ends the loans of these modules, libraries or resources.
pub fn return_borrowed(call: &mut Call, owners: &[u64]) -> bool {
    let lent_by = |owner| BORROWED.lock().get(owner).cloned().unwrap_or_default();
    // Some went with a context, and their addresses may be another allocation's by now.
    let lent: Vec<_> = owners.iter().flat_map(lent_by).filter(|lent| lent.is_live()).collect();
    let _leaving = in_flight::before_taking(&lent);
    if !call.forward() {
        return false;
    }
    lent.iter().for_each(|lent| forget(call, lent));
    owners.iter().for_each(|owner| _ = BORROWED.lock().remove(owner));
    true
}

pub fn unmap_resources(call: &mut Call) {
    let args::cuGraphicsUnmapResources { count, resources, .. } = call.args();
    return_borrowed(call, &Vec::from_iter(peek_list(resources, count)));
}

/// Memory of another process's pool or of another API, whose size only the driver knows.
pub fn import(call: &mut Call) {
    let (mut base, mut size) = (0, 0);
    // SAFETY: the pointers are places for the answers.
    if call.forward() && unsafe { cuMemGetAddressRange_v2(&mut base, &mut size, output(call.first())) } == 0 {
        // A pool's memory is read by the devices that the pool lets in, not by the context that imports it.
        let context = if call.row().base == "cuMemPoolImportPointer" { 0 } else { current_context() };
        access::set_home(base, None);
        note(call, base, size, Space::Borrowed, context);
    }
}

pub fn free(call: &mut Call) {
    let freed = starting_at(call.first());
    if freed.is_some() {
        streams::wait_by_the_way(call);
    }
    let _leaving = in_flight::before_taking(freed.as_slice());
    forward_free(call, freed);
}

pub fn free_in_stream(call: &mut Call) {
    let args::cuMemFreeAsync { dptr, hStream } = call.args();
    let freed = starting_at(dptr);
    match Stream::of(call, hStream).filter(|stream| !stream.is_captured()) {
        Some(stream) => {
            let _leaving = in_flight::before_freeing_in(&stream, freed.as_slice());
            let enter =
                |freed: &Arc<_>| transfers::enter_lifetime(call, &Seat::in_stream(&stream), freed, Purpose::Free);
            let entered = freed.as_ref().filter(|_| seat::is_on()).map(enter);
            forward_free(call, freed);
            entered.filter(|_| call.code == 0).inspect(|entered| entered.accepted(None));
        }
        // What a capture frees goes when its graph is launched.
        None => forward_free(call, None),
    }
}

fn forward_free(call: &mut Call, freed: Option<Arc<Allocation>>) {
    bounds::widen(call);
    if let Some(allocation) = &freed {
        // Before the call, since another thread can get the address as soon as it is free.
        access::set_home(allocation.base, None);
    }
    if call.forward() {
        freed.inspect(|allocation| forget(call, allocation));
    }
}

/// The call has taken this memory away.
pub fn forget(call: &Call, allocation: &Arc<Allocation>) {
    if stale::watches_graphs() {
        allocation.freed_by.get_or_init(|| (call.row().name, Origin::of(call)));
    }
    pools::forget(allocation);
    holdings::leave(allocation);
    crate::observe::check::erase(gputap_ledger::Access::at(allocation.base, allocation.size));
    allocations::remove(allocation, call.row().name);
}
