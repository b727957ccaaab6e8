//! Memory that processes share through IPC handles.
//!
//! A handle stands for a whole allocation, guards included. So the owner marks its first guard, and whoever opens a handle
//! looks for that mark, whatever its own settings.

use super::driver::{cuMemGetAddressRange_v2, cuMemcpyAsync, current_context};
use super::{bounds, fills, memory};
use crate::call::Call;
use crate::frameworks::torch::unwritten;
use crate::gaps;
use crate::observe::poison;
use crate::system::{Lock, PerProcess, peek};
use crate::track::allocations::{self, Space};
use bounds::GUARD;
use gputap_format::index::Concern;
use std::collections::HashMap;

/// The size that the owner asked for stands behind it.
const MARK: [u64; 2] = [u64::from_le_bytes(*b"gputap g"), u64::from_le_bytes(*b"uard v1.")];
type Marked = [u64; 3];

/// By its start: how often memory is open, beyond the first time.
static REOPENED: PerProcess<Lock<HashMap<u64, u32>>> = PerProcess::new();

/// `cuIpcGetMemHandle`.
pub fn export(call: &mut Call) {
    if let Some(shared) = allocations::at(call.arg("dptr")).filter(|_| poison::is_on()) {
        unwritten::note_shared(shared.name, &(shared.base..shared.end()));
    }
    let Some(allocation) = bounds::guarded(call.arg("dptr")) else { return };
    if allocation.space != Space::Device || allocation.is_stream_ordered() {
        return;
    }
    allocation.guards.get().inspect(|guards| guards.abandon());
    gaps::report(&[Concern::Bounds], gaps::NO_REMEDY, || {
        format!(
            "bounds: memory that is shared through IPC is not checked, and a process that opens it without gputap gets \
             an address {GUARD} bytes too low"
        )
    });
    let mark: Marked = [MARK[0], MARK[1], allocation.size];
    // SAFETY: the mark outlives the copy, which goes into the first guard.
    let copy = |stream| unsafe { cuMemcpyAsync(allocation.base - GUARD, mark.as_ptr() as u64, 24, stream) };
    if let Err(reason) = fills::at_once(copy) {
        gaps::remark(|| format!("bounds: whoever opens {} gets an address that is too low: {reason}", allocation.name));
    }
    bounds::widen(call);
    call.forward();
}

/// `cuIpcOpenMemHandle`.
pub fn open(call: &mut Call) {
    let (mut base, mut size) = (0, 0);
    if !call.forward() {
        return;
    }
    // SAFETY: the pointers are places for the answers.
    if unsafe { cuMemGetAddressRange_v2(&mut base, &mut size, peek(call.arg("pdptr")).unwrap_or(0)) } != 0 {
        return;
    }
    let inner_size = size_between_guards(base, size);
    if let Some(inner_size) = inner_size {
        bounds::skip_guard(call);
        (base, size) = (base + GUARD, inner_size);
    }
    if allocations::at(base).is_some_and(|open| open.base == base && open.space == Space::Borrowed) {
        *REOPENED.lock().entry(base).or_default() += 1;
        return;
    }
    REOPENED.lock().remove(&base);
    if let Some(allocation) = memory::note(call, base, size, Space::Borrowed, current_context())
        && inner_size.is_some()
    {
        bounds::adopt(&allocation);
    }
}

fn size_between_guards(base: u64, size: u64) -> Option<u64> {
    let room = size.checked_sub(2 * GUARD)?;
    let mut mark = Marked::default();
    // SAFETY: the mark outlives the copy.
    fills::at_once(|stream| unsafe { cuMemcpyAsync(mark.as_mut_ptr() as u64, base, 24, stream) }).ok()?;
    (mark.starts_with(&MARK) && mark[2] <= room).then_some(mark[2])
}

/// `cuIpcCloseMemHandle`. The driver counts the opens, and the last close unmaps.
pub fn close(call: &mut Call) {
    let stays_open = match REOPENED.lock().get_mut(&call.arg("dptr")) {
        Some(count @ 1..) => {
            *count -= 1;
            true
        }
        _ => false,
    };
    if stays_open {
        bounds::widen(call);
        call.forward();
    } else {
        memory::free(call);
    }
}
