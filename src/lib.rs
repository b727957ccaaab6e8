//! Reads the runs and dumps that gputap records, and lets a program talk to gputap while it runs.

mod cache;
/// The command's own code. It is no part of the library's API and changes without notice.
#[doc(hidden)]
pub mod commands;
mod data;
mod findings;
mod launcher;
mod output;
mod ranges;
mod run;
mod timing;
