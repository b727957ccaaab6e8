//! Counts what an analysis looked at and what it could not, so that it never gives a false all-clear.

use gputap_format::text::{counted, printable};
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Further reasons are counted together.
const MOST_REASONS: usize = 12;

/// An argument of a launch is one buffer, whether it was dumped before the launch, after it, or both.
#[derive(Default, Serialize)]
pub struct Tally {
    pub examined: u64,
    /// A launch with no record of its buffers counts as one.
    pub passed_over: u64,
    #[serde(rename = "passed_over_because")]
    reasons: BTreeMap<String, u64>,
}

impl Tally {
    pub const NOT_RECORDED: &str = "launches whose buffers were not recorded";
    pub const LEFT_OUT: &str = "left out by --kernel or --launch";
    pub const MISSING: &str = "not in the index: the process ended first, or is still running";

    pub fn pass_over(&mut self, count: u64, reason: &str) {
        if count > 0 {
            let has_room = self.reasons.len() < MOST_REASONS || self.reasons.contains_key(reason);
            let entry = self.reasons.entry(if has_room { reason } else { "other reasons" }.into()).or_default();
            (*entry, self.passed_over) = (entry.saturating_add(count), self.passed_over.saturating_add(count));
        }
    }

    /// `done` is `Examined` or `Compared`, and `not_done` its opposite.
    pub fn write(&self, out: &mut impl Write, done: &str, not_done: &str) -> io::Result<()> {
        let (examined, end) = (counted(self.examined, "buffer"), if self.passed_over > 0 { ':' } else { '.' });
        writeln!(out, "{done} {examined}; {} {not_done}{end}", self.passed_over)?;
        self.reasons.iter().try_for_each(|(reason, count)| writeln!(out, "  {count:>6}  {}", printable(reason)))
    }
}
