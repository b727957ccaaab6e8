//! Estimates where tensors end in the pools of frameworks that do not tell us.

use crate::gaps;
use crate::launch::watches_memory;
use crate::linkage::objects;
use crate::system::{Lock, PerProcess};
use crate::track::allocations::{Allocation, Space};
use gputap_format::journal::Name;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Pools align their tensors to this or more.
const ALIGNMENT: u64 = 256;
/// How many copies are remembered, and how many launches after one it may still be running.
const RECENT: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Program,
    /// PyTorch has reported a block in it.
    Torch,
    Framework,
    /// It was made while PyTorch was loaded: by its allocator, or by a library for its own use.
    MaybeTorch,
}

#[derive(Default)]
struct Pools {
    owners: BTreeMap<Name, Owner>,
    /// Those that were there before memory was followed.
    unfollowed: BTreeSet<Name>,
    /// The ranges that launches and copies have written, by their starts.
    written: BTreeMap<u64, Ends>,
    /// The latest copies into pools, newest first.
    copies: VecDeque<Copied>,
}

/// A shorter write to the same start may be a smaller tensor, or the same one with values that did not change.
#[derive(Clone, Copy)]
struct Ends {
    latest: u64,
    farthest: u64,
}

struct Copied {
    range: Range<u64>,
    stream: Name,
    next_launch: u64,
}

static POOLS: PerProcess<Lock<Pools>> = PerProcess::new();
static TORCH_REPORTS: PerProcess<AtomicBool> = PerProcess::new();

/// An allocation is taken for a pool if it was made while a framework was loaded whose pool is not turned off.
pub fn note(allocation: &Allocation) {
    if let Some(owner) = watches_memory().then(|| likely_owner(allocation)).flatten() {
        POOLS.lock().owners.insert(allocation.name, owner);
    }
}

/// For what was allocated before memory was followed. PyTorch's blocks in it were not noted, so an address without one
/// may still be a tensor's.
pub fn note_unfollowed(allocations: &[Arc<Allocation>]) {
    for allocation in allocations.iter().filter(|allocation| likely_owner(allocation).is_some()) {
        let mut pools = POOLS.lock();
        pools.owners.insert(allocation.name, Owner::Framework);
        pools.unfollowed.insert(allocation.name);
        drop(pools);
        gaps::remark(|| {
            "pools were made before `gputap set`, so older tensors have estimated extents where no operator tells them"
                .into()
        });
    }
}

fn likely_owner(allocation: &Allocation) -> Option<Owner> {
    if !matches!(allocation.space, Space::Device | Space::Mapped | Space::Shared) {
        return None;
    }
    let is_set = |name, value| std::env::var(name).is_ok_and(|set| set == value);
    let is_loaded = |part: &[u8]| {
        objects::walk(|object| object.path.to_bytes().windows(part.len()).find(|&at| at == part).map(drop)).is_some()
    };
    let xla = [b"xla_cuda_plugin".as_slice(), b"libtensorflow"].into_iter().any(is_loaded);
    // XLA's mappings are rounded up to megabytes even without its pool.
    let is_unpooled = ["platform", "cuda_async"].into_iter().any(|kind| is_set("XLA_PYTHON_CLIENT_ALLOCATOR", kind));
    if (xla && (!is_unpooled || allocation.space == Space::Mapped))
        || (is_loaded(b"/cupy/cuda/memory.") && !is_set(gputap_format::settings::CUPY_POOL_OFF, "1"))
    {
        Some(Owner::Framework)
    } else if !allocation.is_stream_ordered()
        && is_loaded(b"libc10_cuda")
        && !is_set("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")
    {
        Some(Owner::MaybeTorch)
    } else {
        None
    }
}

pub fn note_torch_report() {
    TORCH_REPORTS.store(true, Relaxed);
}

/// Whether the reports of PyTorch's allocator reach us.
pub fn torch_reports() -> bool {
    TORCH_REPORTS.load(Relaxed)
}

