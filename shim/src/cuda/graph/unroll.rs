//! Runs a graph's nodes one by one in a stream, so that each kernel can be looked at like any launch.

use super::attributes;
use super::node::{Fill, Work};
use crate::cuda::copy_3d::cuMemcpy3DAsync_v2;
use crate::cuda::driver::{self, LaunchConfig, cuFuncSetAttribute, cuMemsetD8Async, cuMemsetD32Async, cuda_functions};
use crate::cuda::invocation::Invocation;
use crate::cuda::streams::Stream;
use crate::cuda::{peers, waits};
use crate::observe::check;
use crate::track::allocations::{self, Space};
use gputap_ledger::Access;

cuda_functions! {
    fn cuMemsetD16Async(address: u64, value: u16, count: u64, stream: u64);
    fn cuMemsetD2D8Async(address: u64, pitch: u64, value: u8, width: u64, height: u64, stream: u64);
    fn cuMemsetD2D16Async(address: u64, pitch: u64, value: u16, width: u64, height: u64, stream: u64);
    fn cuMemsetD2D32Async(address: u64, pitch: u64, value: u32, width: u64, height: u64, stream: u64);
}

/// What keeps this work from running outside its graph.
pub fn obstacle(work: &Work, stream: &Stream) -> Option<String> {
    let is_foreign = |context| ![0, stream.context.handle].contains(&context);
    let reason = match work {
        Work::Conditional { .. } => "a conditional node",
        Work::Fill(fill) if allocations::at(fill.address).is_some_and(|found| is_foreign(found.context)) => {
            "a fill of another context's memory"
        }
        Work::Record(event) if waits::context_of_event(*event).is_some_and(is_foreign) => "an event of another context",
        Work::Unrepeatable(reason) => reason,
        Work::Allocate { .. } | Work::Free(_) => "a node that allocates or frees memory",
        Work::Kernel { invocation, .. } if invocation.bytes.is_none() => "a kernel whose parameters are not known",
        Work::Kernel { context, .. } if is_foreign(*context) => "a kernel of another context",
        Work::Kernel { invocation, .. } => return attributes::obstacle(&invocation.attributes),
        Work::Copy(copy) => {
            // A stream would copy such memory at once, or make the thread wait.
            let is_pageable = |address| address != 0 && allocations::at(address).is_none();
            let is_pinned = |address| allocations::at(address).is_some_and(|found| found.space == Space::Host);
            let transfer = copy.transfer();
            match [transfer.to, transfer.from] {
                ends if ends.into_iter().any(is_pageable) => "a copy of pageable memory",
                ends if ends.into_iter().all(is_pinned) => "a copy from the host to the host",
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(reason.into())
}

/// For work that may not have run. It ends no chain of bad values, and carries none.
pub fn note_possible_writes(work: &Work, function: &'static str, stream: &Stream) {
    match work {
        Work::Copy(copy) => copy.transfer().note(function, stream),
        Work::Fill(fill) => fill.transfer().note(function, stream),
        _ => {}
    }
}

pub fn note_writes(work: &Work, function: &'static str, stream: &Stream) {
    match work {
        Work::Copy(copy) => {
            copy.transfer().note(function, stream);
            copy.transfer().follow(function);
            copy.transfer().note_host_write(true);
        }
        Work::Host(_) => peers::note_wait_for_host(),
        Work::Fill(fill) => {
            fill.transfer().note(function, stream);
            if fill.height <= 1 {
                check::erase(Access::at(fill.address, fill.transfer().bytes));
            }
        }
        _ => {}
    }
}

/// Returns the driver's code.
pub fn enqueue(work: &Work, stream: u64) -> i32 {
    // SAFETY: these are the program's own operations, as the driver accepted them for the graph.
    unsafe {
        match work {
            Work::Kernel { invocation, .. } => launch(invocation, stream),
            Work::Copy(copy) => match copy.transfer() {
                line if line.is_linear => driver::cuMemcpyAsync(line.to, line.from, line.bytes, stream),
                _ => cuMemcpy3DAsync_v2(&**copy, stream),
            },
            &Work::Fill(Fill { address, pitch, value, element_size, width, height }) => match (element_size, height) {
                (1, ..=1) => cuMemsetD8Async(address, value as u8, width, stream),
                (2, ..=1) => cuMemsetD16Async(address, value as u16, width, stream),
                (_, ..=1) => cuMemsetD32Async(address, value, width, stream),
                (1, _) => cuMemsetD2D8Async(address, pitch, value as u8, width, height, stream),
                (2, _) => cuMemsetD2D16Async(address, pitch, value as u16, width, height, stream),
                _ => cuMemsetD2D32Async(address, pitch, value, width, height, stream),
            },
            &Work::Host([function, argument]) => driver::cuLaunchHostFunc(stream, function, argument),
            &Work::Wait(event) => driver::cuStreamWaitEvent(stream, event, 0),
            &Work::Record(event) => driver::cuEventRecord(event, stream),
            Work::Child(_)
            | Work::Nothing
            | Work::Allocate { .. }
            | Work::Free(_)
            | Work::Conditional { .. }
            | Work::Unrepeatable(_) => 0,
        }
    }
}

/// # Safety
/// The invocation is one that the driver accepted for a graph that is still there.
unsafe fn launch(invocation: &Invocation, stream: u64) -> i32 {
    const MOST_DYNAMIC_SHARED: u32 = 8;
    let params: Vec<_> = invocation.args().map(|(_, bytes)| bytes.as_ptr().cast()).collect();
    let (attributes, attribute_count) = (invocation.attributes.as_ptr() as u64, invocation.attributes.len() as u32);
    let config = LaunchConfig {
        shape: invocation.shape,
        stream,
        attributes: if attribute_count == 0 { 0 } else { attributes },
        attribute_count,
    };
    let (handle, needed) = (invocation.function.handle, invocation.shape.shared_bytes as i32);
    // SAFETY: the caller's promise; the parameters and attributes outlive the calls.
    unsafe {
        let submit = |function| driver::cuLaunchKernelEx(&config, function, params.as_ptr(), std::ptr::null());
        let code = submit(handle);
        if code == 0 {
            return code;
        }
        // The graph kept the function's limit as it was at instantiation. The program may have lowered it since.
        let (function, limit) = (invocation.function.in_context(), invocation.function.attribute(MOST_DYNAMIC_SHARED));
        let Some((function, limit)) = function.zip(limit.filter(|&limit| limit < needed)) else { return code };
        cuFuncSetAttribute(function, MOST_DYNAMIC_SHARED, needed);
        let code = submit(function);
        cuFuncSetAttribute(function, MOST_DYNAMIC_SHARED, limit);
        code
    }
}
