//! The host memory that queued commands may write. An upload from there that does not block may take other bytes than
//! those that are there at its call.
//!
//! Nothing is ever struck off: that would take knowing which waits cover which commands.

use super::uploads;
use crate::system::{Lock, PerProcess};
use std::ops::Range;

pub const REASON: &str =
    "it did not block, and queued work may still have changed the host's bytes; --transfers takes it";
/// More are joined into one.
const MOST_RANGES: usize = 256;

static RANGES: PerProcess<Lock<Vec<Range<u64>>>> = PerProcess::new();

pub fn add(address: u64, bytes: u64) {
    if !uploads::is_on() {
        return;
    }
    let (mut ranges, mut added) = (RANGES.lock(), address..address.saturating_add(bytes));
    let is_full = ranges.len() >= MOST_RANGES;
    ranges.retain(|range| {
        let joins = is_full || (range.start <= added.end && added.start <= range.end);
        if joins {
            added = added.start.min(range.start)..added.end.max(range.end);
        }
        !joins
    });
    ranges.push(added);
}

pub fn touches(address: u64, bytes: u64) -> bool {
    RANGES.lock().iter().any(|range| range.start < address.saturating_add(bytes) && address < range.end)
}