/// PyTorch has reported a block in it.
pub fn note_torch(allocation: &Allocation) {
    let mut pools = POOLS.lock();
    if !pools.unfollowed.contains(&allocation.name) {
        pools.owners.insert(allocation.name, Owner::Torch);
    }
}

pub fn forget(allocation: &Allocation) {
    let Some(mut pools) = POOLS.existing().map(Lock::lock) else { return };
    if pools.owners.remove(&allocation.name).is_some() {
        pools.forget_between(allocation.base, allocation.end());
    }
}

/// Whose memory it is. PyTorch's counts as any framework's where its allocator does not report.
pub fn owner(allocation: &Allocation) -> Owner {
    match noted_owner(allocation) {
        Owner::MaybeTorch if !torch_reports() => Owner::Framework,
        owner => owner,
    }
}

/// A launch points to it. A copy is no reason to complain: a library may make one before the first tensor.
pub fn owner_at_launch(allocation: &Allocation) -> Owner {
    let owner = owner(allocation);
    if owner == Owner::Framework && noted_owner(allocation) == Owner::MaybeTorch {
        gaps::remark(|| {
            "this PyTorch's allocator does not report its blocks to gputap, so tensors' extents are estimates; \
         --exact-extents makes them exact"
                .into()
        });
    }
    owner
}

fn noted_owner(allocation: &Allocation) -> Owner {
    POOLS.existing().and_then(|pools| pools.lock().owners.get(&allocation.name).copied()).unwrap_or(Owner::Program)
}

/// How far behind a pointer a launch of this many threads is watched. A pool may go on for many gigabytes.
pub fn reach(threads: u64) -> u64 {
    threads.saturating_mul(1024).clamp(16 << 20, 1 << 30)
}

impl Pools {
    fn write(&mut self, start: u64, ends: Ends) {
        self.forget_between(start, ends.latest);
        self.written.insert(start, ends);
    }

    fn forget_between(&mut self, start: u64, end: u64) {
        while let Some((&inside, _)) = self.written.range(start..end).next() {
            self.written.remove(&inside);
        }
    }
}

/// A copy fills exactly this range.
pub fn copied(start: u64, bytes: u64, stream: Name) {
    let mut pools = POOLS.lock();
    pools.write(start, Ends { latest: start + bytes, farthest: start + bytes });
    let copies = &mut pools.copies;
    copies.truncate(RECENT - 1);
    copies.push_front(Copied { range: start..start + bytes, stream, next_launch: crate::launch::next_number() });
}

/// Whether `address` is in a neighbour of the tensor at `start` that another stream may have been filling during a launch.
pub fn is_in_concurrent_copy(start: u64, address: u64, stream: Name, launch: u64) -> bool {
    let is_neighbour = |copy: &Copied| copy.range.start > start && copy.range.contains(&address);
    let is_concurrent = |copy: &Copied| copy.stream != stream && copy.next_launch + RECENT as u64 > launch;
    POOLS.lock().copies.iter().any(|copy| is_neighbour(copy) && is_concurrent(copy))
}

/// A launch has changed bytes up to this far from `start`, counted in whole blocks of 16.
pub fn changed(start: u64, bytes: u64) {
    if bytes > 0 {
        let (mut pools, end) = (POOLS.lock(), start + bytes);
        let known = pools.written.get(&start).map(|ends| ends.farthest).filter(|&known| known + 15 >= end);
        let farthest = known.unwrap_or(end.next_multiple_of(ALIGNMENT));
        pools.write(start, Ends { latest: end.min(farthest), farthest });
    }
}

fn distance(address: u64, end: fn(&Ends) -> u64) -> Option<u64> {
    let end = end(POOLS.lock().written.range(..=address).next_back()?.1);
    (end > address).then(|| end - address)
}

/// The bytes from `address` that probably are one tensor.
pub fn extent(address: u64) -> Option<u64> {
    distance(address, |ends| ends.farthest)
}

/// The bytes from `address` that surely are.
pub fn sure_extent(address: u64) -> Option<u64> {
    distance(address, |ends| ends.latest)
}
