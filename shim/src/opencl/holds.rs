//! Which user events a command cannot start without. Nothing may wait for such a command on the program's behalf.

use super::args;
use super::cancellation::Cancellation;
use crate::call::Call;
use crate::system::{Lock, PerProcess};
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::collections::{BTreeSet, VecDeque};

static UNSET: PerProcess<Lock<BTreeSet<Name>>> = PerProcess::new();
/// The latest of those that were set to an error. Our thread asks soon after that.
static FAILED: PerProcess<Lock<VecDeque<Name>>> = PerProcess::new();
const MOST_FAILED: usize = 4096;

/// User events, oldest first. Those that have been set since no longer count.
#[derive(Clone, Default, PartialEq)]
pub struct Holds(Vec<Name>);

impl Holds {
    pub fn of(user_event: Name) -> Self {
        Self(vec![user_event])
    }

    pub fn merge(&mut self, other: &Self) {
        if self.0.is_empty() && other.0.is_empty() {
            return;
        }
        let unset = UNSET.lock();
        self.0.extend(&other.0);
        self.0.retain(|name| unset.contains(name));
        self.0.sort();
        self.0.dedup();
    }

    /// The oldest one that is still unset.
    pub fn first(&self) -> Option<Name> {
        self.0.iter().copied().find(|name| UNSET.lock().contains(name))
    }

    pub fn is_held(&self) -> bool {
        self.first().is_some()
    }

    /// One that was set to an error, which cancels the command. Intel's CPU runtime calls such a command complete.
    pub fn failed(&self) -> Option<Name> {
        self.0.iter().copied().find(|name| FAILED.lock().contains(name))
    }

    /// Whether a command that waits for `other` waits for all of these anyway.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().all(|name| other.0.contains(name) || !UNSET.lock().contains(name))
    }
}

pub fn any_unset() -> bool {
    UNSET.existing().is_some_and(|unset| !unset.lock().is_empty())
}

/// What a new user event holds back.
pub fn begin(name: Name) -> Holds {
    UNSET.lock().insert(name);
    Holds::of(name)
}

pub fn set_user_event(call: &mut Call) {
    let args::clSetUserEventStatus { event, execution_status } = call.args();
    // Before the call, which may run the commands and their callbacks.
    let name = names::find(Kind::Event, event).map(|identity| identity.name());
    let removed = name.filter(|name| execution_status <= 0 && UNSET.lock().remove(name));
    if let Some(name) = removed.filter(|_| execution_status < 0) {
        let mut failed = FAILED.lock();
        failed.truncate(MOST_FAILED - 1);
        failed.push_front(name);
    }
    let _cancellation = (execution_status < 0).then(Cancellation::begin);
    if !call.forward() {
        FAILED.lock().retain(|&name| Some(name) != removed);
        UNSET.lock().extend(removed);
    }
}
