//! Reads PyTorch's own data: its allocator's blocks, its tensors, its operators' schemas, and a program's models.

pub mod abi;
mod blocks;
mod freed;
pub mod models;
pub mod names;
mod scalar_types;
pub mod schemas;
mod self_test;
pub mod unwritten;

pub use blocks::{Block, Stored, block_around, block_at, blocks_made, forget_block, memory_of, note_block};
pub use freed::lately_freed_at;
pub use scalar_types::{BYTE, element_type};
pub use self_test::discover;
