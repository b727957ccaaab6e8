//! `gputap completions`: the script that teaches a shell the commands and flags.

use clap::CommandFactory;
use std::io::Write;
use std::process::ExitCode;

/// Print completions for a shell: source <(gputap completions bash)
#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Command::command(), "gputap", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
