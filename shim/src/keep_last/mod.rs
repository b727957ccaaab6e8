//! `GPUTAP_KEEP_LAST`: deletes the dumps of all but the latest launches, and those that led up to the first finding.
//!
//! Only what is entered here can go. The index learns of each loss before the files do, so the run is valid throughout.

mod window;

use crate::session::{session, settings};
use crate::system::{Lock, PerProcess};
use gputap_format::index::Event;
use gputap_format::settings::Action;
use std::collections::{BTreeMap, BTreeSet};
use window::Window;

/// How many findings that may yet turn out expected hold on to their launches.
const MOST_HOLDS: usize = 8;

/// A dump that is in the index. Dropping this leaves it there for good.
pub struct Deletable {
    pub bytes: u64,
    pub delete: Box<dyn FnOnce() + Send>,
}

#[derive(Default)]
struct Dumps {
    all: Vec<Deletable>,
    is_evidence: bool,
}

#[derive(Default)]
struct State {
    /// Launches that may still get dumps, or turn out guilty.
    open: BTreeMap<u64, Dumps>,
    closed: Window<Dumps>,
    /// Each with its number, by the launch that it belongs to.
    transfers: Window<Vec<(u64, Deletable)>>,
    /// The launches of pending findings, by key.
    holds: BTreeMap<String, u64>,
    first_finding: Option<u64>,
    /// All that led up to that has been set aside.
    is_spared: bool,
}

static STATE: PerProcess<Lock<State>> = PerProcess::new();

#[inline]
pub fn is_on() -> bool {
    settings().keep_last.is_some()
}

/// A launch that may still get dumps or findings. Until this is dropped, what leads up to it stays.
pub struct Open(u64);

impl Open {
    pub fn new(launch: u64) -> Self {
        STATE.lock().open.insert(launch, Dumps::default());
        Self(launch)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        change(|state| state.close(self.0));
    }
}

pub fn add(launch: u64, dump: Deletable) {
    let Some(mut state) = STATE.existing().map(Lock::lock) else { return };
    if let Some(dumps) = state.dumps_of(launch) {
        dumps.all.push(dump);
    }
}

pub fn add_transfer(launch: u64, number: u64, dump: Deletable) {
    if is_on() {
        change(|state| {
            if state.first_finding != Some(launch) {
                state.transfers.0.entry(launch).or_default().push((number, dump));
            }
        });
    }
}

/// The dumps of this one launch are evidence, and stay.
pub fn spare(launch: u64) {
    let Some(mut state) = STATE.existing().map(Lock::lock) else { return };
    if let Some(dumps) = state.dumps_of(launch) {
        dumps.is_evidence = true;
    }
}

/// A finding at this launch may turn out to be the first. What leads up to it stays until [`release`] or [`found`].
pub fn hold(key: &str, launch: u64) {
    let Some(mut state) = STATE.existing().map(Lock::lock) else { return };
    if state.first_finding.is_none() && state.holds.len() < MOST_HOLDS && !state.holds.contains_key(key) {
        state.holds.insert(key.into(), launch);
    }
}

pub fn release(key: &str) {
    change(|state| _ = state.holds.remove(key));
}

/// A finding counts. One without a launch goes with the latest. One that no dump leads up to leaves room for the next.
pub fn found(launch: Option<u64>) {
    change(|state| {
        let up_to = ..=launch.unwrap_or(u64::MAX);
        let latest = state.open.range(up_to).next_back().map(|entry| *entry.0);
        let latest = latest.max(state.closed.0.range(up_to).next_back().map(|entry| *entry.0));
        let latest = latest.max(state.transfers.0.range(up_to).next_back().map(|entry| *entry.0));
        if state.first_finding.is_none() && latest.is_some() {
            state.first_finding = launch.or(latest);
            state.holds.clear();
        }
        // The process may end before the launch is closed in its turn.
        if let Some(launch) = launch.filter(|_| settings().on_finding != Action::Continue) {
            state.close(launch);
        }
    });
}

/// Applies a change, and then deletes what is no longer wanted.
fn change(apply: impl FnOnce(&mut State)) {
    if !is_on() && STATE.existing().is_none() {
        return;
    }
    let mut state = STATE.lock();
    apply(&mut state);
    let (events, dumps) = state.trim();
    drop(state);
    if !events.is_empty() {
        session().index(&events);
        dumps.into_iter().for_each(|dump| (dump.delete)());
    }
}

impl State {
    fn dumps_of(&mut self, launch: u64) -> Option<&mut Dumps> {
        self.open.get_mut(&launch).or_else(|| self.closed.0.get_mut(&launch))
    }

    fn close(&mut self, launch: u64) {
        self.closed.0.extend(self.open.remove_entry(&launch).filter(|(_, dumps)| !dumps.all.is_empty()));
    }

    /// What to tell the index, and what to delete after that.
    fn trim(&mut self) -> (Vec<Event>, Vec<Deletable>) {
        let (mut events, mut deleted) = (Vec::new(), Vec::new());
        let Some(count) = settings().keep_last else {
            (self.closed, self.transfers) = Default::default();
            return (events, deleted);
        };
        let unspared = self.first_finding.filter(|_| !self.is_spared);
        let held: BTreeSet<_> = self.holds.values().copied().chain(unspared).collect();
        let marks = |launch| {
            let open = self.open.range(launch..).next().map(|entry| entry.0);
            open.into_iter().chain(held.range(launch..).next()).min().copied()
        };
        for (launch, dumps) in self.closed.trim(count, marks).into_iter().filter(|entry| !entry.1.is_evidence) {
            events.push(Event::Dropped { launch, bytes: dumps.all.iter().map(|dump| dump.bytes).sum() });
            deleted.extend(dumps.all);
        }
        for (transfer, dump) in self.transfers.trim(count, marks).into_iter().flat_map(|entry| entry.1) {
            events.push(Event::DroppedTransfer { transfer });
            deleted.push(dump);
        }
        if let Some(last) = unspared.filter(|&last| self.open.range(..=last).next().is_none()) {
            self.closed.spare(count, last);
            self.transfers.spare(count, last);
            self.is_spared = true;
        }
        (events, deleted)
    }
}
