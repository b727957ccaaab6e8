//! Tells the journal what a call is about to wait for. Its own record gets those names only when it returns.

use crate::record::journal;
use crate::session::session;
use crate::system::peek_list;
use crate::track::names;
use gputap_format::journal::Note;
use gputap_specs::Kind;

/// As many as a call's record has of a list.
const MOST_EVENTS: u32 = 64;

/// The driver has not checked any of these yet.
pub fn note(queue: Option<u64>, events: *const u64, count: u32) {
    if session().recording.is_some() {
        let queue = queue.and_then(|queue| names::find(Kind::Queue, queue));
        let events = peek_list(events, count.min(MOST_EVENTS)).filter_map(|event| names::find(Kind::Event, event));
        journal::note(Note::Awaiting(queue.into_iter().chain(events).map(|found| found.name()).collect()));
    }
}
