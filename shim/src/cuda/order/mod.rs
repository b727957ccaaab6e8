//! CUDA's side of the `order` and `usage` checks.

pub mod events;
pub mod kernels;
mod operands;
pub mod proofs;
pub mod seat;
pub mod stale;
pub mod streams;
pub mod transfers;
mod usage;
