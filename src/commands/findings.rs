//! `gputap findings`: all that went wrong.

use crate::findings::{Findings, Found, collect, concerns_of};
use crate::output::{json_line, say, verdict_stdout};
use crate::run::{Run, RunArgs, Scope};
use crate::verdict::{Verdict, VerdictFlags};
use anyhow::{Result, anyhow};
use gputap_format::settings::IgnoreRule;
use gputap_format::text::{counted, printable};
use std::io::{self, Write};
use std::process::ExitCode;

/// List all that went wrong: errors, faults, hangs and what the checks found
///
/// Exits with 1 when there is a finding, and with 2 when there is none but part of the run was not looked at.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    scope: Scope,
    /// Also list the expected findings: libraries' routine probes, and what is ignored
    #[arg(long)]
    all: bool,
    /// Treat these findings as expected; the glob matches a function, result, kernel, module, operator, library or source file
    /// [GPUTAP_IGNORE]
    #[arg(long, value_name = "KIND:GLOB")]
    ignore: Vec<String>,
    #[command(flatten)]
    verdict: VerdictFlags,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let rules = ignore_rules(&args.ignore)?;
    let run = args.run.open()?;
    let mut findings = collect(&run)?;
    findings.ignore(&rules);
    let mut remarks: Vec<_> = findings.remarks(&run).collect();
    let (left_out, of_selection) = findings.select(&run, &args.scope);
    remarks.extend(left_out.map(|line| printable(&line).into_owned()));
    let (is_found, missed) =
        (findings.counting().next().is_some(), [of_selection, findings.missed(&run, &concerns_of(&run))].concat());

    let mut listed: Vec<_> = findings.found.iter().collect();
    if args.all {
        listed.extend(&findings.expected);
        listed.sort_by_key(|found| found.position());
    } else {
        remarks.extend(findings.expected_line());
    }
    let mut out = verdict_stdout();
    if args.json {
        listed.iter().try_for_each(|found| json_line(&mut out, found))?;
        remarks.iter().for_each(|remark| say(remark));
    } else {
        write_list(&mut out, &run, &listed)?;
        remarks.iter().try_for_each(|remark| writeln!(out, "{remark}"))?;
        writeln!(out, "{}", last_line(&run, &findings, &args.scope, Verdict::of(is_found, &missed)))?;
    }
    out.flush()?;
    args.scope.say_unmatched(&run);
    Ok(args.verdict.conclude(is_found, &missed))
}

/// As for `gputap run`, the flag replaces its variable.
fn ignore_rules(flags: &[String]) -> Result<Vec<IgnoreRule>> {
    let list = match flags {
        [] => std::env::var_os("GPUTAP_IGNORE").unwrap_or_default().to_string_lossy().into_owned(),
        _ => flags.join(","),
    };
    IgnoreRule::parse_list(&list).map_err(|why| anyhow!("--ignore (GPUTAP_IGNORE): {why}"))
}

fn write_list(out: &mut impl Write, run: &Run, listed: &[&Found]) -> io::Result<()> {
    for group in listed.chunk_by(|a, b| a.process == b.process) {
        let process = run.processes.iter().find(|process| Some(process.number) == group[0].process);
        if let Some(process) = process.filter(|_| run.processes.len() > 1) {
            writeln!(out, "== {}", process.title())?;
        }
        group.iter().try_for_each(|found| write!(out, "{found}"))?;
        writeln!(out)?;
    }
    Ok(())
}

fn last_line(run: &Run, findings: &Findings, selection: &Scope, verdict: Verdict) -> String {
    let (calls, launches) = (counted(findings.totals.calls, "call"), counted(findings.totals.launches, "launch"));
    let mut scope = format!("{calls} and {launches} of {}", counted(run.processes.len() as u64, "process"));
    if !selection.is_all() {
        scope = format!("{}, out of {scope}", printable(&selection.text()));
    }
    match (verdict, findings.likely_text()) {
        (Verdict::Clean, None) => format!("No findings in {scope}."),
        (Verdict::Clean, Some(likely)) => format!("Nothing proven, but {likely}, in {scope}."),
        (Verdict::Found, likely) => {
            let more = likely.map(|likely| format!(" and {likely}")).unwrap_or_default();
            format!("{}{more} in {scope}.", counted(findings.counting().count() as u64, "finding"))
        }
        (Verdict::Incomplete, likely) => {
            let what = if likely.is_some() { "proven" } else { "found" };
            format!("Incomplete: nothing was {what} in {scope}, but not all was looked at.")
        }
    }
}
