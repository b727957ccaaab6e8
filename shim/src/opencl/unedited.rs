//! Makes a program once more, in the steps that the host program took, but without the user's edits.

use super::builds;
use super::driver::{self, Owned, check};
use super::lineage::{Code, Lineage, Step};
use opencl_sys::CL_INVALID_OPERATION as MISSING;
use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};

crate::linkage::driver_functions! {
    fn clCompileProgram(program: u64, count: u32, devices: *const u64, options: *const c_char, header_count: u32,
        headers: *const u64, names: *const *const c_char, callback: usize, data: usize) -> i32, else MISSING;
    fn clCreateProgramWithIL(context: u64, il: *const u8, length: usize, code: *mut i32) -> u64, else 0;
    fn clLinkProgram(context: u64, count: u32, devices: *const u64, options: *const c_char, part_count: u32,
        parts: *const u64, callback: usize, data: usize, code: *mut i32) -> u64, else 0;
}

/// Each binary with its device. The context is that of a live program.
pub fn binaries(context: u64, lineage: &Lineage) -> Result<Vec<(u64, Vec<u8>)>, String> {
    if let Code::Binaries { given, .. } = &lineage.code {
        return Ok(given.to_vec());
    }
    let program = make(context, lineage)?;
    Ok(builds::devices(program.handle).into_iter().zip(builds::binaries(program.handle)?).collect())
}

fn make(context: u64, lineage: &Lineage) -> Result<Owned, String> {
    let build = &lineage.build;
    let (options, count, devices) = (c_text(&build.options), build.devices.len() as u32, list(&build.devices));
    let program = match &lineage.code {
        Code::Other => return Err("a part of it has neither a source nor a binary".into()),
        Code::Intermediate(module) => {
            // SAFETY: the context is live, and the module has that length.
            let create = |code| unsafe { clCreateProgramWithIL(context, module.as_ptr(), module.len(), code) };
            Owned::create("clCreateProgramWithIL", driver::clReleaseProgram, create)?
        }
        Code::Source { given, .. } => from_source(context, given)?,
        Code::Binaries { given, .. } => from_binaries(context, given)?,
        Code::Linked(parts) => {
            let parts = parts.iter().map(|part| make(context, part)).collect::<Result<Vec<_>, _>>()?;
            let handles: Vec<_> = parts.iter().map(|part| part.handle).collect();
            // SAFETY: the parts are ours, the devices are those that the driver accepted, and the lists have these lengths.
            let link = |code| unsafe {
                clLinkProgram(
                    context,
                    count,
                    devices,
                    options.as_ptr(),
                    handles.len() as u32,
                    list(&handles),
                    0,
                    0,
                    code,
                )
            };
            Owned::create("clLinkProgram", driver::clReleaseProgram, link)?
        }
    };
    match build.step {
        Step::None | Step::Link => {}
        Step::Build => {
            // SAFETY: as for the link.
            let code = unsafe { driver::clBuildProgram(program.handle, count, devices, options.as_ptr(), 0, 0) };
            check("clBuildProgram", code)?;
        }
        Step::Compile => {
            let headers = build.inputs.iter().map(|input| make(context, &input.1)).collect::<Result<Vec<_>, _>>()?;
            let handles: Vec<_> = headers.iter().map(|header| header.handle).collect();
            let names: Vec<_> = build.inputs.iter().map(|input| c_text(&input.0)).collect();
            let names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
            let (options, header_count) = (options.as_ptr(), handles.len() as u32);
            // SAFETY: as for the link.
            let code = unsafe {
                clCompileProgram(
                    program.handle,
                    count,
                    devices,
                    options,
                    header_count,
                    list(&handles),
                    list(&names),
                    0,
                    0,
                )
            };
            check("clCompileProgram", code)?;
        }
    }
    Ok(program)
}

fn from_source(context: u64, source: &[u8]) -> Result<Owned, String> {
    // SAFETY: the context is live, and there is one text of that length.
    let create = |code| unsafe { driver::clCreateProgramWithSource(context, 1, &source.as_ptr(), &source.len(), code) };
    Owned::create("clCreateProgramWithSource", driver::clReleaseProgram, create)
}

fn from_binaries(context: u64, binaries: &[(u64, Vec<u8>)]) -> Result<Owned, String> {
    let devices: Vec<_> = binaries.iter().map(|(device, _)| *device).collect();
    let lengths: Vec<_> = binaries.iter().map(|(_, binary)| binary.len()).collect();
    let starts: Vec<_> = binaries.iter().map(|(_, binary)| binary.as_ptr()).collect();
    let count = binaries.len() as u32;
    // SAFETY: the context is live, and each list has an entry for each device.
    let create = |code| unsafe {
        driver::clCreateProgramWithBinary(
            context,
            count,
            list(&devices),
            list(&lengths),
            list(&starts),
            null_mut(),
            code,
        )
    };
    Owned::create("clCreateProgramWithBinary", driver::clReleaseProgram, create)
}

/// OpenCL wants NULL for an empty list.
fn list<T>(items: &[T]) -> *const T {
    if items.is_empty() { null() } else { items.as_ptr() }
}

fn c_text(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}
