//! `--gpu-core`: has the CUDA driver write a core file into the run.

use super::Environment;
use crate::output::say;
use anyhow::Result;
use gputap_format::layout::{GPU_CORE, GPU_CORE_VARIABLE};
use std::path::{self, Path};

/// Without any memory, and without ending the program.
const FLAGS: &str = "skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory,skip_nonrelocated_elf_images,skip_abort";

pub fn turn_on(environment: &mut Environment, run: &Path) -> Result<()> {
    let run = path::absolute(run)?;
    if run.as_os_str().as_encoded_bytes().contains(&b'%') {
        say(
            "--gpu-core is off: the driver would take the % in the run's path for a pattern; choose another folder with -o",
        );
        return Ok(());
    }
    if environment.get(GPU_CORE_VARIABLE).is_some() {
        say(&format!("--gpu-core puts the core file in the run, whatever your {GPU_CORE_VARIABLE} says"));
    }
    environment.set("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1");
    environment.set(GPU_CORE_VARIABLE, run.join(format!("{GPU_CORE}.%h.%p")));
    if environment.get("CUDA_COREDUMP_GENERATION_FLAGS").is_none() {
        environment.set("CUDA_COREDUMP_GENERATION_FLAGS", FLAGS);
    }
    Ok(())
}
