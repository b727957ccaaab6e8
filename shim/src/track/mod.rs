//! What we know about the program's objects, whichever API they belong to.

pub mod allocations;
pub mod devices;
mod handle_map;
pub mod leaks;
pub mod names;
pub mod usage;

pub use handle_map::HandleMap;
