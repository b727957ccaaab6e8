//! Under `--values`, new memory that a kernel fills only in part differs by what it held. A dump shows which elements
//! differ, but figures do not. So such a difference, and what is made of it, proves nothing.

use super::CodeComparison;
use super::buffers::Verdict;
use super::operands::{Address, Couple, Match};
use crate::analysis::Reason;
use crate::analysis::history::{Prior, Role};
use gputap_format::index::Api;
use gputap_format::settings::Check;
use std::collections::HashSet;

#[derive(Default)]
pub struct Unwritten {
    /// Where A keeps such buffers.
    doubtful: HashSet<Address>,
}

impl Unwritten {
    /// Takes back the verdicts on such buffers, in a launch that was otherwise given the same on both sides.
    pub fn excuse(&mut self, couple: &Couple, matches: &mut [Match]) {
        // Once it is equal, nothing is left of what it held when it was new.
        if !self.doubtful.is_empty() {
            for found in matches.iter().filter(|found| matches!(found.verdict, Verdict::Equal(_))) {
                self.doubtful.remove(&found.address());
            }
        }
        let is_doubtful = |found: &Match| !self.doubtful.is_empty() && self.doubtful.contains(&found.address());
        let has_doubt = matches.iter().any(|found| found.differs() && is_doubtful(found));
        if !has_doubt && !matches.iter().any(|found| may_be_new(couple, found)) {
            return;
        }
        let is_given_alike = matches.iter().all(|found| !found.differs() || is_doubtful(found) || is_new(found))
            && couple.is_launched_alike()
            && CodeComparison::of(couple.comparer.sides, couple.steps.map(|step| &step.launch.info)).changes.is_empty();
        for found in matches.iter_mut().filter(|found| found.differs()) {
            let is_excused = match found.role() {
                Role::Read => self.doubtful.contains(&found.address()),
                _ => is_given_alike && (has_doubt || may_be_new(couple, found)),
            };
            if is_excused {
                self.doubtful.insert(found.address());
                found.distance = None;
                found.verdict = Verdict::NotCompared(Reason::gap(
                    "new memory that its launch may have written only in part, or made of such memory",
                    "record both runs with --check uninit, which fills new memory, or with --dump '*' --dump-when both",
                ));
            } else {
                self.doubtful.remove(&found.address());
            }
        }
    }
}

fn is_new(found: &Match) -> bool {
    found.uses.iter().all(|used| matches!(used.prior, Prior::Fresh))
}

/// Libraries round up both their buffers and their grids. Only one thread for each element speaks for a whole write.
fn may_be_new(couple: &Couple, found: &Match) -> bool {
    let (launch, buffer) = (&couple.steps[0].launch.info, found.buffers[0]);
    let per_block = if launch.api == Api::Cuda { &launch.local[..] } else { &[] };
    let threads = || launch.global.iter().chain(per_block).fold(1u64, |all, size| all.saturating_mul(*size));
    matches!(found.verdict, Verdict::Differs(None))
        && is_new(found)
        && found.buffers.iter().all(|buffer| buffer.figures.is_some() && buffer.layout.is_none())
        && buffer.element.is_some_and(|element| threads() != buffer.bytes / element.size() as u64)
        && !couple.sides.iter().any(|side| side.recording.settings.checks(Check::Uninit))
}
