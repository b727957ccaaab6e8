//! What every `clEnqueue*` call has in common: its queue, its wait list and its event.

use super::driver::{Event, WeakEvent};
use super::events::{self, Known};
use super::holds::{self, Holds};
use super::memory::Region;
use super::queue::Queue;
use super::table::is_live;
use super::timing;
use crate::call::{Call, List, Parameter};
use crate::launch::{progress, watches_memory};
use crate::order::{self, Point, Step};
use crate::system::peek_bytes;
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::sync::Arc;

/// A longer wait list is taken for a bad argument, and left to the driver.
const MOST_WAITS: usize = 1 << 20;

pub struct Command {
    pub queue: Arc<Queue>,
    pub holds: Holds,
    /// The program's wait list. It is read only where memory is watched or a user event is unset.
    pub waits: Vec<u64>,
    /// The command's event, after [`Command::want_event`] and a successful [`Command::forward`].
    pub event: Option<Event>,
    /// The last of our own commands that follow this one.
    pub tail: WeakEvent,
    pub tail_reads_host: bool,
    /// Its place in the order, if that is followed.
    pub point: Option<Point>,
    /// The objects whose storage is the program's own memory, and that it may change.
    pub loans: Vec<Name>,
    /// The queue's entries before its own.
    earlier_entries: u64,
    added_waits: Vec<Event>,
    wants_event: bool,
    timing: Option<timing::Begun>,
    wait_list: Option<List>,
    event_place: Option<Parameter<*mut u64>>,
    /// The latest launch that is sure to be done when this command is, with all before it on the queue.
    follows: Option<u64>,
    /// What it does to the order of its queue.
    pub step: Step,
}

impl Command {
    /// `None` where the queue or the wait list is not known to be good. We then add nothing to the call.
    pub fn begin(call: &Call) -> Option<Self> {
        let queue = Queue::live(call.first())?;
        let wait_list = wait_list(call);
        if blocks(call) {
            let (events, count) =
                wait_list.map_or((std::ptr::null(), 0), |it| (call.get(it.items), call.get(it.length)));
            super::awaiting::note(Some(call.first()), events, count);
        }
        let is_needed = watches_memory() || holds::any_unset();
        let waits = wait_list.filter(|_| is_needed).map_or(Some(Vec::new()), |list| live_events(call, list))?;
        let name = call.row().name;
        let (is_barrier, is_marker) = (name.starts_with("clEnqueueBarrier"), name.starts_with("clEnqueueMarker"));
        let follows_all =
            queue.in_order || ((is_barrier || is_marker) && wait_list.is_none_or(|list| call.get(list.length) == 0));
        let mut holds = Holds::default();
        let mut added_waits = Vec::new();
        for known in waits.iter().filter_map(|&event| events::known(event)) {
            holds.merge(&known.holds);
            // This command's event tells of that launch's end too, so it must not come before our reads.
            added_waits.extend(known.tail.upgrade().filter(|tail| known.tail_reads_host && tail.status() > 0));
        }
        let held = queue.held.lock();
        holds.merge(if follows_all { &held.some } else { &held.later });
        drop(held);
        Some(Self {
            follows: follows_all.then(|| progress::latest(queue.name)).flatten(),
            earlier_entries: queue.entries(),
            loans: Vec::new(),
            event_place: call.parameter(&["event"]),
            queue,
            holds,
            waits,
            event: None,
            tail: WeakEvent::default(),
            tail_reads_host: false,
            point: None,
            step: Step { follows_all, blocks_all: is_barrier || name == "clEnqueueWaitForEvents", is_gate: false },
            added_waits,
            wants_event: false,
            timing: None,
            wait_list,
        })
    }

    pub fn want_event(&mut self) {
        self.wants_event = true;
    }

    /// Only while memory is watched.
    pub fn wait_for(&mut self, event: Event) {
        if self.added_waits.iter().all(|added| added.handle() != event.handle()) {
            self.added_waits.push(event);
        }
    }

    /// Keeps the command from changing these bytes before our earlier commands have read them.
    pub fn will_write(&mut self, region: &Region) {
        if region.memory.context == self.queue.context {
            let readers = region.memory.contents.readers_before(&self.queue, &self.holds);
            // One that has failed would make the command fail too.
            readers.into_iter().filter(|reader| reader.status() > 0).for_each(|reader| self.wait_for(reader));
        }
    }

