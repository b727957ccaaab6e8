//! Sets a launch up on a device, runs it and judges its output.

use super::memory::Buffer;
use super::outcome::{Difference, Outcome, Output};
use super::{Ending, Recipe, Stage, copy_bytes, crash, cuda, opencl, remark, same_bytes};
use crate::data::{Dump, Tolerance};
use crate::drivers::{Driver, choose};
use crate::output::write_file;
use anyhow::{Context, Result, ensure};
use gputap_format::devices::Found;
use gputap_format::dump::Header;
use gputap_format::index::Api;
use gputap_format::text::{counted, file_name};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Trial {
    /// The device: its number among those of the launch's API, `gpu`, `cpu`, or a part of its name [default: the
    /// recorded one]
    #[arg(long)]
    device: Option<String>,
    /// Run it this many times from the same inputs: time it, and report outputs that vary
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Allocate each CUDA buffer on its own and patch the pointers, so that compute-sanitizer sees where it ends
    #[arg(long)]
    relocate: bool,
    /// Write the replay's output to this folder, as dumps
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    tolerance: Tolerance,
}

impl Trial {
    /// If the kernel takes the process down with it, the outcome goes through `render` to `out`.
    pub fn run(&self, recipe: &Recipe, out: File, render: impl Fn(&Outcome) -> String) -> Result<Outcome> {
        let api = recipe.launch.api;
        ensure!(api == Api::Cuda || !self.relocate, "--relocate is for CUDA, and this is an OpenCL launch");
        let found = self.device(recipe)?;
        let mut outcome = Outcome::new(recipe, &found.device.name);
        let status = if recipe.assumed.is_some() { 2 } else { 1 };
        crash::prepare(out, status, |signal| render(&Outcome { fault: Some(signal.into()), ..outcome.clone() }));
        let stage: Box<dyn Stage> = match api {
            Api::OpenCl => Box::new(opencl::Prepared::new(recipe, &found)?),
            Api::Cuda => Box::new(cuda::Prepared::new(recipe, &found, self.relocate)?),
            Api::Other(name) => anyhow::bail!("a launch on {name} needs a later version of gputap"),
        };
        let mut firsts = Vec::new();
        for round in 0..self.repeat {
            restore_inputs(&*stage, recipe, round == 0)?;
            match stage.launch()? {
                Ending::Finished(duration) => outcome.times.push(duration),
                Ending::Faulted(result) => return Ok(Outcome { fault: Some(result), ..outcome }),
            }
            for (position, buffer) in recipe.memory.buffers.iter().enumerate() {
                let output = read_output(&*stage, position, buffer)?;
                if round == 0 {
                    let (judged, first) = self.judge(recipe, buffer, output)?;
                    outcome.outputs.push(judged);
                    firsts.push(first);
                } else if let Some(difference) = Difference::between(&firsts[position], &output, self.tolerance)? {
                    outcome.outputs[position].varied(difference);
                }
            }
        }
        Ok(outcome)
    }

    fn device(&self, recipe: &Recipe) -> Result<Found> {
        let (api, recorded) = (recipe.launch.api, &recipe.capture.device);
        let Some(known) = api.known() else { anyhow::bail!("{} needs a later version of gputap", api.name()) };
        let driver = Driver::open(known)?;
        let platforms = driver.platforms()?;
        let all: Vec<_> = platforms.iter().flat_map(|platform| &platform.devices).collect();
        let devices: Vec<_> = all.iter().map(|found| &found.device).collect();
        let recorded_position = devices.iter().position(|device| device.name == *recorded);
        let is_here = match &self.device {
            Some(choice) => choose(&devices, choice).is_ok(),
            None => recorded_position.is_some(),
        };
        if !is_here {
            driver.load_failures().iter().for_each(|failure| remark(failure));
        }
        ensure!(!all.is_empty(), "this machine has no {} device", api.name());
        let position = match (&self.device, recorded_position) {
            (Some(choice), _) => choose(&devices, choice)?,
            (None, Some(position)) => position,
            (None, None) => {
                let position = choose(&devices, "gpu").unwrap_or(0);
                remark(&format!("it was recorded on {recorded}, which is not here; using {}", devices[position].name));
                position
            }
        };
        Ok(all[position].clone())
    }

    /// Also returns what later rounds are compared with: the run's file where that is the same, to spare memory.
    fn judge(&self, recipe: &Recipe, buffer: &Buffer, output: Dump) -> Result<(Output, Dump)> {
        if let Some(folder) = &self.save {
            let (number, kernel, arg) = (recipe.launch.number, file_name(recipe.kernel), buffer.info.arg_text());
            save(folder, &format!("{number:06}-{kernel}-arg{arg}-replay"), &output)?;
        }
        let mut judged = Output::new(buffer);
        let Ok(recorded) = &buffer.after else { return Ok((judged, output)) };
        judged.identical = same_bytes(recorded, &output)?;
        if judged.identical {
            return Ok((judged, recorded.clone()));
        }
        judged.difference = Difference::between(recorded, &output, self.tolerance)?;
        Ok((judged, output))
    }
}

fn restore_inputs(stage: &dyn Stage, recipe: &Recipe, is_first: bool) -> Result<()> {
    for (position, buffer) in recipe.memory.buffers.iter().enumerate() {
        let mut bytes = buffer.input()?;
        let patched = stage.relocation().apply(buffer.info.address.unwrap_or(0), &mut bytes);
        if patched > 0 && is_first {
            remark(&format!("patched {} stored in {}", counted(patched, "address"), buffer.title));
        }
        stage.write(position, &bytes).with_context(|| format!("cannot restore {}", buffer.title))?;
    }
    Ok(())
}

/// With the type and shape of the recorded output, and with the recorded addresses in it.
fn read_output(stage: &dyn Stage, position: usize, buffer: &Buffer) -> Result<Dump> {
    let mut bytes = vec![0; buffer.info.bytes as usize];
    stage.read(position, &mut bytes).with_context(|| format!("cannot read {} back", buffer.title))?;
    stage.relocation().inverse().apply(buffer.info.address.unwrap_or(0), &mut bytes);
    Ok(Dump::from_bytes(&buffer.title, bytes).described_by(&buffer.info))
}

fn save(folder: &Path, stem: &str, dump: &Dump) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let headers = Header::parts(dump.shape.width, dump.shape.height, dump.shape.elemsize);
    let mut start = 0;
    for (part, header) in headers.iter().enumerate() {
        let name = if headers.len() == 1 { format!("{stem}.dump") } else { format!("{stem}.part{part}.dump") };
        let end = start + header.data_bytes() as u64;
        write_file(&folder.join(name), |out| {
            out.write_all(&header.to_bytes())?;
            copy_bytes(dump, start..end, out)
        })?;
        start = end;
    }
    Ok(())
}
