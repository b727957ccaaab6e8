//! What each of the program's events stands for.

use super::seat::{self, GATE, PLAIN, Seat};
use crate::call::Call;
use crate::order::{self, Point, host};
use crate::system::{HandleMap, Lock, PerProcess};
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;

#[derive(Clone, Copy, Default)]
pub enum Record {
    /// Another process or API may record it, or has.
    #[default]
    Foreign,
    /// A wait for it ends at once.
    Nothing,
    At(Point),
}

static RECORDS: PerProcess<HandleMap<Lock<Record>>> = PerProcess::new();

fn name(event: u64) -> Option<Name> {
    names::find(Kind::Event, event).map(|identity| identity.name())
}

fn replace(event: u64, record: Record) {
    if seat::is_on() {
        *RECORDS.get_or_default(event).lock() = record;
    }
}

pub fn created(event: u64) {
    replace(event, Record::Nothing);
}

pub fn destroyed(event: u64) {
    if seat::is_on() {
        replace(event, Record::Foreign);
        name(event).into_iter().for_each(host::note_event_release);
    }
}

/// `cuIpcGetEventHandle`. Whoever opens it can tell this process of its end in any way.
pub fn share(call: &mut Call) {
    if seat::is_on() && call.forward() {
        replace(call.arg("event"), Record::Foreign);
        order::doubt();
    }
}

/// `point` is missing for a record that goes into a capture.
pub fn record(event: u64, point: Option<Point>) {
    if matches!(consult(event), Record::Foreign) {
        return order::doubt();
    }
    replace(event, point.map_or(Record::Nothing, Record::At));
    if let Some((point, name)) = point.zip(name(event)) {
        host::note_event_behind(&point, name);
    }
}

/// `cuCtxRecordEvent` and `cuGreenCtxRecordEvent`.
pub fn record_context(call: &mut Call) {
    if seat::is_on() && call.forward() {
        replace(call.arg("hEvent"), Record::Foreign);
    }
}

/// For a call that waits for the event, or asks about it.
pub fn consult(event: u64) -> Record {
    name(event).into_iter().for_each(host::note_event_use);
    RECORDS.get(event).map(|record| *record.lock()).unwrap_or_default()
}

impl Record {
    /// Enters a wait for it.
    pub fn await_in(self, seat: &mut Seat) -> Point {
        if let Self::At(point) = self {
            seat.waits.push(point);
        }
        seat.pass(if matches!(self, Self::Foreign) { GATE } else { PLAIN })
    }

    /// The host has learnt that it is passed.
    pub fn complete(self) {
        match self {
            Self::Foreign => order::doubt(),
            Self::Nothing => {}
            Self::At(point) => order::complete([point]),
        }
    }
}

/// `cuEventElapsedTime` succeeds only if both events are passed.
pub fn measure(call: &mut Call) {
    if seat::is_on() {
        let records = ["hStart", "hEnd"].map(|event| consult(call.arg(event)));
        if call.forward() {
            records.into_iter().for_each(Record::complete);
        }
    }
}
