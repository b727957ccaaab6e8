//! Decides what is wrong with a lane, if the record proves that anything is.

use super::job::{Communicator, Example, Job, Lane, Party, Side, essence};
use gputap_format::journal::collective::Member;

/// A pulse comes each second, and ranks leave a set-up at slightly different moments.
const SLACK_NS: u64 = 3_000_000_000;
/// Two clocks run at rates that differ by less than one part in this many.
const DRIFT: u64 = 2000;

pub(super) struct Trouble<'a> {
    pub identity: u64,
    pub communicator: &'a Communicator,
    pub lane: &'a Lane,
    pub pair: Option<(u32, u32)>,
    pub number: u64,
    pub what: What<'a>,
}

pub(super) enum What<'a> {
    /// Each version of the call, with its ranks. The commonest comes first.
    Disagreement(Vec<(&'a Example, Vec<u32>)>),
    Hang(Hang<'a>),
}

#[derive(Default)]
pub(super) struct Hang<'a> {
    /// The ranks that wait. If none was seen to, those that have made the call.
    pub sides: Vec<&'a Side>,
    pub are_waiting: bool,
    pub culprits: Vec<Culprit>,
    /// The ranks of which the run has no record.
    pub missing: Vec<u32>,
}

pub(super) struct Culprit {
    pub rank: u32,
    pub has_called: bool,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Unknown,
    Died,
    Exited,
    Destroyed,
    Aborted,
}

impl Job {
    pub(super) fn troubles(&self) -> Vec<Trouble<'_>> {
        let mut all = Vec::new();
        for (&identity, communicator) in self.communicators.iter().filter(|it| !it.1.is_confused) {
            for (&pair, lane) in &communicator.lanes {
                let case = Case { job: self, communicator, lane, pair };
                let found = case.disagreement().or_else(|| case.stall()).or_else(|| case.desertion());
                all.extend(found.map(|(number, what)| Trouble { identity, communicator, lane, pair, number, what }));
            }
        }
        all
    }
}

/// Whether its first unfinished call is known to be stuck.
pub(super) fn is_stuck(side: &Side, member: &Member) -> bool {
    side.state.open.is_some() && (side.state.is_stalled || member.has_lost_peer)
}

struct Case<'a> {
    job: &'a Job,
    communicator: &'a Communicator,
    lane: &'a Lane,
    pair: Option<(u32, u32)>,
}

impl<'a> Case<'a> {
    fn member(&self, rank: u32) -> Option<(&'a Member, &'a Party)> {
        self.communicator.members.get(&rank).map(|(member, party)| (member, &self.job.parties[*party]))
    }

    /// The ranks that have a part in it.
    fn ranks(&self) -> Vec<u32> {
        self.pair.map_or_else(|| (0..self.communicator.size).collect(), |(from, to)| vec![from, to])
    }

    fn disagreement(&self) -> Option<(u64, What<'a>)> {
        let dissents = self.lane.sides.iter().filter_map(|side| Some(side.dissent?.0));
        let number = dissents.filter(|number| !self.lane.refused.contains(number)).min()?;
        let mut versions: Vec<(&Example, Vec<u32>)> = Vec::new();
        for side in self.lane.sides.iter().filter(|side| side.recorded.contains(number)) {
            let own = side.dissent.filter(|dissent| dissent.0 == number).map(|dissent| dissent.1);
            let example = &self.job.examples[own.or(self.lane.example(number))?];
            match versions.iter_mut().find(|version| essence(version.0.shape) == essence(example.shape)) {
                Some(version) => version.1.push(side.rank),
                None => versions.push((example, vec![side.rank])),
            }
        }
        versions.sort_by_key(|version| std::cmp::Reverse(version.1.len()));
        (versions.len() > 1).then_some((number, What::Disagreement(versions)))
    }

