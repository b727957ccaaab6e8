//! This process's clocks, and its record of who has used which bytes.

use super::party::Tag;
use crate::system::{Lock, PerProcess};
use gputap_ledger::Memory;
use gputap_ledger::order::{Clocks, Moment, Point, Queue, Relation, Shadow, Step};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard, Weak};

const MOST_VIGILS: usize = 1024;
const MOST_UNSEEN: usize = 64;

#[derive(Default)]
pub struct Engine {
    pub clocks: Clocks,
    pub shadow: Shadow<Tag>,
    vigils: Vec<Watched>,
    /// The latest commands that may write memory of which we know nothing. None follows another.
    unseen: Vec<Point>,
}

struct Watched {
    memory: Memory,
    bytes: Range<u64>,
    point: Point,
    is_broken: Weak<AtomicBool>,
}

/// Tells whether any other command may have written some bytes while one command ran.
#[derive(Clone)]
pub struct Vigil(Arc<AtomicBool>);

static ENGINE: PerProcess<Lock<Engine>> = PerProcess::new();

/// No other lock may be taken while this one is held, but the ledger's.
pub fn lock() -> MutexGuard<'static, Engine> {
    ENGINE.lock()
}

/// Enters a command that uses no memory: a marker or a wait.
pub fn pass(queue: Queue, waits: &[Point], step: Step) -> Point {
    let clocks = &mut lock().clocks;
    let moment = clocks.enqueue(queue, waits, step);
    clocks.keep(moment)
}

/// The same for one that may write memory of which we know nothing.
pub fn pass_unseen(queue: Queue, waits: &[Point], step: Step) -> Point {
    let mut engine = lock();
    let moment = engine.clocks.enqueue(queue, waits, step);
    engine.note_unseen_writes(&moment);
    engine.clocks.keep(moment)
}

pub fn whole_context(context: u64) -> Point {
    lock().clocks.whole_context(context)
}

impl Vigil {
    /// Ask once the command is done.
    pub fn was_alone(&self) -> bool {
        !self.0.load(Relaxed)
    }
}

impl Engine {
    pub fn begin_vigil(&mut self, memory: Memory, bytes: Range<u64>, moment: &Moment, has_rivals: bool) -> Vigil {
        self.vigils.retain(|watched| watched.is_broken.strong_count() > 0);
        let meets_unseen = self.unseen.iter().any(|point| self.clocks.relation(point, moment) != Relation::Ordered);
        let vigil = Vigil(Arc::new(AtomicBool::new(has_rivals || meets_unseen || self.vigils.len() == MOST_VIGILS)));
        if vigil.was_alone() {
            self.vigils.push(Watched { memory, bytes, point: moment.point, is_broken: Arc::downgrade(&vigil.0) });
        }
        vigil
    }

    /// The command that was entered last may write these bytes.
    pub fn disturb_vigils(&mut self, memory: Memory, bytes: &Range<u64>, moment: &Moment) {
        self.disturb(moment, |it| it.memory == memory && it.bytes.start < bytes.end && bytes.start < it.bytes.end);
    }

    /// It may write any.
    pub fn note_unseen_writes(&mut self, moment: &Moment) {
        self.disturb(moment, |_| true);
        self.unseen.retain(|point| self.clocks.relation(point, moment) != Relation::Ordered);
        // With so many, the others break every vigil as well.
        if self.unseen.len() == MOST_UNSEEN {
            self.unseen.remove(0);
        }
        self.unseen.push(moment.point);
    }

    fn disturb(&mut self, moment: &Moment, meets: impl Fn(&Watched) -> bool) {
        let clocks = &self.clocks;
        self.vigils.retain(|watched| {
            let Some(is_broken) = watched.is_broken.upgrade() else { return false };
            is_broken.fetch_or(meets(watched) && clocks.relation(&watched.point, moment) != Relation::Ordered, Relaxed);
            true
        });
    }
}
