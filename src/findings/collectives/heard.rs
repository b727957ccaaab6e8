//! What one process's journal says of NCCL.

use gputap_format::journal::collective::{Called, Collective, Lane, Member, Seat, State};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Heard {
    pub(super) members: BTreeMap<Seat, Member>,
    pub(super) lanes: BTreeMap<Lane, HeardLane>,
    /// The latest pulse, with its line.
    pub(super) pulse: (u64, String),
    pub(super) last_call_ns: u64,
    /// The time and the place of its latest launch or call of NCCL that has one.
    pub(super) last_place: (u64, u32),
}

#[derive(Default)]
pub(super) struct HeardLane {
    /// Some are there twice.
    pub calls: Vec<Called>,
    pub refused: Vec<u64>,
    pub state: Option<State>,
}

impl Heard {
    pub fn see(&mut self, record: &Collective) {
        match *record {
            Collective::Member(member) => drop(self.members.insert(member.seat, member)),
            Collective::Called(called) => {
                self.lanes.entry(called.lane).or_default().calls.push(called);
                self.last_call_ns = self.last_call_ns.max(called.time_ns);
                self.was_at(called.time_ns, called.place);
            }
            Collective::Refused { lane, number } => self.lanes.entry(lane).or_default().refused.push(number),
            Collective::State(state) => self.lanes.entry(state.lane).or_default().state = Some(state),
            Collective::Pulse { time_ns, ref line } => self.pulse = (time_ns, line.clone()),
        }
    }

    pub fn was_at(&mut self, time_ns: u64, place: u32) {
        if place != 0 && time_ns >= self.last_place.0 {
            self.last_place = (time_ns, place);
        }
    }
}
