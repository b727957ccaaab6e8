//! A running job moves on while its ranks are read. One that was read early may have made a call since, in which one that
//! was read late now waits.

use super::heard::Heard;
use super::job::Job;
use super::judge::{Trouble, What};
use crate::run::{Item, Run};
use gputap_format::journal::Note;
use gputap_format::journal::collective::Lane;
use std::collections::{BTreeMap, HashMap};

impl Job {
    /// Reads a rank again for each hang that it is said not to have reached.
    pub(super) fn drop_outdated(&self, run: &Run, troubles: &mut Vec<Trouble>) {
        let mut reread = HashMap::new();
        troubles.retain(|trouble| {
            let What::Hang(hang) = &trouble.what else { return true };
            let Some(absent) = hang.culprits.iter().find(|culprit| !culprit.has_called) else { return true };
            let (member, party) = trouble.communicator.members[&absent.rank];
            let calls = reread.entry(party).or_insert_with(|| latest_calls(run, self.parties[party].process));
            calls.get(&Lane { seat: member.seat, pair: trouble.pair }).is_none_or(|&called| called < trouble.number)
        });
    }
}

fn latest_calls(run: &Run, number: u32) -> BTreeMap<Lane, u64> {
    let (mut heard, process) = (Heard::default(), run.processes.iter().find(|process| process.number == number));
    for item in process.and_then(|process| process.journal().ok()).into_iter().flatten() {
        if let Item::Note { note: Note::Collective(record), .. } = item {
            heard.see(&record);
        }
    }
    let mut latest = BTreeMap::new();
    for (key, lane) in heard.lanes {
        let numbers = lane.calls.iter().map(|call| call.number).chain(lane.state.map(|state| state.called));
        latest.insert(key, numbers.max().unwrap_or(0));
    }
    latest
}
