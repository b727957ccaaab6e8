//! Numbers the calls of one lane, and tells the journal where it stands.

use super::batch::Batch;
use super::functions::Request;
use crate::record::journal;
use gputap_format::journal::Note;
use gputap_format::journal::collective::{Called, Collective, Lane, State};
use std::collections::VecDeque;
use std::sync::Arc;

/// Ranks of a healthy job wait for each other all the time, but briefly.
const STALL_NS: u64 = 2_000_000_000;
/// How many calls on each side of the first unfinished one outlive the journal's size limit.
const KEPT: usize = 4;

pub fn tell(record: Collective) {
    journal::note_as_ours(Note::Collective(record));
}

pub struct Calls {
    /// As of the last look, but for its counts.
    state: State,
    /// Whether the journal has it as it is.
    is_told: bool,
    finished: VecDeque<Called>,
    open: VecDeque<(Called, Arc<Batch>)>,
}

impl Calls {
    pub fn new(lane: Lane, since_ns: u64) -> Self {
        let state = State { lane, since_ns, ..State::default() };
        Self { state, is_told: false, finished: VecDeque::new(), open: VecDeque::new() }
    }

    pub fn add(&mut self, request: &Request, batch: &Arc<Batch>, time_ns: u64) -> Called {
        self.state.called += 1;
        let State { lane, called: number, captured, .. } = self.state;
        let called = Called { lane, number, captured, time_ns, shape: request.shape, place: request.place };
        self.open.push_back((called, batch.clone()));
        called
    }

    pub fn add_captured(&mut self) {
        self.state.captured += 1;
        self.is_told = false;
    }

    pub fn withdraw(&mut self, batch: &Arc<Batch>) {
        while let Some(&(Called { lane, number, .. }, _)) = self.open.back().filter(|open| Arc::ptr_eq(&open.1, batch))
        {
            self.open.pop_back();
            self.state.called -= 1;
            tell(Collective::Refused { lane, number });
        }
    }

    /// Tells when it has stood still for long, and when it goes on after a stall.
    pub fn look(&mut self, is_setting_up: bool, now_ns: u64) {
        let mut has_moved = false;
        while let Some(&(called, _)) = self.open.front().filter(|open| open.1.is_done()) {
            self.open.pop_front();
            self.finished.push_back(called);
            has_moved = true;
        }
        self.finished.drain(..self.finished.len().saturating_sub(KEPT));
        let first = self.open.front();
        let open = if is_setting_up { Some(0) } else { first.map(|first| first.0.number) };
        self.state.launch = first.and_then(|first| first.1.last_launch());
        if has_moved || open != self.state.open {
            (self.state.open, self.state.since_ns, self.is_told) = (open, now_ns, false);
            if std::mem::take(&mut self.state.is_stalled) {
                tell(Collective::State(State { time_ns: now_ns, ..self.state }));
            }
        } else if !self.is_told && now_ns.saturating_sub(self.state.since_ns) >= STALL_NS {
            (self.state.is_stalled, self.is_told) = (open.is_some(), true);
            tell(Collective::State(State { time_ns: now_ns, ..self.state }));
        }
    }

    /// All that a reader needs if the journal has dropped the rest.
    pub fn tell_all(&self, time_ns: u64) {
        let open = self.open.iter().take(KEPT).map(|open| &open.0);
        self.finished.iter().chain(open).for_each(|&called| tell(Collective::Called(called)));
        tell(Collective::State(State { time_ns, ..self.state }));
    }
}
