//! Enters the commands that use memory and are no launches: copies, fills, and what allocates or frees.

use super::seat::{self, PLAIN, Seat};
use crate::call::Call;
use crate::cuda::copies::Transfer;
use crate::cuda::streams::Stream;
use crate::frameworks::{self, torch};
use crate::labels::Position;
use crate::order::{self, Caller, Deed, Entered, Extent, LARGEST_FLAG, Operand, Purpose, host};
use crate::origin::{Origin, Stacks};
use crate::system::peek;
use crate::track::allocations::{self, Allocation, Space};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A call's copies or fills, until the driver has taken them.
pub struct Copies {
    entered: Entered,
    /// The call returns only when they are done.
    is_wait: bool,
}

static HAS_SYNCHRONOUS_CONTEXT: AtomicBool = AtomicBool::new(false);

/// The calls that can set `SYNC_MEMOPS`, for an allocation or a whole context. A copy or fill without `Async` then waits for
/// the device even where it has no side on the host.
pub fn note_synchronous_memory(call: &mut Call) {
    const OF_POINTER: u32 = 6;
    const OF_CONTEXT: u64 = 0x80;
    HAS_SYNCHRONOUS_CONTEXT.fetch_or(call.named("flags").is_some_and(|flags| flags & OF_CONTEXT != 0), Relaxed);
    if call.named("attribute").is_some_and(|attribute| attribute as u32 == OF_POINTER)
        && let Some((allocation, is_set)) = allocations::at(call.arg("ptr")).zip(peek::<u8>(call.arg("value")))
    {
        allocation.is_synchronous.store(is_set != 0, Relaxed);
    }
}

/// Whether a copy of managed memory waits depends on where its pages are.
fn may_wait(copy: &Transfer) -> bool {
    let mut sides = [copy.to, copy.from].into_iter().filter_map(allocations::at);
    HAS_SYNCHRONOUS_CONTEXT.load(Relaxed)
        || sides.any(|it| it.space == Space::Shared || it.is_synchronous.load(Relaxed))
}

fn space(address: u64) -> Option<Space> {
    allocations::at(address).map(|allocation| allocation.space)
}

/// `None` for memory that the driver does not know.
fn operand((address, bytes): (u64, u64), copy: &Transfer, deed: Deed) -> Option<Operand> {
    let allocation = allocations::at(address)?;
    let (memory, range) = (seat::memory(&allocation), address..address.saturating_add(bytes));
    Some(Operand {
        extent: if bytes == copy.bytes { Extent::Whole } else { Extent::SOME },
        block: torch::block_at(address).map(|block| block.serial),
        ..Operand::new(memory, range, deed, allocation.name, allocation.base)
    })
}

fn origin(call: &Call) -> Origin {
    Origin::of_launch(call, &Stacks::default(), Position::now(frameworks::place_at_hand()))
}

/// With `is_queued`, the host must keep off their pinned memory until it has waited.
pub fn enter(call: &Call, seat: &Seat, copies: &[Transfer], is_queued: bool) -> Entered {
    let (mut operands, mut on_host) = (Vec::new(), Vec::new());
    for copy in copies {
        let [to, from] = copy.spans();
        let sides = [operand(to, copy, Deed::Writes), operand(from, copy, Deed::Reads)];
        // A finding about the host's side names the device's memory.
        let device_side = operands.len() + usize::from(space(copy.to) == Some(Space::Host) && sides[1].is_some());
        for side in sides.into_iter().flatten() {
            if is_queued && space(side.bytes.start) == Some(Space::Host) {
                on_host.push((operands.len(), device_side));
            }
            operands.push(side);
        }
    }
    // cuDNN copies into one part of a tensor while its kernels in other streams have the rest.
    let caller = Caller { operator_call: frameworks::operator_call(), ..seat.caller(call.row().name, origin(call)) };
    let entered = seat.enter(PLAIN, caller, operands);
    for (pinned, device_side) in on_host {
        let (Operand { bytes, deed, extent, .. }, tag) = (&entered.party.operands[pinned], entered.tag(device_side));
        match deed {
            // The program may do as it likes with the gaps between rows.
            Deed::Reads if *extent != Extent::Whole => {}
            Deed::Reads => host::will_be_read(bytes.clone(), entered.point, tag),
            _ => host::will_be_written(bytes.clone(), entered.point, Some(tag)),
        }
    }
    // The host may poll it, to learn that the stream has come this far.
    let is_flag =
        |copy: &Transfer| copy.bytes <= LARGEST_FLAG && matches!(space(copy.to), Some(Space::Host | Space::Shared));
    if is_queued && copies.iter().any(is_flag) {
        order::doubt();
    }
    entered
}

impl Copies {
    pub fn begin(call: &Call, stream: &Stream, copies: &[Transfer]) -> Option<Self> {
        seat::is_on().then_some(())?;
        let is_on_host = |address| address != 0 && space(address).is_none_or(|space| space == Space::Host);
        let is_pageable = |address| address != 0 && space(address).is_none();
        let waits = |copy: &Transfer| match call.named("hStream") {
            None => is_on_host(copy.to) || is_on_host(copy.from),
            Some(_) => is_pageable(copy.to) || (is_on_host(copy.to) && is_on_host(copy.from)),
        };
        let is_wait = copies.iter().any(|copy| copy.bytes > 0 && waits(copy));
        // Such a copy is ordered with all the work of two contexts.
        let is_barrier = call.row().base.ends_with("Peer");
        if is_barrier {
            order::doubt();
        }
        let entered = enter(call, &Seat::in_stream(stream), copies, !is_wait);
        if is_barrier || (call.named("hStream").is_none() && copies.iter().any(may_wait)) {
            order::doubt();
        }
        Some(Self { entered, is_wait })
    }

    pub fn accepted(self) {
        self.entered.accepted(None);
        if self.is_wait {
            order::complete([self.entered.point]);
        }
    }
}

/// An allocation or a free in a stream's order counts as a write of all the memory.
pub fn enter_lifetime(call: &Call, seat: &Seat, allocation: &Allocation, purpose: Purpose) -> Entered {
    let Allocation { name, base, .. } = *allocation;
    let whole = Operand::new(seat::memory(allocation), base..allocation.end(), Deed::Writes, name, base);
    seat.enter(PLAIN, seat.caller(call.row().name, origin(call)), vec![Operand { purpose, ..whole }])
}