    /// The earliest call in which ranks are stuck while another has not made it, or has gone.
    fn stall(&self) -> Option<(u64, What<'a>)> {
        let is_stuck = |side: &&Side| self.member(side.rank).is_some_and(|(member, _)| is_stuck(side, member));
        let mut stuck: Vec<_> = self.lane.sides.iter().filter(is_stuck).collect();
        stuck.sort_by_key(|side| side.state.open);
        stuck.chunk_by(|a, b| a.state.open == b.state.open).find_map(|sides| {
            let (number, mut hang) = (sides[0].state.open?, Hang { are_waiting: true, ..Hang::default() });
            let longest_life_ns = sides.iter().filter_map(|side| self.least_life_ns(side.rank)).max().unwrap_or(0);
            for rank in self.ranks() {
                let Some((member, party)) = self.member(rank) else {
                    hang.missing.push(rank);
                    continue;
                };
                let (side, fate) = (self.lane.side(rank), self.fate(member, party, longest_life_ns));
                let has_called = side.map_or(0, |side| side.called) >= number;
                let is_waiting = sides.binary_search_by_key(&rank, |side| side.rank).is_ok();
                if !has_called && self.is_comparable(rank, sides[0], number)
                    || has_called && fate == Fate::Died && !side.is_some_and(|side| has_finished(side, number))
                {
                    hang.culprits.push(Culprit { rank, has_called, fate });
                } else if is_waiting {
                    hang.sides.extend(side);
                }
            }
            let is_explained = !hang.culprits.is_empty() || !hang.missing.is_empty();
            (is_explained && !hang.sides.is_empty()).then_some((number, What::Hang(hang)))
        })
    }

    /// A rank has left for good without a call that others have made. That needs no time to prove.
    fn desertion(&self) -> Option<(u64, What<'a>)> {
        let called = |rank| self.lane.side(rank).map_or(0, |side| side.called);
        let gone = |rank: u32| {
            let (member, party) = self.member(rank)?;
            let fate =
                Some(self.fate(member, party, 0)).filter(|fate| [Fate::Exited, Fate::Destroyed].contains(fate))?;
            Some(Culprit { rank, has_called: false, fate })
        };
        let mut culprits: Vec<_> = self.ranks().into_iter().filter_map(gone).collect();
        let number = culprits.iter().map(|culprit| called(culprit.rank)).min()?.checked_add(1)?;
        let sides: Vec<_> = self.lane.sides.iter().filter(|side| side.called >= number).collect();
        let first = *sides.first().filter(|_| !self.lane.refused.contains(&number))?;
        culprits.retain(|culprit| called(culprit.rank) < number && self.is_comparable(culprit.rank, first, number));
        (!culprits.is_empty()).then_some((number, What::Hang(Hang { sides, culprits, ..Hang::default() })))
    }

    /// False where `rank` may have put the other's call into a graph.
    fn is_comparable(&self, rank: u32, other: &Side, number: u64) -> bool {
        let example = other.open.filter(|_| other.state.open == Some(number)).or(self.lane.example(number));
        let captured = example.map_or(0, |example| self.job.examples[example].captured);
        self.lane.side(rank).is_none_or(|side| side.captured <= captured)
    }

    /// For how long it has surely lived since the moment at which all ranks were in the set-up.
    fn least_life_ns(&self, rank: u32) -> Option<u64> {
        let (member, party) = self.member(rank)?;
        party.last_ns.checked_sub(member.ready_ns?)
    }

    fn fate(&self, member: &Member, party: &Party, others_life_ns: u64) -> Fate {
        let slack_ns = SLACK_NS + others_life_ns / DRIFT + self.job.reading_since.elapsed().as_nanos() as u64;
        let is_outlived = party.last_ns.saturating_sub(member.begun_ns).saturating_add(slack_ns) < others_life_ns;
        let mut others = self.communicator.members.values().filter(|other| other.0.seat != member.seat);
        let mut is_missed_by_all = || {
            let is_complete = self.communicator.members.len() == member.size as usize;
            is_complete && !member.has_lost_peer && others.all(|other| other.0.has_lost_peer)
        };
        match () {
            () if party.has_exited => Fate::Exited,
            () if member.is_destroyed => Fate::Destroyed,
            () if member.is_aborted => Fate::Aborted,
            () if is_outlived || is_missed_by_all() => Fate::Died,
            () => Fate::Unknown,
        }
    }
}

fn has_finished(side: &Side, number: u64) -> bool {
    side.state.open.map_or(side.state.called >= number && side.state.time_ns > 0, |open| open > number)
}
