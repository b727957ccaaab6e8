//! What PyTorch's caching allocator has handed out.

use crate::frameworks::pools;
use crate::labels::steps;
use crate::observe::check;
use crate::session::{session, settings};
use crate::system::{Lock, PerProcess};
use crate::track::allocations::{self, Allocation};
use crate::track::ledger::Life;
use gputap_format::element::ElementType;
use gputap_ledger::{Access, Memory};
use std::collections::BTreeMap;
use std::ops::Range;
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
    /// Some tensor in it has a name.
    pub is_named: AtomicBool,
}

/// The tensor that a block was allocated for.
#[derive(Clone, Copy)]
pub struct Stored {
    pub bytes: u64,
    pub element: Option<ElementType>,
}

/// A block as it was reported. In steps that are left out, nobody asks for more.
struct Reported {
    bytes: u64,
    tensor: Option<Stored>,
    serial: u64,
    step: u64,
    /// How often the settings had changed.
    changes: u32,
    block: Option<Arc<Block>>,
}

#[derive(Default)]
struct Blocks {
    by_base: BTreeMap<u64, Reported>,
    /// The allocations that blocks have been in, by their addresses.
    segments: Vec<(Range<u64>, Arc<Allocation>)>,
}

static BLOCKS: PerProcess<Lock<Blocks>> = PerProcess::new();
static MADE: AtomicU64 = AtomicU64::new(0);

impl Blocks {
    fn segment(&mut self, address: u64) -> Option<&Arc<Allocation>> {
        let position = |blocks: &Self| blocks.segments.partition_point(|segment| segment.0.end <= address);
        if !self.segments.get(position(self)).is_some_and(|(range, known)| range.contains(&address) && known.is_live())
        {
            let allocation = allocations::at(address)?;
            pools::note_torch(&allocation);
            self.segments.retain(|segment| segment.1.is_live());
            self.segments.insert(position(self), (allocation.base..allocation.end(), allocation));
        }
        Some(&self.segments[position(self)].1)
    }
}

pub fn block_at(address: u64) -> Option<Arc<Block>> {
    let mut blocks = BLOCKS.existing()?.lock();
    let (&base, reported) =
        blocks.by_base.range(..=address).next_back().filter(|(base, it)| address - *base < it.bytes)?;
    if let Some(block) = &reported.block {
        return Some(block.clone());
    }
    let Reported { bytes, tensor, serial, step, changes, .. } = *reported;
    // Launches that the ledger did not follow may have written it meanwhile.
    let was_followed = settings().steps.is_all() || step == steps::current();
    let life = Life::begin(was_followed && changes == session().settings.changes());
    let (allocation, [is_scratch, is_named]) = (blocks.segment(base)?.clone(), Default::default());
    let block = Block { base, allocation, bytes, tensor, life, serial, is_scratch, is_named };
    Some(blocks.by_base.get_mut(&base)?.block.insert(block.into()).clone())
}

/// The life of a block, or else of the allocation at its address.
pub fn memory_of(block: Option<&Block>, address: u64) -> Option<Memory> {
    block.map(|block| block.life.0).or_else(|| Some(allocations::at(address)?.life.0))
}

/// The serial number of the next block.
pub fn blocks_made() -> u64 {
    MADE.load(Relaxed)
}

pub fn note_block(base: u64, size: u64, tensor: Option<Stored>) {
    let mut blocks = BLOCKS.lock();
    // Restoring a graph's pool to a checkpoint frees blocks without a report.
    while let Some((&start, _)) =
        blocks.by_base.range(..base + size).next_back().filter(|(start, old)| *start + old.bytes > base)
    {
        blocks.by_base.remove(&start);
    }
    if blocks.segment(base).is_some() {
        let tensor = tensor.filter(|tensor| (1..=size).contains(&tensor.bytes));
        let (bytes, serial) = (tensor.map_or(size, |tensor| tensor.bytes), MADE.fetch_add(1, Relaxed));
        let (step, changes) = (steps::current(), session().settings.changes());
        blocks.by_base.insert(base, Reported { bytes, tensor, serial, step, changes, block: None });
    }
}

pub fn forget_block(base: u64) {
    let freed = BLOCKS.lock().by_base.remove(&base);
    if let Some(freed) = freed {
        check::erase(Access::at(base, freed.bytes));
    }
}
