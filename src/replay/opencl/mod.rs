//! A launch on an OpenCL device. Nothing is released: the process ends with the replay.

/// Calls a function whose last parameter receives the status, and gives the handle that it returns.
macro_rules! create {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut status = 0_i32;
        call_driver!(resolve, $function($($argument,)* &raw mut status) -> Handle)
            .and_then(|handle| gputap_format::driver::check(stringify!($function), status).map(|()| handle))
    }};
}

mod objects;
mod program;

use super::{Ending, Recipe, Relocation, Stage, crash};
use crate::drivers::resolve;
use anyhow::{Context, Result, ensure};
use gputap_format::call_driver;
use gputap_format::devices::Found;
use gputap_format::driver::{Api, Error};
use gputap_format::index::ArgValue;
use gputap_format::line::code_name;
use gputap_format::stamps;
use gputap_format::text::counted;
use objects::{Object, Objects};
use opencl_sys::*;
use std::ptr::null;
use std::time::{Duration, Instant};

/// Any of OpenCL's objects.
type Handle = u64;
/// For an optional pointer.
const NONE: *const u8 = null();

#[derive(Clone, Copy)]
struct Target {
    device: Handle,
    context: Handle,
    queue: Handle,
}

pub struct Prepared<'a> {
    recipe: &'a Recipe<'a>,
    target: Target,
    kernel: Handle,
    objects: Objects,
}

impl<'a> Prepared<'a> {
    pub fn new(recipe: &'a Recipe, found: &Found) -> Result<Self> {
        let device = found.handle;
        // SAFETY: the types are those of cl.h, and the driver gave the device.
        let target = unsafe {
            let context = create!(clCreateContext(NONE, 1_u32, &raw const device, NONE, NONE))?;
            Target {
                device,
                context,
                queue: create!(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE))?,
            }
        };
        let kernel = program::kernel(target, recipe, &found.device.name)?;
        let prepared = Self { recipe, target, kernel, objects: Objects::new(target, recipe)? };
        prepared.set_arguments()?;
        Ok(prepared)
    }

    fn set_arguments(&self) -> Result<()> {
        let (mut declared, recorded) = (0_u32, self.recipe.launch.args.len());
        // SAFETY: the answer is one `cl_uint`.
        unsafe {
            call_driver!(resolve, clGetKernelInfo(self.kernel, CL_KERNEL_NUM_ARGS, 4_usize, &raw mut declared, NONE))
        }?;
        let takes = counted(declared.into(), "argument");
        ensure!(declared as usize == recorded, "the kernel takes {takes}, but the launch had {recorded}");
        for (arg, value) in self.recipe.arguments().enumerate() {
            self.set_argument(arg, value).with_context(|| format!("cannot set argument {arg}"))?;
        }
        let shared = &self.objects.shared;
        if !shared.is_empty() {
            let (name, size) = (CL_KERNEL_EXEC_INFO_SVM_PTRS, size_of_val(&shared[..]));
            // SAFETY: it is a list of SVM pointers of that size.
            unsafe { call_driver!(resolve, clSetKernelExecInfo(self.kernel, name, size, shared.as_ptr())) }?;
        }
        Ok(())
    }

    fn set_argument(&self, arg: usize, value: &ArgValue) -> Result<()> {
        let (kernel, index) = (self.kernel, arg as u32);
        // SAFETY: each caller below passes `size` bytes, or NULL.
        let set = |size: usize, bytes: *const u8| unsafe {
            call_driver!(resolve, clSetKernelArg(kernel, index, size, bytes))
        };
        let set_handle = |handle: Handle| set(size_of::<Handle>(), handle.to_ne_bytes().as_ptr());
        match *value {
            ArgValue::Memory(_) => match self.recipe.memory.of_argument(arg).map(|buffer| self.objects.all[buffer]) {
                Some(Object::Buffer(handle) | Object::Image(handle, _)) => set_handle(handle),
                // SAFETY: it points into memory from `clSVMAlloc`.
                Some(Object::Shared(address)) => unsafe {
                    call_driver!(resolve, clSetKernelArgSVMPointer(kernel, index, address))
                },
                None => set_handle(0),
            },
            ArgValue::Null | ArgValue::Unset => set_handle(0),
            ArgValue::Omitted => anyhow::bail!("the run lacks the bytes of argument {arg}"),
            ArgValue::Local(size) => set(size as usize, NONE),
            ArgValue::Sampler { normalized, addressing, filter } => {
                // SAFETY: the types are those of cl.h.
                set_handle(unsafe {
                    create!(clCreateSampler(self.target.context, u32::from(normalized), addressing, filter))
                }?)
            }
            ArgValue::Bytes { ref hex, .. } => {
                let mut bytes = hex.clone();
                self.objects.relocation.apply(0, &mut bytes);
                set(bytes.len(), bytes.as_ptr())
            }
        }?;
        Ok(())
    }

    fn enqueue(&self) -> Result<Handle, Error> {
        let (launch, mut event) = (self.recipe.launch, 0 as Handle);
        let sizes = [&launch.global_offset, &launch.global, &launch.local];
        let [offset, global, local] = sizes.map(|sizes| if sizes.is_empty() { null() } else { sizes.as_ptr() });
        let (queue, dimensions) = (self.target.queue, launch.global.len() as u32);
        // SAFETY: the recipe has checked that each list is empty or has that many sizes.
        unsafe {
            call_driver!(
                resolve,
                clEnqueueNDRangeKernel(
                    queue,
                    self.kernel,
                    dimensions,
                    offset,
                    global,
                    local,
                    0_u32,
                    NONE,
                    &raw mut event
                )
            )
        }?;
        Ok(event)
    }

    fn wait(&self, enqueued: Instant, event: Handle) -> Result<Ending, Error> {
        let (mut status, mut times) = (0_i32, [0_u64; 2]);
        // SAFETY: the event is this launch's, and each answer has the size that is given for it.
        unsafe {
            let finished = call_driver!(resolve, clFinish(self.target.queue) -> i32)?;
            let name = CL_EVENT_COMMAND_EXECUTION_STATUS;
            let asked = call_driver!(resolve, clGetEventInfo(event, name, 4_usize, &raw mut status, NONE) -> i32)?;
            if let Some(code) = [status, finished, asked].into_iter().find(|code| *code < 0) {
                return Ok(Ending::Faulted(code_name(Api::OpenCl, code).to_string()));
            }
            for (name, time) in [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END].into_iter().zip(&mut times) {
                call_driver!(resolve, clGetEventProfilingInfo(event, name, 8_usize, &raw mut *time, NONE))?;
            }
            call_driver!(resolve, clReleaseEvent(event))?;
        }
        let duration = stamps::duration(times[0], times[1], enqueued.elapsed().as_nanos() as u64);
        Ok(Ending::Finished(duration.map(Duration::from_nanos)))
    }
}

impl Stage for Prepared<'_> {
    fn relocation(&self) -> &Relocation {
        &self.objects.relocation
    }

    fn write(&self, buffer: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the bytes have the buffer's length, which `Objects::new` gave the object.
        Ok(unsafe { self.objects.all[buffer].write(self.target.queue, bytes) }?)
    }

    fn read(&self, buffer: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as in `write`.
        Ok(unsafe { self.objects.all[buffer].read(self.target.queue, bytes) }?)
    }

    fn launch(&self) -> Result<Ending> {
        crash::guarded(|| Ok(self.wait(Instant::now(), self.enqueue().context("the device refuses the launch")?)?))
    }
}
