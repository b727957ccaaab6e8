//! Judges pairs of commands that nothing orders, once it is known whether either writes.

use super::habits::{self, Writes};
use super::party::{Operand, Tag};
use super::race::{Conflict, Race};
use super::undecided;
use crate::guard::guarded;
use crate::system::{Lock, PerProcess};
use gputap_format::status::Counter;
use gputap_ledger::order::{Deed, Overlap, Relation, Rival};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

const MOST_WAITING: usize = 1024;
/// So few bytes may be a flag, through which a kernel or a copy signals to another or to the host.
pub const LARGEST_FLAG: u64 = 256;

pub struct Pair {
    earlier: Rival<Tag>,
    later: Tag,
    conflict: Conflict,
}

#[derive(Default)]
struct Pairs {
    /// Those for which the driver or a look has yet to answer.
    waiting: Vec<Pair>,
    decided: VecDeque<(Pair, Verdict)>,
    /// One thread reports them all, so that a finding names the first pair of its site.
    has_reporter: bool,
}

static PAIRS: PerProcess<Lock<Pairs>> = PerProcess::new();

enum Verdict {
    Harmless,
    Undecided,
    Race { writes: [Writes; 2], doubt: Option<&'static str> },
}

impl Pair {
    /// `None`, and counted, if no look could make a finding of it.
    pub fn new(earlier: Rival<Tag>, later: &Tag, conflict: Conflict) -> Option<Self> {
        let (one, other) = (&earlier.tag, later);
        // A change that a look finds may be the other's.
        for (looked_at, rival) in [(one, other), (other, one)] {
            let is_disturbed = match rival.operand().deed {
                Deed::Reads => false,
                Deed::MayWrite => earlier.overlap == Overlap::Unknown || looked_at.operand().may_be_skipped,
                Deed::Writes => true,
            };
            looked_at.evidence().is_spoiled.fetch_or(is_disturbed && conflict == Conflict::Unordered, Relaxed);
        }
        let operator_calls = [one, other].map(|tag| tag.party.caller.operator_call);
        let is_one_operator = operator_calls[0].is_some() && operator_calls[0] == operator_calls[1];
        if earlier.relation != Relation::Unordered
            || earlier.overlap == Overlap::Unknown
            || is_one_operator
            || may_cooperate(one, other)
        {
            undecided::add(1);
            return None;
        }
        [one, other].into_iter().for_each(habits::suspect);
        one.party.is_awaited.store(true, SeqCst);
        // With the fence in `Entered::accepted`: either that sees the mark, or our verdict sees its outcome.
        std::sync::atomic::fence(SeqCst);
        Some(Self { earlier, later: later.clone(), conflict })
    }

    fn report(self, verdict: Verdict) {
        let Self { earlier: Rival { tag, bytes, .. }, later, conflict } = self;
        match verdict {
            Verdict::Harmless => {}
            Verdict::Undecided => undecided::add(1),
            Verdict::Race { writes, doubt } => Race { tags: [&tag, &later], writes, bytes, conflict, doubt }.report(),
        }
    }

    /// `None` while an answer is missing.
    fn verdict(&self) -> Option<Verdict> {
        let (one, other) = (&self.earlier.tag, &self.later);
        if !one.party.outcome.get()?.0 || !other.party.outcome.get()?.0 {
            return Some(Verdict::Harmless);
        }
        let writes = [habits::writes(one)?, habits::writes(other)?];
        let both_write = writes.iter().all(|&writes| writes >= Writes::Sometimes);
        let may_be_atomic = |tag: &Tag| tag.operand().deed == Deed::MayWrite && tag.party.caller.may_signal.is_none();
        let is_shared_sum = both_write && may_be_atomic(one) && one.parameter_key() == other.parameter_key();
        let is_followed = |tag: &Tag, writes| {
            !tag.operand().may_be_skipped || (writes == Writes::Seen && !tag.evidence().is_spoiled.load(Relaxed))
        };
        let doubt = match (if writes[0] > writes[1] { writes[0] } else { writes[1] }, self.earlier.overlap) {
            (Writes::No, _) => return Some(Verdict::Harmless),
            (Writes::Unknown, _) => return Some(Verdict::Undecided),
            _ if !is_followed(one, writes[0]) || !is_followed(other, writes[1]) => return Some(Verdict::Undecided),
            (_, Overlap::Likely) if both_write => return Some(Verdict::Undecided),
            (_, Overlap::Likely) => Some("the launches have equal sizes, but each may take only a part of the memory"),
            (Writes::Sometimes, _) => Some("the kernel has not changed that argument in every launch"),
            _ => is_shared_sum.then_some("it is no race if the kernel changes the memory with atomics alone"),
        };
        Some(Verdict::Race { writes, doubt })
    }
}

/// Whether two kernels may update this memory with atomics, or signal to each other through another.
fn may_cooperate(one: &Tag, other: &Tag) -> bool {
    let start = |operand: &Operand| (operand.memory, operand.bytes.start);
    let is_shared = |it: &&Operand| other.party.operands.iter().any(|theirs| start(theirs) == start(it));
    let mut shared = one.party.operands.iter().filter(is_shared).filter(|it| start(it) != start(one.operand()));
    let is_mutual = [one, other].iter().all(|tag| tag.operand().deed == Deed::MayWrite);
    match [one, other].map(|tag| (tag.party.caller.kernel.is_some(), tag.party.caller.may_signal)) {
        [(true, Some(true)), (true, Some(true))] => is_mutual || shared.next().is_some(),
        // Where the code is not known, a few bytes that both have may be a flag.
        [(true, None | Some(true)), (true, None | Some(true))] => {
            shared.any(|it| it.block.is_none() && it.bytes.end - it.bytes.start <= LARGEST_FLAG)
        }
        _ => false,
    }
}

/// Judges these, and those that have waited, as far as the answers are there.
pub fn judge(new: Vec<Pair>) {
    let mut pairs = PAIRS.lock();
    let room = MOST_WAITING.saturating_sub(pairs.waiting.len() + pairs.decided.len());
    let left_out = new.len().saturating_sub(room);
    for pair in std::mem::take(&mut pairs.waiting).into_iter().chain(new.into_iter().take(room)) {
        match pair.verdict() {
            Some(verdict) => pairs.decided.push_back((pair, verdict)),
            None => pairs.waiting.push(pair),
        }
    }
    let is_reporter = !pairs.decided.is_empty() && !std::mem::replace(&mut pairs.has_reporter, true);
    undecided::note_open(Counter::OpenPairs, pairs.waiting.len());
    drop(pairs);
    undecided::add(left_out as u64);
    while let Some((pair, verdict)) = is_reporter.then(next_decided).flatten() {
        guarded(|| pair.report(verdict));
    }
}

fn next_decided() -> Option<(Pair, Verdict)> {
    let mut pairs = PAIRS.lock();
    pairs.has_reporter = !pairs.decided.is_empty();
    pairs.decided.pop_front()
}

pub fn abandon() {
    let count = std::mem::take(&mut PAIRS.lock().waiting).len();
    undecided::add(count as u64);
}
