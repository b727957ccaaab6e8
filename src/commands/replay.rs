//! `gputap replay`: one captured launch again, alone.

use super::{FAILED, FOUND};
use crate::output::PastClosedPipe;
use crate::replay::{Conclusion, Edits, Recipe, Trial, Verdict, emit, locate};
use crate::run::RunArgs;
use anyhow::Result;
use gputap_format::text::{printable, shell_word};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

/// Run one captured launch again, alone, and compare its output with the run's
///
/// `gputap run --capture GLOB` captures launches. A replay runs the code that is in the run, so replay only runs that
/// you trust. Exits 1 when the output differs or varies, or the kernel faults.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    /// The launch's number [default: the only captured launch]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    launch: Option<u64>,
    #[command(flatten)]
    edits: Edits,
    #[command(flatten)]
    trial: Trial,
    /// Run nothing, and write a standalone C reproducer to this new folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["device", "repeat", "relocate", "save", "atol", "rtol", "ulp"])]
    emit: Option<PathBuf>,
    /// One JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.run.open()?;
    let (process, launch) = locate(&run, args.launch)?;
    let recipe = Recipe::new(process, launch, &args.edits)?;
    let mut out = PastClosedPipe(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    if args.json {
        // SAFETY: it takes no pointers. What the kernel or the driver prints must not land among the JSON.
        unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
    }
    let (text, status) = if let Some(folder) = &args.emit {
        emit(&recipe, folder)?;
        let folder = folder.to_string_lossy();
        let text = if args.json {
            format!("{}\n", serde_json::json!({"launch": launch.info.number, "emitted": folder}))
        } else {
            format!(
                "Wrote a reproducer of {}. Run it with: make -C {} run\n",
                printable(&recipe.title()),
                shell_word(&folder)
            )
        };
        (text, 0)
    } else {
        let render = |verdict: &Verdict| if args.json { format!("{}\n", verdict.json()) } else { verdict.to_string() };
        let verdict = args.trial.run(&recipe, out.0.try_clone()?, render)?;
        let status = match verdict.conclusion() {
            Conclusion::Matches | Conclusion::Finishes => 0,
            Conclusion::Faults | Conclusion::Differs | Conclusion::Varies => FOUND,
            Conclusion::Incomplete => FAILED,
        };
        (render(&verdict), status)
    };
    out.write_all(text.as_bytes())?;
    Ok(ExitCode::from(status))
}
