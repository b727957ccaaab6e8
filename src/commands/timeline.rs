//! `gputap timeline`: a trace for Perfetto.

use crate::output::{say, write_file};
use crate::run::{RunArgs, Scope};
use crate::timing::write_trace;
use gputap_format::text::{counted, printable};
use std::path::PathBuf;
use std::process::ExitCode;

/// Write a trace of threads, queues and streams for Perfetto
///
/// --launches, --kernels, --steps and --modules keep only such launches, and the calls that made them.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    scope: Scope,
    /// The file to write
    #[arg(short, long, value_name = "OUT.json")]
    output: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let run = args.run.open()?;
    let events = write_file(&args.output, |out| write_trace(&run, &args.scope, out))?;
    run.say_gaps();
    args.scope.say_what_is_missed(&run, true);
    say(&format!("wrote {} to {}", counted(events, "event"), printable(&args.output.to_string_lossy())));
    Ok(ExitCode::SUCCESS)
}
