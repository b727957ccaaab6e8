//! Follows the program's NVTX ranges.

mod injection;
mod ranges;

pub use ranges::{Range, innermost, label};
