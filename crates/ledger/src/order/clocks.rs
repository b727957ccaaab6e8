//! Which command comes before which.
//!
//! What the host has waited for comes before all later commands, of any thread. Every table is bounded: what one forgets
//! is in doubt from then on, so it can cost a finding but never make one.

use super::clock::{Breadth, Clock, Discipline, Group, Mark, Queue};
use foldhash::HashMap;
use std::collections::VecDeque;

const MOST_GROUPS: usize = 1 << 15;
const MOST_POINTS: usize = 1 << 15;
const MOST_GATES: usize = 256;

/// What a command does to the order of its queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    /// It waits for all that its queue has so far, even if that is out of order.
    pub follows_all: bool,
    /// All later commands of its queue wait for it.
    pub blocks_all: bool,
    /// It also waits for something that we do not model: a value in memory, a user event, a function of the host's.
    pub is_gate: bool,
}

/// The end of a command, as an event stands for it.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    mark: Mark,
    gate: u64,
    /// Its clock has more than its mark, and went into [`Clocks::points`].
    has_past: bool,
    /// What it waits for may come from commands that the program has yet to enqueue.
    is_gated: bool,
}

/// A command that has just been entered, with all that comes before it.
pub struct Moment {
    pub point: Point,
    clock: Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Ordered,
    /// Something that we do not model, or have forgotten, may order them.
    Undecided,
    Unordered,
}

#[derive(Default)]
struct State {
    /// What the group's next command follows.
    next: Clock,
    /// What its commands so far follow, outside the group.
    gathered: Clock,
}

/// The gates of one queue or chain.
struct Gates {
    first_serial: u64,
    /// `None` stands for gates that we have lost track of.
    latest: Option<Mark>,
}

#[derive(Default)]
pub struct Clocks {
    serial: u64,
    groups: HashMap<Group, State>,
    /// The latest command of each chain.
    chain_ends: HashMap<u64, u64>,
    /// The clocks of the latest points that were kept, by serial number.
    points: VecDeque<(u64, Clock)>,
    /// Up to which serial number the host knows each group to be done.
    done: HashMap<Group, u64>,
    /// The host may know more than that of the commands up to this one.
    doubt: u64,
    /// The gates that the host does not know to be passed, oldest first.
    gates: Vec<Gates>,
    /// The latest gate at the time when we last forgot the groups.
    forgotten_gate: u64,
}

impl Point {
    /// It rises from command to command.
    pub fn serial(&self) -> u64 {
        self.mark.serial
    }

    /// Whether its own queue runs it after `earlier`.
    pub fn follows_in_queue(&self, earlier: &Self) -> bool {
        self.mark.covers(&earlier.mark)
    }

    pub fn is_gated(&self) -> bool {
        self.is_gated
    }
}

impl Clocks {
    /// Enters a command. [`Clocks::keep`] its moment if anything may wait for it.
    pub fn enqueue(&mut self, queue: Queue, waits: &[Point], step: Step) -> Moment {
        self.serial += 1;
        self.stay_bounded();
        let is_legacy = queue.discipline == Discipline::Legacy;
        let is_in_order = queue.discipline != Discipline::OutOfOrder;
        let mut mark = Mark { serial: self.serial, queue, chain: self.serial, breadth: Breadth::Queue };
        let (own, blocking) = ((Breadth::Queue, queue.id), mark.group_at(Breadth::Blocking));

        let mut clock = Clock { gate: self.forgotten_gate, ..Clock::default() };
        for state in [Some(own), blocking].into_iter().flatten().filter_map(|group| self.groups.get(&group)) {
            clock.merge(&state.next, |mark| !self.is_known_done(mark));
        }
        waits.iter().for_each(|point| self.add_point(&mut clock, point));
        if is_legacy {
            mark.breadth = Breadth::Blocking;
        } else if !is_in_order && !step.follows_all {
            (mark.breadth, mark.chain) = (Breadth::Chain, self.extend_chain(queue, waits));
        }
        if (is_legacy || !is_in_order)
            && let Some(state) = mark.group_at(mark.breadth).and_then(|it| self.groups.get(&it))
        {
            clock.merge(&state.gathered, |mark| !self.is_known_done(mark));
        }
        if step.is_gate {
            self.open_gate(mark);
            clock.gate = self.serial;
        }
        clock.add(mark);

        let can_be_gathered = |group: &Group| group.0 > Breadth::Queue || (*group == own && !is_in_order);
        for group in mark.groups().filter(can_be_gathered) {
            let is_outside = |mark: &Mark| mark.group_at(group.0) != Some(group);
            self.groups.entry(group).or_default().gathered.merge(&clock, is_outside);
        }
        if is_in_order || step.blocks_all {
            let group = blocking.filter(|_| is_legacy).unwrap_or(own);
            self.groups.entry(group).or_default().next.clone_from(&clock);
        }
        self.moment(mark, clock)
    }

    /// The end of all that a context's queues have so far.
    pub fn whole_context(&mut self, context: u64) -> Point {
        self.serial += 1;
        let queue = Queue { id: 0, context, discipline: Discipline::InOrder };
        let mark = Mark { serial: self.serial, queue, chain: 0, breadth: Breadth::Context };
        let mut clock = self.groups.get(&(Breadth::Context, context)).map(|it| it.gathered.clone()).unwrap_or_default();
        clock.gate = clock.gate.max(self.forgotten_gate);
        clock.add(mark);
        let moment = self.moment(mark, clock);
        self.keep(moment)
    }

