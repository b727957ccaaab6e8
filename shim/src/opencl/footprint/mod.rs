//! The very elements that a launch takes through a pointer, where its kernel's subscripts are sums of plain terms.
//!
//! [`read`] turns each use in the text into a formula, once for a kernel. [`solve`] puts in a launch's sizes and scalars.

mod formula;
mod read;
mod solve;

pub use formula::Use;
pub use read::{Constants, number, uses};
pub use solve::{Footprint, Launch};
