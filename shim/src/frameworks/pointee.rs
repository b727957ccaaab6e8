//! A launch's pointer, with all that the frameworks know of it.

use super::tensor::{Meaning, Pointer};
use super::torch::{self, Block};
use std::sync::Arc;

pub struct Pointee {
    pub pointer: Pointer,
    /// Of PyTorch's allocator, as it was when the launch was made.
    pub block: Option<Arc<Block>>,
    pub meaning: Meaning,
}

impl Pointee {
    pub fn new(pointer: Pointer, meaning: Meaning) -> Self {
        Self { pointer, block: torch::block_at(pointer.value), meaning }
    }
}
