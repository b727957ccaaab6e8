//! Gathers the ranks, a process at a time. Of a call on which they agree it keeps four bytes for them all.

use super::heard::{Heard, HeardLane};
use crate::ranges::Ranges;
use crate::run::Process;
use gputap_format::journal::collective::{Called, Member, Shape, State};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

/// The name and the size of each `ncclDataType_t`.
pub(super) const ELEMENTS: [(&str, u64); 12] = [
    ("i8", 1),
    ("u8", 1),
    ("i32", 4),
    ("u32", 4),
    ("i64", 8),
    ("u64", 8),
    ("f16", 2),
    ("f32", 4),
    ("f64", 8),
    ("bf16", 2),
    ("f8e4m3", 1),
    ("f8e5m2", 1),
];
/// The built-in `ncclRedOp_t`. All others are sums with a factor of each rank's own.
pub(super) const REDUCTIONS: [&str; 5] = ["sum", "product", "max", "min", "average"];

/// A damaged record may claim any size.
const MOST_RANKS: u32 = 1 << 20;
const PAGE: usize = 16;

pub struct Job {
    /// A running job moves on while we read it.
    pub(super) reading_since: Instant,
    pub(super) parties: Vec<Party>,
    pub(super) communicators: BTreeMap<u64, Communicator>,
    pub(super) examples: Vec<Example>,
}

/// A process that has communicators.
pub(super) struct Party {
    pub process: u32,
    pub rank: Option<u32>,
    pub host: String,
    /// What turns its times into those of its host's calendar.
    pub unix_shift_ns: i128,
    pub has_exited: bool,
    pub has_wrapped: bool,
    /// Its last sign of life.
    pub last_ns: u64,
    /// Where its thread was seen then, and else where it made its last call.
    pub line: Option<String>,
    pub last_line: Option<String>,
}

#[derive(Default)]
pub(super) struct Communicator {
    pub size: u32,
    /// Two have come to the same identity, so nothing can be said of either.
    pub is_confused: bool,
    /// By rank, with the position of the party.
    pub members: BTreeMap<u32, (Member, usize)>,
    pub lanes: BTreeMap<Option<(u32, u32)>, Lane>,
}

#[derive(Default)]
pub(super) struct Lane {
    /// In the order of their ranks.
    pub sides: Vec<Side>,
    pub refused: BTreeSet<u64>,
    /// For each number, the example of the first rank that was read, counted from 1.
    pages: BTreeMap<u64, [u32; PAGE]>,
}

/// One rank's part in a lane.
pub(super) struct Side {
    pub rank: u32,
    pub called: u64,
    pub captured: u64,
    pub state: State,
    /// The numbers of the calls that are in the journal.
    pub recorded: Ranges,
    /// Its first call that is unlike the lane's example, and its first unfinished one, as positions of examples.
    pub dissent: Option<(u64, usize)>,
    pub open: Option<usize>,
}

/// A call as one rank has made it.
pub(super) struct Example {
    pub rank: u32,
    pub shape: Shape,
    pub captured: u64,
    pub line: Option<String>,
}

/// Equal for calls that fit each other. NCCL moves plain bytes unless it reduces.
pub(super) fn essence(shape: Shape) -> Shape {
    let size = ELEMENTS.get(usize::from(shape.element)).map(|element| element.1);
    let operation = if shape.operation.has_peer() { Default::default() } else { shape.operation };
    match size.filter(|_| !operation.reduces()) {
        Some(size) => Shape { operation, count: shape.count.saturating_mul(size), element: 0, ..shape },
        None if usize::from(shape.reduction) >= REDUCTIONS.len() => Shape { operation, reduction: 0, ..shape },
        None => Shape { operation, ..shape },
    }
}

impl Default for Job {
    fn default() -> Self {
        let (parties, communicators, examples) = Default::default();
        Self { reading_since: Instant::now(), parties, communicators, examples }
    }
}

fn line_of(process: &Process, place: u32) -> Option<String> {
    process.places.get(&place)?.source.clone()
}

impl Job {
    pub fn add(&mut self, process: &Process, heard: Heard, has_wrapped: bool) {
        if heard.members.is_empty() {
            return;
        }
        let (pulse_ns, line) = heard.pulse;
        self.parties.push(Party {
            process: process.number,
            rank: process.info.rank,
            host: process.info.host.clone(),
            unix_shift_ns: i128::from(process.info.started_unix_ns) - i128::from(process.info.started_ns),
            has_exited: process.ended_on_purpose(),
            has_wrapped,
            last_ns: pulse_ns.max(heard.last_call_ns),
            line: Some(line).filter(|line| !line.is_empty() && pulse_ns > heard.last_call_ns),
            last_line: line_of(process, heard.last_place.1),
        });
        for (seat, &member) in &heard.members {
            let communicator = self.communicators.entry(seat.communicator).or_default();
            let is_twice = communicator.members.insert(seat.rank, (member, self.parties.len() - 1)).is_some();
            communicator.is_confused |= is_twice
                || !(seat.rank.saturating_add(1)..=MOST_RANKS).contains(&member.size)
                || ![0, member.size].contains(&communicator.size);
            communicator.size = member.size;
        }
        for (key, lane) in heard.lanes.into_iter().filter(|(key, _)| heard.members.contains_key(&key.seat)) {
            let communicator = self.communicators.entry(key.seat.communicator).or_default();
            communicator.lanes.entry(key.pair).or_default().add(process, key.seat.rank, lane, &mut self.examples);
        }
    }
}

impl Lane {
    pub fn example(&self, number: u64) -> Option<usize> {
        (self.pages.get(&(number / PAGE as u64))?[number as usize % PAGE] as usize).checked_sub(1)
    }

    pub fn side(&self, rank: u32) -> Option<&Side> {
        self.sides.get(self.sides.binary_search_by_key(&rank, |side| side.rank).ok()?)
    }

    fn add(&mut self, process: &Process, rank: u32, heard: HeardLane, examples: &mut Vec<Example>) {
        let mut known = HashMap::new();
        let mut example_of = |&Called { shape, captured, place, .. }: &Called, examples: &mut Vec<Example>| {
            *known.entry((shape, captured, place)).or_insert_with(|| {
                examples.push(Example { rank, shape, captured, line: line_of(process, place) });
                examples.len() - 1
            })
        };
        let state = heard.state.unwrap_or_default();
        let (recorded, dissent, open) = Default::default();
        let mut side = Side { rank, called: state.called, captured: state.captured, state, recorded, dissent, open };
        self.refused.extend(heard.refused);
        for call in &heard.calls {
            (side.called, side.captured) = (side.called.max(call.number), side.captured.max(call.captured));
            if state.open == Some(call.number) {
                side.open = Some(example_of(call, examples));
            }
            let Some(first) = self.example(call.number).map(|first| &examples[first]) else {
                let page = self.pages.entry(call.number / PAGE as u64).or_default();
                page[call.number as usize % PAGE] = example_of(call, examples) as u32 + 1;
                side.recorded.insert(call.number, call.number);
                continue;
            };
            // Where one rank has captured a call that the other has made directly, their numbers mean different calls.
            if first.captured == call.captured && !self.refused.contains(&call.number) {
                side.recorded.insert(call.number, call.number);
                let is_earliest = side.dissent.is_none_or(|(number, _)| call.number < number);
                if is_earliest && essence(first.shape) != essence(call.shape) {
                    side.dissent = Some((call.number, example_of(call, examples)));
                }
            }
        }
        self.sides.insert(self.sides.partition_point(|other| other.rank < rank), side);
    }
}
