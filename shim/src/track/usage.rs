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

pub fn freed(name: Name) {
    let mut usage = USAGE.lock();
    if let Some(bytes) = usage.holders.remove(&name) {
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
