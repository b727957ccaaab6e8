//! What PyTorch's caching allocator has handed out.

use crate::frameworks::pools;
use crate::system::{Lock, PerProcess};
use crate::track::allocations::{self, Allocation};
use crate::track::ledger::Life;
use gputap_format::element::ElementType;
use gputap_ledger::Memory;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

pub struct Block {
    pub base: u64,
    /// The one that `base` is in.
    pub allocation: Arc<Allocation>,
    /// The tensor's, where it is known; else the block's, which is rounded up.
    pub bytes: u64,
    pub tensor: Option<Stored>,
    pub life: Life,
    /// How many were made before it.
    pub serial: u64,
    /// A launch has left it unread, as an operator's working memory.
    pub is_scratch: AtomicBool,
}

/// The tensor that a block was allocated for.
#[derive(Clone, Copy)]
pub struct Stored {
    pub bytes: u64,
    pub element: Option<ElementType>,
}

static BLOCKS: PerProcess<Lock<BTreeMap<u64, Arc<Block>>>> = PerProcess::new();
static MADE: AtomicU64 = AtomicU64::new(0);

pub fn block_at(address: u64) -> Option<Arc<Block>> {
    let blocks = BLOCKS.existing()?.lock();
    let (_, block) = blocks.range(..=address).next_back()?;
    (address - block.base < block.bytes).then(|| block.clone())
}

/// The life of the block or allocation that an address is in.
pub fn memory_at(address: u64) -> Option<Memory> {
    block_at(address).map(|block| block.life.0).or_else(|| Some(allocations::at(address)?.life.0))
}

/// The serial number of the next block.
pub fn blocks_made() -> u64 {
    MADE.load(Relaxed)
}

pub fn note_block(base: u64, size: u64, tensor: Option<Stored>) {
    let Some(allocation) = allocations::at(base) else { return forget_block(base) };
    pools::note_torch(&allocation);
    let tensor = tensor.filter(|tensor| (1..=size).contains(&tensor.bytes));
    let (bytes, serial) = (tensor.map_or(size, |tensor| tensor.bytes), MADE.fetch_add(1, Relaxed));
    let block = Block { base, allocation, bytes, tensor, life: Life::begin(true), serial, is_scratch: false.into() };
    let mut blocks = BLOCKS.lock();
    // Restoring a graph's pool to a checkpoint frees blocks without a report.
    while let Some((&start, _)) = blocks.range(..base + size).next_back().filter(|(start, old)| *start + old.bytes > base) {
        blocks.remove(&start);
    }
    blocks.insert(base, block.into());
}

pub fn forget_block(base: u64) {
    BLOCKS.lock().remove(&base);
}
