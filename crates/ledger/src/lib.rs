//! One [`Entry`] for each command that touches device memory or waits, and the analyses that fold over entries.
//!
//! It knows no driver and keeps no global state, so the preload feeds it live, the command feeds it from a run, and tests
//! feed it generated histories.

#![forbid(unsafe_code)]

mod chains;
mod entry;
mod in_order;
mod open;
pub mod order;
pub mod why;
mod writes;

pub use chains::{Blame, ChainId, Chains, Judged, News, Past, Purpose, Reading, Sight, Tally, Witness};
pub use entry::{Access, Command, Entry, Memory, Role};
pub use in_order::InOrder;
pub use open::{OpenLaunch, OpenLaunches};
pub use writes::Writes;
