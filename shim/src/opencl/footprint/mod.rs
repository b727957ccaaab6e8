//! The very elements that a launch takes through a pointer, where its kernel's subscripts are sums of plain terms.
//!
//! [`read`] turns each use in the text into a formula, once for a kernel. [`solve`] puts in a launch's sizes and scalars.

mod formula;
mod macros;
mod read;
mod solve;

pub use formula::Use;
pub use macros::Macros;
pub use read::uses;
pub use solve::{Footprint, Launch};
