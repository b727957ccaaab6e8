//! Memory that is known by its address: CUDA allocations, and OpenCL's SVM and unified shared memory.

use super::guards::Guards;
use super::ledger::Life;
use super::{leaks, names, usage};
use crate::origin::{CallSite, Origin};
use crate::system::{Lock, PerProcess};
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

/// How many freed allocations are remembered, to explain a pointer into one.
const REMEMBERED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Only calls and kernels change it.
    Device,
    /// Device memory that the program mapped to addresses of its choice.
    Mapped,
    /// Device memory that belongs to someone else: a module's variable, another process's allocation.
    Borrowed,
    /// The host can write it without a call: managed memory and SVM.
    Shared,
    /// Pinned or registered host memory.
    Host,
}

pub struct Allocation {
    pub name: Name,
    pub base: u64,
    pub size: u64,
    pub space: Space,
    /// The handle of the context that it dies with; 0 if none.
    pub context: u64,
    pub life: Life,
    /// Set where the driver has allocated more on either side, for the `bounds` check.
    pub guards: OnceLock<Arc<Guards>>,
    /// The call that has freed it, where a check may come to name that.
    pub freed_by: OnceLock<(&'static str, Origin)>,
    /// The program has set CUDA's `SYNC_MEMOPS` for it.
    pub is_synchronous: AtomicBool,
    /// Which of the process's [`frees`] has freed it, from 1. It is 0 while it lives.
    freed_as: AtomicU64,
}

#[derive(Default)]
struct Allocations {
    live: RwLock<BTreeMap<u64, Arc<Allocation>>>,
    /// With the function that freed each.
    freed: Lock<VecDeque<(Arc<Allocation>, &'static str)>>,
}

static ALLOCATIONS: PerProcess<Allocations> = PerProcess::new();
static FREES: AtomicU64 = AtomicU64::new(0);

fn read<T>(look: impl FnOnce(&BTreeMap<u64, Arc<Allocation>>) -> T) -> T {
    look(&ALLOCATIONS.live.read().unwrap_or_else(PoisonError::into_inner))
}

fn write<T>(change: impl FnOnce(&mut BTreeMap<u64, Arc<Allocation>>) -> T) -> T {
    change(&mut ALLOCATIONS.live.write().unwrap_or_else(PoisonError::into_inner))
}

fn containing(live: &BTreeMap<u64, Arc<Allocation>>, address: u64) -> Option<&Arc<Allocation>> {
    live.range(..=address).next_back().map(|entry| entry.1).filter(|allocation| address < allocation.end())
}

impl Allocation {
    pub fn new(name: Name, base: u64, size: u64, space: Space, context: u64) -> Self {
        Self {
            name,
            base,
            size,
            space,
            context,
            life: Life::begin(matches!(space, Space::Device | Space::Mapped)),
            guards: OnceLock::new(),
            freed_by: OnceLock::new(),
            is_synchronous: false.into(),
            freed_as: 0.into(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.freed_as.load(Relaxed) == 0
    }

    pub fn end_life(&self) {
        self.freed_as.store(FREES.fetch_add(1, Relaxed) + 1, Relaxed);
    }

    /// It comes from one of the driver's pools, and so belongs to no context.
    pub fn is_stream_ordered(&self) -> bool {
        self.context == 0 && matches!(self.space, Space::Device | Space::Borrowed)
    }

    pub fn end(&self) -> u64 {
        self.base.saturating_add(self.size)
    }
}

pub fn insert(call: &impl CallSite, base: u64, size: u64, space: Space, context: u64) -> Arc<Allocation> {
    let name = names::next(Kind::Mem);
    let allocation = Arc::new(Allocation::new(name, base, size, space, context));
    if !matches!(space, Space::Host | Space::Borrowed) {
        usage::allocated(name, size);
    }
    if space != Space::Borrowed {
        leaks::allocated(call, name, size);
    }
    // What still stands at these addresses went in a way that we did not see.
    write(|live| {
        while let Some((&start, _)) = live.range(..allocation.end()).next_back().filter(|entry| entry.1.end() > base) {
            if let Some(gone) = live.remove(&start) {
                gone.end_life();
                usage::freed(gone.name);
            }
        }
        live.insert(base, allocation.clone());
    });
    allocation
}

/// Notes that `function` has freed an allocation. Its address may belong to another thread's new one by now.
pub fn remove(allocation: &Arc<Allocation>, function: &'static str) {
    allocation.end_life();
    write(|live| {
        if live.get(&allocation.base).is_some_and(|current| Arc::ptr_eq(current, allocation)) {
            live.remove(&allocation.base);
        }
    });
    usage::freed(allocation.name);
    leaks::freed(allocation.name, function);
    let mut freed = ALLOCATIONS.freed.lock();
    freed.truncate(REMEMBERED - 1);
    freed.push_front((allocation.clone(), function));
}

pub fn at(address: u64) -> Option<Arc<Allocation>> {
    read(|live| containing(live, address).cloned())
}

/// The live allocations on either side of an address that have a byte within `distance` of it.
pub fn near(address: u64, distance: u64) -> Vec<Arc<Allocation>> {
    read(|live| {
        let below = live.range(..address).next_back().filter(|entry| address < entry.1.end().saturating_add(distance));
        let above = live.range(address..=address.saturating_add(distance)).next();
        below.into_iter().chain(above).map(|entry| entry.1.clone()).collect()
    })
}

/// How many allocations have been freed so far.
#[inline]
pub fn frees() -> u64 {
    FREES.load(Relaxed)
}

/// The allocation that held an address when [`frees`] was this, or that holds it now. A stream may free what its launches use.
pub fn as_of(frees: u64, address: u64) -> Option<Arc<Allocation>> {
    at(address).or_else(|| Some(freed_at(address)?.0).filter(|freed| freed.freed_as.load(Relaxed) > frees))
}

/// The live allocations that `keep` accepts, by address.
pub fn select(keep: impl Fn(&Allocation) -> bool) -> Vec<Arc<Allocation>> {
    read(|live| live.values().filter(|allocation| keep(allocation)).cloned().collect())
}

/// The most recently freed allocation that held `address`, and the function that freed it.
pub fn freed_at(address: u64) -> Option<(Arc<Allocation>, &'static str)> {
    ALLOCATIONS.freed.lock().iter().find(|freed| (freed.0.base..freed.0.end()).contains(&address)).cloned()
}

/// An address as a name and an offset, for the log. The call that frees an allocation still shows its name.
pub fn name_at(address: u64) -> Option<(Name, u64)> {
    let place = |allocation: &Allocation| (allocation.name, address - allocation.base);
    let just_freed =
        || ALLOCATIONS.freed.lock().iter().take(4).find(|freed| freed.0.base == address).map(|freed| place(&freed.0));
    read(|live| containing(live, address).map(|allocation| place(allocation))).or_else(just_freed)
}

/// What is known about an address that is in no live allocation.
pub fn explain_stray(address: u64) -> String {
    if let Some((allocation, function)) = freed_at(address) {
        return format!("{address:#x} is in {}, which {function} has freed", names::labelled(allocation.name));
    }
    match address.checked_sub(1).map(at) {
        None => "NULL is in no live allocation".into(),
        Some(Some(before)) => {
            format!("{address:#x} is just past the end of {}, and in no live allocation", names::labelled(before.name))
        }
        Some(None) => format!("{address:#x} is in no live allocation"),
    }
}
