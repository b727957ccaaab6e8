//! Opens the drivers that are installed, and says what is missing where one is not.

use anyhow::{Context, Result, ensure};
use gputap_format::call_driver;
use gputap_format::devices::{self, Platform};
use gputap_specs::Api;
use libloading::Library;
use std::ffi::c_void;

/// All platforms, and a line for each API that has no device.
pub fn platforms() -> (Vec<Platform>, Vec<String>) {
    let (mut platforms, mut missing) = (Vec::new(), Vec::new());
    for api in [Api::OpenCl, Api::Cuda] {
        let found = query(api).unwrap_or_else(|error| {
            missing.push(format!("no {}: {error:#}", api.name()));
            Vec::new()
        });
        if found.iter().all(|platform| platform.devices.is_empty()) {
            missing.extend(found.iter().map(|platform| {
                let why = platform.problem.as_ref().map_or(String::new(), |problem| format!(": {problem}"));
                format!("the {} platform {:?} has no device{why}", api.name(), platform.name)
            }));
        }
        platforms.extend(found);
    }
    (platforms, missing)
}

fn query(api: Api) -> Result<Vec<Platform>> {
    let (file, what) = match api {
        Api::OpenCl => ("libOpenCL.so.1", "the OpenCL loader (on Debian, ocl-icd-libopencl1)"),
        Api::Cuda => ("libcuda.so.1", "NVIDIA's driver"),
    };
    // SAFETY: a driver is made to be loaded.
    let library = unsafe { Library::new(file) }.with_context(|| format!("cannot load {what}"))?;
    // Drivers start threads, which would crash if their code went away.
    let library = &*Box::leak(Box::new(library));
    // SAFETY: the symbol is only taken as an address.
    let resolve = |name: &str| unsafe { library.get::<*const c_void>(name.as_bytes()) }.ok().map(|symbol| *symbol);
    if api == Api::Cuda {
        // SAFETY: it takes its flags alone.
        unsafe { call_driver!(resolve, cuInit(0_u32)) }?;
    }
    // SAFETY: `resolve` looks names up in the driver.
    let platforms = unsafe { devices::query(api, &resolve) }?;
    ensure!(
        !platforms.is_empty(),
        "the loader finds no driver in /etc/OpenCL/vendors or OCL_ICD_VENDORS (on Debian, pocl-opencl-icd is one for the CPU)"
    );
    Ok(platforms)
}
