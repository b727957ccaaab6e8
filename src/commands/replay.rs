//! `gputap replay`: one captured launch again, alone.

use crate::output::{PastClosedPipe, answer, json_line};
use crate::replay::{Edits, Lacking, Outcome, Recipe, Trial, emit, locate};
use crate::run::{LaunchLabels, Run, RunArgs, Scope};
use crate::verdict::{Verdict, VerdictFlags};
use anyhow::{Result, bail};
use gputap_format::text::{printable, shell_word};
use serde::Serialize;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

/// Run one captured launch again, alone, and compare its output with the run's
///
/// `gputap run --capture GLOB` captures launches. If there are several, --launch, --kernel, --step and --module must
/// leave one. A launch that `--check nan` found guilty can often run without that, from the buffers that were kept.
/// A replay runs the code that is in the run, so replay only runs that you trust.
/// Exits 1 when the output differs or varies, or the kernel faults, and 2 when the run lacks something that
/// the comparison needs.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    edits: Edits,
    #[command(flatten)]
    trial: Trial,
    /// Run nothing, and write a standalone C reproducer to this new folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["device", "repeat", "relocate", "save", "atol", "rtol", "ulp"])]
    emit: Option<PathBuf>,
    #[command(flatten)]
    verdict: VerdictFlags,
    /// One JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Emitted<'a> {
    launch: u64,
    #[serde(flatten)]
    labels: &'a LaunchLabels,
    emitted: &'a str,
}

#[derive(Serialize)]
struct Unplayed {
    verdict: Verdict,
    matches: (),
    launch: Option<u64>,
    #[serde(flatten)]
    labels: LaunchLabels,
    examined: u64,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.run.open()?;
    let mut out = PastClosedPipe(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let (process, launch) = match locate(&run, &args.scope) {
        Ok(found) => found,
        Err(error) => return conclude_unplayed(error, &run, &args, &mut out),
    };
    let recipe = match Recipe::new(&run, process, &launch, &args.edits) {
        Ok(recipe) => recipe,
        Err(error) => return conclude_unplayed(error, &run, &args, &mut out),
    };
    if let Some(folder) = &args.emit {
        emit(&recipe, folder)?;
        let folder = folder.to_string_lossy();
        if args.json {
            json_line(&mut out, &Emitted { launch: recipe.number(), labels: &recipe.labels, emitted: &folder })?;
        } else {
            let (title, folder) = (recipe.title(), shell_word(&folder));
            writeln!(out, "Wrote a reproducer of {}. Run it with: make -C {folder} run", printable(&title))?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    if args.json {
        // SAFETY: it takes no pointers. What the kernel or the driver prints must not land among the JSON.
        unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
    }
    let render = |outcome: &Outcome| {
        let mut text = Vec::new();
        answer(&mut text, &outcome.answer(), args.json, |_| Ok(outcome.tell())).expect("memory takes any text");
        String::from_utf8_lossy(&text).into_owned()
    };
    let outcome = args.trial.run(&recipe, out.0.try_clone()?, render)?;
    out.write_all(render(&outcome).as_bytes())?;
    Ok(args.verdict.conclude(outcome.is_found(), &outcome.missed()))
}

/// A run that lacks the launch or its inputs gives an incomplete verdict. Anything else stays an error.
fn conclude_unplayed(error: anyhow::Error, run: &Run, args: &Args, out: &mut impl Write) -> Result<ExitCode> {
    let Some(gap) = Lacking::gap_of(&error) else { return Err(error) };
    if args.emit.is_some() {
        bail!("{}; {}", gap.message, gap.remedy.unwrap_or_default());
    }
    if args.json {
        let launch = args.scope.only_launch();
        let labels = match (&run.processes[..], launch) {
            ([process], Some(launch)) => process.labels_at(launch),
            _ => LaunchLabels::default(),
        };
        json_line(out, &Unplayed { verdict: Verdict::Incomplete, matches: (), launch, labels, examined: 0 })?;
    }
    Ok(args.verdict.conclude(false, &[gap]))
}
