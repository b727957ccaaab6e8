//! `gputap findings` and `run --fail-on`: hangs, crashes, damaged runs, false alarms and the three verdicts.

mod damage;
mod derived;
mod event_chains;
mod expected;
mod later_versions;
mod programs;
#[path = "../support/mod.rs"]
mod support;
mod unmatched;

use std::path::PathBuf;
use std::process::Command;
use support::Scratch;

/// `gputap run -o r FLAGS -- roots STEPS`. See the comment at the top of that program.
fn roots(scratch: &Scratch, flags: &[&str], steps: &[&str]) -> Command {
    let program = support::opencl_program("tests/findings/programs/roots.c");
    let mut command = scratch.run(&[&["-o", "r"], flags].concat(), program);
    command.args(steps);
    command
}

/// The folder of a run's first process.
fn process_folder(scratch: &Scratch, run: &str) -> PathBuf {
    let entries = std::fs::read_dir(scratch.join(run)).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.join("journal").exists()).min().unwrap()
}
