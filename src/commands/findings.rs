//! `gputap findings`: all that went wrong.

use super::FOUND;
use crate::findings::{Findings, collect};
use crate::output::{json_line, say, verdict_stdout};
use crate::run::{Run, RunArgs};
use gputap_format::text::counted;
use std::io::{self, Write};
use std::process::ExitCode;

/// List all that went wrong: errors, faults, hangs and what the checks found
///
/// Exits 1 when there is a finding.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let run = args.run.open()?;
    let findings = collect(&run)?;
    let mut out = verdict_stdout();
    if args.json {
        findings.found.iter().try_for_each(|found| json_line(&mut out, found))?;
        findings.remarks(&run).for_each(|remark| say(&remark));
    } else {
        write_text(&mut out, &run, &findings)?;
    }
    out.flush()?;
    Ok(if findings.found.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(FOUND) })
}

fn write_text(out: &mut impl Write, run: &Run, findings: &Findings) -> io::Result<()> {
    for group in findings.found.chunk_by(|a, b| a.process == b.process) {
        let process = run.processes.iter().find(|process| Some(process.number) == group[0].process);
        if let Some(process) = process.filter(|_| run.processes.len() > 1) {
            writeln!(out, "== {}", process.title())?;
        }
        group.iter().try_for_each(|found| write!(out, "{found}"))?;
        writeln!(out)?;
    }
    findings.remarks(run).try_for_each(|remark| writeln!(out, "{remark}"))?;
    let totals = findings.totals;
    let verdict = match findings.found.len() {
        0 => "No findings".into(),
        count => counted(count as u64, "finding"),
    };
    let processes = counted(run.processes.len() as u64, "process");
    writeln!(
        out,
        "{verdict} in {} and {} of {processes}.",
        counted(totals.calls, "call"),
        counted(totals.launches, "launch")
    )
}
