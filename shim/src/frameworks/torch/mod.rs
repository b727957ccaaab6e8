//! Reads PyTorch's own data: its allocator's blocks, its tensors, its operators' schemas, and a program's models.

pub mod abi;
mod blocks;
pub mod models;
pub mod names;
mod scalar_types;
pub mod schemas;
mod self_test;

pub use blocks::{Block, Stored, block_at, blocks_made, forget_block, memory_of, note_block};
pub use scalar_types::{BYTE, element_type};
pub use self_test::discover;
