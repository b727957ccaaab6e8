//! Why a call failed, as far as that is known. The call's arguments may be anything, so memory is only peeked at, and the
//! driver is asked only about objects that the program holds.

mod arguments;
mod handles;
mod memory;
mod program;
mod work_size;

pub use work_size::note_good_launch;

use super::driver::ask;
use super::queue::Queue;
use super::table::is_live;
use super::timing;
use crate::call::Call;
use crate::track::{names, usage};
use gputap_specs::{Answer, Kind};
use opencl_sys::*;

pub fn of(call: &Call) -> Vec<String> {
    let mut reasons = handles::explain(call);
    reasons.extend(match call.row().name {
        "clEnqueueNDRangeKernel" | "clEnqueueTask" => [arguments::of_launch(call), work_size::explain(call)].concat(),
        "clSetKernelArg" | "clSetKernelArgSVMPointer" | "clGetKernelArgInfo" => arguments::of_setting(call),
        "clBuildProgram" | "clCompileProgram" | "clLinkProgram" => program::of_build(call),
        "clCreateKernel" | "clCreateKernelsInProgram" => program::of_kernel(call),
        "clGetPlatformIDs" if call.code == CL_PLATFORM_NOT_FOUND_KHR => {
            vec!["the loader found no OpenCL driver; `gputap info` says where it looks".into()]
        }
        "clGetEventProfilingInfo" => profiling(call).into_iter().collect(),
        _ => memory::explain(call),
    });
    reasons.extend(short_answer(call));
    if super::holdings::is_short(call) {
        reasons.push(usage::summary());
    }
    if super::holdings::short_context(call).is_some() {
        reasons.extend(crate::holders::reasons());
    }
    reasons
}

/// A `clGet*Info` call with too little room for an answer of a fixed size.
fn short_answer(call: &Call) -> Option<String> {
    let (question, room) = (call.named("param_name")?, call.named("param_value_size")?);
    let is_query = call.row().name.starts_with("clGet") && call.named("param_value")? != 0;
    let Answer::One(answer) = gputap_specs::answer(question as u32)? else { return None };
    (is_query && call.code == CL_INVALID_VALUE && room < answer.size() as u64)
        .then(|| format!("the answer takes {} bytes, but param_value_size is {room}", answer.size()))
}

fn profiling(call: &Call) -> Option<String> {
    let event = Some(call.arg("event"))
        .filter(|&event| call.code == CL_PROFILING_INFO_NOT_AVAILABLE && is_live(Kind::Event, event))?;
    let (name, queue) = (names::show(Kind::Event, event), ask!(answer, clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE))?);
    if queue == 0 {
        return Some(format!("{name} is a user event, which has no times"));
    }
    let properties: u64 = ask!(answer, clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES))?;
    if properties & CL_QUEUE_PROFILING_ENABLE == 0 || timing::is_hidden(queue) {
        return Some(format!(
            "{name} is on {}, which was made without CL_QUEUE_PROFILING_ENABLE",
            Queue::find(queue)?.name
        ));
    }
    let status: i32 = ask!(answer, clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS))?;
    match status {
        ..0 => Some(format!("{name} ended with status {status}")),
        0 => None,
        _ => Some(format!("{name} has not finished, and has no times until then; wait for it with clWaitForEvents")),
    }
}
