//! What a replay needs to know of a launch, besides its arguments and its dumps.

use super::arguments::{Arguments, Operand};
use super::driver::ask;
use super::kernel::Kernel;
use super::lineage::Lineage;
use super::programs;
use crate::observe::scanned::Setup;
use crate::track::devices;
use gputap_format::index::{Api, Buffer, Capture};
use gputap_format::journal::Name;
use opencl_sys::CL_DEVICE_NAME;
use std::collections::BTreeMap;
use std::sync::Arc;

pub fn describe(kernel: &Kernel, arguments: &Arguments, device: u64) -> Capture {
    Capture {
        program: programs::keep(kernel.program),
        device: ask!(text, clGetDeviceInfo(device, CL_DEVICE_NAME)).unwrap_or_default(),
        memory_flags: memory_flags(&arguments.operands),
        obstacle: arguments.unreadable.first().map(not_kept),
        ..Capture::default()
    }
}

fn not_kept(buffer: &Buffer) -> String {
    format!("argument {} was not kept: {}", buffer.arg, buffer.skipped.as_deref().unwrap_or_default())
}

fn memory_flags(operands: &[Operand]) -> BTreeMap<String, u64> {
    operands.iter().map(|operand| (operand.buffer.memory.clone(), operand.region.memory.flags)).collect()
}

/// What a checked launch holds on to in case it is guilty. The program may be released or built anew by then.
pub struct Provision {
    program: Name,
    lineage: Arc<Lineage>,
    device: u64,
    obstacle: Option<String>,
}

impl Provision {
    pub fn new(kernel: &Kernel, arguments: &Arguments, device: u64) -> Self {
        let obstacle = arguments.unreadable.first().map(not_kept);
        Self { program: kernel.program_name, lineage: Lineage::of(kernel.program), device, obstacle }
    }

    pub fn setup(&self, operands: &[Operand]) -> Result<Setup, String> {
        self.obstacle.clone().map_or(Ok(()), Err)?;
        if let Some(cut) = operands.iter().find(|it| it.buffer.image.is_none() && it.buffer.bytes < it.region.bytes) {
            return Err(format!("a type rule has cut argument {} short", cut.buffer.arg_text()));
        }
        let (program, lineage, device) = (self.program, self.lineage.clone(), self.device);
        let name = devices::name(Api::OpenCl, device);
        Ok(Setup {
            capture: Capture { device: name, memory_flags: memory_flags(operands), ..Capture::default() },
            keep_code: Box::new(move || programs::keep_as_given(program, &lineage, device)),
        })
    }
}
