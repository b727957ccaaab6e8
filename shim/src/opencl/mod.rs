//! The functions that need more than their row.

mod allocation;
mod allocator;
mod answers;
mod args;
mod arguments;
mod awaiting;
mod bounds;
mod build_types;
mod builds;
mod cancellation;
mod capture;
mod chain;
mod command;
mod command_buffers;
mod contents;
mod copies;
mod crossings;
mod declarations;
mod devices;
mod driver;
mod edits;
mod endings;
mod events;
mod evidence;
mod faults;
mod filling;
mod fingerprint;
mod flows;
mod footprint;
#[cfg(test)]
mod footprint_tests;
mod fresh;
mod headers;
mod holdings;
mod holds;
mod image;
mod indirect;
mod kernel;
mod kernel_reach;
mod kernel_text;
mod launch;
mod layer;
mod layouts;
mod leases;
mod lineage;
mod look;
mod measure;
mod memory;
mod order;
mod parameter;
mod pointees;
mod probe;
mod programs;
mod progress;
mod queue;
mod read;
mod readings;
mod reasons;
mod rectangle;
mod reserve;
mod scan;
mod scratch;
mod signature;
mod specialization;
mod spirv;
mod stand_ins;
mod svm_guards;
mod table;
mod task;
mod timing;
mod transfer;
mod unedited;
mod uninit;
mod unknown;
mod usm;
mod watch;

use crate::call::{Call, Explanation, FrontEnd, Hook, Sequel};
use crate::interpose;
use crate::system::peek_text;
use crate::track::names;
use gputap_specs::{Api, Function, Kind, Lifetime, Returns, Scalar};

pub static FRONT_END: FrontEnd = FrontEnd {
    hook,
    sequel,
    note_failure: holdings::note_failure,
    explain,
    devices: holdings::DEVICES,
    no_driver_code: opencl_sys::CL_PLATFORM_NOT_FOUND_KHR,
    returns_without_row: Returns::Unknown,
};

fn sequel(row: &Function) -> Option<Sequel> {
    match row.name {
        "clSetKernelArg" => Some(kernel::note_arg),
        "clSetKernelArgSVMPointer" | "clSetKernelArgMemPointerINTEL" | "clSetKernelArgDevicePointerEXT" => {
            Some(kernel::note_address)
        }
        _ => None,
    }
}

fn hook(row: &Function) -> Option<Hook> {
    let creates = |kind| {
        let returns_kind = matches!(row.returns, Returns::Value { scalar: Scalar::Handle(made), .. } if made == kind);
        returns_kind && row.lifetime == Lifetime::Creates
    };
    let takes_queue = row.params.first().is_some_and(|param| param.name == "command_queue");
    Some(match row.name.trim_end_matches("ARM") {
        "clGetExtensionFunctionAddress" | "clGetExtensionFunctionAddressForPlatform" => look_up,
        "clCreateContext" | "clCreateContextFromType" => devices::create_context,
        "clCreateProgramWithSource" => programs::create_with_source,
        "clCreateProgramWithIL" | "clCreateProgramWithILKHR" => programs::create_with_il,
        "clCreateProgramWithBinary" => programs::create_with_binary,
        "clSetProgramSpecializationConstant" => specialization::set,
        "clBuildProgram" | "clCompileProgram" | "clLinkProgram" => build_program,
        "clGetProgramInfo" => programs::get_info,
        "clGetMemObjectInfo" => fresh::get_info,
        "clGetCommandQueueInfo" => timing::get_queue_info,
        "clGetEventProfilingInfo" => get_profiling_info,
        "clReleaseEvent" if crate::order::checks_order() => events::release,
        "clSetKernelArg" | "clSetKernelArgSVMPointer" | "clSetKernelArgMemPointerINTEL"
            if crate::order::checks_order() =>
        {
            order::setters::set
        }
        "clSetMemObjectDestructorCallback" | "clSetContextDestructorCallback" if crate::order::is_on() => {
            order::destructors::set_callback
        }
        "clCreateKernel" => kernel::create,
        "clCreateKernelsInProgram" => kernel::create_all,
        "clCloneKernel" => kernel::clone,
        "clSetKernelExecInfo" => kernel::set_exec_info,
        "clSetCommandQueueProperty" => timing::set_queue_property,
        "clReleaseContext" => probe::release_context,
        "clReleaseMemObject" => allocation::release,
        "clSVMAlloc" => allocation::allocate_svm,
        "clSVMFree" => allocation::free_svm,
        "clHostMemAllocINTEL" | "clDeviceMemAllocINTEL" | "clSharedMemAllocINTEL" => usm::allocation::allocate,
        "clMemFreeINTEL" => usm::allocation::free,
        "clMemBlockingFreeINTEL" => usm::allocation::free_blocking,
        "clGetMemAllocInfoINTEL" if crate::observe::guards::is_on() => usm::allocation::get_info,
        "clCreateUserEvent" => events::create_user_event,
        "clSetUserEventStatus" => holds::set_user_event,
        "clFinish" => events::finish,
        "clWaitForEvents" => events::wait_for_events,
        "clGetEventInfo" => events::get_info,
        "clSetEventCallback" => events::set_callback,
        "clEnqueueNDRangeKernel" | "clEnqueueTask" => launch::enqueue,
        "clCreateCommandBufferKHR" => command_buffers::create,
        "clFinalizeCommandBufferKHR" => command_buffers::finalize,
        "clUpdateMutableCommandsKHR" => command_buffers::update,
        "clReleaseCommandBufferKHR" => command_buffers::release,
        "clEnqueueCommandBufferKHR" => command_buffers::enqueue,
        name if name.starts_with("clCommand") => command_buffers::record,
        name if name.starts_with("clEnqueue") && takes_queue => transfer::enqueue,
        name if row.returns == Returns::Unknown && !unknown::is_harmless(name) => unknown::forward,
        // Its wait list and its event are not known.
        name if name.starts_with("clEnqueue") && crate::order::is_on() => |call| {
            call.forward();
            crate::order::miss_command();
        },
        _ if creates(Kind::Mem) => crossings::create,
        _ if creates(Kind::Queue) => timing::create_queue,
        _ => return None,
    })
}

fn explain(call: &Call) -> Explanation {
    let mut explanation = faults::explain(call);
    explanation.reasons.extend(reasons::of(call));
    explanation
}

fn look_up(call: &mut Call) {
    call.forward();
    if let Some(name) = (call.value != 0).then(|| peek_text(call.arg("func_name"), 256)).flatten() {
        call.value = interpose::wrap(Api::OpenCl, &String::from_utf8_lossy(&name), call.value as usize) as u64;
    }
}

/// An event has its times only once it is complete.
fn get_profiling_info(call: &mut Call) {
    let args::clGetEventProfilingInfo { event, param_name, .. } = call.args();
    let is_of_start = param_name < opencl_sys::CL_PROFILING_COMMAND_END;
    timing::get_profiling_info(call);
    if let Some(first) = stand_ins::first_event(event).filter(|_| is_of_start && call.forward_once()) {
        call.replace(args::clGetEventProfilingInfo::event, first.handle());
        call.forward();
    }
    if crate::order::is_on() && call.forward_once() {
        events::note_passed(&[call.first()]);
    }
}

fn build_program(call: &mut Call) {
    if let Some(program) = call.named("program").and_then(|handle| names::find(Kind::Program, handle)) {
        signature::forget(program.name());
    }
    programs::build(call);
}
