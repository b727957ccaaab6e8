//! `gputap info`: the platforms and devices of this machine.

mod drivers;
mod junit;

use crate::drivers::choose;
use crate::output::{json_line, say, stdout};
use anyhow::{Result, ensure};
use gputap_format::{devices, text::printable};
use std::io::Write;
use std::process::ExitCode;

/// List the OpenCL and CUDA devices
#[derive(clap::Args)]
pub struct Args {
    /// The current device: its number in the list, `cuda:0`, `opencl:1`, `gpu`, `cpu`, or a part of its name
    #[arg(long)]
    device: Option<String>,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
    /// JUnit properties, for a CI report
    #[arg(long, conflicts_with = "json")]
    xml: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (platforms, missing) = drivers::platforms();
    missing.iter().for_each(|what| say(&printable(what)));
    let all: Vec<_> = platforms.iter().flat_map(|platform| &platform.devices).map(|found| &found.device).collect();
    ensure!(!all.is_empty(), "no device was found");
    let chosen = args.device.as_deref().map(|choice| choose(&all, choice)).transpose()?;
    let mut out = stdout();
    if args.xml {
        let current = chosen.or_else(|| choose(&all, "gpu").ok()).unwrap_or(0);
        write!(out, "{}", junit::document(&all, all[current]))?;
    } else if args.json {
        for device in chosen.map_or(&all[..], |number| &all[number..=number]) {
            json_line(&mut out, device)?;
        }
    } else if let Some(number) = chosen {
        write!(out, "Device {number}\n{}", all[number].properties())?;
    } else {
        write!(out, "{}", devices::report(&platforms, &[]))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
