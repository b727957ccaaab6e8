//! The memory that a captured kernel can reach and its arguments do not cover: what lies below a pointer, and what
//! variables and tables of pointers lead to. Each piece becomes one more target, numbered after the others.

use super::launch::Job;
use super::marker::{InStream, Marker};
use super::targets::Target;
use super::{access, mappings};
use crate::frameworks::pools::{self, Owner};
use crate::frameworks::torch::{self, Block};
use crate::gaps;
use crate::observe::Source;
use crate::observe::staging::Piece;
use crate::observe::worker;
use crate::track::allocations::{self, Space};
use gputap_format::index::Buffer;
use gputap_format::index::Concern;
use std::sync::Arc;

/// How much of each buffer's start is searched for pointers.
const SEARCHED_BYTES: u64 = 64 << 10;
/// A program may carve all its arrays from one allocation of many gigabytes.
const FARTHEST_BELOW: u64 = 64 << 20;
const MOST_TARGETS: usize = 512;

/// The caller has entered the job's context.
pub fn extend(job: &mut Job) {
    let mut pointers = job.targets.clone();
    pointers.sort_by_key(|pointer| pointer.address);
    for pointer in &pointers {
        let mut neighbours = pointers.iter().filter(|other| other.allocation.name == pointer.allocation.name);
        let read_only = neighbours.all(|other| other.buffer.read_only);
        let Buffer { element, type_source, .. } = pointer.buffer;
        add(
            job,
            pointer.address,
            pointer.block.clone(),
            Buffer { element, type_source, read_only, ..Buffer::default() },
        );
    }
    let mut searched = 0;
    while searched < job.targets.len() {
        let from = std::mem::replace(&mut searched, job.targets.len());
        for address in stored_words(job, &job.targets[from..]) {
            add(job, address, torch::block_at(address), Buffer::default());
        }
    }
}

/// Adds the tensor or allocation around an address. `known` says what its buffer holds, if anything does.
fn add(job: &mut Job, address: u64, block: Option<Arc<Block>>, known: Buffer) {
    let covers =
        |start: u64, end: u64| job.targets.iter().any(|it| it.address <= start && end <= it.address + it.buffer.bytes);
    let Some(allocation) = allocations::at(address) else { return };
    let (start, end) = match (&block, pools::owner(&allocation)) {
        (Some(block), _) => (block.base, block.base + block.bytes),
        (None, Owner::Program | Owner::MaybeTorch) => (allocation.base, allocation.end()),
        (None, Owner::Framework) if !covers(address, address + 1) => {
            (address, address + pools::extent(address).unwrap_or(0))
        }
        (None, _) => return,
    };
    let start = start.max(address.saturating_sub(FARTHEST_BELOW));
    let Some(allocation) = allocations::at(start) else { return };
    let end = mappings::end_of_range(&allocation, end, job.stream.context.device);
    let is_within_reach = access::is_within_reach(&allocation, &job.stream);
    if start == end || covers(start, end) || (!is_within_reach && allocation.space == Space::Mapped) {
        return;
    }
    if job.targets.len() >= MOST_TARGETS {
        return gaps::report(&[Concern::Replay], gaps::NO_REMEDY, || {
            format!("a capture holds only {MOST_TARGETS} of the buffers that its kernel can reach")
        });
    }
    if !job.hold.as_ref().is_some_and(|hold| hold.extend(&allocation, start..end)) {
        return;
    }
    let buffer = Buffer {
        arg: job.next_spare_arg(),
        offset: start - allocation.base,
        address: Some(start),
        bytes: end - start,
        ..known
    };
    job.targets.push(Target { block, is_within_reach, ..Target::new(start, buffer, allocation) });
}

/// The words in these targets that are addresses in live allocations, as they are at this point of the stream.
fn stored_words(job: &Job, targets: &[Target]) -> Vec<u64> {
    let may_hold_pointers = |target: &&Target| {
        let is_integral = target.buffer.element.is_none_or(|element| !element.number.is_float());
        is_integral && !target.is_open_ended && target.address.is_multiple_of(8) && target.buffer.bytes >= 8
    };
    let read = |target: &Target| {
        let length = target.buffer.bytes.min(SEARCHED_BYTES);
        let piece = Arc::new(Piece::take(length as usize).ok()?);
        let mut source = InStream { address: target.address, stream: &job.stream };
        // SAFETY: the piece has that length, and the job below keeps it until the fence has spoken.
        let fence = unsafe { source.copy(0, length, piece.address()) }.ok()?;
        let kept = piece.clone();
        worker::after(job.stream.lane(), Some(fence), move |_| drop(kept));
        Some(piece)
    };
    let pieces: Vec<_> = targets.iter().filter(may_hold_pointers).filter_map(read).collect();
    if pieces.is_empty() {
        return Vec::new();
    }
    if !Marker::record(&job.stream).is_ok_and(|marker| marker.wait_briefly()) {
        let loss = "so a capture lacks any memory that its buffers point to; --sync avoids that";
        gaps::report(&[Concern::Replay], "capture again with --sync", || {
            format!("{} was busy for long, {loss}", job.stream.name)
        });
        return Vec::new();
    }
    // SAFETY: the stream has passed the copies.
    let words =
        pieces.iter().flat_map(|piece| unsafe { piece.bytes() }.as_chunks().0).map(|word| u64::from_ne_bytes(*word));
    let mut addresses: Vec<_> = words.filter(|&word| word >= 1 << 16 && allocations::at(word).is_some()).collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}
