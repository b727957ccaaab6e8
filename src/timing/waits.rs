//! Follows events from the work that they stand for to the work and the calls that wait for them.
//!
//! Markers, barriers and CUDA's records and waits take no time on the device, so an arrow passes through them.

use super::commands::{Command, Commands, Queue, Role};
use super::spots::{Drawn, Spot, Track};
use crate::run::{Call, Process};
use gputap_format::journal::Name;
use std::collections::HashMap;
use std::mem::take;

/// The most commands that an event or a barrier stands for. The latest stay.
const MOST_SOURCES: usize = 64;
/// An event is forgotten once the later ones stand for between this many commands and twice as many.
const MOST_REMEMBERED: usize = 1 << 16;

/// Each end is a moment inside a spot, and `to` is never the earlier one.
#[derive(Clone, Copy)]
pub struct Arrow {
    pub from: (Track, u64),
    pub to: (Track, u64),
}

/// Work that can be waited for.
#[derive(Clone, Copy, PartialEq)]
struct Source {
    queue: Queue,
    work: Spot,
    call: Spot,
}

impl Source {
    /// From its end to `wish_ns`, or as near as it gets without pointing back: the queues' clocks agree only roughly. Work
    /// without a device time can even stand before the bar that it waits for, and then the arrow leaves from the bar's call.
    fn arrow(&self, to: Spot, wish_ns: u64) -> Option<Arrow> {
        [self.work, self.call].into_iter().find_map(|from| {
            let (earliest, latest) = from.inside();
            let to_ns = wish_ns.max(earliest);
            let arrow = Arrow { from: (from.track, latest.min(to_ns)), to: (to.track, to_ns) };
            (to_ns <= to.inside().1).then_some(arrow)
        })
    }
}

fn add(sources: &mut Vec<Source>, more: &[Source]) {
    for source in more {
        if !sources.contains(source) {
            sources.push(*source);
        }
    }
    sources.drain(..sources.len().saturating_sub(MOST_SOURCES));
}

enum Meaning {
    Work(Vec<Source>),
    /// It was recorded in the capture with this number.
    Capture(u64),
}

/// The events in two generations, of which the older one goes when the newer one is full.
#[derive(Default)]
struct Events {
    newer: HashMap<Name, Meaning>,
    older: HashMap<Name, Meaning>,
    weight: usize,
}

impl Meaning {
    fn weight(&self) -> usize {
        if let Self::Work(sources) = self { sources.len().max(1) } else { 1 }
    }
}

impl Events {
    fn get(&self, event: &Name) -> Option<&Meaning> {
        self.newer.get(event).or_else(|| self.older.get(event))
    }

    fn sources(&self, events: &[Name]) -> Vec<Source> {
        let mut all = Vec::new();
        for event in events {
            if let Some(Meaning::Work(sources)) = self.get(event) {
                add(&mut all, sources);
            }
        }
        all
    }

    fn set(&mut self, event: Name, meaning: Meaning) {
        self.forget(event);
        if self.weight >= MOST_REMEMBERED {
            (self.older, self.weight) = (take(&mut self.newer), 0);
        }
        self.weight += meaning.weight();
        self.newer.insert(event, meaning);
    }

    fn forget(&mut self, event: Name) {
        self.older.remove(&event);
        self.weight -= self.newer.remove(&event).map_or(0, |meaning| meaning.weight());
    }
}

#[derive(Default)]
struct QueueState {
    is_out_of_order: bool,
    /// The work that nothing in the queue has followed yet.
    last: Vec<Source>,
    /// What the next work waits for.
    pending: Vec<Source>,
    /// The latest capture that it was part of.
    capture: Option<u64>,
}

