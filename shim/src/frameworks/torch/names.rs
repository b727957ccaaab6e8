//! The names of parameters, gradients and optimizer state, by the memory that they have. Kernels get views of them.

use super::blocks::{Block, block_at, memory_of};
use crate::frameworks::tensor::{Name, Tensor};
use crate::system::{Lock, PerProcess};
use gputap_ledger::Memory;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How many tensors that start earlier are tried for one that holds a view.
const NEIGHBOURS: usize = 4;

#[derive(Default)]
struct Names {
    /// By start and end. A name holds as long as that life of its memory.
    all: BTreeMap<(u64, u64), (Memory, Name)>,
    /// How many were left by the last sweep.
    swept: usize,
}

static NAMES: PerProcess<Lock<Names>> = PerProcess::new();

/// A tensor that has a name keeps it, as tied weights keep their first in `named_parameters()`.
pub fn give(tensor: &Tensor, name: impl FnOnce() -> Name) {
    let block = block_at(tensor.address);
    let Some(memory) = memory_of(block.as_deref(), tensor.address) else { return };
    block.inspect(|block| block.is_named.store(true, Relaxed));
    let (mut names, key) = (NAMES.lock(), (tensor.address, tensor.end()));
    if names.all.get(&key).is_none_or(|known| known.0 != memory) {
        names.all.insert(key, (memory, name()));
    }
    if names.all.len() > 2 * names.swept + 1024 {
        names.all.retain(|key, known| memory_of(block_at(key.0).as_deref(), key.0) == Some(known.0));
        names.swept = names.all.len();
    }
}

/// For when modules have moved, so that their tensors get new names.
pub fn forget_all() {
    *NAMES.lock() = Names::default();
}

/// The name of this tensor, or of one that it is a part of. `block` is its block, if the caller has that at hand.
pub fn of(tensor: &Tensor, block: Option<Arc<Block>>) -> Option<Name> {
    let block = block.or_else(|| block_at(tensor.address));
    block.as_ref().is_none_or(|block| block.is_named.load(Relaxed)).then_some(())?;
    let (names, key) = (NAMES.existing()?, (tensor.address, tensor.end()));
    let (memory, names) = (memory_of(block.as_deref(), tensor.address)?, names.lock());
    if let Some((_, name)) = names.all.get(&key).filter(|known| known.0 == memory) {
        return Some(name.clone());
    }
    let same_start = names.all.range(key..=(key.0, u64::MAX));
    let mut candidates = same_start.chain(names.all.range(..key).rev().take(NEIGHBOURS));
    candidates.find(|(range, known)| known.0 == memory && range.1 >= key.1).map(|(_, known)| known.1.clone())
}
