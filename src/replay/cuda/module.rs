//! Loads the module, and finds the kernel and the variables in it.

use super::Handle;
use crate::drivers::resolve;
use crate::replay::{Recipe, remark};
use anyhow::{Context, Result, ensure};
use gputap_format::driver::Error;
use gputap_format::index::{ArgValue, Device};
use gputap_format::{call_driver, image};
use std::ffi::CString;

pub struct Module(Handle);

impl Module {
    pub fn load(code: &[u8], device: &Device) -> Result<Self> {
        // PTX ends with a NUL.
        let (terminated, mut module) = ([code, &[0]].concat(), 0 as Handle);
        // SAFETY: `Code` has checked that the image is as long as its headers say.
        let loaded = unsafe { call_driver!(resolve, cuModuleLoadData(&raw mut module, terminated.as_ptr())) };
        loaded.map(|()| Self(module)).with_context(|| {
            let built_for: Vec<_> = image::architectures(code).iter().map(ToString::to_string).collect();
            format!(
                "cannot load the module, which is for {}, on {} ({})",
                built_for.join(", "),
                device.name,
                device.version
            )
        })
    }

    /// The kernel, with the recorded attributes.
    pub fn function(&self, recipe: &Recipe) -> Result<Handle> {
        let mut function = 0 as Handle;
        // SAFETY: the name ends with a NUL.
        unsafe { call_driver!(resolve, cuModuleGetFunction(&raw mut function, self.0, recipe.symbol.as_ptr())) }
            .with_context(|| format!("cannot get the kernel {} from the module", recipe.symbol.to_string_lossy()))?;
        check_parameters(function, recipe)?;
        for &(attribute, value) in &recipe.capture.function_attributes {
            let mut now = 0_i32;
            // SAFETY: the types are those of cuda.h. What was compiled in cannot be set, even to the same value.
            let set = unsafe {
                call_driver!(resolve, cuFuncGetAttribute(&raw mut now, attribute, function)).and_then(|()| {
                    if now == value {
                        Ok(())
                    } else {
                        call_driver!(resolve, cuFuncSetAttribute(function, attribute, value))
                    }
                })
            };
            // If it matters, the launch is refused.
            if let Err(error) = set {
                let name = gputap_specs::constant_name("CUfunction_attribute", attribute.into());
                remark(&format!("cannot set {} to {value}: {error}", name.unwrap_or(&attribute.to_string())));
            }
        }
        Ok(function)
    }

    /// The variable's address. One that an edited module lacks gets plain memory, for any pointer to it.
    pub fn variable(&self, symbol: &str, recorded_bytes: u64) -> Result<u64> {
        let name = CString::new(symbol).context("a variable's name is damaged")?;
        let (mut address, mut bytes) = (0_u64, 0_u64);
        // SAFETY: the types are those of cuda.h, and the name ends with a NUL.
        unsafe {
            if call_driver!(resolve, cuModuleGetGlobal_v2(&raw mut address, &raw mut bytes, self.0, name.as_ptr()))
                .is_err()
            {
                remark(&format!("the module has no variable {symbol}"));
                call_driver!(resolve, cuMemAlloc_v2(&raw mut address, recorded_bytes))?;
                return Ok(address);
            }
        }
        ensure!(
            bytes == recorded_bytes,
            "the variable {symbol} has {bytes} bytes, but had {recorded_bytes} in the run"
        );
        Ok(address)
    }
}

/// The driver reads as many parameters, and as much of each, as the kernel declares.
fn check_parameters(function: Handle, recipe: &Recipe) -> Result<()> {
    let size = |value: &ArgValue| if let ArgValue::Bytes { hex, .. } = value { hex.len() } else { 0 };
    let recorded: Vec<_> = recipe.arguments().map(size).collect();
    // Only a failed call shows where the list ends, and compute-sanitizer counts that as an error. It is not needed for
    // the recorded code, nor where the name spells the parameters out.
    let may_have_more = recipe.code.is_edited && !recipe.symbol.as_bytes().starts_with(b"_Z");
    let mut declared = Vec::new();
    while may_have_more || declared.len() < recorded.len() {
        let (mut offset, mut size) = (0_usize, 0_usize);
        // SAFETY: it writes two `size_t`.
        match unsafe {
            call_driver!(resolve, cuFuncGetParamInfo(function, declared.len(), &raw mut offset, &raw mut size))
        } {
            Ok(()) => declared.push(size),
            Err(Error::Failed { .. }) => break,
            // Before CUDA 12.4 there is no way to ask.
            Err(Error::Missing(_)) => return Ok(()),
        }
    }
    ensure!(declared == recorded, "the kernel takes parameters of {declared:?} bytes, but the launch had {recorded:?}");
    Ok(())
}
