//! `gputap nan`: the cause of a run's NaNs.

use crate::analysis::nan::{Options, hunt};
use crate::output::{answer, verdict_stdout};
use crate::run::{Process, RunArgs};
use crate::verdict::VerdictFlags;
use anyhow::Result;
use std::process::ExitCode;

/// Follow the NaNs that lasted back to the launch that made them, and say why
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    verdict: VerdictFlags,
    /// One JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.run.open()?;
    let hunt = hunt(&run, &args.options)?;
    answer(&mut verdict_stdout(), &hunt.answer(), args.json, |_| Ok(hunt.tell(&run)))?;
    run.processes.iter().for_each(Process::say_gaps);
    args.options.scope.say_unmatched(&run);
    args.options.typing.say_unmatched(&run);
    Ok(args.verdict.conclude(hunt.is_found(), &hunt.missed))
}
