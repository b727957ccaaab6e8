//! This process's clocks, and its record of who has used which bytes.

use super::party::Tag;
use crate::system::{Lock, PerProcess};
use gputap_ledger::Memory;
use gputap_ledger::order::{Clocks, Moment, Point, Queue, Relation, Shadow, Step};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard, Weak};

const MOST_VIGILS: usize = 1024;

#[derive(Default)]
pub struct Engine {
    pub clocks: Clocks,
    pub shadow: Shadow<Tag>,
    vigils: Vec<Watched>,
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

/// Enters a command that uses no memory: a marker, a wait, or a launch out of scope.
pub fn pass(queue: Queue, waits: &[Point], step: Step) -> Point {
    let clocks = &mut lock().clocks;
    let moment = clocks.enqueue(queue, waits, step);
    clocks.keep(moment)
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
    pub fn begin_vigil(&mut self, memory: Memory, bytes: Range<u64>, point: Point, has_rivals: bool) -> Vigil {
        self.vigils.retain(|watched| watched.is_broken.strong_count() > 0);
        let vigil = Vigil(Arc::new(AtomicBool::new(has_rivals || self.vigils.len() == MOST_VIGILS)));
        if vigil.was_alone() {
            self.vigils.push(Watched { memory, bytes, point, is_broken: Arc::downgrade(&vigil.0) });
        }
        vigil
    }

    /// The command that was entered last may write these bytes.
    pub fn disturb_vigils(&mut self, memory: Memory, bytes: &Range<u64>, moment: &Moment) {
        let clocks = &self.clocks;
        self.vigils.retain(|watched| {
            let meets = watched.memory == memory && watched.bytes.start < bytes.end && bytes.start < watched.bytes.end;
            let Some(is_broken) = watched.is_broken.upgrade() else { return false };
            is_broken.fetch_or(meets && clocks.relation(&watched.point, moment) != Relation::Ordered, Relaxed);
            true
        });
    }
}
