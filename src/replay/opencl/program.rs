//! Builds the program and finds the kernel in it.

use super::{Handle, NONE, Target};
use crate::drivers::resolve;
use crate::replay::code::Form;
use crate::replay::{Recipe, remark};
use anyhow::{Context, Result, anyhow, ensure};
use gputap_format::call_driver;
use gputap_format::text::printable;
use opencl_sys::CL_PROGRAM_BUILD_LOG;
use std::ffi::CString;

pub fn kernel(target: Target, recipe: &Recipe, device: &str) -> Result<Handle> {
    let (code, recorded_on) = (&recipe.code, &recipe.capture.device);
    let is_home = device == recorded_on;
    // A driver may take another's binary and then crash, or compute something else.
    ensure!(
        is_home || code.form != Form::OpenClBinary,
        "the binary is for {recorded_on}, and cannot run on {device}; replay from its source, or give one with --source"
    );
    let (form, bytes) = code.most_faithful(is_home);
    let built = if form == Form::OpenClSource && !code.headers.is_empty() {
        let folder = tempfile::tempdir().context("cannot make a folder for the headers")?;
        let path = std::path::absolute(folder.path())?;
        build(target, form, &code.headers.place(bytes, &path, &path.to_string_lossy())?, &code.options)
    } else {
        build(target, form, bytes, &code.options)
    };
    let program = match (built, &code.fallback) {
        (Err(error), Some(binary)) if is_home && form != Form::OpenClBinary => {
            remark(&format!("{error:#}; using the recorded binary"));
            build(target, Form::OpenClBinary, binary, &code.options)?
        }
        (built, _) => built?,
    };
    // SAFETY: the name ends with a NUL.
    let kernel = unsafe { create!(clCreateKernel(program, recipe.symbol.as_ptr())) };
    kernel.with_context(|| format!("cannot get the kernel {} from the program", recipe.kernel))
}

/// A failed build's log goes to standard error.
fn build(target: Target, form: Form, code: &[u8], options: &str) -> Result<Handle> {
    let options = CString::new(options).context("the build options are damaged")?;
    let (context, device, start, length) = (target.context, &raw const target.device, code.as_ptr(), code.len());
    // SAFETY: the types are those of cl.h, each list has one entry, and the code has that length.
    let (program, built) = unsafe {
        let program = match form {
            Form::OpenClSource => {
                create!(clCreateProgramWithSource(context, 1_u32, &raw const start, &raw const length))
            }
            Form::OpenClIntermediate => create!(clCreateProgramWithIL(context, start, length)),
            _ => create!(clCreateProgramWithBinary(context, 1_u32, device, &raw const length, &raw const start, NONE)),
        };
        let program = program.context("the device does not take the program")?;
        (program, call_driver!(resolve, clBuildProgram(program, 1_u32, device, options.as_ptr(), NONE, NONE)))
    };
    built.map(|()| program).map_err(|error| {
        build_log(program, target.device)
            .lines()
            .for_each(|line| eprintln!("    {}", printable(&line.replace('\t', " "))));
        anyhow!(error).context("the program does not build")
    })
}

fn build_log(program: Handle, device: Handle) -> String {
    let ask = |log: &mut [u8]| {
        let (mut size, to) = (0_usize, if log.is_empty() { std::ptr::null_mut() } else { log.as_mut_ptr() });
        // SAFETY: the log has the room that it is said to have.
        let asked = unsafe {
            call_driver!(
                resolve,
                clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, log.len(), to, &raw mut size)
            )
        };
        asked.map_or(0, |()| size)
    };
    let mut log = vec![0; ask(&mut [])];
    ask(&mut log);
    String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned()
}
