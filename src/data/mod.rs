//! The bytes of dumps: opening, decoding, measuring, comparing and painting them. Nothing here holds a whole dump in
//! memory.

mod compare;
mod dump;
mod guess;
mod invalid;
mod number;
pub mod picture;
mod progress;
mod scan;
mod statistics;

pub use compare::{Comparison, Tolerance, compare};
pub use dump::{Dump, Shape};
pub use invalid::{Invalid, Matches, find_invalid};
pub use number::{Element, Value, decode, rounded};
pub use progress::Progress;
pub use statistics::{Histogram, Statistics};