    pub fn added_waits(&self) -> &[Event] {
        &self.added_waits
    }

    pub fn forward(&mut self, call: &mut Call) -> bool {
        let longer_list: Vec<_>;
        if let Some(list) = self.wait_list.filter(|_| !self.added_waits.is_empty()) {
            longer_list = self.waits.iter().copied().chain(self.added_waits.iter().map(Event::handle)).collect();
            call.replace(list.length, longer_list.len() as u32);
            call.replace(list.items, longer_list.as_ptr());
        }
        let timing = timing::begin(call);
        self.wants_event |= timing.is_some();
        let mut own_event = 0u64;
        if let Some(place) = self.event_place.filter(|&place| self.wants_event && call.get(place).is_null()) {
            call.replace(place, &raw mut own_event);
        }
        if self.point.is_some() {
            self.queue.count_entry();
        }
        if !call.forward() {
            return false;
        }
        // The driver may have taken another thread's later wait first. That then says nothing of this command, which may
        // write the program's memory after we have taken it for done.
        if !self.loans.is_empty() && self.queue.entries() != self.earlier_entries + 1 {
            self.loans.iter().copied().for_each(order::host::end_loan);
        }
        self.event = match self.programs_event(call).filter(|_| self.wants_event) {
            // SAFETY: the driver has just made it.
            Some(event) => Some(unsafe { Event::retain(event) }),
            None => (own_event != 0).then(|| Event::adopt(own_event)),
        };
        self.timing = timing;
        let mut held = self.queue.held.lock();
        held.some.merge(&self.holds);
        if self.step.blocks_all {
            held.later.merge(&self.holds);
        }
        true
    }

    fn programs_event(&self, call: &Call) -> Option<u64> {
        let place = call.get(self.event_place?);
        // SAFETY: the driver has just written the event there.
        (!place.is_null()).then(|| unsafe { place.read_unaligned() }).filter(|&event| event != 0)
    }

    /// Notes what the accepted command's event, or its return if it `blocked`, says about launches.
    pub fn conclude(self, call: &Call, blocked: bool) {
        if let (Some(timing), Some(event)) = (self.timing, &self.event) {
            timing.follow(call, self.queue.name, event);
        }
        let launches = match call.launch {
            Some(launch) => Some(if self.queue.in_order { 1 } else { launch }..=launch),
            None => self.follows.map(|latest| 1..=latest),
        };
        let covers = launches.map(|launches| (self.queue.name, launches));
        if blocked {
            self.point.into_iter().for_each(|point| order::complete([point]));
            covers.clone().inspect(|(queue, launches)| progress::finished(*queue, launches.clone()));
            if let Some(list) = self.wait_list.filter(|list| !call.get(list.items).is_null()) {
                // SAFETY: the driver has just read this list.
                events::completed(unsafe {
                    std::slice::from_raw_parts(call.get(list.items), call.get(list.length) as _)
                });
            }
        }
        if let Some(event) = self.programs_event(call) {
            let Self { holds, tail, tail_reads_host, point, .. } = self;
            events::note(event, Known { holds, covers, tail, tail_reads_host, point });
            if let Some(point) = point.filter(|_| call.launch.is_none() && !blocked) {
                order::host::note_event(point.serial(), names::name(Kind::Event, event));
            }
        }
    }
}

#[inline]
pub fn wait_list(call: &Call) -> Option<List> {
    call.list(&["num_events_in_wait_list", "num_events"])
}

/// Whether the program has asked that the call return only when its command is done.
pub fn blocks(call: &Call) -> bool {
    call.arguments().any(|(param, value)| param.name.starts_with("blocking") && value != 0)
}

pub fn live_events(call: &Call, list: List) -> Option<Vec<u64>> {
    let (count, address) = (call.get(list.length) as usize, call.get(list.items) as u64);
    if count == 0 || count > MOST_WAITS {
        return (count == 0 && address == 0).then(Vec::new);
    }
    let mut bytes = vec![0; count * 8];
    peek_bytes(address, &mut bytes).then_some(())?;
    let events = bytes.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes));
    events.map(|event| is_live(Kind::Event, event).then_some(event)).collect()
}
