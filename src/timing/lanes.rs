//! Spreads a queue's work over lanes, since a track can only show spans that do not overlap.

use gputap_format::journal::Name;
use std::collections::HashMap;

/// Past this, work overlaps in the lane that is free soonest.
const MOST_LANES: usize = 64;

/// When each lane of each queue is free again.
#[derive(Default)]
pub struct Lanes(HashMap<Name, Vec<u64>>);

impl Lanes {
    /// The lane, from 0.
    pub fn place(&mut self, queue: Name, start_ns: u64, duration_ns: u64) -> usize {
        let ends = self.0.entry(queue).or_default();
        let lane = ends.iter().position(|&end| end <= start_ns).unwrap_or_else(|| {
            if ends.len() < MOST_LANES {
                ends.push(0);
            }
            (0..ends.len()).rev().min_by_key(|&lane| ends[lane]).unwrap_or(0)
        });
        ends[lane] = start_ns.saturating_add(duration_ns);
        lane
    }
}
