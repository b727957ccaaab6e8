//! The driver's functions and structures that we use ourselves. Handles and addresses are plain words.

use gputap_format::line::code_name;
use gputap_specs::Api;
use std::ffi::{c_char, c_void};

pub const NOT_READY: i32 = 600;
/// What a function answers that this driver lacks.
pub const NOT_SUPPORTED: i32 = 801;
/// The flag of a stream that is not ordered with the legacy stream.
pub const NON_BLOCKING: u32 = 1;

macro_rules! cuda_functions {
    ($(fn $name:ident($($params:tt)*);)*) => {
        $crate::linkage::driver_functions! { $(fn $name($($params)*) -> i32, else $crate::cuda::driver::NOT_SUPPORTED;)* }
    };
}
pub(super) use cuda_functions;

cuda_functions! {
    fn cuCtxGetCurrent(context: *mut u64);
    fn cuCtxGetDevice(device: *mut i32);
    fn cuCtxPushCurrent_v2(context: u64);
    fn cuCtxPopCurrent_v2(context: *mut u64);
    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32);
    fn cuThreadExchangeStreamCaptureMode(mode: *mut u32);
    fn cuStreamCreate(stream: *mut u64, flags: u32);
    fn cuStreamDestroy_v2(stream: u64);
    fn cuStreamGetCtx(stream: u64, context: *mut u64);
    fn cuStreamGetCtx_v2(stream: u64, context: *mut u64, green: *mut u64);
    fn cuCtxFromGreenCtx(context: *mut u64, green: u64);
    fn cuStreamGetFlags(stream: u64, flags: *mut u32);
    fn cuStreamIsCapturing(stream: u64, status: *mut u32);
    fn cuStreamSynchronize(stream: u64);
    fn cuStreamWaitEvent(stream: u64, event: u64, flags: u32);
    fn cuEventCreate(event: *mut u64, flags: u32);
    fn cuEventRecord(event: u64, stream: u64);
    fn cuEventQuery(event: u64);
    fn cuMemHostAlloc(address: *mut u64, bytes: usize, flags: u32);
    fn cuMemHostRegister_v2(address: u64, bytes: usize, flags: u32);
    fn cuMemHostGetDevicePointer_v2(address: *mut u64, host: u64, flags: u32);
    fn cuMemGetAddressRange_v2(base: *mut u64, size: *mut u64, address: u64);
    fn cuMemGetInfo_v2(free: *mut u64, total: *mut u64);
    fn cuPointerGetAttributes(count: u32, attributes: *const u32, values: *const *mut u64, address: u64);
    fn cuMemsetD8Async(to: u64, value: u8, count: u64, stream: u64);
    fn cuMemsetD32Async(to: u64, value: u32, count: u64, stream: u64);
    fn cuMemcpyAsync(to: u64, from: u64, bytes: u64, stream: u64);
    fn cuModuleLoadData(module: *mut u64, image: *const c_char);
    fn cuModuleGetFunction(function: *mut u64, module: u64, name: *const c_char);
    fn cuFuncGetName(name: *mut *const c_char, function: u64);
    fn cuKernelGetName(name: *mut *const c_char, kernel: u64);
    fn cuFuncGetParamInfo(function: u64, index: usize, offset: *mut usize, size: *mut usize);
    fn cuKernelGetParamInfo(kernel: u64, index: usize, offset: *mut usize, size: *mut usize);
    fn cuKernelGetFunction(function: *mut u64, kernel: u64);
    fn cuFuncGetAttribute(value: *mut i32, attribute: u32, function: u64);
    fn cuFuncSetAttribute(function: u64, attribute: u32, value: i32);
    fn cuLaunchHostFunc(stream: u64, function: u64, argument: u64);
    fn cuLaunchKernelEx(config: *const LaunchConfig, function: u64, params: *const *const c_void, extra: *const c_void);
    fn cuLaunchKernel(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32, shared_bytes: u32,
        stream: u64, params: *const *const c_void, extra: *const c_void
    );
}

/// `CUlaunchConfig`.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::AnyBitPattern)]
pub struct LaunchConfig {
    pub shape: Shape,
    pub stream: u64,
    pub attributes: u64,
    pub attribute_count: u32,
}

/// A launch's sizes, in the order that every structure and function has them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::AnyBitPattern)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Shape {
    /// The threads along each axis.
    pub fn threads(&self) -> [u64; 3] {
        std::array::from_fn(|axis| u64::from(self.grid[axis]) * u64::from(self.block[axis]))
    }
}

/// `4 x 2 x 1`.
pub fn times([x, y, z]: [u32; 3]) -> String {
    format!("{x} x {y} x {z}")
}

impl std::fmt::Display for Shape {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (grid, block) = (times(self.grid), times(self.block));
        write!(out, "grid {grid}, block {block} and {} bytes of dynamic shared memory", self.shared_bytes)
    }
}

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
#[derive(Clone, Copy, bytemuck::AnyBitPattern)]
pub struct Attribute {
    pub id: u32,
    pub padding: u32,
    pub value: [u8; 64],
}

impl Attribute {
    pub const COOPERATIVE: u32 = 2;
    pub const DEPENDENT: u32 = 6;
    pub const UPDATED_BY_DEVICE: u32 = 13;
}

/// Turns the result of one of our own calls into the reason why something was skipped.
pub fn checked(code: i32, what: &str) -> Result<(), String> {
    if code == 0 { Ok(()) } else { Err(format!("{what} failed with {}", code_name(Api::Cuda, code))) }
}

/// The value that `call` writes, if it succeeds.
pub fn ask<T: Default>(call: impl FnOnce(&mut T) -> i32) -> Option<T> {
    let mut value = T::default();
    (call(&mut value) == 0).then_some(value)
}

/// A `CUpointer_attribute`, as it holds in the thread's context. It is 0 for an address that the driver does not know.
pub fn pointer_attribute(attribute: u32, address: u64) -> Option<u64> {
    // SAFETY: both lists have one entry, and none of the attributes that we ask for is wider than a word.
    ask(|value: &mut u64| unsafe { cuPointerGetAttributes(1, &attribute, &std::ptr::from_mut(value), address) })
}

/// The thread's context, or 0.
pub fn current_context() -> u64 {
    // SAFETY: the pointer is a place for the answer.
    ask(|context| unsafe { cuCtxGetCurrent(context) }).unwrap_or(0)
}

/// While it lives, the thread's calls go to one context, and do not break a capture that is under way on another stream.
pub struct OwnCalls {
    capture_mode: u32,
    pushed: bool,
}

impl OwnCalls {
    pub fn enter(context: u64) -> Self {
        const RELAXED: u32 = 2;
        let mut capture_mode = RELAXED;
        // SAFETY: the pointer is a valid mode, and callers have the context from the driver.
        let pushed = unsafe {
            cuThreadExchangeStreamCaptureMode(&mut capture_mode);
            current_context() != context && cuCtxPushCurrent_v2(context) == 0
        };
        Self { capture_mode, pushed }
    }
}

impl Drop for OwnCalls {
    fn drop(&mut self) {
        // SAFETY: this undoes what `enter` did on this thread.
        unsafe {
            if self.pushed {
                cuCtxPopCurrent_v2(&mut 0);
            }
            cuThreadExchangeStreamCaptureMode(&mut self.capture_mode);
        }
    }
}
