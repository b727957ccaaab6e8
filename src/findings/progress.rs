//! How far each queue of a process had come, as its counters and events have shown.

use crate::ranges::Ranges;
use gputap_format::journal::{Launched, Launching, Name, Stage, Standing};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Of one queue's open launches, the first so many keep their arguments.
const MOST_FACTS: usize = 16;

/// The end of the message about a launch that only waits for others.
pub const NOT_STARTED: &str = "has not started: its queue waits for an event, a copy or the host";

#[derive(Default)]
pub(super) struct Progress {
    queues: HashMap<Name, Queue>,
    waiting: HashSet<u64>,
}

#[derive(Default)]
struct Queue {
    passed: Ranges,
    /// The latest.
    standing: Option<Standing>,
    facts: BTreeMap<u64, String>,
    /// From this launch on it runs one at a time, and notes the end of each before it starts the next.
    tells_ends_from: Option<u64>,
}

impl Progress {
    pub fn passed(&mut self, queue: Name, first: u64, last: u64) {
        let queue = self.queues.entry(queue).or_default();
        queue.passed.insert(first, last);
        queue.facts.retain(|number, _| !(first..=last).contains(number));
    }

    pub fn stands(&mut self, standing: &Standing) {
        self.queues.entry(standing.queue).or_default().standing = Some(standing.clone());
    }

    pub fn launched(&mut self, launch: &Launched, Launching { tells_end, facts, .. }: &Launching) {
        let queue = self.queues.entry(launch.queue).or_default();
        queue.tells_ends_from = tells_end.then(|| queue.tells_ends_from.unwrap_or(launch.number));
        if queue.facts.len() < MOST_FACTS && !queue.passed.contains(launch.number) {
            queue.facts.insert(launch.number, facts.into());
        }
    }

    pub fn has_passed(&self, launch: &Launched) -> bool {
        self.queues.get(&launch.queue).is_some_and(|queue| queue.passed.contains(launch.number))
    }

    /// Given a queue's first open launch: the last that can have started, if that is known.
    pub fn last_reached(&self, first: &Launched) -> Option<u64> {
        self.tells_end(first).then_some(first.number).or_else(|| Some(self.standing(first)?.last))
    }

    /// Whether its queue starts nothing else before its end is noted.
    pub fn tells_end(&self, launch: &Launched) -> bool {
        self.queues.get(&launch.queue).and_then(|it| it.tells_ends_from).is_some_and(|from| from <= launch.number)
    }

    /// These launches wait for another that has not ended.
    pub fn note_waiting(&mut self, launches: HashSet<u64>) {
        self.waiting = launches;
    }

    /// If its queue was last seen to stand at this launch, among others maybe.
    fn standing(&self, launch: &Launched) -> Option<&Standing> {
        self.queues.get(&launch.queue)?.standing.as_ref().filter(|it| (it.first..=it.last).contains(&launch.number))
    }

    /// It continues `launch 3 (blur) on stream1`.
    pub fn state(&self, launch: &Launched, has_process_ended: bool) -> &'static str {
        match self.standing(launch).map(|standing| (standing.stage, standing.first == standing.last)) {
            _ if self.waiting.contains(&launch.number) => NOT_STARTED,
            Some((Stage::Waiting, _)) => NOT_STARTED,
            Some((Stage::Running, true)) if has_process_ended => "was running, and never finished",
            Some((Stage::Running, true)) => "is running, and has not finished",
            _ => "is not known to have finished",
        }
    }

    /// Its sizes and arguments, a line each.
    pub fn facts(&self, launch: &Launched) -> &str {
        let noted = || self.queues.get(&launch.queue)?.facts.get(&launch.number);
        let of_standing = self.standing(launch).filter(|standing| standing.first == launch.number);
        noted().or(of_standing.map(|standing| &standing.facts)).map_or("", String::as_str)
    }
}
