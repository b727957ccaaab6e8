//! Why a call failed, from what we have tracked and what the driver will tell.

mod code;
mod driver_log;
mod handles;
mod limits;
mod memory;
pub mod setup;
pub mod stream_capture;

pub use memory::wanted as wanted_bytes;

use super::codes::*;
use super::driver::{OwnCalls, current_context};
use super::fault;
use crate::call::{Call, Explanation};

pub fn explain(call: &Call) -> Explanation {
    // The driver answers no questions in these states.
    match call.code {
        NOT_INITIALIZED => {
            return Explanation::of(setup::uninitialised(call).into_iter().collect());
        }
        DEINITIALIZED => return Explanation::default(),
        _ => {}
    }
    let drivers_own = driver_log::reasons(call);
    let _own = OwnCalls::enter(current_context());
    let mut explanation =
        if fault::is_fault(call.code) { fault::explain(call) } else { Explanation::of(reasons(call)) };
    explanation.reasons.extend(drivers_own);
    explanation
}

fn reasons(call: &Call) -> Vec<String> {
    match call.code {
        INVALID_VALUE => [handles::reasons(call), limits::reasons(call), memory::misuse(call)].concat(),
        LAUNCH_OUT_OF_RESOURCES | COOPERATIVE_LAUNCH_TOO_LARGE | INVALID_CLUSTER_SIZE => limits::reasons(call),
        OUT_OF_MEMORY => memory::exhausted(call),
        NO_DEVICE | INVALID_DEVICE => setup::missing_device(call),
        INVALID_HANDLE => handles::reasons(call),
        INVALID_CONTEXT | CONTEXT_IS_DESTROYED => {
            handles::reasons(call).into_iter().chain(handles::context(call)).collect()
        }
        INVALID_IMAGE | NO_BINARY_FOR_GPU | INVALID_PTX | UNSUPPORTED_PTX_VERSION | INVALID_SOURCE => {
            code::unusable(call)
        }
        NOT_FOUND if matches!(call.row().base, "cuModuleGetFunction" | "cuLibraryGetKernel") => {
            code::missing_kernel(call).unwrap_or_default()
        }
        code if stream_capture::ERRORS.contains(&code) => stream_capture::reasons(call),
        _ => Vec::new(),
    }
}
