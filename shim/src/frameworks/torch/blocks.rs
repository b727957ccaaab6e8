//! What PyTorch's caching allocator has handed out.

use super::freed::{self, Fate};
use super::unwritten;
use crate::frameworks::pools;
use crate::labels::{scope, steps};
use crate::observe::check;
use crate::session::{session, settings};
use crate::system::{Lock, PerProcess};
use crate::track::allocations::{self, Allocation};
use crate::track::ledger::Life;
use gputap_format::element::ElementType;
use gputap_format::settings::Check;
use gputap_ledger::{Access, Memory};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub struct Block {
    pub base: u64,
    /// The one that `base` is in.
    pub allocation: Arc<Allocation>,
    /// The tensor's, where it is known; else the block's, which is rounded up.
    pub bytes: u64,
    /// The block's.
    pub room: u64,
    pub tensor: Option<Stored>,
    pub life: Life,
    /// How many were made before it.
    pub serial: u64,
    /// A launch has left it unread, as an operator's working memory.
    pub is_scratch: AtomicBool,
    /// Some tensor in it has a name.
    pub is_named: AtomicBool,
    /// A capture has made it in its graph's own pool, which keeps the memory for that graph.
    is_graphs: bool,
    /// Set once a graph points to it.
    pub fate: OnceLock<Arc<Fate>>,
}

impl Block {
    /// A graph points to it. False if that may go on when it is freed.
    pub fn enter_graph(&self) -> bool {
        if !self.is_graphs {
            self.fate.get_or_init(Arc::default);
        }
        !self.is_graphs
    }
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
    room: u64,
    is_graphs: bool,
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

/// The one whose tensor has this address.
pub fn block_at(address: u64) -> Option<Arc<Block>> {
    find(address, |reported| reported.bytes)
}

/// The same with the bytes to which blocks are rounded up.
pub fn block_around(address: u64) -> Option<Arc<Block>> {
    find(address, |reported| reported.room)
}

fn find(address: u64, size: impl Fn(&Reported) -> u64) -> Option<Arc<Block>> {
    let mut blocks = BLOCKS.existing()?.lock();
    let (&base, reported) =
        blocks.by_base.range(..=address).next_back().filter(|(base, it)| address - *base < size(it))?;
    if let Some(block) = &reported.block {
        return Some(block.clone());
    }
    let Reported { bytes, room, is_graphs, tensor, serial, step, changes, .. } = *reported;
    // Launches that the ledger did not follow may have written it meanwhile.
    let was_followed = settings().steps.is_all() || step == steps::current();
    let life = Life::begin(was_followed && changes == session().settings.changes());
    let (allocation, [is_scratch, is_named]) = (blocks.segment(base)?.clone(), Default::default());
    let fate = OnceLock::new();
    let block = Block { base, allocation, bytes, room, tensor, life, serial, is_scratch, is_named, is_graphs, fate };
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
        let (room, is_graphs) = (size, scope::is_capturing());
        blocks.by_base.insert(base, Reported { bytes, room, is_graphs, tensor, serial, step, changes, block: None });
    }
    drop(blocks);
    unwritten::remove(&(base..base + size));
    freed::note_handed_out(base..base + size);
}

/// `line` gives the one that frees it. Its argument says that this is worth some time.
pub fn forget_block(base: u64, line: impl FnOnce(bool) -> Option<&'static str>) {
    let Some(Reported { bytes, block, .. }) = BLOCKS.lock().by_base.remove(&base) else { return };
    check::erase(Access::at(base, bytes));
    unwritten::remove(&(base..base + bytes));
    let fate = block.and_then(|block| block.fate.get().cloned());
    if fate.is_some() || settings().checks(Check::Order) {
        freed::note_freed(base..base + bytes, line(fate.is_some()), fate);
    }
}