impl QueueState {
    /// Returns what it waits for, beyond the queue's own order.
    fn enter_work(&mut self, queue: Queue, own: Option<Source>, listed: &[Source]) -> Vec<Source> {
        let mut awaited = take(&mut self.pending);
        add(&mut awaited, listed);
        self.last.retain(|earlier| self.is_out_of_order && !awaited.contains(earlier));
        add(&mut self.last, own.as_slice());
        awaited.retain(|source| self.is_out_of_order || source.queue != queue);
        awaited
    }

    /// Returns what its event stands for. `listed` is `None` without a wait list.
    fn enter_wait(&mut self, role: Role, listed: Option<Vec<Source>>) -> Vec<Source> {
        let mut behind = self.pending.clone();
        if !self.is_out_of_order || listed.is_none() {
            add(&mut behind, &self.last);
        }
        add(&mut behind, &listed.unwrap_or_default());
        if !self.is_out_of_order || role == Role::Barrier {
            self.pending.clone_from(&behind);
        }
        behind
    }
}

#[derive(Default)]
pub struct Waits {
    commands: Commands,
    events: Events,
    queues: HashMap<Queue, QueueState>,
    /// The stream that began each open capture, by the capture's number.
    captures: HashMap<u64, Queue>,
    captures_begun: u64,
}

impl Waits {
    /// Takes every call in the journal's order, and returns the arrows that end at it or at its work.
    pub fn see(&mut self, call: &Call, process: &Process, drawn: Option<&Drawn>) -> Vec<Arrow> {
        match self.commands.read(call, process) {
            Some(Command::Enqueue { queue, role, awaited, event }) => {
                let sources = self.enqueue(queue, role, &awaited, event, drawn);
                if let Some(work) = drawn.filter(|_| !sources.is_empty()).map(Drawn::first) {
                    return sources.iter().filter_map(|source| source.arrow(work, work.inside().0)).collect();
                }
            }
            Some(Command::HostWait(events)) => {
                if let Some(call) = drawn.map(|drawn| drawn.call) {
                    let sources = self.events.sources(&events);
                    return sources.iter().filter_map(|source| source.arrow(call, call.inside().1)).collect();
                }
            }
            Some(Command::ForgetEvent(event)) => self.events.forget(event),
            Some(Command::ForgetQueue(queue)) => drop(self.queues.remove(&queue)),
            Some(Command::MakeOutOfOrder(queue)) => self.queues.entry(queue).or_default().is_out_of_order = true,
            Some(Command::BeginCapture(queue)) => {
                self.captures_begun += 1;
                self.captures.insert(self.captures_begun, queue);
                self.queues.entry(queue).or_default().capture = Some(self.captures_begun);
            }
            Some(Command::EndCapture(queue)) => self.captures.retain(|_, origin| *origin != queue),
            None => {}
        }
        Vec::new()
    }

    /// Returns what the command waits for, if it is work.
    fn enqueue(
        &mut self,
        queue: Queue,
        role: Role,
        awaited: &[Name],
        event: Option<Name>,
        drawn: Option<&Drawn>,
    ) -> Vec<Source> {
        let state = self.queues.entry(queue).or_default();
        // A stream joins a capture by waiting for one of its events.
        let joined = awaited.iter().filter_map(|event| match self.events.get(event)? {
            Meaning::Capture(number) => Some(*number),
            Meaning::Work(_) => None,
        });
        state.capture = state.capture.into_iter().chain(joined).find(|number| self.captures.contains_key(number));
        let listed = self.events.sources(awaited);
        let (meaning, sources) = match (state.capture, role) {
            (Some(number), _) => (Meaning::Capture(number), Vec::new()),
            (None, Role::Work) => {
                let own = drawn.map(|drawn| Source { queue, work: drawn.last(), call: drawn.call });
                (Meaning::Work(own.as_slice().to_vec()), state.enter_work(queue, own, &listed))
            }
            (None, _) => (Meaning::Work(state.enter_wait(role, (!awaited.is_empty()).then_some(listed))), Vec::new()),
        };
        if let Some(event) = event {
            self.events.set(event, meaning);
        }
        sources
    }
}
