//! The events that the program gets for command buffers whose commands we have enqueued one by one.

use super::driver::Event;
use super::table::is_still;
use crate::system::{Lock, PerProcess};
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::collections::HashMap;

/// A marker's event that the program was given for a whole command buffer: its name, and the first command's event.
type StandIn = (Name, Option<Event>);

static STAND_INS: PerProcess<Lock<HashMap<u64, StandIn>>> = PerProcess::new();

fn stand_in(event: u64) -> Option<Option<Event>> {
    let (name, first) = STAND_INS.lock().get(&event)?.clone();
    is_still(Kind::Event, event, name).then_some(first)
}

pub fn is_stand_in(event: u64) -> bool {
    stand_in(event).is_some()
}

/// The event that has the time at which a stand-in's command buffer started.
pub fn first_event(event: u64) -> Option<Event> {
    stand_in(event)?
}

pub fn note(event: u64, first: Option<Event>) {
    let mut all = STAND_INS.lock();
    let most = if all.len() == all.capacity() { usize::MAX } else { 0 };
    // They are dropped once the lock is free, since a release calls the driver.
    let _released: Vec<_> =
        all.extract_if(|&event, (name, _)| !is_still(Kind::Event, event, *name)).take(most).collect();
    let _replaced = all.insert(event, (names::name(Kind::Event, event), first));
    drop(all);
}