    /// For the moment that was entered last.
    pub fn keep(&mut self, Moment { point, clock }: Moment) -> Point {
        if point.has_past {
            if self.points.len() == MOST_POINTS {
                self.points.pop_front();
            }
            self.points.push_back((point.serial(), clock));
        }
        point
    }

    /// The host has learnt that this point is passed.
    pub fn complete(&mut self, point: &Point) {
        let mut clock = Clock::default();
        self.add_point(&mut clock, point);
        for mark in &clock.marks {
            mark.groups().take(1).for_each(|group| _ = self.done.insert(group, mark.serial));
        }
        self.doubt = self.doubt.max(clock.doubt);
        let mut gates = std::mem::take(&mut self.gates);
        let was_gated = gates.first().is_some_and(|oldest| oldest.first_serial <= clock.gate);
        gates.retain(|gates| !gates.latest.is_some_and(|latest| self.is_known_done(&latest)));
        self.gates = gates;
        // Anything so far may have been what opened the gate.
        if was_gated {
            self.doubt_all();
        }
        self.stay_bounded();
    }

    /// The host may learn, in a way that we do not see, that any of the commands so far is done.
    pub fn doubt_all(&mut self) {
        self.doubt = self.serial;
    }

    /// Whether the host may have known a command to be done before we did.
    pub fn is_in_doubt(&self, point: &Point) -> bool {
        point.serial() <= self.doubt
    }

    /// How a command stands to what the host does next.
    pub fn to_host(&self, point: &Point) -> Relation {
        match () {
            () if self.is_known_done(&point.mark) => Relation::Ordered,
            () if self.is_in_doubt(point) => Relation::Undecided,
            () => Relation::Unordered,
        }
    }

    /// How an earlier command stands to the one that was entered last.
    pub fn relation(&self, earlier: &Point, later: &Moment) -> Relation {
        if later.clock.covers(&earlier.mark) {
            return Relation::Ordered;
        }
        let is_in_doubt = earlier.is_gated || later.point.is_gated || earlier.serial() <= later.clock.doubt;
        match self.to_host(earlier) {
            Relation::Unordered if is_in_doubt => Relation::Undecided,
            relation => relation,
        }
    }

    /// How many marks are stored.
    pub fn size(&self) -> usize {
        let of_groups = self.groups.values().map(|state| 1 + state.next.marks.len() + state.gathered.marks.len());
        let of_points = self.points.iter().map(|(_, clock)| clock.marks.len());
        of_groups.chain(of_points).sum::<usize>() + self.done.len() + self.chain_ends.len() + self.gates.len()
    }

    fn is_known_done(&self, mark: &Mark) -> bool {
        mark.groups().any(|group| self.done.get(&group).is_some_and(|&done| done >= mark.serial))
    }

    fn moment(&self, mark: Mark, clock: Clock) -> Moment {
        let is_gated = self.gates.first().is_some_and(|oldest| oldest.first_serial <= clock.gate);
        let has_past = clock.marks.len() > 1 || clock.doubt > self.doubt;
        Moment { point: Point { mark, gate: clock.gate, has_past, is_gated }, clock }
    }

    fn add_point(&self, clock: &mut Clock, point: &Point) {
        if self.is_known_done(&point.mark) {
            return;
        }
        clock.gate = clock.gate.max(point.gate);
        clock.add(point.mark);
        if point.has_past {
            match self.points.binary_search_by_key(&point.serial(), |kept| kept.0) {
                Ok(at) => clock.merge(&self.points[at].1, |mark| !self.is_known_done(mark)),
                Err(_) => clock.doubt = clock.doubt.max(point.serial()),
            }
        }
    }

    /// The chain of a new command. One that goes on with another's keeps the clocks of an out-of-order queue small.
    fn extend_chain(&mut self, queue: Queue, waits: &[Point]) -> u64 {
        let ends_chain = |mark: &&Mark| mark.queue == queue && self.chain_ends.get(&mark.chain) == Some(&mark.serial);
        let chain = waits.iter().map(|point| &point.mark).find(ends_chain).map_or(self.serial, |mark| mark.chain);
        self.chain_ends.insert(chain, self.serial);
        chain
    }

    fn open_gate(&mut self, mark: Mark) {
        if let Some(earlier) = self.gates.iter_mut().filter_map(|it| it.latest.as_mut()).find(|it| mark.covers(it)) {
            *earlier = mark;
        } else if self.gates.len() == MOST_GATES {
            self.gates[MOST_GATES - 1].latest = None;
        } else {
            self.gates.push(Gates { first_serial: mark.serial, latest: Some(mark) });
        }
    }

    fn stay_bounded(&mut self) {
        if self.chain_ends.len() >= MOST_GROUPS {
            self.chain_ends.clear();
        }
        if self.done.len() >= MOST_GROUPS {
            self.done.clear();
            self.doubt_all();
        }
        if self.groups.len() >= MOST_GROUPS {
            self.groups.clear();
            self.forgotten_gate = if self.gates.is_empty() { 0 } else { self.serial };
            self.doubt_all();
        }
    }
}
