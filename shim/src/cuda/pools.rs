//! Estimates where tensors end in the pools of frameworks that do not tell us.

use super::torch;
use crate::interpose::objects;
use crate::launch::watches_memory;
use crate::system::{Lock, PerProcess};
use crate::track::allocations::{Allocation, Space};
use gputap_format::journal::Name;
use std::collections::BTreeMap;

/// Pools align their tensors to this or more.
const ALIGNMENT: u64 = 256;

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
    /// The ends of the ranges that launches and copies have written, by their starts.
    written: BTreeMap<u64, u64>,
}

static POOLS: PerProcess<Lock<Pools>> = PerProcess::new();

/// An allocation is taken for a pool if it was made while a framework was loaded whose pool is not turned off.
pub fn note(allocation: &Allocation) {
    if !watches_memory() || !matches!(allocation.space, Space::Device | Space::Mapped | Space::Shared) {
        return;
    }
    let is_set = |name, value| std::env::var(name).is_ok_and(|set| set == value);
    let is_loaded = |part: &[u8]| {
        objects::walk(|object| object.path.to_bytes().windows(part.len()).find(|&at| at == part).map(drop)).is_some()
    };
    let xla = [b"xla_cuda_plugin".as_slice(), b"libtensorflow"].into_iter().any(is_loaded);
    // XLA's mappings are rounded up to megabytes even without its pool.
    let is_unpooled = ["platform", "cuda_async"].into_iter().any(|kind| is_set("XLA_PYTHON_CLIENT_ALLOCATOR", kind));
    let is_stream_ordered = allocation.space == Space::Device && allocation.context == 0;
    let owner = if (xla && (!is_unpooled || allocation.space == Space::Mapped))
        || (is_loaded(b"/cupy/cuda/memory.") && !is_set(gputap_format::settings::CUPY_POOL_OFF, "1"))
    {
        Owner::Framework
    } else if !is_stream_ordered && is_loaded(b"libc10_cuda") && !is_set("PYTORCH_NO_CUDA_MEMORY_CACHING", "1") {
        Owner::MaybeTorch
    } else {
        return;
    };
    POOLS.lock().owners.insert(allocation.name, owner);
}

/// PyTorch has reported a block in it.
pub fn note_torch(allocation: &Allocation) {
    POOLS.lock().owners.insert(allocation.name, Owner::Torch);
}

pub fn forget(allocation: &Allocation) {
    let Some(mut pools) = POOLS.existing().map(Lock::lock) else { return };
    if pools.owners.remove(&allocation.name).is_some() {
        pools.forget_between(allocation.base, allocation.end());
    }
}

/// Whose memory it is. PyTorch's counts as any framework's where its allocator does not report.
pub fn owner(allocation: &Allocation) -> Owner {
    match POOLS.existing().and_then(|pools| pools.lock().owners.get(&allocation.name).copied()) {
        Some(Owner::MaybeTorch) if !torch::reports() => {
            torch::complain_of_silence();
            Owner::Framework
        }
        owner => owner.unwrap_or(Owner::Program),
    }
}

/// How far behind a pointer a launch of this many threads is watched. A pool may go on for many gigabytes.
pub fn reach(threads: u64) -> u64 {
    threads.saturating_mul(1024).clamp(16 << 20, 1 << 30)
}

impl Pools {
    fn forget_between(&mut self, start: u64, end: u64) {
        while let Some((&inside, _)) = self.written.range(start..end).next() {
            self.written.remove(&inside);
        }
    }
}

/// A copy has filled exactly this range.
pub fn filled(start: u64, bytes: u64) {
    let mut pools = POOLS.lock();
    pools.forget_between(start, start + bytes);
    pools.written.insert(start, start + bytes);
}

/// A launch has changed bytes up to this far from `start`. It may have written more with the values that they had.
pub fn changed(start: u64, bytes: u64) {
    if bytes > 0 && extent(start).is_none_or(|known| known < bytes.saturating_sub(15)) {
        filled(start, (start + bytes).next_multiple_of(ALIGNMENT) - start);
    }
}

/// The bytes from `address` to the end of the range that was last written there.
pub fn extent(address: u64) -> Option<u64> {
    let pools = POOLS.lock();
    let end = *pools.written.range(..=address).next_back()?.1;
    (end > address).then(|| end - address)
}
