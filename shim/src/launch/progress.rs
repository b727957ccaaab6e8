//! The launches that no wait has yet shown to be finished, as the front ends and messages need them.

use super::kernels;
use crate::labels::Position;
use crate::track::ledger;
use gputap_format::index::Kernel;
use gputap_format::journal::{Launched, Name};
use gputap_format::text::counted;
use gputap_ledger::Command;
use std::ops::RangeInclusive;

/// How many open launches a message lists.
const LISTED: usize = 20;

/// The number of the queue's latest open launch. Take it before a wait: other threads may launch more meanwhile.
pub fn latest(queue: Name) -> Option<u64> {
    ledger::read().open.on(queue).next_back().map(|open| open.launch.number)
}

/// [`latest`] of every queue that has open launches.
pub fn all_latest() -> Vec<(Name, u64)> {
    let open = &ledger::read().open;
    open.queues().filter_map(|queue| Some((queue, open.on(queue).next_back()?.launch.number))).collect()
}

/// A wait has shown these launches of a queue to be done.
pub fn finished(queue: Name, launches: RangeInclusive<u64>) {
    ledger::enter(Command::Wait { queue, launches }, &[]);
}

/// The lowest number that an open launch of the queue may have.
pub fn earliest(queue: Name) -> Option<u64> {
    let open = &ledger::read().open;
    open.on(queue).next().map(|first| if open.forgotten(queue) > 0 { 0 } else { first.launch.number })
}

/// A launch that was running, or may have been, when a fault ended its context.
#[derive(Clone)]
pub struct Suspect {
    pub number: u64,
    pub kernel: &'static Kernel,
    pub position: Position,
    pub queue: Name,
    /// Its sizes and arguments, and what is odd about them.
    pub facts: Vec<String>,
}

impl Suspect {
    pub fn title(&self) -> String {
        self.position.title(self.number, self.kernel)
    }
}

/// The reasons for a late fault, where the queues' progress has left these. They were `doing` the same: `running`.
pub fn blame(suspects: &[Suspect], doing: &str) -> Vec<String> {
    /// The arguments of more would hide the list.
    const MOST_DESCRIBED: usize = 4;
    let line = |suspect: &Suspect| {
        let source = suspect.position.place.and_then(|entered| entered.place.source.as_ref());
        format!(
            "{} on {}{}",
            suspect.title(),
            suspect.queue,
            source.map(|line| format!(", at {line}")).unwrap_or_default()
        )
    };
    if let [only] = suspects {
        return [vec![format!("the only launch that was {doing}: {}", line(only))], only.facts.clone()].concat();
    }
    let cut = if suspects.len() > LISTED { format!(", of which the first {LISTED}") } else { String::new() };
    let mut lines = vec![format!("{} may have been {doing}{cut}:", counted(suspects.len() as u64, "launch"))];
    for suspect in suspects.iter().take(LISTED) {
        lines.push(format!("  {}", line(suspect)));
        lines.extend(
            suspect.facts.iter().filter(|_| suspects.len() <= MOST_DESCRIBED).map(|fact| format!("    {fact}")),
        );
    }
    lines.extend(advice());
    lines
}

fn advice() -> Option<String> {
    (!crate::session::settings().sync).then(|| "to name the one kernel, run again with --sync (GPUTAP_SYNC=1)".into())
}

/// The reasons for a late fault: the open launches on these queues. Empty if there are none.
pub fn suspects(queues: &[Name]) -> Vec<String> {
    let ledger = ledger::read();
    let mut launches: Vec<_> = queues.iter().flat_map(|&queue| ledger.open.on(queue)).map(|open| open.launch).collect();
    let total = launches.len() as u64 + queues.iter().map(|&queue| ledger.open.forgotten(queue)).sum::<u64>();
    drop(ledger);
    if total == 0 {
        return Vec::new();
    }
    launches.sort_by_key(|launch| launch.number);
    let shown = &launches[launches.len().saturating_sub(LISTED)..];
    let cut = if total > shown.len() as u64 { format!(", of which the last {}", shown.len()) } else { String::new() };
    let mut lines = vec![format!("{} since the last good wait{cut}:", counted(total, "launch"))];
    for Launched { number, kernel, queue, .. } in shown {
        let name = kernels::by_id(*kernel).map_or("", |kernel| &kernel.name);
        lines.push(format!("  launch {number}: {name} on {queue}"));
    }
    lines.extend(advice().filter(|_| total > 1));
    lines
}
