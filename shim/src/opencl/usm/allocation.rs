//! The calls that make, free and describe unified shared memory.

use crate::call::Call;
use crate::linkage::objects;
use crate::observe::guards;
use crate::opencl::allocation::{self, svm_at};
use crate::opencl::allocator::{Allocator, Usm, UsmFunctions, UsmKind};
use crate::opencl::driver::{self, ask};
use crate::opencl::memory::{Memory, Region};
use crate::opencl::table::is_live;
use crate::opencl::{args, devices, events, pointees, svm_guards};
use crate::track::allocations::Space;
use crate::{gaps, order};
use gputap_format::index::Concern;
use gputap_specs::Kind;
use opencl_sys::*;
use std::sync::Arc;

const GUARD: u64 = guards::SIZE as u64;

pub fn allocate(call: &mut Call) {
    let (context, device) = (call.first(), call.named("device").unwrap_or(0));
    let (kind, space) = match call.row().name {
        "clHostMemAllocINTEL" => (UsmKind::Host, Space::Host),
        "clDeviceMemAllocINTEL" => (UsmKind::Device, Space::Device),
        _ => (UsmKind::Shared, Space::Shared),
    };
    // A context that was made before a fork is known to be good only once the driver has accepted it.
    if !is_live(Kind::Context, context) && !call.forward() {
        return;
    }
    let Some(functions) = devices::of_context(context).first().and_then(|&device| UsmFunctions::of(device)) else {
        return;
    };
    let allocator = Allocator::Usm(Usm { kind, device, functions });
    let guards = if call.value == 0 { svm_guards::allocate(call, allocator) } else { None };
    if call.value == 0 || call.code != 0 {
        return;
    }
    // Under SYCL a CPU's device memory is the host's too: oneMKL computes in it with no launch.
    let is_on_cpu = || ask!(answer, clGetDeviceInfo(device, CL_DEVICE_TYPE)).unwrap_or(0u64) & CL_DEVICE_TYPE_CPU != 0;
    let host_may_write = kind != UsmKind::Device || (is_sycl_loaded() && is_on_cpu());
    let flags = CL_MEM_READ_WRITE | if host_may_write { CL_MEM_SVM_FINE_GRAIN_BUFFER } else { 0 };
    pointees::note_allocation(call.value..call.value + call.arg("size"));
    allocation::adopt_svm(call, allocator, space, flags, guards);
}

fn is_sycl_loaded() -> bool {
    objects::walk(|object| object.file_name().starts_with(b"libsycl").then_some(())).is_some()
}

/// `clMemFreeINTEL` is `clSVMFree` with a result.
pub fn free(call: &mut Call) {
    match own_allocation(call) {
        Some(_) => allocation::free_svm(call),
        None => free_other(call),
    }
}

/// The driver waits for the commands that use the memory, and the program may rely on that. So this free is not put off.
pub fn free_blocking(call: &mut Call) {
    let Some(memory) = own_allocation(call) else { return free_other(call) };
    if events::in_callback() {
        return allocation::free_svm(call);
    }
    for reader in memory.contents.all_readers() {
        // SAFETY: we hold the event.
        unsafe { driver::clWaitForEvents(1, &reader.handle()) };
    }
    events::settle();
    if memory.is_leased() {
        // Evidence is read only from memory that is intact. The second pass outlasts a read that had begun.
        memory.contents.touch();
        events::settle();
    }
    call.replace(args::clMemBlockingFreeINTEL::ptr, svm_guards::start(memory.handle));
    allocation::forget_svm(memory.handle, call.row().name);
    if call.forward() && order::is_on() {
        // Which commands it has waited for is up to the driver.
        order::doubt();
    }
    events::settle();
}

/// The allocation that a free is about, if the driver is sure to accept the call.
fn own_allocation(call: &Call) -> Option<Arc<Memory>> {
    svm_at(call.arg("ptr")).filter(|memory| memory.usm().is_some() && memory.context == call.first())
}

/// Some drivers also free SVM this way, or pay no heed to the context.
fn free_other(call: &mut Call) {
    events::settle();
    let address = call.arg("ptr");
    if let Some(parameter) = call.parameter::<u64>(&["ptr"]) {
        call.replace(parameter, svm_guards::start(address));
    }
    if call.forward() {
        allocation::forget_svm(address, call.row().name);
    }
}

/// Hides the guards.
pub fn get_info(call: &mut Call) {
    /// It lies in no allocation.
    static ELSEWHERE: u8 = 0;
    let args::clGetMemAllocInfoINTEL { ptr, param_name, param_value, .. } = call.args();
    let Some(Region { memory, .. }) = Region::at(ptr) else {
        if svm_guards::holds(ptr) {
            call.replace(args::clGetMemAllocInfoINTEL::ptr, &raw const ELSEWHERE as u64);
            call.forward();
        }
        return;
    };
    if !call.forward() || param_value == 0 || svm_guards::of(memory.handle).is_none() {
        return;
    }
    let (outer, inner) = match param_name {
        CL_MEM_ALLOC_BASE_PTR_INTEL => (memory.handle - GUARD, memory.handle),
        CL_MEM_ALLOC_SIZE_INTEL => (memory.size + 2 * GUARD, memory.size),
        _ => return,
    };
    let answer = param_value as *mut u64;
    // SAFETY: the driver has just written eight bytes there.
    unsafe {
        if answer.read_unaligned() == outer {
            answer.write_unaligned(inner);
        }
    }
}

/// For what an accepted copy or fill writes. Past the allocation's end it damages the guard, and no launch is to blame.
pub fn note_overrun(call: &Call, Region { memory, offset, bytes }: &Region) {
    if offset.saturating_add(*bytes) > memory.size
        && let Some(guards) = svm_guards::of(memory.handle)
    {
        guards.abandon();
        gaps::report(&[Concern::Bounds], "mend that call's size", || {
            let (function, Memory { name, size, .. }) = (call.row().name, &**memory);
            format!("bounds: {function} wrote {bytes} bytes at offset {offset} of {name}, which has only {size}")
        });
    }
}
