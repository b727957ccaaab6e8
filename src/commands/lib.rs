//! `gputap lib`: where the libraries and the header are.

use crate::cache;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

/// Print the path of the library to preload: LD_PRELOAD=$(gputap lib) ./program
#[derive(clap::Args)]
pub struct Args {
    /// Print the folder of gputap.h instead
    #[arg(long, conflicts_with = "api")]
    include: bool,
    /// Print the library that programs link to call gputap instead
    #[arg(long)]
    api: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let file = match args {
        Args { include: true, .. } => &cache::HEADER,
        Args { api: true, .. } => &cache::API,
        _ => &cache::PRELOAD,
    };
    let mut path = file.unpack()?;
    if args.include {
        path.pop();
    }
    std::io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
