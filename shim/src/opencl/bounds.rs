//! The `bounds` check: copies back the guards of what a launch may have written.

use super::chain::Chain;
use super::driver::{self, Owned};
use super::fresh::{self, Outer};
use super::memory::{Form, Memory};
use super::watch::Watch;
use crate::call::Call;
use crate::observe::guards;
use crate::observe::worker::{Fence, Progress};
use opencl_sys::*;

const GUARD: u64 = guards::SIZE as u64;

pub fn check(call: &Call, watch: &mut Watch) {
    if !guards::is_on() {
        return;
    }
    let mut checked = Vec::new();
    // With the part that ends last first, since of several parts of one buffer that one is next to the second guard.
    let mut operands: Vec<_> = watch.arguments.operands.iter().filter(|operand| !operand.buffer.read_only).collect();
    operands.sort_by_key(|operand| std::cmp::Reverse(operand.region.range().end));
    for operand in operands {
        let memory = &operand.region.memory;
        let owner = memory.parent.unwrap_or(memory.name);
        match fresh::outer_of(memory) {
            None => guards::cannot_guard(kind_of(memory)),
            Some(_) if checked.contains(&owner) => {}
            Some(outer) => {
                checked.push(owner);
                let (lane, argument) = (watch.chain.lane, operand.blame(call, &watch.kernel));
                outer.guards.check(lane, owner, argument, |to| copy_guards(&mut watch.chain, &outer, to));
            }
        }
    }
}

fn kind_of(memory: &Memory) -> &'static str {
    match memory.form {
        Form::Image { .. } => "images",
        Form::Svm => "SVM allocations",
        Form::Pipe => "pipes",
        Form::Buffer if memory.flags & CL_MEM_USE_HOST_PTR != 0 => "CL_MEM_USE_HOST_PTR buffers",
        Form::Buffer => "buffers that are shared, have properties or are near the largest size",
    }
}

fn copy_guards(chain: &mut Chain, outer: &Outer, to: *mut u8) -> Result<Fence, String> {
    let (buffer, back) = (outer.buffer.handle, outer.guards.back());
    let read = |buffer, offset, bytes, at: u64| {
        // SAFETY: the buffer holds these bytes, and `to` has room for two guards until the fence has spoken.
        move |queue, count, waits, event| unsafe {
            driver::clEnqueueReadBuffer(
                queue,
                buffer,
                CL_FALSE,
                offset,
                bytes,
                to.add(at as usize),
                count,
                waits,
                event,
            )
        }
    };
    if outer.flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY) != 0 {
        let both = chain.keep_buffer(Owned::scratch(chain.queue.context, 2 * GUARD)?);
        for (from, at) in [(0, 0), (back, GUARD)] {
            // SAFETY: both buffers hold these bytes.
            chain.push("clEnqueueCopyBuffer", |queue, count, waits, event| unsafe {
                driver::clEnqueueCopyBuffer(queue, buffer, both, from, at, GUARD, count, waits, event)
            })?;
        }
        chain.push("clEnqueueReadBuffer", read(both, 0, 2 * GUARD, 0))?;
        return Ok(chain.fence());
    }
    chain.push("clEnqueueReadBuffer", read(buffer, 0, GUARD, 0))?;
    let second = chain.push("clEnqueueReadBuffer", read(buffer, back, GUARD, GUARD));
    let mut fence = chain.fence();
    // The first read needs its destination even if the second was refused.
    Ok(Box::new(move || match (fence(), &second) {
        (Progress::Done, Err(reason)) => Progress::Failed(reason.clone()),
        (progress, _) => progress,
    }))
}
