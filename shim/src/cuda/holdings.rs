//! Enters CUDA's allocations with their holders. Virtual memory counts from `cuMemCreate`, however often it is mapped.

use super::codes::OUT_OF_MEMORY;
use super::driver::{OwnCalls, ask, cuMemGetInfo_v2, cuda_functions, current_context};
use super::{devices, explain};
use crate::call::Call;
use crate::frameworks::owners;
use crate::holders::{self, Devices, Holding};
use crate::system::{Lock, PerProcess, peek};
use crate::track::allocations::{Allocation, Space};
use gputap_format::memory::{Device, Kind, Room};
use gputap_specs::Api;
use std::collections::HashMap;
use std::sync::Arc;

cuda_functions! {
    fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: i32);
    fn cuDeviceTotalMem_v2(bytes: *mut u64, device: i32);
}

pub const DEVICES: Devices = Devices { api: Api::Cuda, describe, room };

/// The memory of `cuMemCreate` lives for as long as it has a reference or a mapping.
#[derive(Default)]
struct Physical {
    /// By handle, one for each reference.
    references: HashMap<u64, Vec<Arc<Holding>>>,
    /// By address.
    mappings: HashMap<u64, Arc<Holding>>,
}

static PHYSICAL: PerProcess<Lock<Physical>> = PerProcess::new();

fn describe(device: u64) -> Device {
    let ordinal = device as i32;
    // SAFETY: the pointers are places for the answers.
    let (uuid, bytes) =
        unsafe { (ask(|uuid| cuDeviceGetUuid_v2(uuid, ordinal)), ask(|bytes| cuDeviceTotalMem_v2(bytes, ordinal))) };
    let uuid = uuid.map(|uuid| format!("{:032x}", u128::from_be_bytes(uuid)));
    Device { api: Api::Cuda.into(), index: Some(device as u32), name: devices::name(ordinal), uuid, bytes }
}

/// The driver tells only of the thread's own device.
fn room(device: u64) -> Option<Room> {
    let _own = OwnCalls::enter(current_context());
    devices::current().filter(|&current| current as u64 == device)?;
    // SAFETY: the pointers are places for the answers.
    ask(|room: &mut Room| unsafe { cuMemGetInfo_v2(&mut room.free, &mut room.total) })
}

/// `device` is `None` for that of the thread's context.
pub fn enter(call: &Call, allocation: &Allocation, device: Option<i32>) {
    let kind = match allocation.space {
        Space::Device => Kind::Allocation,
        Space::Shared => Kind::Managed,
        Space::Mapped | Space::Borrowed | Space::Host => return,
    };
    if holders::is_on()
        && let Some(device) = device.or_else(devices::current)
    {
        let site = owners::site(call, kind, allocation.size);
        holders::hold(&DEVICES, device as u64, site, allocation.size).keep_as(allocation.name);
    }
}

pub fn leave(allocation: &Allocation) {
    if allocation.space == Space::Mapped {
        PHYSICAL.lock().mappings.remove(&allocation.base);
    } else {
        holders::release(allocation.name);
    }
}

/// The device in the properties of `cuMemCreate`, unless they ask for the host's memory.
fn located_device(call: &Call) -> Option<i32> {
    const ON_DEVICE: i32 = 1;
    let [_, _, location, device] = peek::<[i32; 4]>(call.arg("prop"))?;
    (location == ON_DEVICE).then_some(device)
}

/// `cuMemCreate`.
pub fn create(call: &mut Call) {
    if call.forward()
        && holders::is_on()
        && let (Some(handle), Some(device)) = (peek::<u64>(call.arg("handle")), located_device(call))
    {
        let bytes = call.arg("size");
        let holding = holders::hold(&DEVICES, device as u64, owners::site(call, Kind::Allocation, bytes), bytes);
        PHYSICAL.lock().references.insert(handle, vec![holding.into()]);
    }
}

/// `cuMemRetainAllocationHandle`, which takes any address of a mapping.
pub fn retain(call: &mut Call) {
    if call.forward()
        && let Some(handle) = peek::<u64>(call.arg("handle"))
        && let Some(mapping) = crate::track::allocations::at(call.arg("addr"))
    {
        let mut physical = PHYSICAL.lock();
        if let Some(holding) = physical.mappings.get(&mapping.base).cloned() {
            physical.references.entry(handle).or_default().push(holding);
        }
    }
}

/// Before the call, since another thread can get the handle as soon as it is free.
pub fn release(handle: u64) {
    let references = &mut PHYSICAL.lock().references;
    if references.get_mut(&handle).is_some_and(|held| held.pop().is_none() || held.is_empty()) {
        references.remove(&handle);
    }
}

/// An imported handle is unknown here, and stays its maker's.
pub fn map(base: u64, handle: u64) {
    let mut physical = PHYSICAL.lock();
    if let Some(holding) = physical.references.get(&handle).and_then(|held| held.first()).cloned() {
        physical.mappings.insert(base, holding);
    }
}

/// The device whose memory a failed call has lacked. Loading a module or launching a kernel needs some too.
pub fn short_device(call: &Call) -> Option<i32> {
    match call.row().base {
        _ if call.code != OUT_OF_MEMORY || !holders::is_on() => None,
        name if name.contains("Host") || name == "cuMemAddressReserve" => None,
        "cuMemCreate" => located_device(call),
        _ => call.named("dev").map(|device| device as i32).or_else(devices::current),
    }
}

pub fn note_failure(call: &Call) {
    if let Some(device) = short_device(call) {
        owners::note_shortage(call, device as u64, explain::wanted_bytes(call));
    }
}
