//! The OpenCL functions that we call for ourselves. Handles are plain numbers here.

use super::cancellation;
use bytemuck::Pod;
use gputap_format::line::code_name;
use gputap_specs::Api;
use opencl_sys::{CL_EVENT_COMMAND_EXECUTION_STATUS, CL_INVALID_OPERATION as MISSING, CL_MEM_READ_WRITE};
use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Weak};

/// The program's own may throw.
pub type EventCallback = unsafe extern "C-unwind" fn(u64, i32, *mut c_void);

crate::linkage::driver_functions! {
    fn clGetCommandQueueInfo(queue: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetDeviceInfo(device: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetEventInfo(event: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetImageInfo(image: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetKernelInfo(kernel: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetMemObjectInfo(memory: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetPlatformInfo(platform: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetProgramInfo(program: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetSamplerInfo(sampler: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetKernelArgInfo(kernel: u64, index: u32, name: u32, room: usize, to: *mut u8, size: *mut usize)
        -> i32, else MISSING;
    fn clGetKernelWorkGroupInfo(kernel: u64, device: u64, name: u32, room: usize, to: *mut u8, size: *mut usize)
        -> i32, else MISSING;
    fn clGetProgramBuildInfo(program: u64, device: u64, name: u32, room: usize, to: *mut u8, size: *mut usize)
        -> i32, else MISSING;

    fn clGetContextInfo(context: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;
    fn clGetEventProfilingInfo(event: u64, name: u32, room: usize, to: *mut u8, size: *mut usize) -> i32, else MISSING;

    fn clGetExtensionFunctionAddressForPlatform(platform: u64, name: *const c_char) -> usize, else 0;

    fn clEnqueueNativeKernel(
        queue: u64, function: unsafe extern "C" fn(*mut c_void), arguments: *const c_void, bytes: usize,
        memory_count: u32, memories: u64, places: u64, wait_count: u32, waits: *const u64, event: *mut u64,
    ) -> i32, else MISSING;

    fn clCreateSubBuffer(buffer: u64, flags: u64, kind: u32, region: &[u64; 2], code: *mut i32) -> u64, else 0;
    fn clCreateBuffer(context: u64, flags: u64, bytes: u64, host: *const u8, code: *mut i32) -> u64, else 0;
    fn clCreateCommandQueue(context: u64, device: u64, properties: u64, code: *mut i32) -> u64, else 0;
    fn clCreateCommandQueueWithProperties(context: u64, device: u64, properties: *const u64, code: *mut i32) -> u64, else 0;
    fn clCreateKernel(program: u64, name: *const c_char, code: *mut i32) -> u64, else 0;
    fn clCreateProgramWithSource(context: u64, count: u32, texts: *const *const u8, lengths: *const usize,
        code: *mut i32) -> u64, else 0;
    fn clCreateProgramWithBinary(context: u64, count: u32, devices: *const u64, lengths: *const usize,
        binaries: *const *const u8, verdicts: *mut i32, code: *mut i32) -> u64, else 0;
    fn clCreateUserEvent(context: u64, code: *mut i32) -> u64, else 0;
    fn clBuildProgram(program: u64, count: u32, devices: *const u64, options: *const c_char, callback: usize,
        data: usize) -> i32, else MISSING;
    fn clSetEventCallback(event: u64, status: i32, callback: EventCallback, data: *mut c_void) -> i32, else MISSING;
    fn clSetMemObjectDestructorCallback(memory: u64, callback: unsafe extern "C" fn(u64, *mut c_void), data: *mut c_void)
        -> i32, else MISSING;
    fn clSetKernelArg(kernel: u64, index: u32, size: usize, value: *const c_void) -> i32, else MISSING;
    fn clSetKernelArgSVMPointer(kernel: u64, index: u32, address: u64) -> i32, else MISSING;
    fn clSetUserEventStatus(event: u64, status: i32) -> i32, else MISSING;

    fn clRetainCommandQueue(queue: u64) -> i32, else MISSING;
    fn clRetainContext(context: u64) -> i32, else MISSING;
    fn clReleaseContext(context: u64) -> i32, else MISSING;
    fn clSVMFree(context: u64, address: u64) -> (), else ();
    fn clRetainEvent(event: u64) -> i32, else MISSING;
    fn clRetainMemObject(memory: u64) -> i32, else MISSING;
    fn clReleaseCommandQueue(queue: u64) -> i32, else MISSING;
    fn clReleaseEvent(event: u64) -> i32, else MISSING;
    fn clReleaseKernel(kernel: u64) -> i32, else MISSING;
    fn clReleaseMemObject(memory: u64) -> i32, else MISSING;
    fn clReleaseProgram(program: u64) -> i32, else MISSING;

    fn clWaitForEvents(count: u32, events: *const u64) -> i32, else MISSING;
    fn clFinish(queue: u64) -> i32, else MISSING;
    fn clEnqueueCopyBufferToImage(queue: u64, from: u64, image: u64, offset: u64, origin: &[u64; 3], region: &[u64; 3],
        count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
    fn clEnqueueFillBuffer(queue: u64, buffer: u64, pattern: *const u8, pattern_bytes: usize, offset: u64, bytes: u64,
        count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
    fn clEnqueueMarkerWithWaitList(queue: u64, count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
    fn clFlush(queue: u64) -> i32, else MISSING;
    fn clEnqueueCopyBuffer(queue: u64, from: u64, to: u64, from_offset: u64, to_offset: u64, bytes: u64,
        count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
    fn clEnqueueCopyImageToBuffer(queue: u64, image: u64, to: u64, origin: &[u64; 3], region: &[u64; 3],
        to_offset: u64, count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
    fn clEnqueueNDRangeKernel(queue: u64, kernel: u64, dimensions: u32, offset: *const u64, global: *const u64,
        local: *const u64, count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
    fn clEnqueueReadBuffer(queue: u64, buffer: u64, blocking: u32, offset: u64, bytes: u64, to: *mut u8,
        count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
    fn clEnqueueReadImage(queue: u64, image: u64, blocking: u32, origin: &[u64; 3], region: &[u64; 3], row_pitch: u64,
        slice_pitch: u64, to: *mut u8, count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
    fn clEnqueueSVMMemcpy(queue: u64, blocking: u32, to: *mut u8, from: u64, bytes: u64,
        count: u32, waits: *const u64, event: *mut u64) -> i32, else MISSING;
}

pub fn check(function: &str, code: i32) -> Result<(), String> {
    if code == 0 { Ok(()) } else { Err(format!("{function} failed with {}", code_name(Api::OpenCl, code))) }
}

/// Asks a `clGet*Info` question whose answer is plain data of a known size.
pub fn answer<T: Pod>(ask: impl FnOnce(usize, *mut u8, *mut usize) -> i32) -> Option<T> {
    let mut value = T::zeroed();
    (ask(size_of::<T>(), (&raw mut value).cast(), null_mut()) == 0).then_some(value)
}

/// Asks for the size of a list, then for the list.
pub fn list<T: Pod>(ask: impl Fn(usize, *mut u8, *mut usize) -> i32) -> Option<Vec<T>> {
    let mut size = 0;
    (ask(0, null_mut(), &mut size) == 0).then_some(())?;
    let mut items = vec![T::zeroed(); size / size_of::<T>()];
    (items.is_empty() || ask(size_of_val(&*items), items.as_mut_ptr().cast(), null_mut()) == 0).then_some(items)
}

pub fn text(ask: impl Fn(usize, *mut u8, *mut usize) -> i32) -> Option<String> {
    let bytes = list::<u8>(ask)?;
    Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into())
}

/// A question about an object that the driver is known to hold: `ask!(answer, clGetKernelInfo(kernel, CL_KERNEL_PROGRAM))`.
/// The first word is [`answer`], [`list`] or [`text`].
macro_rules! ask {
    ($how:ident, $function:ident($($argument:expr),*)) => {
        $crate::opencl::driver::$how(|room, to, size| {
            // SAFETY: the object is valid, and `to` has as much room as is claimed.
            unsafe { $crate::opencl::driver::$function($($argument,)* room, to, size) }
        })
    };
}
pub(super) use ask;

/// One reference of our own to a driver's object.
pub struct Owned {
    pub handle: u64,
    release: unsafe fn(u64) -> i32,
}

impl Owned {
    /// Takes what a `clCreate*` function returns. Some drivers return a handle even when they fail.
    pub fn create(
        function: &str,
        release: unsafe fn(u64) -> i32,
        create: impl FnOnce(*mut i32) -> u64,
    ) -> Result<Self, String> {
        let mut code = MISSING;
        let handle = create(&mut code);
        check(function, code).map(|()| Self { handle, release })
    }

    /// # Safety
    /// The handle is a valid object of the kind that both functions take.
    pub unsafe fn retain(handle: u64, retain: unsafe fn(u64) -> i32, release: unsafe fn(u64) -> i32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { retain(handle) };
        Self { handle, release }
    }

    /// # Safety
    /// The context is live. Where the flags ask for host memory, `host` has these bytes for as long as the driver uses them.
    pub unsafe fn buffer(context: u64, flags: u64, bytes: u64, host: *const u8) -> Result<Self, String> {
        // SAFETY: the caller's promise.
        let create = |code| unsafe { clCreateBuffer(context, flags, bytes, host, code) };
        Self::create("clCreateBuffer", clReleaseMemObject, create)
    }

    /// Device memory for our own commands.
    pub fn scratch(context: u64, bytes: u64) -> Result<Self, String> {
        // SAFETY: the context is that of a live queue.
        unsafe { Self::buffer(context, CL_MEM_READ_WRITE, bytes, null()) }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this reference is ours.
        unsafe { (self.release)(self.handle) };
    }
}

#[derive(Clone)]
pub struct Event(Arc<Owned>);

/// Remembers an event without keeping it, or its queue and context, alive.
#[derive(Clone, Default)]
pub struct WeakEvent(Weak<Owned>);

/// # Safety
/// The caller gives up a reference that it owns.
unsafe fn release_event(event: u64) -> i32 {
    // SAFETY: the caller's promise.
    cancellation::when_over(move || _ = unsafe { clReleaseEvent(event) });
    0
}

impl Event {
    /// Takes over the reference that an enqueue gave us.
    pub fn adopt(handle: u64) -> Self {
        Self(Arc::new(Owned { handle, release: release_event }))
    }

    /// # Safety
    /// The handle is a valid event.
    pub unsafe fn retain(handle: u64) -> Self {
        // SAFETY: the caller's promise.
        Self(Arc::new(unsafe { Owned::retain(handle, clRetainEvent, release_event) }))
    }

    pub fn handle(&self) -> u64 {
        self.0.handle
    }

    /// `CL_QUEUED` down to `CL_COMPLETE`, which is 0, or an error code.
    pub fn status(&self) -> i32 {
        let mut status = 0;
        // SAFETY: we hold the event, and `status` has the room.
        let code = unsafe {
            clGetEventInfo(self.handle(), CL_EVENT_COMMAND_EXECUTION_STATUS, 4, (&raw mut status).cast(), null_mut())
        };
        if code == 0 { status } else { code }
    }

    pub fn downgrade(&self) -> WeakEvent {
        WeakEvent(Arc::downgrade(&self.0))
    }
}

impl WeakEvent {
    pub fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }

    pub fn upgrade(&self) -> Option<Event> {
        self.0.upgrade().map(Event)
    }
}
