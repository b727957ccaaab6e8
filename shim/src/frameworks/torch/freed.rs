//! What has become of freed blocks, to explain a pointer that outlives its tensor.

use crate::system::{Lock, PerProcess};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// How many blocks are remembered that no graph points to, and how many that one does.
const REMEMBERED: usize = 256;
const MOST_UNDER_GRAPHS: usize = 1 << 16;

/// The end of one block.
#[derive(Default)]
pub struct Fate {
    /// Once it is freed: the line that did that.
    pub freed_at: OnceLock<Option<&'static str>>,
    /// Some of its memory has gone to another block since.
    pub is_handed_out: AtomicBool,
}

#[derive(Default)]
struct Freed {
    /// The starts of the latest, newest first.
    latest: VecDeque<(u64, Option<&'static str>)>,
    /// Those that a graph points to and whose memory is still free, by their starts. Each has its end.
    under_graphs: BTreeMap<u64, (u64, Arc<Fate>)>,
}

static FREED: PerProcess<Lock<Freed>> = PerProcess::new();

/// `fate` is that of a block which a graph may point to.
pub(super) fn note_freed(bytes: Range<u64>, line: Option<&'static str>, fate: Option<Arc<Fate>>) {
    let mut freed = FREED.lock();
    freed.latest.truncate(REMEMBERED - 1);
    freed.latest.push_front((bytes.start, line));
    if let Some(fate) = fate {
        fate.freed_at.get_or_init(|| line);
        if freed.under_graphs.len() < MOST_UNDER_GRAPHS {
            freed.under_graphs.insert(bytes.start, (bytes.end, fate));
        }
    }
}

pub(super) fn note_handed_out(bytes: Range<u64>) {
    let Some(mut freed) = FREED.existing().map(Lock::lock) else { return };
    while let Some((&start, (_, fate))) =
        freed.under_graphs.range(..bytes.end).next_back().filter(|it| it.1.0 > bytes.start)
    {
        fate.is_handed_out.store(true, Relaxed);
        freed.under_graphs.remove(&start);
    }
}

/// If one of the latest freed blocks started here: the line that freed it.
pub fn lately_freed_at(address: u64) -> Option<Option<&'static str>> {
    FREED.existing()?.lock().latest.iter().find(|(start, _)| *start == address).map(|(_, line)| *line)
}
