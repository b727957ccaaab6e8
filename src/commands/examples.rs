//! `gputap examples`: the programs of the manual, for those who have the command and no checkout.

use anyhow::{Context, ensure};
use gputap_format::text::printable;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

macro_rules! examples {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../examples/", $name)))),*] };
}

const EXAMPLES: &[(&str, &str)] = &examples![
    "heat.c",
    "nan_hunt.c",
    "opencl_setup.h",
    "seams.c",
    "softmax.c",
    "pytorch/lookup.py",
    "pytorch/port.py",
    "pytorch/train.py",
];

/// Write the small programs with bugs that the manual uses
///
/// It replaces no file. If one of its names is taken by a file with other content, it writes nothing.
#[derive(clap::Args)]
pub struct Args {
    /// The folder to write them into
    #[arg(short, long, value_name = "DIR", default_value = "examples")]
    output: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let files = EXAMPLES.iter().map(|(name, text)| (args.output.join(name), text.as_bytes()));
    let (present, absent): (Vec<_>, Vec<_>) = files.partition(|(path, _)| path.symlink_metadata().is_ok());
    for (path, text) in present {
        let is_same = fs::read(&path).is_ok_and(|held| held == text);
        ensure!(is_same, "{} exists and has other content; move it, or choose another folder with -o", path.display());
    }
    for (path, text) in absent {
        create(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    writeln!(io::stdout(), "The example programs are in {}", printable(&args.output.to_string_lossy()))?;
    Ok(ExitCode::SUCCESS)
}

fn create(path: &Path, text: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::File::create_new(path)?.write_all(text)
}
