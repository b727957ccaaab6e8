//! Which bytes of the tensors from `torch.empty` nothing has written yet.
//!
//! Poison would need the tensor's stream, which the allocator does not tell. So writes are followed instead, and whatever
//! may write in a way that we cannot follow ends that for all tensors.

use crate::system::{Lock, PerProcess};
use gputap_format::journal::Name;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const MOST_STRETCHES: usize = 1 << 16;

#[derive(Clone)]
pub struct Stretch {
    pub bytes: Range<u64>,
    /// Where the tensor starts, and the line that made it.
    pub base: u64,
    pub line: Option<&'static str>,
}

#[derive(Default)]
struct Unwritten {
    by_start: BTreeMap<u64, Stretch>,
    /// Other processes can write these.
    shared: BTreeSet<Name>,
}

static UNWRITTEN: PerProcess<Lock<Unwritten>> = PerProcess::new();
static HAS_ANY: PerProcess<AtomicBool> = PerProcess::new();

#[inline]
pub fn has_any() -> bool {
    HAS_ANY.load(Relaxed)
}

fn change(work: impl FnOnce(&mut Unwritten)) {
    let mut all = UNWRITTEN.lock();
    work(&mut all);
    if all.by_start.len() > MOST_STRETCHES {
        all.by_start.clear();
    }
    HAS_ANY.store(!all.by_start.is_empty(), Relaxed);
}

pub fn add(bytes: Range<u64>, allocation: Name, line: Option<&'static str>) {
    change(|all| {
        if !all.shared.contains(&allocation) {
            all.by_start.insert(bytes.start, Stretch { base: bytes.start, bytes, line });
        }
    });
}

/// Something may write these bytes, or they are freed.
pub fn remove(bytes: &Range<u64>) {
    if !has_any() || bytes.is_empty() {
        return;
    }
    change(|all| {
        while let Some(old) = all.last_within(bytes).cloned() {
            all.by_start.remove(&old.bytes.start);
            for rest in [old.bytes.start..bytes.start, bytes.end..old.bytes.end].into_iter().filter(|it| !it.is_empty())
            {
                all.by_start.insert(rest.start, Stretch { bytes: rest, ..old });
            }
        }
    });
}

pub fn remove_all() {
    if has_any() {
        change(|all| all.by_start.clear());
    }
}

pub fn note_shared(allocation: Name, bytes: &Range<u64>) {
    change(|all| _ = all.shared.insert(allocation));
    remove(bytes);
}

/// The last stretch that has some of these bytes, cut to them.
pub fn find(bytes: &Range<u64>) -> Option<Stretch> {
    let found = has_any().then(|| UNWRITTEN.lock().last_within(bytes).cloned())??;
    Some(Stretch { bytes: found.bytes.start.max(bytes.start)..found.bytes.end.min(bytes.end), ..found })
}

impl Unwritten {
    fn last_within(&self, bytes: &Range<u64>) -> Option<&Stretch> {
        let (_, last) = self.by_start.range(..bytes.end).next_back()?;
        (last.bytes.end > bytes.start && !bytes.is_empty()).then_some(last)
    }
}
