//! Intel's unified shared memory on PoCL 7.1, SYCL through dpnp, and extensions that gputap does not know.

#[path = "../support/mod.rs"]
mod support;

mod checks;
mod records;
mod sycl;
mod unknown;

use serde_json::Value;
use std::process::Command;
use support::{Driver, Scratch};

const KINDS: [&str; 3] = ["device", "shared", "host"];

/// A folder in which commands get a driver with the extension.
struct Bench {
    scratch: Scratch,
    driver: Driver,
}

impl Bench {
    /// `None` once the test has been said to be skipped.
    fn new() -> Option<Self> {
        let driver = if support::default_driver() == "intel" { Driver::new() } else { support::pocl7()? };
        Some(Self { scratch: Scratch::new(), driver })
    }

    /// `gputap run -o RUN FLAGS -- usm WORDS`.
    fn run(&self, run: &str, flags: &str, words: &str) -> Command {
        let flags: Vec<_> = ["-o", run].into_iter().chain(flags.split_whitespace()).collect();
        let mut command = self.scratch.run(&flags, program());
        command.args(words.split(' ')).envs(self.driver.clone());
        command
    }

    fn gputap(&self, words: &str) -> Command {
        let mut command = self.scratch.gputap(&Vec::from_iter(words.split(' ')));
        command.envs(self.driver.clone());
        command
    }

    /// These fields of each finding.
    fn findings(&self, run: &str, fields: &[&str]) -> Value {
        pick(&self.scratch.json(&["findings", run, "--all"]), fields)
    }
}

fn program() -> std::path::PathBuf {
    support::opencl_program("tests/usm/programs/usm.c")
}

fn pick(rows: &[Value], fields: &[&str]) -> Value {
    rows.iter().map(|row| Value::from_iter(fields.iter().map(|&field| row[field].clone()))).collect()
}
