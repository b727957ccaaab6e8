//! `gputap run`: runs a program under the preloaded library, and says what was recorded.

use crate::launcher::{Environment, SettingFlags, child, folder};
use crate::output::say;
use std::ffi::OsString;
use std::process::ExitCode;

/// Run a program, record its GPU calls and dump its buffers
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: SettingFlags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut environment = match Environment::new(args.settings) {
        Ok(environment) => environment,
        Err(complaints) => {
            complaints.iter().for_each(|line| say(line));
            return Ok(ExitCode::from(super::FAILED));
        }
    };
    environment.preload(&crate::cache::PRELOAD.unpack()?);
    let claim = folder::claim(environment.settings.dir.as_deref(), &args.command)?;
    environment.record_in(Some(&claim))?;
    let status = child::run(environment.command(&args.command))?;
    claim.record_ending(status);
    say(&format!("recorded in {}", claim.run.display()));
    Ok(child::pass_on(status))
}
