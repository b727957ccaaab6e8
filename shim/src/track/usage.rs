//! How much device memory the program holds, and who holds it.

use super::names;
use crate::record::journal;
use crate::system::{Lock, PerProcess, now_ns};
use gputap_format::journal::{Name, Note};
use gputap_format::text::{counted, size};
use std::collections::HashMap;

#[derive(Default)]
struct Usage {
    holders: HashMap<Name, u64>,
    /// The holder that each sub-buffer or image keeps alive, and for such a holder how many do besides itself.
    parts: HashMap<Name, Name>,
    shares: HashMap<Name, u32>,
    live: u64,
    peak: u64,
}

static USAGE: PerProcess<Lock<Usage>> = PerProcess::new();

pub fn allocated(name: Name, bytes: u64) {
    let mut usage = USAGE.lock();
    usage.holders.insert(name, bytes);
    usage.live += bytes;
    usage.peak = usage.peak.max(usage.live);
    usage.note();
}

/// The bytes of `owner` last until `part` is freed too.
pub fn share(owner: Name, part: Name) {
    let mut usage = USAGE.lock();
    usage.parts.insert(part, owner);
    *usage.shares.entry(owner).or_default() += 1;
}

pub fn freed(name: Name) {
    let mut usage = USAGE.lock();
    let name = usage.parts.remove(&name).unwrap_or(name);
    if let Some(shares) = usage.shares.remove(&name) {
        usage.shares.extend((shares > 1).then(|| (name, shares - 1)));
    } else if let Some(bytes) = usage.holders.remove(&name) {
        usage.live -= bytes;
        usage.note();
    }
}

pub fn of(name: Name) -> Option<u64> {
    USAGE.lock().holders.get(&name).copied()
}

impl Usage {
    fn note(&self) {
        journal::note(Note::Memory { time_ns: now_ns(), live: self.live, peak: self.peak });
    }
}

/// The reason for an out-of-memory error: what is live, and the largest holders.
pub fn summary() -> String {
    let usage = USAGE.lock();
    let mut holders: Vec<_> = usage.holders.iter().collect();
    holders.sort_by_key(|&(name, bytes)| (std::cmp::Reverse(bytes), name));
    let largest: Vec<_> =
        holders.iter().take(5).map(|&(&name, &bytes)| format!("{} ({})", names::labelled(name), size(bytes))).collect();
    let total = format!("this process holds {} in {}", size(usage.live), counted(holders.len() as u64, "allocation"));
    if largest.is_empty() { total } else { format!("{total}; the largest: {}", largest.join(", ")) }
}
