//! Enters OpenCL's memory objects and SVM with their holders.

use super::allocator::{Allocator, Usm, UsmKind};
use super::driver::ask;
use super::memory::{Form, Memory};
use super::{args, devices};
use crate::call::Call;
use crate::frameworks::owners;
use crate::holders::{self, Devices, Request};
use crate::origin::Origin;
use crate::{findings, track};
use gputap_format::index::Finding;
use gputap_format::memory::{Device, Kind};
use gputap_format::text;
use gputap_specs::Api;
use opencl_sys::*;

/// OpenCL has no way to ask how much is free.
pub const DEVICES: Devices = Devices { api: Api::OpenCl, describe, room: |_| None };

/// Stands for the devices of any context that has more than one.
const SEVERAL: u64 = 0;

fn describe(device: u64) -> Device {
    let api = Api::OpenCl.into();
    match track::devices::described(api, device) {
        Some(found) => {
            let (index, bytes) = (Some(found.index), Some(found.global_memory_bytes));
            Device { api, index, name: found.name, uuid: None, bytes }
        }
        None => Device { api, ..Device::default() },
    }
}

fn device_of(context: u64) -> u64 {
    if let [device] = devices::of_context(context)[..] { devices::root(device) } else { SEVERAL }
}

pub fn enter(call: &Call, memory: &Memory) {
    if holders::is_on() {
        let kind = match memory.form {
            Form::Svm(Allocator::Usm(Usm { kind: UsmKind::Host, .. })) => return,
            Form::Svm(Allocator::Usm(Usm { kind: UsmKind::Device, .. })) => Kind::Allocation,
            Form::Svm(_) => Kind::Managed,
            _ => Kind::Allocation,
        };
        let site = owners::site(call, kind, memory.size);
        holders::hold(&DEVICES, device_of(memory.context), site, memory.size).keep_as(memory.name);
    }
}

/// Whether a call has failed for lack of memory, or for asking more than the device ever gives.
pub fn is_short(call: &Call) -> bool {
    matches!(call.code, CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY)
        || (call.code == CL_OUT_OF_RESOURCES && call.named("host_ptr").is_some())
        || (call.code == CL_INVALID_BUFFER_SIZE && call.named("size").is_some_and(|size| size > 0))
}

/// The context whose memory a failed call has lacked. Most drivers allocate at a buffer's first use in a queue.
pub fn short_context(call: &Call) -> Option<u64> {
    let is_live = |kind, handle: &u64| super::table::is_live(kind, *handle);
    if !holders::is_on() || !is_short(call) {
        None
    } else if call.named("host_ptr").is_some() {
        call.named("context").filter(|context| is_live(gputap_specs::Kind::Context, context))
    } else {
        let queue = call.named("command_queue").filter(|queue| is_live(gputap_specs::Kind::Queue, queue))?;
        (call.code == CL_MEM_OBJECT_ALLOCATION_FAILURE).then_some(())?;
        ask!(answer, clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT))
    }
}

pub fn note_failure(call: &Call) {
    if let Some(context) = short_context(call) {
        let bytes = call.named("host_ptr").and(call.named("size"));
        owners::note_shortage(call, device_of(context), bytes);
    }
}

/// `clSVMAlloc` has no result code, so its NULL is no failed call. It is a finding where only a lack of memory explains it.
pub fn report_refused_svm(call: &Call) {
    const ACCESSES: [u64; 4] = [0, CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY];
    let args::clSVMAlloc { context, flags, size, alignment } = call.args();
    let needed = match flags & CL_MEM_SVM_FINE_GRAIN_BUFFER {
        0 => CL_DEVICE_SVM_COARSE_GRAIN_BUFFER,
        _ => CL_DEVICE_SVM_FINE_GRAIN_BUFFER,
    };
    let is_able =
        |device| ask!(answer, clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES)).unwrap_or(0u64) & needed != 0;
    // No driver has to align to more than a `long16`.
    let is_plain = size > 0
        && ACCESSES.contains(&(flags & !CL_MEM_SVM_FINE_GRAIN_BUFFER))
        && (alignment == 0 || 128 % alignment == 0);
    let is_live = super::table::is_live(gputap_specs::Kind::Context, context);
    if !is_plain || !is_live || !holders::is_on() || !devices::of_context(context).into_iter().all(is_able) {
        return;
    }
    let (function, site) = (call.row().name, owners::site(call, Kind::Managed, size).0.clone());
    let request = Request { site, bytes: Some(size), call: Some((function, "NULL".into())), is_retry: false };
    holders::fail(&DEVICES, device_of(context), request);
    let (origin, message) = (Origin::of(call), format!("{function} returned NULL for {}", text::size(size)));
    let largest = |device| ask!(answer, clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
    let limit = devices::of_context(context).into_iter().filter_map(largest).min().filter(|&limit: &u64| size > limit);
    let limit = limit.map(|limit| format!("CL_DEVICE_MAX_MEM_ALLOC_SIZE is {}", text::size(limit)));
    let reasons = limit.into_iter().chain([track::usage::summary()]).chain(holders::reasons()).collect();
    let mut finding = Finding { message, reasons, function: Some(function.into()), ..Finding::default() };
    origin.describe(&mut finding);
    findings::raise(Some(format!("{function} {}", origin.key())), finding);
}
