//! Tells which devices are in use: those with a queue, and a context's only device.

use super::driver::ask;
use crate::call::Call;
use crate::track::devices;
use gputap_format::index::Api;
use opencl_sys::{CL_CONTEXT_DEVICES, CL_DEVICE_PARENT_DEVICE};

pub fn note(device: u64) {
    if devices::is_wanted() {
        devices::note(Api::OpenCl, root(device));
    }
}

/// The device itself, unless it is a sub-device.
pub fn root(device: u64) -> u64 {
    let parent = |&device: &u64| ask!(answer, clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE)).filter(|&up| up != 0);
    std::iter::successors(Some(device), parent).take(16).last().unwrap_or(device)
}

pub fn of_context(context: u64) -> Vec<u64> {
    ask!(list, clGetContextInfo(context, CL_CONTEXT_DEVICES)).unwrap_or_default()
}

pub fn create_context(call: &mut Call) {
    if call.forward()
        && call.value != 0
        && devices::is_wanted()
        && let [device] = of_context(call.value)[..]
    {
        note(device);
    }
}
