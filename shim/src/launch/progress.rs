//! Which launches no wait has yet shown to be finished. They are the suspects for a late fault or a hang.

use crate::record::journal;
use crate::system::{Lock, PerProcess};
use gputap_format::index::Kernel;
use gputap_format::journal::{Name, Note};
use gputap_format::text::counted;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

/// How many open launches of a queue are remembered by name, and how many a message lists.
const REMEMBERED: usize = 1024;
const LISTED: usize = 20;

#[derive(Default)]
struct Open {
    launches: VecDeque<(u64, &'static Kernel)>,
    forgotten: u64,
}

static OPEN: PerProcess<Lock<BTreeMap<Name, Open>>> = PerProcess::new();

pub(super) fn launched(queue: Name, number: u64, kernel: &'static Kernel) {
    let mut queues = OPEN.lock();
    let open = queues.entry(queue).or_default();
    if open.launches.len() == REMEMBERED {
        open.launches.pop_front();
        open.forgotten += 1;
    }
    open.launches.push_back((number, kernel));
}

/// The number of the queue's latest open launch. Take it before a wait: other threads may launch more meanwhile.
pub fn latest(queue: Name) -> Option<u64> {
    OPEN.lock().get(&queue)?.launches.back().map(|launch| launch.0)
}

/// [`latest`] of every queue that has open launches.
pub fn all_latest() -> Vec<(Name, u64)> {
    OPEN.lock().iter().filter_map(|(&queue, open)| Some((queue, open.launches.back()?.0))).collect()
}

/// A wait has shown these launches of a queue to be done.
pub fn finished(queue: Name, numbers: RangeInclusive<u64>) {
    let mut queues = OPEN.lock();
    let Some(open) = queues.get_mut(&queue) else { return };
    let (known, forgotten) = (open.launches.len(), open.forgotten);
    open.launches.retain(|launch| !numbers.contains(&launch.0));
    if open.launches.len() == known && forgotten == 0 {
        return;
    }
    if open.launches.len() < known && *numbers.start() <= 1 {
        open.forgotten = 0;
    }
    if open.launches.is_empty() {
        queues.remove(&queue);
    }
    drop(queues);
    journal::note(Note::Finished { queue, first: *numbers.start(), last: *numbers.end() });
}

/// The reasons for a late fault: the open launches on the queues that `concerns` accepts. Empty if there are none.
pub fn suspects(concerns: impl Fn(Name) -> bool) -> Vec<String> {
    let queues = OPEN.lock();
    let concerned = || queues.iter().filter(|entry| concerns(*entry.0));
    let mut launches: Vec<_> =
        concerned().flat_map(|(queue, open)| open.launches.iter().map(move |launch| (launch, queue))).collect();
    launches.sort_by_key(|(launch, _)| launch.0);
    let total = launches.len() as u64 + concerned().map(|entry| entry.1.forgotten).sum::<u64>();
    if total == 0 {
        return Vec::new();
    }
    let shown = &launches[launches.len().saturating_sub(LISTED)..];
    let cut = if total > shown.len() as u64 { format!(", of which the last {}", shown.len()) } else { String::new() };
    let mut lines = vec![format!("{} since the last good wait{cut}:", counted(total, "launch"))];
    lines
        .extend(shown.iter().map(|((number, kernel), queue)| format!("  launch {number}: {} on {queue}", kernel.name)));
    if total > 1 && !crate::session::settings().sync {
        lines.push("to name the one kernel, run again with --sync (GPUTAP_SYNC=1)".into());
    }
    lines
}
