//! Notes the end of a launch on a CPU before the next one starts, which may bring the process down.

use super::driver::{Event, clEnqueueNativeKernel, clSetEventCallback};
use crate::guard::guarded;
use crate::record::journal;
use crate::system::KeptErrno;
use gputap_format::journal::{Name, Note};
use opencl_sys::*;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

/// How a driver tells us. The specification lets it put off a callback for as long as it likes.
#[derive(Clone, Copy, PartialEq)]
pub enum Telling {
    /// It calls back before it goes on.
    AtOnce,
    /// Rusticl completes a whole batch at once, but calls each command submitted when it has run it.
    BySubmission,
    /// A newer PoCL has a thread for callbacks, which falls behind. It runs a native kernel in the queue's order.
    ByNativeKernel,
    /// By a callback, which may come after later launches have run.
    Late,
}

/// The launches of a queue that are done when one is.
#[derive(Clone, Copy)]
pub struct Ending {
    pub queue: Name,
    pub first: u64,
    pub last: u64,
}

impl Telling {
    /// `version` is the platform's.
    pub fn of(platform: &str, version: &str) -> Self {
        let is_old_pocl = || ["pocl 1.", "pocl 3."].iter().any(|old| version.to_lowercase().contains(old));
        match platform {
            "Portable Computing Language" if is_old_pocl() => Self::AtOnce,
            "Portable Computing Language" => Self::ByNativeKernel,
            "rusticl" => Self::BySubmission,
            _ if platform == "Oclgrind" || platform.starts_with("Intel") => Self::AtOnce,
            _ => Self::Late,
        }
    }

    /// Right behind the launch that has this event.
    pub fn listen(self, queue: u64, event: &Event, ending: Ending) {
        if self == Self::ByNativeKernel {
            let (bytes, size) = ((&raw const ending).cast(), size_of::<Ending>());
            // SAFETY: the queue has just taken a launch, and the driver copies these bytes for `run_natively`.
            if unsafe { clEnqueueNativeKernel(queue, run_natively, bytes, size, 0, 0, 0, 0, null(), null_mut()) } == 0 {
                return;
            }
        }
        let status = if self == Self::BySubmission { CL_SUBMITTED } else { CL_COMPLETE };
        let ending = Box::into_raw(Box::new(ending));
        // SAFETY: the event is live, and `call_back` takes the box if the driver takes the callback.
        unsafe {
            if clSetEventCallback(event.handle(), status, call_back, ending.cast()) != 0 {
                drop(Box::from_raw(ending));
            }
        }
    }
}

impl Ending {
    pub fn note(self) {
        let (_errno, Self { queue, first, last }) = (KeptErrno::new(), self);
        guarded(|| journal::note_as_ours(Note::Passed { queue, first, last }));
    }
}

unsafe extern "C" fn run_natively(ending: *mut c_void) {
    // SAFETY: this is the driver's copy of an `Ending`.
    unsafe { ending.cast::<Ending>().read_unaligned() }.note();
}

unsafe extern "C-unwind" fn call_back(_: u64, status: i32, ending: *mut c_void) {
    // SAFETY: `Telling::listen` made this box for this one call.
    let ending = unsafe { Box::from_raw(ending.cast::<Ending>()) };
    if status >= CL_COMPLETE {
        ending.note();
    }
}
