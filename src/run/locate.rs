//! Which run, and which of its processes, the user means.

use super::Run;
use crate::cache;
use anyhow::{Context, Result, ensure};
use gputap_format::{hash::Hash, layout};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct RunArgs {
    /// The run's folder [default: the latest run]
    pub run: Option<PathBuf>,
    /// Only this process: its number, or `rank0` for a rank
    #[arg(long, value_name = "N|rankN")]
    pub process: Option<String>,
}

impl RunArgs {
    /// Opens the run with just the chosen processes.
    pub fn open(&self) -> Result<Run> {
        let mut run = Run::open(&self.run.clone().map_or_else(latest, Ok)?)?;
        run.choose(self.process.as_deref())?;
        Ok(run)
    }
}

impl Run {
    /// Keeps the processes that a `--process` value names.
    pub fn choose(&mut self, choice: Option<&str>) -> Result<()> {
        let Some(choice) = choice else { return Ok(()) };
        let all: Vec<_> = self.processes.iter().map(|process| process.title()).collect();
        let lower = choice.trim().to_ascii_lowercase();
        let rank = lower.strip_prefix("rank").map(|digits| digits.trim_start_matches([' ', ':', '=']));
        let number: u32 =
            rank.unwrap_or(&lower).parse().ok().with_context(|| {
                format!("--process takes a number such as 2, or a rank such as rank0, not {choice:?}")
            })?;
        self.processes.retain(|process| match rank {
            Some(_) => process.info.rank == Some(number),
            None => process.number == number,
        });
        ensure!(!self.processes.is_empty(), "the run has no process {choice}; it has: {}", all.join("; "));
        Ok(())
    }
}

/// Lets a run in a folder of the user's choice count as the latest from this directory, without leaving a file here.
pub fn remember(run: &Path) {
    // Without it the user only has to name the run.
    let _ = memo_name().and_then(|name| cache::store(&name, run.as_os_str().as_bytes()));
}

fn memo_name() -> Result<String> {
    Ok(format!("latest/{}", Hash::of(std::env::current_dir()?.as_os_str().as_bytes())))
}

fn latest() -> Result<PathBuf> {
    let started = |run: PathBuf| Some((run.join(layout::MANIFEST).metadata().ok()?.modified().ok()?, run));
    let numbered = std::fs::read_dir(layout::RUNS).into_iter().flatten().flatten().map(|entry| entry.path());
    let memo = memo_name()?;
    let named = cache::load(&memo).map(|bytes| PathBuf::from(OsString::from_vec(bytes)));
    // A bare preload leaves no memo, but its variable may still be set.
    let exported = std::env::var_os("GPUTAP_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let newest = numbered.chain(named).chain(exported).filter_map(started).max().map(|(_, run)| run);
    newest
        .with_context(|| format!("no run in ./{}; name one, or record one with `gputap run -- PROGRAM`", layout::RUNS))
}
