//! Where each backward node was made. A node knows the thread that made it, and its number among that thread's.

use crate::frameworks::python::Context;
use crate::system::{Lock, PerProcess, key_of};
use foldhash::HashMap;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// How many of a thread's latest nodes are remembered.
const REMEMBERED: u64 = 1 << 19;
const MOST_CONTEXTS: usize = 1 << 16;
/// Nodes outlive their thread, as under `DataParallel`, but not for long.
const MOST_ENDED_THREADS: usize = 256;

#[derive(Default)]
struct Nodes {
    /// Each number at its remainder.
    ring: Vec<Option<(u64, Arc<Context>)>>,
    /// By the hash of their frames and module. Every step comes by the same places, and one copy of each will do.
    contexts: HashMap<u64, Arc<Context>>,
}

static THREADS: PerProcess<Lock<BTreeMap<u64, Arc<Lock<Nodes>>>>> = PerProcess::new();

thread_local!(static OWN: OnceCell<Arc<Lock<Nodes>>> = const { OnceCell::new() });

/// This thread has made these nodes. What an inner operator has said of some stands.
pub fn note(thread: impl FnOnce() -> u64, numbers: Range<u64>, context: &Arc<Context>) {
    let _ = OWN.try_with(|own| {
        let mut nodes = own.get_or_init(|| register(thread())).lock();
        let context = nodes.shared(context);
        for number in numbers.start.max(numbers.end.saturating_sub(REMEMBERED))..numbers.end {
            let at = (number % REMEMBERED) as usize;
            if nodes.ring.len() <= at {
                nodes.ring.resize(at + 1, None);
            }
            if nodes.ring[at].as_ref().is_none_or(|known| known.0 != number) {
                nodes.ring[at] = Some((number, context.clone()));
            }
        }
    });
}

pub fn find((thread, number): (u64, u64)) -> Option<Arc<Context>> {
    let nodes = THREADS.existing()?.lock().get(&thread)?.clone();
    let nodes = nodes.lock();
    let (known, context) = nodes.ring.get((number % REMEMBERED) as usize)?.as_ref()?;
    (*known == number).then(|| context.clone())
}

fn register(thread: u64) -> Arc<Lock<Nodes>> {
    let mut threads = THREADS.lock();
    let ended: Vec<_> = threads.iter().filter(|entry| Arc::strong_count(entry.1) == 1).map(|entry| *entry.0).collect();
    ended.iter().rev().skip(MOST_ENDED_THREADS).for_each(|old| _ = threads.remove(old));
    threads.entry(thread).or_default().clone()
}

impl Nodes {
    fn shared(&mut self, context: &Arc<Context>) -> Arc<Context> {
        let frames = context.frames.iter().fold(0, |key, &frame| key_of((key, std::ptr::from_ref(frame))));
        let identity = (frames, context.module.as_ref().map(Arc::as_ptr));
        if self.contexts.len() == MOST_CONTEXTS {
            self.contexts.clear();
        }
        let key = key_of(identity);
        self.contexts.entry(key).or_insert_with(|| context.clone()).clone()
    }
}
