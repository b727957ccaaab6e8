//! A vector clock: all the commands that come before some point.

/// A clock with more marks forgets its oldest, and is in doubt about them.
const MOST_MARKS: usize = 32;

/// How a queue orders its commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discipline {
    InOrder,
    /// Only events and barriers order them. A graph's nodes are such commands too.
    OutOfOrder,
    /// In order, and behind what the legacy stream of its context has so far.
    Blocking,
    /// In order, and behind what the blocking streams of its context have so far.
    Legacy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queue {
    pub id: u64,
    pub context: u64,
    pub discipline: Discipline,
}

/// A set of commands that one wait can cover. Each kind lies inside the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Breadth {
    /// Commands of an out-of-order queue, of which each waits for the one before.
    Chain,
    Queue,
    /// The legacy stream and the blocking streams of a context.
    Blocking,
    Context,
}

pub(super) type Group = (Breadth, u64);

/// Stands for the commands of one group up to `serial`, which counts the commands of all queues.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub serial: u64,
    pub queue: Queue,
    pub chain: u64,
    pub breadth: Breadth,
}

impl Mark {
    pub fn group_at(&self, breadth: Breadth) -> Option<Group> {
        let Queue { id, context, discipline } = self.queue;
        let member = match breadth {
            _ if breadth < self.breadth => return None,
            Breadth::Chain => self.chain,
            Breadth::Queue => id,
            Breadth::Blocking if !matches!(discipline, Discipline::Blocking | Discipline::Legacy) => return None,
            Breadth::Blocking | Breadth::Context => context,
        };
        Some((breadth, member))
    }

    /// Its own group, and then those around that.
    pub fn groups(&self) -> impl Iterator<Item = Group> {
        let breadths = [Breadth::Chain, Breadth::Queue, Breadth::Blocking, Breadth::Context];
        breadths.into_iter().filter_map(|breadth| self.group_at(breadth))
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.serial >= other.serial && other.group_at(self.breadth) == self.group_at(self.breadth)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Clock {
    /// None covers another.
    pub marks: Vec<Mark>,
    /// Commands up to this serial number may come before, although no mark says so.
    pub doubt: u64,
    /// The latest command before it that waits for something which we do not model.
    pub gate: u64,
}

impl Clock {
    pub fn covers(&self, mark: &Mark) -> bool {
        self.marks.iter().any(|own| own.covers(mark))
    }

    pub fn add(&mut self, mark: Mark) {
        if self.covers(&mark) {
            return;
        }
        self.marks.retain(|own| !mark.covers(own));
        self.marks.push(mark);
        if self.marks.len() > MOST_MARKS
            && let Some(oldest) = (0..self.marks.len()).min_by_key(|&at| self.marks[at].serial)
        {
            self.doubt = self.doubt.max(self.marks.swap_remove(oldest).serial);
        }
    }

    /// Takes over all of `other`, and of its marks those that `is_needed` accepts.
    pub fn merge(&mut self, other: &Self, is_needed: impl Fn(&Mark) -> bool) {
        (self.doubt, self.gate) = (self.doubt.max(other.doubt), self.gate.max(other.gate));
        let needed = other.marks.iter().copied().filter(is_needed);
        match self.marks.is_empty() {
            true => self.marks.extend(needed),
            false => needed.for_each(|mark| self.add(mark)),
        }
    }
}
