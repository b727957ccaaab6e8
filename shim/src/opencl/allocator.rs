//! Memory that is known by its address comes from SVM or from Intel's unified shared memory. Each has its own functions
//! for the same things.

use super::driver::{self, ask, check};
use crate::system::{Lock, PerProcess};
use opencl_sys::*;
use std::collections::HashMap;
use std::ffi::CStr;

#[derive(Clone, Copy)]
pub enum Allocator {
    Svm,
    Usm(Usm),
}

#[derive(Clone, Copy)]
pub struct Usm {
    pub kind: UsmKind,
    /// 0 where it belongs to all the context's devices.
    pub device: u64,
    pub functions: UsmFunctions,
}

#[derive(Clone, Copy, PartialEq)]
pub enum UsmKind {
    Host,
    Device,
    Shared,
}

/// No loader exports them, and each platform has its own.
#[derive(Clone, Copy)]
pub struct UsmFunctions {
    copy: Memcpy,
    free: Free,
    set_argument: SetArgument,
}

type Memcpy = unsafe extern "C" fn(u64, u32, *mut u8, u64, u64, u32, *const u64, *mut u64) -> i32;
type Free = unsafe extern "C" fn(u64, u64) -> i32;
type SetArgument = unsafe extern "C" fn(u64, u32, u64) -> i32;

static BY_PLATFORM: PerProcess<Lock<HashMap<u64, UsmFunctions>>> = PerProcess::new();

impl UsmFunctions {
    /// Those of a live device's platform.
    pub fn of(device: u64) -> Option<Self> {
        let platform = ask!(answer, clGetDeviceInfo(device, CL_DEVICE_PLATFORM))?;
        if let Some(known) = BY_PLATFORM.lock().get(&platform) {
            return Some(*known);
        }
        let find = |name: &CStr| {
            // SAFETY: the driver has named the platform, and the name ends in a NUL.
            Some(unsafe { driver::clGetExtensionFunctionAddressForPlatform(platform, name.as_ptr()) })
                .filter(|&address| address != 0)
        };
        // SAFETY: these are the signatures in the extension's specification.
        let functions = unsafe {
            Self {
                copy: std::mem::transmute::<usize, Memcpy>(find(c"clEnqueueMemcpyINTEL")?),
                free: std::mem::transmute::<usize, Free>(find(c"clMemFreeINTEL")?),
                set_argument: std::mem::transmute::<usize, SetArgument>(find(c"clSetKernelArgMemPointerINTEL")?),
            }
        };
        BY_PLATFORM.lock().insert(platform, functions);
        Some(functions)
    }
}

impl Allocator {
    pub fn copy_function(self) -> &'static str {
        match self {
            Self::Svm => "clEnqueueSVMMemcpy",
            Self::Usm(_) => "clEnqueueMemcpyINTEL",
        }
    }

    /// # Safety
    /// As for `clEnqueueSVMMemcpy`, with memory of this allocator.
    #[expect(clippy::too_many_arguments, reason = "they are the driver's")]
    pub unsafe fn copy(
        self,
        queue: u64,
        blocking: u32,
        to: *mut u8,
        from: u64,
        bytes: u64,
        count: u32,
        waits: *const u64,
        event: *mut u64,
    ) -> i32 {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Svm => driver::clEnqueueSVMMemcpy(queue, blocking, to, from, bytes, count, waits, event),
                Self::Usm(usm) => (usm.functions.copy)(queue, blocking, to, from, bytes, count, waits, event),
            }
        }
    }

    /// # Safety
    /// The kernel is ours, and the address is in a live allocation of this allocator.
    pub unsafe fn set_argument(self, kernel: u64, index: u32, address: u64) -> Result<(), String> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Svm => {
                    check("clSetKernelArgSVMPointer", driver::clSetKernelArgSVMPointer(kernel, index, address))
                }
                Self::Usm(usm) => {
                    check("clSetKernelArgMemPointerINTEL", (usm.functions.set_argument)(kernel, index, address))
                }
            }
        }
    }

    /// # Safety
    /// This allocator has made the allocation in this live context, and nothing uses it any more.
    pub unsafe fn free(self, context: u64, address: u64) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Svm => driver::clSVMFree(context, address),
                Self::Usm(usm) => _ = (usm.functions.free)(context, address),
            }
        }
    }
}
