//! `gputap run`: runs a program under the preloaded library, and says what was recorded.

use super::FAILED;
use crate::launcher::folder::{self, Claim, Refusal};
use crate::launcher::{Environment, FailOn, SettingFlags, Summary, child, exact_extents, gpu_core, program};
use crate::output::say;
use crate::verdict::VerdictFlags;
use gputap_format::text::printable;
use std::ffi::OsString;
use std::process::{ExitCode, ExitStatus};

/// The settings that can match nothing. Even `-q` reads the run to tell.
const PATTERNS: [&str; 12] = [
    "GPUTAP_DUMP",
    "GPUTAP_CAPTURE",
    "GPUTAP_FILTER",
    "GPUTAP_TYPES",
    "GPUTAP_IGNORE",
    "GPUTAP_LAUNCHES",
    "GPUTAP_KERNELS",
    "GPUTAP_STEPS",
    "GPUTAP_MODULES",
    "GPUTAP_STEP_AT",
    "GPUTAP_RANKS",
    "GPUTAP_SOURCE_DIR",
];

/// A process is packed if its index has this size, as it does after some 50,000 hashed launches.
const LONG_INDEX: u64 = 32 << 20;

/// Run a program, record its GPU calls and dump its buffers
#[derive(clap::Args)]
pub struct Args {
    /// Exit with 1 if the program succeeds with such a finding, and turn on the checks that look for it: error, fault,
    /// unfinished, leak, nan, inf, bounds, uninit, order, usage. `any` stands for every kind, and turns on no check. Exit with 2 if
    /// there is none, but not all was looked at
    #[arg(long, value_name = "KINDS", value_parser = FailOn::parse)]
    fail_on: Vec<FailOn>,
    #[command(flatten)]
    verdict: VerdictFlags,
    /// Turn off the memory pools of JAX, CuPy and PyTorch, so that each array is an allocation of its own
    #[arg(long)]
    exact_extents: bool,
    /// Leave the record of a long run uncompressed
    #[arg(long)]
    no_pack: bool,
    /// Leave out the closing lines
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    settings: SettingFlags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", help_heading = "Arguments")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut environment = match Environment::new(&args.settings) {
        Ok(environment) => environment,
        Err(complaints) => {
            complaints.iter().for_each(|line| say(line));
            return Ok(ExitCode::from(FAILED));
        }
    };
    let fail_on: FailOn = args.fail_on.iter().collect();
    if let Err(complaint) = fail_on.turn_on_checks(&mut environment) {
        say(complaint);
        return Ok(ExitCode::from(FAILED));
    }
    environment.preload(&crate::cache::PRELOAD.unpack()?);
    if args.exact_extents {
        exact_extents::turn_on(&mut environment)?;
    }
    let claim = match folder::claim(environment.settings.dir.as_deref(), &args.command) {
        Ok(claim) => Some(claim),
        Err(refusal @ Refusal::Taken(_)) => return Err(refusal.into()),
        Err(refusal @ Refusal::Unwritable(..)) => {
            say(&printable(&format!("{refusal}; the program runs on, and nothing is recorded")));
            None
        }
    };
    environment.record_in(claim.as_ref())?;
    if let Some(claim) = claim.as_ref().filter(|_| environment.settings.gpu_core) {
        gpu_core::turn_on(&mut environment, &claim.run)?;
    }
    let status = match child::run(environment.command(&args.command)) {
        Ok(status) => status,
        Err(error) => {
            if let Some(claim) = claim {
                claim.withdraw();
            }
            let (code, message) = program::why_not_started(&args.command[0], &error);
            say(&message);
            return Ok(ExitCode::from(code));
        }
    };
    let summary = claim.as_ref().and_then(|claim| close(&args, &environment, claim, status));
    let is_unreadable = summary.is_none() && !args.quiet;
    if let Some(claim) = claim.filter(|_| !args.no_pack && !is_unreadable) {
        pack_if_long(&claim, args.quiet);
    }
    if fail_on.is_empty() || !status.success() {
        return Ok(child::pass_on(status));
    }
    let summary = summary.ok_or_else(|| anyhow::anyhow!("--fail-on cannot be judged without a record of the run"))?;
    Ok(fail_on.judge(&summary, args.verdict))
}

/// A run that stays as it is has lost nothing, so a failure is no error.
fn pack_if_long(claim: &Claim, is_quiet: bool) {
    let line = match crate::run::pack(&claim.run, LONG_INDEX, |process| process.claim.as_ref() == Some(&claim.name)) {
        Ok(packed) => super::pack::outcome(&packed),
        Err(error) => Some(format!("{error:#}")),
    };
    if let Some(line) = line.filter(|_| !is_quiet) {
        say(&printable(&line));
    }
}

/// A run that cannot be read must not hide the program's own status, so that is no error.
fn close(args: &Args, environment: &Environment, claim: &Claim, status: ExitStatus) -> Option<Summary> {
    let unwritable = claim.finish(status).err();
    let has_patterns = PATTERNS.iter().any(|name| environment.get(name).is_some_and(|value| value != "*"));
    let settings = &environment.settings;
    let is_watched = || (!settings.check.is_empty() || settings.dump.is_some()) && Summary::is_watched(claim);
    let was_changed = claim.run.join(gputap_format::layout::CHANGES).exists();
    if args.quiet && args.fail_on.is_empty() && !has_patterns && !was_changed && !is_watched() {
        return None;
    }
    let summary = Summary::read(claim, status, unwritable);
    let summary = summary.inspect_err(|error| say(&printable(&format!("{error:#}")))).ok()?;
    let lines = if args.quiet { summary.quiet_lines() } else { summary.lines(&args.command[0]) };
    lines.iter().for_each(|line| say(&printable(line)));
    Some(summary)
}
