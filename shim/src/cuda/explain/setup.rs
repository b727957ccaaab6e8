//! A driver that is not initialised, and devices that are not there.

use crate::call::Call;
use crate::cuda::driver::{ask, cuda_functions};
use crate::system::forks;
use gputap_format::text::counted;
use gputap_specs::{Param, Shape};
use std::sync::OnceLock;

cuda_functions! { fn cuDeviceGetCount(count: *mut i32); }

/// How many forks had led to the process that initialised the driver. A child inherits it, as it does the driver's state.
static INITIALISED_AFTER: OnceLock<u32> = OnceLock::new();

pub fn init(call: &mut Call) {
    if call.forward() {
        INITIALISED_AFTER.get_or_init(forks);
        if crate::session::settings().gpu_core {
            crate::gaps::remark(|| match std::env::var_os(gputap_format::layout::GPU_CORE_VARIABLE) {
                Some(_) => "under --gpu-core the driver can swallow a fault, or report it with another code".into(),
                None => "GPUTAP_GPU_CORE has no effect here: it needs `gputap run`".into(),
            });
        }
        crate::frameworks::attach::look_for_frameworks();
    }
}

pub fn uninitialised(call: &Call) -> Option<String> {
    match INITIALISED_AFTER.get() {
        None => (call.row().base != "cuInit").then(|| "no cuInit has succeeded in this process".into()),
        Some(&then) => (then != forks()).then(|| {
            "this process was forked from one that had initialised CUDA; fork before the first CUDA call, or exec"
                .into()
        }),
    }
}

pub fn missing_device(call: &Call) -> Vec<String> {
    let is_ordinal =
        |param: &Param| ["ordinal", "dev", "device"].contains(&param.name) && matches!(param.shape, Shape::Value(_));
    let asked = call.arguments().find(|(param, _)| is_ordinal(param)).map(|(_, ordinal)| ordinal as i32);
    // SAFETY: the pointer is a place for the answer.
    let count = ask(|count| unsafe { cuDeviceGetCount(count) });
    let range = asked.zip(count).filter(|(asked, count)| !(0..*count).contains(asked)).map(|(asked, count)| {
        format!("there is no device {asked}: this process sees {}, counted from 0", counted(count as u64, "device"))
    });
    let visible = std::env::var_os("CUDA_VISIBLE_DEVICES").map(|list| format!("CUDA_VISIBLE_DEVICES is {list:?}"));
    range.into_iter().chain(visible).collect()
}
