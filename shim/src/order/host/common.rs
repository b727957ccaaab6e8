//! What the three kinds of the host's memory share.

use crate::order::engine;
use gputap_format::index::Finding;
use gputap_ledger::order::{Point, Relation};
use std::ops::Range;

/// Findings with their keys.
pub type Found = Vec<(String, Finding)>;

/// How a command stands to what the host does next.
pub fn relation(point: &Point) -> Relation {
    engine::lock().clocks.to_host(point)
}

pub fn meet(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}
