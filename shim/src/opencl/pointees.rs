//! Finds the addresses of unified shared memory that the host stores in other memory.

use super::copies::verb;
use super::memory::{Memory, Region};
use crate::call::Call;
use crate::system::peek_bytes;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many a launch follows. Searches go on until they have more, which tells that there are too many.
pub const MOST: usize = 256;
const PIECE: u64 = 64 << 10;

/// All allocations so far lie between these, so most numbers need no look-up.
static LOWEST: AtomicU64 = AtomicU64::new(u64::MAX);
static HIGHEST: AtomicU64 = AtomicU64::new(0);

pub fn note_allocation(addresses: Range<u64>) {
    LOWEST.fetch_min(addresses.start, Relaxed);
    HIGHEST.fetch_max(addresses.end, Relaxed);
}

/// The allocations that the words in this part of the host's memory point into, in order, each once.
pub fn in_host_memory(address: u64, bytes: u64) -> Vec<Arc<Memory>> {
    let (possible, mut found) = (LOWEST.load(Relaxed)..HIGHEST.load(Relaxed), Vec::new());
    if possible.is_empty() {
        return found;
    }
    let (mut seen, mut room) = (HashSet::new(), vec![0; bytes.min(PIECE) as usize]);
    for start in (0..bytes).step_by(PIECE as usize) {
        let piece = &mut room[..(bytes - start).min(PIECE) as usize];
        if found.len() > MOST || !peek_bytes(address.saturating_add(start), piece) {
            break;
        }
        let words = piece.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        for Region { memory, .. } in words.filter(|word| possible.contains(word)).filter_map(Region::at) {
            if memory.usm().is_some() && seen.insert(memory.name) {
                found.push(memory);
            }
        }
    }
    found
}

/// Those that uploads, copies and fills have put into this memory, and that are still live.
pub fn stored_in(memory: &Memory) -> Vec<Arc<Memory>> {
    let stored = memory.contents.pointees.lock().clone();
    let live = |(address, name)| Some(Region::at(address)?.memory).filter(|memory| memory.name == name);
    stored.into_iter().filter_map(live).collect()
}

/// For an accepted command that writes `to`.
pub fn follow(call: &Call, to: &Region) {
    if HIGHEST.load(Relaxed) == 0 {
        return;
    }
    // Only words that are aligned at their destination can be pointers.
    let lead = to.range().start.wrapping_neg() % 8;
    let uploaded = |source: u64| in_host_memory(source.saturating_add(lead), to.bytes.saturating_sub(lead));
    let found = match verb(call) {
        "WriteBuffer" => uploaded(call.arg("ptr")),
        "CopyBuffer" => Memory::live(call.arg("src_buffer")).map(|from| stored_in(&from)).unwrap_or_default(),
        "SVMMemcpy" => match Region::at(call.arg("src_ptr")) {
            Some(from) if !from.memory.is_host_usm() => held_by(&from.memory),
            _ => uploaded(call.arg("src_ptr")),
        },
        "FillBuffer" | "SVMMemFill" => {
            in_host_memory(call.named("pattern").unwrap_or(0), call.named("pattern_size").unwrap_or(0))
        }
        _ => return,
    };
    store(to, &found);
}

/// Also what the host has written there with no call, if it can and the memory is small enough to read at each launch.
pub fn held_by(memory: &Memory) -> Vec<Arc<Memory>> {
    const LARGEST_READ: u64 = 4 << 20;
    let mut found = stored_in(memory);
    if memory.is_hosts_too() && memory.size <= LARGEST_READ {
        found.extend(in_host_memory(memory.handle, memory.size));
    }
    found
}

/// `to` now holds pointers to these.
pub fn store(to: &Region, found: &[Arc<Memory>]) {
    let is_whole = to.memory.parent.is_none() && to.bytes >= to.memory.size;
    let older = if is_whole { Vec::new() } else { stored_in(&to.memory) };
    let mut seen = HashSet::new();
    let all = older.iter().chain(found).filter(|memory| seen.insert(memory.name)).take(MOST + 1);
    *to.memory.contents.pointees.lock() = all.map(|memory| (memory.handle, memory.name)).collect();
}
