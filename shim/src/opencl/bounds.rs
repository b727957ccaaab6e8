//! The `bounds` check: copies back the guards of what a launch may have written.

use super::chain::{Chain, enqueue};
use super::driver::Owned;
use super::fresh::{self, Outer};
use super::memory::{Form, Memory};
use super::svm_guards;
use super::watch::Watched;
use crate::gaps;
use crate::observe::guards;
use crate::observe::worker::{Fence, Progress};
use crate::origin::Origin;
use opencl_sys::*;
use std::sync::atomic::Ordering::Relaxed;

const GUARD: u64 = guards::SIZE as u64;

/// Writes the guards once more ahead of the first kernel that can damage them. Until then a GPU's driver may keep the
/// larger buffer on the host, and bring it over only when the guards are read, which would mend them.
pub fn prepare(watch: &mut Watched) {
    if !guards::is_on() {
        return;
    }
    let outers = watch.arguments.written().filter_map(|region| fresh::outer_of(&region.memory));
    for outer in outers.filter(|outer| outer.is_parent && !outer.is_used.swap(true, Relaxed)) {
        let (buffer, fill) = (outer.buffer.handle, outer.guards.fill());
        for offset in [0, outer.guards.back()] {
            // SAFETY: the buffer holds these bytes, and the driver copies the pattern.
            let _ = unsafe { enqueue!(watch.chain, clEnqueueFillBuffer(buffer, &fill, 1, offset, GUARD)) };
        }
        if let Some(last) = watch.chain.last().cloned() {
            watch.chain.keep(last);
        }
    }
}

pub fn check(watch: &mut Watched, origin: &Origin) {
    if !guards::is_on() {
        return;
    }
    let mut checked = Vec::new();
    // With the part that ends last first, since of several parts of one buffer that one is next to the second guard.
    let mut operands: Vec<_> =
        watch.arguments.operands.iter().enumerate().filter(|(_, operand)| !operand.buffer.read_only).collect();
    operands.sort_by_key(|(_, operand)| std::cmp::Reverse(operand.region.range().end));
    for (index, operand) in operands {
        let memory = &operand.region.memory;
        // Kernels reach these only through functions that take coordinates or packets, never by an address.
        if matches!(memory.form, Form::Image { .. } | Form::Pipe) {
            gaps::remark(|| "bounds: images cannot be guarded; a write to a pixel outside one goes unseen".into());
            continue;
        }
        let owner = memory.parent.unwrap_or(memory.name);
        let outer = fresh::outer_of(memory).filter(|_| matches!(memory.form, Form::Buffer));
        let svm = || svm_guards::of(memory.handle).filter(|_| matches!(memory.form, Form::Svm(_)));
        let Some(guards) = outer.as_ref().map(|outer| outer.guards.clone()).or_else(svm) else {
            guards::cannot_guard(kind_of(memory));
            continue;
        };
        if checked.contains(&owner) {
            continue;
        }
        checked.push(owner);
        let (argument, chain) = (watch.argument(index, origin), &mut watch.chain);
        chain.will_read(memory);
        guards.check(chain.lane, owner, argument, |to| match (&outer, &memory.form) {
            (Some(outer), _) => copy_guards(chain, outer, to),
            // SAFETY: the allocation holds these bytes, and `to` has room for two guards until the fence has spoken.
            (None, &Form::Svm(allocator)) => copy_both(chain, guards.back(), |chain, from, at| unsafe {
                chain.read_at(allocator, memory.handle - GUARD + from, GUARD, to.add(at as usize))
            }),
            (None, _) => Err("its memory has no guards".into()),
        });
    }
}

fn kind_of(memory: &Memory) -> &'static str {
    match memory.form {
        Form::Svm(_) => "SVM or USM allocations that are near the largest size or aligned to over 4 KiB",
        _ if memory.flags & CL_MEM_USE_HOST_PTR != 0 => "CL_MEM_USE_HOST_PTR buffers",
        _ => "buffers that are shared, have properties or are near the largest size",
    }
}

fn copy_guards(chain: &mut Chain, outer: &Outer, to: *mut u8) -> Result<Fence, String> {
    let (buffer, back) = (outer.buffer.handle, outer.guards.back());
    // SAFETY: the buffer holds these bytes, and `to` has room for two guards until the fence has spoken.
    let read = |chain: &mut Chain, buffer, offset, bytes, at: u64| unsafe {
        enqueue!(chain, clEnqueueReadBuffer(buffer, CL_FALSE, offset, bytes, to.add(at as usize)))
    };
    if outer.flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY) != 0 {
        let both = chain.keep_buffer(Owned::scratch(chain.queue.context, 2 * GUARD)?);
        for (from, at) in [(0, 0), (back, GUARD)] {
            // SAFETY: both buffers hold these bytes.
            unsafe { enqueue!(chain, clEnqueueCopyBuffer(buffer, both, from, at, GUARD)) }?;
        }
        read(chain, both, 0, 2 * GUARD, 0)?;
        return Ok(chain.fence());
    }
    copy_both(chain, back, |chain, from, at| read(chain, buffer, from, GUARD, at))
}

/// `copy` enqueues the copy of one guard, given its offsets in the whole allocation and in the destination.
fn copy_both(
    chain: &mut Chain,
    back: u64,
    copy: impl Fn(&mut Chain, u64, u64) -> Result<(), String>,
) -> Result<Fence, String> {
    copy(chain, 0, 0)?;
    let second = copy(chain, back, GUARD);
    let mut fence = chain.fence();
    // The first read needs its destination even if the second was refused.
    Ok(Box::new(move || match (fence(), &second) {
        (Progress::Done, Err(reason)) => Progress::Failed(reason.clone()),
        (progress, _) => progress,
    }))
}
