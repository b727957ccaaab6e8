//! Puts commands back in order whose results arrive as their queues finish them.
//!
//! One queue may be held up for ever, so a command waits only for the earlier ones that share memory with it.

use crate::{Access, Memory, Role};
use std::collections::{BTreeMap, VecDeque};

/// Past this many, the oldest is no longer waited for.
const MOST_WAITING: usize = 1 << 15;

pub struct InOrder<T> {
    /// By ticket.
    slots: VecDeque<Slot<T>>,
    tickets: u64,
    /// Results whose commands are no longer waited for.
    late: Vec<T>,
    /// How many of the slots are urgent.
    urgent: usize,
}

struct Slot<T> {
    ticket: u64,
    accesses: Vec<Access>,
    result: Option<T>,
    /// Its result is worth a search past the first command that is missing.
    is_urgent: bool,
}

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        Self { slots: VecDeque::new(), tickets: 0, late: Vec::new(), urgent: 0 }
    }
}

impl<T> InOrder<T> {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.late.is_empty()
    }

    /// Takes the next command, and returns its ticket.
    pub fn push(&mut self, accesses: Vec<Access>) -> u64 {
        self.tickets += 1;
        self.slots.push_back(Slot { ticket: self.tickets, accesses, result: None, is_urgent: false });
        self.tickets
    }

    /// With `is_urgent`, it does not wait behind commands that it has nothing to do with.
    pub fn arrive(&mut self, ticket: u64, result: T, is_urgent: bool) {
        let Ok(at) = self.slots.binary_search_by_key(&ticket, |slot| slot.ticket) else {
            return self.late.push(result);
        };
        (self.slots[at].result, self.slots[at].is_urgent) = (Some(result), is_urgent);
        self.urgent += usize::from(is_urgent);
    }

    /// The results that wait for nothing, in order.
    pub fn take_ready(&mut self) -> Vec<T> {
        let mut ready = std::mem::take(&mut self.late);
        while self.slots.len() > MOST_WAITING || self.slots.front().is_some_and(|slot| slot.result.is_some()) {
            let Some(slot) = self.slots.pop_front() else { break };
            self.urgent -= usize::from(slot.is_urgent);
            ready.extend(slot.result);
        }
        let (mut used, mut written) = (Covered::default(), Covered::default());
        let (mut at, mut ahead) = (0, self.urgent);
        let mut passed = Vec::new();
        while ahead > 0 {
            let slot = &mut self.slots[at];
            ahead -= usize::from(slot.is_urgent);
            let waits = |it: &Access| if it.role == Role::Written { &used } else { &written }.meets(it);
            if slot.result.is_some() && !slot.accesses.iter().any(waits) {
                self.urgent -= usize::from(slot.is_urgent);
                ready.extend(slot.result.take());
                passed.push(slot.ticket);
            } else {
                slot.accesses.iter().for_each(|access| used.add(access));
                slot.accesses.iter().filter(|it| it.role == Role::Written).for_each(|access| written.add(access));
            }
            at += 1;
        }
        if !passed.is_empty() {
            self.slots.retain(|slot| passed.binary_search(&slot.ticket).is_err());
        }
        ready
    }
}

/// Stretches of memory that do not overlap: their ends, by their starts.
#[derive(Default)]
struct Covered(BTreeMap<(Memory, u64), u64>);

impl Covered {
    fn last_meeting(&self, memory: Memory, start: u64, end: u64) -> Option<(u64, u64)> {
        let (&(_, first), &last) = self.0.range((memory, 0)..(memory, end)).next_back()?;
        (last > start && start < end).then_some((first, last))
    }

    fn meets(&self, access: &Access) -> bool {
        let has_all = self.0.contains_key(&(Memory::ANY, 0)) || (access.memory == Memory::ANY && !self.0.is_empty());
        has_all || self.last_meeting(access.memory, access.bytes.start, access.bytes.end).is_some()
    }

    fn add(&mut self, access: &Access) {
        let (mut start, mut end) = (access.bytes.start, access.bytes.end);
        while let Some((first, last)) = self.last_meeting(access.memory, start, end) {
            self.0.remove(&(access.memory, first));
            (start, end) = (start.min(first), end.max(last));
        }
        if start < end {
            self.0.insert((access.memory, start), end);
        }
    }
}
