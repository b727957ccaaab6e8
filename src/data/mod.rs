//! The bytes of dumps: opening, decoding, measuring, comparing and painting them. Nothing here holds a whole dump in
//! memory.

mod compare;
mod dump;
pub mod export;
mod guess;
mod invalid;
mod number;
pub mod picture;
mod progress;
mod scan;
mod statistics;
pub mod terminal;

pub use compare::{Addresses, Comparison, Excuses, Tolerance, compare, compare_but_for};
pub use dump::{Dump, Identity, Patch, Shape};
pub use invalid::{Invalid, Matches, find_invalid};
pub use number::{Element, Value, decode, rounded};
pub use progress::Progress;
pub use statistics::{Histogram, Statistics};
