//! Which launches nothing has shown to be finished.

use crate::ranges::Ranges;
use gputap_format::journal::{Launched, Name};
use gputap_ledger::{self as ledger, Command, Entry};
use std::collections::BTreeMap;

/// Puts the journal's launches and waits in order for the ledger. A wait may be read before a launch that it covers, since
/// they can be on different threads.
#[derive(Default)]
pub(super) struct OpenLaunches {
    open: ledger::OpenLaunches,
    finished: BTreeMap<Name, Ranges>,
}

impl OpenLaunches {
    pub fn launched(&mut self, launch: Launched, time_ns: u64) {
        if !self.finished.get(&launch.queue).is_some_and(|finished| finished.contains(launch.number)) {
            self.open.enter(&Entry { command: Command::Launch { launch, time_ns }, accesses: &[] });
        }
    }

    pub fn finished(&mut self, queue: Name, first: u64, last: u64) {
        self.finished.entry(queue).or_default().insert(first, last);
        self.open.enter(&Entry { command: Command::Wait { queue, launches: first..=last }, accesses: &[] });
    }

    /// What is left, with the time of each launch, by queue and number.
    pub fn into_sorted(self) -> Vec<(Launched, u64)> {
        self.open.queues().flat_map(|queue| self.open.on(queue)).map(|open| (open.launch, open.time_ns)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]
        #[test]
        fn a_launch_is_open_unless_a_range_of_its_queue_holds_it(
            ranges in prop::collection::vec((0..2u32, 0..60u64, 0..6u64), 0..20),
        ) {
            let queue = |serial| Name { serial, ..Name::DEFAULT_STREAM };
            let mut open = OpenLaunches::default();
            ranges.iter().for_each(|&(serial, first, more)| open.finished(queue(serial), first, first + more));
            (1..60).for_each(|number| open.launched(Launched { number, kernel: 0, queue: queue(1), held_by: None, tag: Default::default() }, 0));
            let covered = |n: &u64| ranges.iter().any(|&(serial, first, more)| serial == 1 && (first..=first + more).contains(n));
            let left: Vec<_> = open.into_sorted().iter().map(|(launch, _)| launch.number).collect();
            prop_assert_eq!(left, (1..60).filter(|n| !covered(n)).collect::<Vec<_>>());
        }
    }
}
