//! A launch on a CUDA device. Nothing is released: the process ends with the replay.

mod addresses;
mod module;

use super::memory::Kind;
use super::recipe::ATTRIBUTE_BYTES;
use super::{Ending, Recipe, Relocation, Stage};
use crate::drivers::resolve;
use anyhow::{Context, Result};
use gputap_format::call_driver;
use gputap_format::devices::Found;
use gputap_format::driver::{Api, Error};
use gputap_format::index::ArgValue;
use gputap_format::line::code_name;
use module::Module;
use std::ptr::null;
use std::time::Duration;

/// Any of CUDA's objects.
type Handle = u64;
const DEFAULT_STREAM: Handle = 0;
/// The results of a kernel that ran and failed, from `CUDA_ERROR_ILLEGAL_ADDRESS` to `CUDA_ERROR_LAUNCH_FAILED`. With
/// `CUDA_LAUNCH_BLOCKING` they come from the launch itself.
const FAULTS: [i32; 9] = [700, 702, 710, 714, 715, 716, 717, 718, 719];

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u8; ATTRIBUTE_BYTES],
}

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

pub struct Prepared<'a> {
    recipe: &'a Recipe<'a>,
    function: Handle,
    /// Of each region.
    addresses: Vec<u64>,
    relocation: Relocation,
    parameters: Vec<Vec<u8>>,
    events: [Handle; 2],
}

impl<'a> Prepared<'a> {
    pub fn new(recipe: &'a Recipe, found: &Found, relocate: bool) -> Result<Self> {
        let regions = &recipe.memory.regions;
        let spans = (!relocate).then(|| addresses::reserve(regions));
        let (mut device, mut context, mut events) = (0_i32, 0 as Handle, [0 as Handle; 2]);
        // SAFETY: the types are those of cuda.h.
        unsafe {
            call_driver!(resolve, cuDeviceGet(&raw mut device, found.handle as i32))?;
            call_driver!(resolve, cuDevicePrimaryCtxRetain(&raw mut context, device))?;
            call_driver!(resolve, cuCtxSetCurrent(context))?;
        }
        let mut addresses = match spans {
            Some(spans) => addresses::map(regions, &spans, device)?,
            None => addresses::allocate(regions)?,
        };
        let module = Module::load(&recipe.code.bytes, &found.device)?;
        let function = module.function(recipe)?;
        for (region, address) in regions.iter().zip(&mut addresses) {
            if let Kind::Variable(symbol) = &region.kind {
                *address = module.variable(symbol, region.bytes)?;
            }
        }
        let relocation = Relocation::new(regions.iter().zip(addresses.iter().copied()));
        let patched = |value: &ArgValue| {
            let mut bytes = if let ArgValue::Bytes { hex, .. } = value { hex.clone() } else { Vec::new() };
            relocation.apply(0, &mut bytes);
            bytes
        };
        let parameters = recipe.arguments().map(patched).collect();
        for event in &mut events {
            // SAFETY: it writes one handle.
            unsafe { call_driver!(resolve, cuEventCreate(&raw mut *event, 0_u32)) }?;
        }
        Ok(Self { recipe, function, addresses, relocation, parameters, events })
    }

    fn address(&self, buffer: usize) -> u64 {
        let buffer = &self.recipe.memory.buffers[buffer];
        self.addresses[buffer.region] + buffer.offset
    }

    fn enqueue(&self) -> Result<(), Error> {
        let launch = self.recipe.launch;
        let attributes = self.recipe.launch_attributes().map(|attribute| {
            let value = std::array::from_fn(|at| attribute.value.get(at).copied().unwrap_or(0));
            Attribute { id: attribute.id, padding: 0, value }
        });
        let attributes: Vec<_> = attributes.collect();
        let three = |sizes: &[u64]| std::array::from_fn(|axis| sizes.get(axis).map_or(1, |size| *size as u32));
        let config = Config {
            grid: three(&launch.global),
            block: three(&launch.local),
            shared_bytes: launch.shared_bytes as u32,
            stream: DEFAULT_STREAM,
            attributes: if attributes.is_empty() { null() } else { attributes.as_ptr() },
            attribute_count: attributes.len() as u32,
        };
        let values: Vec<_> = self.parameters.iter().map(|value| value.as_ptr()).collect();
        let values = if values.is_empty() { null() } else { values.as_ptr() };
        // SAFETY: the layouts are those of cuda.h, and `Module::function` has checked the parameters' sizes.
        unsafe {
            call_driver!(resolve, cuEventRecord(self.events[0], DEFAULT_STREAM))?;
            call_driver!(resolve, cuLaunchKernelEx(&raw const config, self.function, values, null::<u8>()))?;
            call_driver!(resolve, cuEventRecord(self.events[1], DEFAULT_STREAM))
        }
    }
}

impl Stage for Prepared<'_> {
    fn relocation(&self) -> &Relocation {
        &self.relocation
    }

    fn write(&self, buffer: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: it reads that many bytes, and is done with them when it returns.
        Ok(unsafe { call_driver!(resolve, cuMemcpyHtoD_v2(self.address(buffer), bytes.as_ptr(), bytes.len())) }?)
    }

    fn read(&self, buffer: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: it writes that many bytes before it returns.
        Ok(unsafe { call_driver!(resolve, cuMemcpyDtoH_v2(bytes.as_mut_ptr(), self.address(buffer), bytes.len())) }?)
    }

    fn launch(&self) -> Result<Ending> {
        let code = match self.enqueue() {
            Err(Error::Failed { code, .. }) if FAULTS.contains(&code) => code,
            enqueued => {
                enqueued.context("the device refuses the launch")?;
                // SAFETY: it takes nothing.
                unsafe { call_driver!(resolve, cuCtxSynchronize() -> i32) }?
            }
        };
        if code != 0 {
            return Ok(Ending::Faulted(code_name(Api::Cuda, code).to_string()));
        }
        let (mut milliseconds, [start, end]) = (0_f32, self.events);
        // SAFETY: it writes one `float`.
        unsafe { call_driver!(resolve, cuEventElapsedTime(&raw mut milliseconds, start, end)) }?;
        Ok(Ending::Finished(Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())))
    }
}
