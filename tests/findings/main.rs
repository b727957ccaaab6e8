//! `gputap findings` on runs that hang, crash or fail.

mod derived;
mod programs;
#[path = "../support/mod.rs"]
mod support;
