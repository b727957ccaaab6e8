//! Keeps the run's file of chains current, without writing it for each of a million births.

use crate::gaps;
use crate::observe::worker::{self, Progress};
use crate::session::session;
use crate::system::{now_ns, private_file, without_write_signals};
use gputap_format::index::Concern;
use gputap_format::layout;
use gputap_ledger::Chains;
use std::io::Write;

/// In the long run it is written this often, but a burst of changes is written at once.
const INTERVAL_NS: u64 = 100_000_000;
const BURST: u64 = 100;

#[derive(Default)]
pub struct Summary {
    is_stale: bool,
    /// The time at which the writes so far would be done, at one an interval.
    spent_until_ns: u64,
    /// When `again` is going to be called.
    reminder_ns: u64,
}

impl Summary {
    /// If it is too early for another write, `again` is called when it no longer is.
    pub fn update<Note>(&mut self, chains: &mut Chains<Note>, is_urgent: bool, again: fn()) {
        self.is_stale |= chains.take_change();
        let Some(recording) = session().recording.as_ref().filter(|_| self.is_stale) else { return };
        let now = now_ns();
        if !is_urgent && self.spent_until_ns > now + BURST * INTERVAL_NS {
            if self.reminder_ns <= now {
                let due = now + INTERVAL_NS;
                self.reminder_ns = due;
                let fence = Box::new(move || if now_ns() < due { Progress::Held } else { Progress::Done });
                worker::whenever(0, fence, move |_| worker::after_pass(again));
            }
            return;
        }
        self.is_stale = false;
        self.spent_until_ns = self.spent_until_ns.clamp(now, now + BURST * INTERVAL_NS) + INTERVAL_NS;
        let (draft, summary) = (recording.folder.join(".chains.tmp"), chains.summary());
        let written = without_write_signals(|| {
            private_file().truncate(true).open(&draft)?.write_all(&serde_json::to_vec(&summary)?)?;
            std::fs::rename(&draft, recording.folder.join(layout::CHAINS))
        });
        if let Err(error) = written {
            // An older one would name the wrong chain.
            let _ = [draft, recording.folder.join(layout::CHAINS)].map(std::fs::remove_file);
            gaps::report(&[Concern::Values], gaps::NO_REMEDY, || format!("cannot write {}: {error}", layout::CHAINS));
        }
    }
}
