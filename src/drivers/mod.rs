//! Opens a driver while the command runs, so that the command starts without any, and chooses among its devices.

mod vendors;

use anyhow::{Context, Result, bail};
use gputap_format::call_driver;
use gputap_format::devices::{self, Platform};
use gputap_format::index::Device;
use gputap_specs::Api;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::ffi::c_void;

/// A loaded and initialised driver.
#[derive(Clone, Copy)]
pub struct Driver(Api);

impl Driver {
    pub fn open(api: Api) -> Result<Self> {
        let (file, what) = match api {
            Api::OpenCl => ("libOpenCL.so.1", "the OpenCL loader (on Debian, ocl-icd-libopencl1)"),
            Api::Cuda => ("libcuda.so.1", "NVIDIA's driver"),
        };
        let file = (api == Api::OpenCl).then(vendors::loader_of_named_driver).flatten().unwrap_or(file.into());
        vendors::open_with_neighbours(&file, RTLD_LAZY | RTLD_GLOBAL).with_context(|| format!("cannot load {what}"))?;
        if api == Api::Cuda {
            // SAFETY: it takes its flags alone.
            unsafe { call_driver!(resolve, cuInit(0_u32)) }?;
        }
        Ok(Self(api))
    }

    pub fn platforms(self) -> Result<Vec<Platform>> {
        // SAFETY: `resolve` looks names up in the driver.
        let platforms = unsafe { devices::query(self.0, &resolve) }?;
        if platforms.is_empty() {
            let failures = self.load_failures();
            if !failures.is_empty() {
                bail!(failures.join("; "));
            }
            bail!(
                "the loader finds no driver in /etc/OpenCL/vendors or OCL_ICD_VENDORS (on Debian, pocl-opencl-icd is one for the CPU)"
            );
        }
        Ok(platforms)
    }

    /// Why a vendor's devices are missing: one line for each driver that the OpenCL loader could not load.
    pub fn load_failures(self) -> Vec<String> {
        if self.0 == Api::OpenCl { vendors::failures() } else { Vec::new() }
    }
}

/// Finds a function of an open driver as a linked program would, so that a preloaded one, such as Oclgrind, comes first.
pub fn resolve(name: &str) -> Option<*const c_void> {
    // SAFETY: the symbol is only taken as an address.
    unsafe { Library::this().get::<*const c_void>(name.as_bytes()) }.ok().map(|symbol| *symbol)
}

/// The position of the first device that `choice` describes.
pub fn choose(devices: &[&Device], choice: &str) -> Result<usize> {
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
