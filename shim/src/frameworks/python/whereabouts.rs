//! Finds the line that a thread of the program is at, while that sleeps or loops in no call of ours.
//!
//! A short-lived thread takes the interpreter's lock for that, so whoever asks never waits. It is no Rust thread, for the
//! reason that `stack.rs` gives.

use super::api::{Api, ThreadState};
use super::frame::{Frame, FrameKind, frames};
use super::object::Held;
use crate::guard::guarded;
use crate::system::{Lock, PerProcess, unsignalled};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

#[derive(Default)]
struct Question {
    /// The state of the thread that is meant. That may have ended since.
    thread: AtomicUsize,
    is_open: AtomicBool,
    answer: Lock<Option<&'static Frame>>,
}

static QUESTION: PerProcess<Question> = PerProcess::new();

pub fn follow_this_thread() {
    if let Some(thread) = Api::known().and_then(Api::this_thread) {
        QUESTION.thread.store(thread.0, Relaxed);
    }
}

/// The answer comes as soon as the lock is free. In a free-threaded Python none comes.
pub fn ask() {
    type Start = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
    if !Api::get().is_some_and(|api| api.is_alive() && !api.is_free_threaded) || QUESTION.is_open.swap(true, AcqRel) {
        return;
    }
    // SAFETY: `answer` has the layout of a thread's start, and the thread is detached once it exists.
    unsafe {
        let (mut thread, start) = (0, std::mem::transmute::<Start, extern "C" fn(*mut c_void) -> *mut c_void>(answer));
        match unsignalled(|| libc::pthread_create(&mut thread, std::ptr::null(), start, std::ptr::null_mut())) {
            0 => _ = libc::pthread_detach(thread),
            _ => QUESTION.is_open.store(false, Release),
        }
    }
}

pub fn take_answer() -> Option<&'static Frame> {
    QUESTION.answer.lock().take()
}

unsafe extern "C-unwind" fn answer(_: *mut c_void) -> *mut c_void {
    if let Some(api) = Api::known().filter(|api| api.is_alive()) {
        // SAFETY: the interpreter is alive, and `own_line` runs with its lock.
        unsafe {
            let held = (api.PyGILState_Ensure)();
            guarded(|| {
                let line = Held::during(api, own_line);
                *QUESTION.answer.lock() = line;
            });
            (api.PyGILState_Release)(held);
        }
    }
    QUESTION.is_open.store(false, Release);
    std::ptr::null_mut()
}

/// The user's innermost line in the thread that is followed. If that has none, as a framework's worker, in the main thread.
fn own_line(python: Held) -> Option<&'static Frame> {
    let api = python.api;
    // SAFETY: a thread leaves the interpreter's list only while it holds the lock, which we have.
    let threads: Vec<ThreadState> = unsafe {
        let existing = |thread: ThreadState| Some(thread).filter(|thread| thread.0 != 0);
        let newest = existing((api.PyInterpreterState_ThreadHead)((api.PyInterpreterState_Main)()));
        std::iter::successors(newest, |&thread| existing((api.PyThreadState_Next)(thread))).collect()
    };
    let followed = threads.iter().find(|thread| thread.0 == QUESTION.thread.load(Relaxed));
    let own = |&thread| frames(python, thread).map(|(frame, _)| frame).find(|frame| frame.kind == FrameKind::Own);
    followed.into_iter().chain(threads.last()).find_map(own)
}
