//! The host's side of the order: its memory belongs to a command until the program has waited for that.

mod arrivals;
mod common;
mod lent;
mod sources;

use super::party::Tag;
use super::undecided;
use crate::findings;
use crate::observe::ahead;
use crate::session::settings;
use crate::system::{Lock, PerProcess};
use arrivals::Arrivals;
use common::{Found, meet};
use gputap_format::index::Finding;
use gputap_format::journal::Name;
use gputap_format::status::Counter;
use gputap_ledger::order::Point;
use lent::Loans;
use sources::Sources;
use std::ops::Range;

#[derive(Default)]
struct Host {
    sources: Sources,
    arrivals: Arrivals,
    loans: Loans,
}

/// Memory is compared under this lock, so that no thread returns from a wait and changes it first.
static HOST: PerProcess<Lock<Host>> = PerProcess::new();

fn with(work: impl FnOnce(&mut Host, &mut Found)) {
    if settings().checks(gputap_format::settings::Check::Order) {
        let mut found = Found::new();
        let mut host = HOST.lock();
        work(&mut host, &mut found);
        undecided::note_open(Counter::OpenCopies, host.sources.count() + host.arrivals.read_backs());
        drop(host);
        found.into_iter().for_each(|(key, finding)| ahead::raise(Some(key), finding));
    }
}

/// An upload that does not block takes its bytes from here.
pub fn will_be_read(range: Range<u64>, point: Point, upload: Tag) {
    with(|host, _| {
        if !host.arrivals.hand_on(&range) {
            host.sources.add(range, point, upload);
        }
    });
}

/// A command may write here until it is done. With `read_back` it is one that does not block, and that the program is
/// to wait for.
pub fn will_be_written(range: Range<u64>, point: Point, read_back: Option<Tag>) {
    with(|host, found| {
        host.sources.end_where(|source| meet(source, &range), found);
        host.loans.forget_samples(&range);
        host.arrivals.add(range, point, read_back);
    });
}

/// The same for a launch whose memory we do not know.
pub fn will_be_written_anywhere(point: Point) {
    will_be_written(0..u64::MAX, point, None);
}

/// The driver is about to take this memory away, and waits for its commands first.
pub fn will_go(range: Range<u64>) {
    with(|host, found| host.sources.end_where(|source| meet(source, &range), found));
}

/// The program has got an event for the read-back at this point.
pub fn note_event(point_serial: u64, event: Name) {
    with(|host, _| host.arrivals.note_event(point_serial, event));
}

/// The same for an event that may have been recorded right behind one.
pub fn note_event_behind(point: &Point, event: Name) {
    with(|host, _| host.arrivals.note_event_behind(point, event));
}

/// The program has waited for the event, asked about it, or passed it on.
pub fn note_event_use(event: Name) {
    with(|host, _| host.arrivals.note_event_use(event));
}

pub fn note_event_release(event: Name) {
    with(|host, _| host.arrivals.note_event_release(event));
}

/// A memory object has this memory of the program's as its storage.
pub fn lend(range: Range<u64>, memory: Name) {
    with(|host, _| {
        host.loans.add(range, memory);
        host.loans.take_samples(|range| host.arrivals.touch(range));
    });
}

pub fn end_loan(memory: Name) {
    with(|host, _| host.loans.remove(memory));
}

pub(super) fn end_all_loans() {
    with(|host, _| host.loans.clear());
}

/// The program may write here while it is mapped. `count` is 1 for the map and -1 for the unmap.
pub fn count_mapping(range: Range<u64>, count: i32) {
    with(|host, _| host.loans.count_mapping(&range, count));
}

/// The first offset in a memory object's storage at which the program has changed these addresses, with no mapping. Ask
/// before [`will_be_written`].
pub fn find_change_of_loan(memory: Name, within: &Range<u64>) -> Option<u64> {
    let mut offset = None;
    with(|host, _| offset = host.loans.find_change(memory, within));
    offset
}

/// The host has learnt of finished commands.
pub(super) fn settle() {
    with(|host, found| {
        host.sources.end_finished(found);
        if host.arrivals.end_finished(found) {
            host.loans.take_samples(|range| host.arrivals.touch(range));
        }
    });
}

pub(super) fn note_wait_by_the_way(function: &'static str) {
    with(|host, found| {
        host.sources.end_where(|_| true, found);
        host.arrivals.note_wait_by_the_way(function);
    });
}

/// For a moment after which the program can wait no more.
pub fn report_never_awaited() {
    with(|host, found| *found = host.arrivals.take_never_awaited());
}

/// At exit. Returns the message of the first finding that counts.
pub(super) fn conclude() -> Option<String> {
    let mut host = HOST.lock();
    // By now `main` has returned, which may itself have changed them.
    undecided::add(host.sources.count() as u64);
    let found = host.arrivals.take_never_awaited();
    drop(host);
    let raise = |(key, finding): (String, Finding)| {
        let message = finding.message.clone();
        findings::raise_pending(Some(key), finding).then_some(message)
    };
    Vec::from_iter(found.into_iter().filter_map(raise)).into_iter().next()
}
