//! The devices' properties, and which of them the program uses.

use super::driver::{ask, cuCtxGetDevice, cuDeviceGetAttribute, cuda_functions};
use std::ffi::CStr;

cuda_functions! { fn cuDeviceGetName(name: *mut u8, room: i32, device: i32); }

const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
const COMPUTE_CAPABILITY_MINOR: u32 = 76;

/// The device of the thread's context.
pub fn current() -> Option<i32> {
    // SAFETY: the pointer is a place for the answer.
    ask(|device| unsafe { cuCtxGetDevice(device) })
}

pub fn attribute(device: i32, attribute: u32) -> Option<u32> {
    // SAFETY: the pointer is a place for the answer.
    ask(|value| unsafe { cuDeviceGetAttribute(value, attribute, device) })?.try_into().ok()
}

/// 90 for compute capability 9.0.
pub fn capability(device: i32) -> Option<u32> {
    Some(10 * attribute(device, COMPUTE_CAPABILITY_MAJOR)? + attribute(device, COMPUTE_CAPABILITY_MINOR)?)
}

pub fn name(device: i32) -> String {
    let mut name = [0; 256];
    // SAFETY: there is as much room as is said. A failure leaves the name empty.
    unsafe { cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, device) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().trim().into()
}
