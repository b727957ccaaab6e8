//! OpenCL's side of the `order` and `usage` checks.

pub mod enter;
pub mod kernels;
pub mod mappings;
pub mod proofs;
pub mod setters;
pub mod transfers;
mod usage;
