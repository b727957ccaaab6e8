//! OpenCL's side of the `order` and `usage` checks.

pub mod destructors;
pub mod enter;
pub mod kernels;
pub mod mappings;
pub mod proofs;
pub mod setters;
mod shares;
pub mod transfers;
mod usage;
