//! In runs with different batch sizes, a sum over the batch has to differ. So has all that is made of such sums alone.

use super::buffers::{Extent, Verdict};
use super::operands::{Address, Match, is_output};
use crate::analysis::Reason;
use std::collections::HashSet;

const OF_WHOLE_BATCH: &str = "sums over rows that only one run has, and what is made of them";

#[derive(Default)]
pub struct Rows {
    /// How many buffers were compared on the rows that both have.
    pub cropped: u64,
    /// Whether one of them was a result. An input of another size alone may be a longer filter, and no batch.
    has_batch: bool,
    /// Where A keeps such sums.
    sums: HashSet<Address>,
}

impl Rows {
    /// Takes back the verdicts on such sums.
    pub fn excuse(&mut self, matches: &mut [Match]) {
        let cropped = matches.iter().filter(|found| found.extent == Extent::SharedRows).count() as u64;
        self.cropped += cropped;
        self.has_batch |= matches.iter().any(|found| found.extent == Extent::SharedRows && is_output(found.uses[0]));
        if !self.has_batch {
            return;
        }
        let is_fresh = |found: &Match| found.buffers[0].role == gputap_format::index::Role::Written;
        let has_sums = matches.iter().any(|found| !is_fresh(found) && self.sums.contains(&found.address()));
        for found in matches {
            let is_suspect =
                if is_output(found.uses[0]) { cropped > 0 || has_sums } else { self.sums.contains(&found.address()) };
            if is_suspect && found.extent == Extent::Whole && found.differs() {
                (found.verdict, found.distance) = (Verdict::NotCompared(Reason::stated(OF_WHOLE_BATCH)), None);
                self.sums.insert(found.address());
            } else {
                self.sums.remove(&found.address());
            }
        }
    }
}
