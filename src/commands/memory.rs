//! `gputap memory`: who held device memory.

use crate::memory::{self, At, Held};
use crate::output::{json_line, say, stdout};
use crate::run::RunArgs;
use gputap_format::text::printable;
use std::io::Write;
use std::process::ExitCode;

/// Say who held device memory, by library and line, and what grows
///
/// It shows each process and device at the latest allocation that failed for good, or else at its peak. The program may
/// still be running, or have been killed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    /// The moment to show [default: the failure, or else the peak]
    #[arg(long, value_enum, ignore_case = true, value_name = "MOMENT")]
    at: Option<At>,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (run, mut out) = (args.run.open()?, stdout());
    for process in &run.processes {
        let held = Held::of(process).or_else(|error| {
            say(&printable(&format!("process {}: {error:#}", process.number)));
            Held::from_journal(process)
        })?;
        if !args.json {
            write!(out, "{}", memory::tell(&run, process, &held, args.at))?;
            continue;
        }
        memory::rows(process, &held, args.at).iter().try_for_each(|row| json_line(&mut out, row))?;
        if matches!(held, Held::Peak(_)) {
            say(&format!("process {} has no record of who held its memory, only its peak", process.number));
        }
    }
    out.flush()?;
    run.say_gaps();
    Ok(ExitCode::SUCCESS)
}
