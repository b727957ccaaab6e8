//! What is odd about the record of a job, though no fault of the program's.

use super::job::{Communicator, Job};
use super::words::Names;
use crate::timing::duration_text;

/// Clocks that agree this well mislead nobody.
const CLOCK_TOLERANCE_NS: i128 = 2_000_000_000;

impl Job {
    pub fn remarks(&self, is_partial: bool) -> Vec<String> {
        let mut largest_first: Vec<_> = self.communicators.iter().filter(|it| !it.1.is_confused).collect();
        largest_first.sort_by_key(|it| std::cmp::Reverse(it.1.size));
        // A journal at its limit forgets communicators that are long gone.
        let is_whole = !is_partial && !self.parties.iter().any(|party| party.has_wrapped);
        let missing = largest_first.iter().filter(|_| is_whole).find_map(|it| self.missing_ranks(*it.0, it.1));
        missing.into_iter().chain(largest_first.iter().find_map(|it| self.unequal_clocks(it.1))).collect()
    }

    /// Once one rank has left the set-up, all have been in it.
    fn missing_ranks(&self, identity: u64, communicator: &Communicator) -> Option<String> {
        let members = &communicator.members;
        members.values().find(|member| member.0.ready_ns.is_some())?;
        let missing = Vec::from_iter((0..communicator.size).filter(|rank| !members.contains_key(rank)));
        missing.first()?;
        let names = Names::new(self, communicator);
        let (ranks, title) = (names.missing_text(&missing), names.title(identity));
        Some(format!("the run has no record of {ranks} in {title}: a folder is missing, or it ran without gputap"))
    }

    /// No rank can have left the set-up before another has begun it.
    fn unequal_clocks(&self, communicator: &Communicator) -> Option<String> {
        let members = || communicator.members.values().map(|(member, party)| (member, &self.parties[*party]));
        let (begun, late) =
            members().map(|(it, party)| (party.unix_shift_ns + i128::from(it.begun_ns), &party.host)).max()?;
        let ends =
            members().filter_map(|(it, party)| Some((party.unix_shift_ns + i128::from(it.ready_ns?), &party.host)));
        let (ready, early) = ends.min().filter(|&(ready, host)| begun - ready > CLOCK_TOLERANCE_NS && host != late)?;
        let lead = duration_text((begun - ready) as f64);
        Some(format!("the clock of {late} is at least {lead} ahead of that of {early}; no finding rests on them"))
    }
}
