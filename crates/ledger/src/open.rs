//! Which launches no wait has yet shown to be finished. They are the suspects for a late fault or a hang.

use crate::{Command, Entry};
use gputap_format::journal::{Launched, Name};
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug)]
pub struct OpenLaunch {
    pub launch: Launched,
    pub time_ns: u64,
}

pub struct OpenLaunches {
    queues: BTreeMap<Name, Queue>,
    remembered: usize,
}

#[derive(Default)]
struct Queue {
    /// By number.
    launches: VecDeque<OpenLaunch>,
    /// How many older ones were dropped to make room, and the highest of their numbers.
    forgotten: u64,
    last_forgotten: u64,
}

impl Default for OpenLaunches {
    fn default() -> Self {
        Self::remembering(usize::MAX)
    }
}

impl OpenLaunches {
    /// Of each queue only this many are kept, the latest. The others are counted.
    pub fn remembering(remembered: usize) -> Self {
        Self { queues: BTreeMap::new(), remembered }
    }

    /// Says whether the entry changes anything.
    pub fn enter(&mut self, entry: &Entry) -> bool {
        match &entry.command {
            &Command::Launch { launch, time_ns } => {
                let queue = self.queues.entry(launch.queue).or_default();
                if queue.launches.back().is_none_or(|last| last.launch.number < launch.number) {
                    queue.launches.push_back(OpenLaunch { launch, time_ns });
                } else if let Err(place) =
                    queue.launches.binary_search_by_key(&launch.number, |open| open.launch.number)
                {
                    // Another thread was quicker.
                    queue.launches.insert(place, OpenLaunch { launch, time_ns });
                }
                if queue.launches.len() > self.remembered
                    && let Some(OpenLaunch { launch, .. }) = queue.launches.pop_front()
                {
                    (queue.forgotten, queue.last_forgotten) =
                        (queue.forgotten + 1, launch.number.max(queue.last_forgotten));
                }
                true
            }
            Command::Wait { queue, launches } => self.finish(*queue, launches),
            _ => false,
        }
    }

    fn finish(&mut self, name: Name, numbers: &RangeInclusive<u64>) -> bool {
        let Some(queue) = self.queues.get_mut(&name).filter(|_| !numbers.is_empty()) else { return false };
        // We cannot tell whether it covers some that were forgotten.
        let start = queue.launches.partition_point(|open| open.launch.number < *numbers.start());
        let end = queue.launches.partition_point(|open| open.launch.number <= *numbers.end());
        let has_changed = queue.forgotten > 0 || start < end;
        queue.launches.drain(start..end);
        if *numbers.start() <= 1 && queue.last_forgotten <= *numbers.end() {
            queue.forgotten = 0;
        }
        if queue.launches.is_empty() && queue.forgotten == 0 {
            self.queues.remove(&name);
        }
        has_changed
    }

    /// The queues that have any, in the order of their names.
    pub fn queues(&self) -> impl Iterator<Item = Name> {
        self.queues.keys().copied()
    }

    /// In order of number.
    pub fn on(&self, queue: Name) -> impl DoubleEndedIterator<Item = &OpenLaunch> {
        self.queues.get(&queue).into_iter().flat_map(|queue| &queue.launches)
    }

    /// How many more of the queue's launches may be open than [`OpenLaunches::on`] has.
    pub fn forgotten(&self, queue: Name) -> u64 {
        self.queues.get(&queue).map_or(0, |queue| queue.forgotten)
    }
}
