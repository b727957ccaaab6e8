//! Tells a time that was asked for too early from one that the program asked for again, until its command had finished.

use super::Call;
use crate::findings;
use crate::system::{Lock, PerProcess};
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::collections::BTreeMap;

/// A program that never asks again leaves one behind for each event. The oldest events go first.
const MOST_OPEN: usize = 4096;

/// An event, and which of its times.
type Question = (Name, u32);

struct Poll {
    /// How many calls have failed, by the key of their finding.
    failures: BTreeMap<String, u64>,
    reason: &'static str,
}

static OPEN: PerProcess<Lock<BTreeMap<Question, Poll>>> = PerProcess::new();

fn question(call: &Call) -> Option<Question> {
    Some((names::find(Kind::Event, call.named("event")?)?.name(), call.named("param_name")? as u32))
}

/// Takes a failed call. Its finding is excused with `reason` once the same question gets its answer.
pub(super) fn await_answer(call: &Call, key: String, reason: &'static str) {
    let Some(question) = question(call) else { return };
    let mut open = OPEN.lock();
    let poll = open.entry(question).or_insert_with(|| Poll { failures: BTreeMap::new(), reason });
    *poll.failures.entry(key).or_default() += 1;
    if open.len() > MOST_OPEN {
        open.pop_first();
    }
}

/// Takes every recorded call that has not failed.
#[inline]
pub(super) fn see_success(call: &Call) {
    if OPEN.existing().is_some() && call.row().name == "clGetEventProfilingInfo" {
        settle(call);
    }
}

#[cold]
fn settle(call: &Call) -> Option<()> {
    let question = question(call)?;
    let poll = OPEN.lock().remove(&question)?;
    poll.failures.iter().for_each(|(key, count)| findings::excuse(key, *count, poll.reason));
    Some(())
}
