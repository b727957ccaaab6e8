//! `gputap info`: the platforms and devices of this machine.

mod drivers;
mod junit;

use crate::output::{json_line, say, stdout};
use anyhow::{Context, Result, ensure};
use gputap_format::index::Device;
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

/// The position of the first device that `choice` describes.
fn choose(devices: &[&Device], choice: &str) -> Result<usize> {
    let wanted = choice.trim().to_lowercase();
    let labelled = |device: &&Device| {
        let api = device.api.name();
        [api, &format!("{api}:{}", device.index), &device.device_type]
            .iter()
            .any(|label| label.eq_ignore_ascii_case(&wanted))
    };
    let position = match wanted.parse::<usize>() {
        Ok(number) => (number < devices.len()).then_some(number),
        Err(_) => devices
            .iter()
            .position(labelled)
            .or_else(|| devices.iter().position(|device| device.name.to_lowercase().contains(&wanted))),
    };
    position.with_context(|| {
        let names: Vec<_> =
            devices.iter().enumerate().map(|(number, device)| format!("{number} ({})", device.name)).collect();
        format!("no device matches {choice:?}; there are: {}", names.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use gputap_format::index::Api;

    #[test]
    fn a_device_is_chosen_by_number_api_type_or_name() {
        let device = |api, index, kind: &str, name: &str| Device {
            api,
            index,
            device_type: kind.into(),
            name: name.into(),
            ..Device::default()
        };
        let devices = [
            &device(Api::OpenCl, 0, "CPU", "APU with GPU"),
            &device(Api::OpenCl, 1, "GPU", "H100"),
            &device(Api::Cuda, 0, "GPU", "H100"),
        ];
        let chosen =
            ["2", "CUDA:0", "opencl:1", "cuda", "gpu", "h1", "3", "cuda:1"].map(|text| choose(&devices, text).ok());
        assert_eq!(chosen, [Some(2), Some(2), Some(1), Some(2), Some(1), Some(1), None, None]);
    }
}
