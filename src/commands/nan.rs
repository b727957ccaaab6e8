//! `gputap nan`: the first NaN of a run.

use crate::analysis::nan::{Options, hunt};
use crate::output::{json_line, merged, verdict_stdout};
use crate::run::{Process, RunArgs};
use anyhow::{Result, ensure};
use serde_json::json;
use std::io::Write;
use std::process::ExitCode;

/// Find the first NaN: where it is, where it came from and where it went
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    options: Options,
    /// One JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.run.open()?;
    let hunt = hunt(&run, &args.options)?;
    let mut out = verdict_stdout();
    if args.json {
        let nothing = json!({"launch": null, "kernel": null, "arg": null, "element": null, "origin": null});
        let first = hunt.hits.first().map_or(nothing, |hit| json!(hit));
        let rest = json!({"stale": hunt.stale, "others": hunt.hits.get(1..).unwrap_or_default()});
        json_line(&mut out, &merged([json!({"found": !hunt.hits.is_empty()}), first, json!(hunt.tally), rest]))?;
    } else {
        hunt.write(&mut out, &run)?;
    }
    out.flush()?;
    run.processes.iter().for_each(Process::say_gaps);
    if !hunt.hits.is_empty() {
        return Ok(ExitCode::from(super::FOUND));
    }
    let advice = "`gputap run --dump '*' -- PROGRAM` dumps every kernel's buffers";
    ensure!(hunt.tally.examined > 0, "{} has no dump of a known type to examine; {advice}", run.path.display());
    Ok(ExitCode::SUCCESS)
}
