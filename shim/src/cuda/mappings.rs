//! Virtual memory: the ranges that a program reserves, what it maps there, and which devices it lets in.

use super::access::Grant;
use super::{args, holdings, in_flight, memory};
use crate::call::Call;
use crate::system::{Lock, PerProcess, peek};
use crate::track::allocations::{self, Allocation, Space};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

struct Reservation {
    end: u64,
    /// The program asked for this very address, right behind another: that is how an array grows.
    continues: bool,
}

struct Mapping {
    /// What is mapped there.
    handle: u64,
    readers: Vec<i32>,
}

#[derive(Default)]
struct Ranges {
    /// These three go by their starts.
    reservations: BTreeMap<u64, Reservation>,
    mappings: HashMap<u64, Mapping>,
    /// The mappings of multicast objects, with their handles.
    multicast: HashMap<u64, u64>,
    /// The multicast objects that the program has not released.
    multicast_handles: HashSet<u64>,
}

static RANGES: PerProcess<Lock<Ranges>> = PerProcess::new();

pub fn reserve(call: &mut Call) {
    let args::cuMemAddressReserve { ptr, size, addr, .. } = call.args();
    if call.forward()
        && let Some(start) = peek::<u64>(ptr as u64)
    {
        let reservations = &mut RANGES.lock().reservations;
        let adjoins = reservations.range(..start).next_back().is_some_and(|(_, before)| before.end == start);
        let continues = adjoins && addr == start;
        reservations.insert(start, Reservation { end: start + size, continues });
    }
}

pub fn free_reservation(call: &mut Call) {
    let args::cuMemAddressFree { ptr, .. } = call.args();
    // Before the call, since another thread can reserve the range as soon as it is free.
    let reservation = RANGES.lock().reservations.remove(&ptr);
    if !call.forward() {
        RANGES.lock().reservations.extend(reservation.map(|reservation| (ptr, reservation)));
    }
}

pub fn create_multicast(call: &mut Call) {
    if call.forward() {
        RANGES.lock().multicast_handles.extend(peek::<u64>(call.arg("mcHandle")));
    }
}

/// An imported handle shows that it is a multicast object only when a device joins it or memory is bound to it.
pub fn join_multicast(call: &mut Call) {
    if call.forward() {
        let (ranges, handle) = (&mut *RANGES.lock(), call.arg("mcHandle"));
        if ranges.multicast_handles.insert(handle) {
            let mapped = ranges.mappings.iter().filter(|(_, mapping)| mapping.handle == handle);
            ranges.multicast.extend(mapped.map(|(&base, _)| (base, handle)));
        }
    }
}

/// `cuMemRelease`.
pub fn release(call: &mut Call) {
    RANGES.lock().multicast_handles.remove(&call.arg("handle"));
    holdings::release(call.arg("handle"));
}

pub fn map(call: &mut Call) {
    if !call.forward() {
        return;
    }
    let args::cuMemMap { ptr: base, size, handle, .. } = call.args();
    let mut ranges = RANGES.lock();
    // A released handle stays good while it is mapped.
    if ranges.multicast_handles.contains(&handle) || ranges.multicast.values().any(|&mapped| mapped == handle) {
        ranges.multicast.insert(base, handle);
    }
    ranges.mappings.insert(base, Mapping { handle, readers: Vec::new() });
    drop(ranges);
    holdings::map(base, handle);
    memory::note(call, base, size, Space::Mapped, 0);
}

pub fn unmap(call: &mut Call) {
    let args::cuMemUnmap { ptr, size } = call.args();
    let unmapped = within(ptr, size);
    super::order::streams::wait_by_the_way(call);
    let _leaving = in_flight::before_taking(&unmapped);
    if call.forward() {
        for mapping in &unmapped {
            memory::forget(call, mapping);
            let mut ranges = RANGES.lock();
            ranges.mappings.remove(&mapping.base);
            ranges.multicast.remove(&mapping.base);
        }
    }
}

pub fn set_access(call: &mut Call) {
    let args::cuMemSetAccess { ptr, size, desc, count } = call.args();
    let (concerned, grants) = (within(ptr, size), Grant::list(desc, count));
    let _leaving = grants.iter().any(Grant::revokes).then(|| in_flight::before_taking(&concerned));
    if !call.forward() {
        return;
    }
    let mut ranges = RANGES.lock();
    for allocation in &concerned {
        let Some(mapping) = ranges.mappings.get_mut(&allocation.base) else { continue };
        for grant in &grants {
            mapping.readers.retain(|&device| Some(device) != grant.device());
            mapping.readers.extend(grant.device().filter(|_| !grant.revokes()));
        }
    }
}

/// The mappings that follow each other from `start` on.
fn within(start: u64, size: u64) -> Vec<Arc<Allocation>> {
    let mapped_at =
        |address| allocations::at(address).filter(|found| found.space == Space::Mapped && address - start < size);
    std::iter::successors(mapped_at(start), |mapping| mapped_at(mapping.end())).collect()
}

/// Only `multimem` instructions may touch such memory; what a load or a copy does there is undefined.
pub fn is_multicast(allocation: &Allocation) -> bool {
    allocation.space == Space::Mapped && RANGES.lock().multicast.contains_key(&allocation.base)
}

/// For the mapping that starts at `base`.
pub fn may_read(base: u64, device: i32) -> bool {
    let ranges = RANGES.lock();
    let is_reader = ranges.mappings.get(&base).is_some_and(|mapping| mapping.readers.contains(&device));
    is_reader && !ranges.multicast.contains_key(&base)
}

/// Where the memory that goes on from `allocation` without a hole ends. Only the mappings of one reservation adjoin on
/// purpose.
pub fn end_of_range(allocation: &Allocation, most: u64, device: i32) -> u64 {
    let begins_another = |at| RANGES.lock().reservations.get(&at).is_some_and(|reservation| !reservation.continues);
    let mut end = allocation.end();
    while allocation.space == Space::Mapped
        && end < most
        && !begins_another(end)
        && may_read(end, device)
        && let Some(next) = allocations::at(end)
    {
        end = next.end();
    }
    end.min(most)
}
