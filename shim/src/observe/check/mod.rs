//! The search for NaNs, infinities and values that are too large. The front ends scan, and the ledger's chains judge.

mod accuse;
mod evidence;
mod follow;
mod replayable;
mod summary;
mod witness;

pub use follow::{Expected, conclude, copy, erase, read_back, unseen_launch};
