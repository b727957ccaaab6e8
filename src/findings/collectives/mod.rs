//! Compares the ranks' calls of NCCL: who waits for whom, and who disagrees. Ranks are compared by the numbers of their calls
//! and by durations, never by their clocks.

mod heard;
mod job;
mod judge;
mod recheck;
mod remarks;
mod words;

pub(super) use heard::Heard;
pub(super) use job::Job;
