//! Gets us into the frameworks, without a change to the program.
//!
//! A framework lets go of Python's lock on its way to a launch. That is the last moment at which the thread's stack can be
//! read at no risk, so we have the framework let go through us.

use super::python::{self, Api, Held, ThreadState};
use super::{caller, cupy, dispatcher, torch};
use crate::guard::guarded;
use crate::labels::scope;
use crate::linkage::objects;
use crate::origin::{Library, Role};
use crate::session;
use crate::system::KeptErrno;
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static HAS_TORCH: AtomicBool = AtomicBool::new(false);
static HAS_CUPY: AtomicBool = AtomicBool::new(false);

fn is_wanted() -> bool {
    session::existing().is_some_and(|session| session.settings.needs_labels() || session.settings.progress)
}

/// For moments at which a framework may have been loaded, and is about to launch.
pub fn look_for_frameworks() {
    if !is_wanted() {
        return;
    }
    let mut found = Vec::new();
    objects::walk(|object| {
        let (name, path) = (object.file_name(), object.path.to_string_lossy());
        if name.starts_with(b"libtorch_python") {
            HAS_TORCH.store(true, Relaxed);
        } else if path.contains("/cupy_backends/cuda/api/driver.") {
            HAS_CUPY.store(true, Relaxed);
        } else {
            return None::<()>;
        }
        found.push(Library::of(object));
        None
    });
    found.into_iter().for_each(follow);
}

/// PyTorch has made a tensor. It may have been imported after the first GPU call.
pub fn notice_torch() {
    static TRIES: AtomicU64 = AtomicU64::new(0);
    if !HAS_TORCH.load(Relaxed) && is_wanted() && (TRIES.fetch_add(1, Relaxed) + 1).is_power_of_two() {
        let _errno = KeptErrno::new();
        look_for_frameworks();
        if Api::get().is_none() && session::settings().needs_labels() {
            dispatcher::install();
        }
    }
}

/// Makes a library let go of the lock through us, if it also takes it back through us.
pub fn follow(library: &Library) {
    let redirect = |object: &objects::Object| {
        (object.bias == library.bias).then(|| {
            object.redirect(c"PyEval_SaveThread", save as *const () as usize);
            object.redirect(c"PyGILState_Release", release as *const () as usize);
        })
    };
    if library.role == Role::Program {
        library
            .lets_go_through_us
            .get_or_init(|| Api::get().is_some() && python::follow_lock(library) && objects::walk(redirect).is_some());
    }
}

unsafe extern "C-unwind" fn save() -> ThreadState {
    let api = Api::get().expect("it was found before the redirection");
    // SAFETY: this is the call that the library made, so its thread holds the lock.
    unsafe {
        before_letting_go(api);
        (api.PyEval_SaveThread)()
    }
}

unsafe extern "C-unwind" fn release(state: c_int) {
    const WAS_UNLOCKED: c_int = 1;
    let api = Api::get().expect("it was found before the redirection");
    // SAFETY: this is the call that the library made, so its thread holds the lock.
    unsafe {
        if state == WAS_UNLOCKED {
            before_letting_go(api);
        }
        (api.PyGILState_Release)(state);
    }
}

/// # Safety
/// This thread holds the lock.
unsafe fn before_letting_go(api: &'static Api) {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    // A forked child has no session until it makes a GPU call itself.
    if session::existing().is_none() || !api.is_alive() || IS_INSIDE.replace(true) {
        return;
    }
    let _errno = KeptErrno::new();
    guarded(|| {
        if HAS_TORCH.load(Relaxed) && session::settings().needs_labels() {
            dispatcher::install();
        }
        if !scope::wants_labels() {
            // SAFETY: the caller's promise.
            let line = || unsafe {
                Held::during(api, |python| python::read_line(python, (api.PyThreadState_GetUnchecked)(), true))
            };
            return python::set_released_line(session::settings().progress.then(line).flatten());
        }
        // SAFETY: the caller's promise.
        let context = unsafe {
            Held::during(api, |python| {
                if HAS_TORCH.load(Relaxed) && session::settings().watches_memory() {
                    torch::schemas::load(python);
                }
                if HAS_CUPY.load(Relaxed) && session::settings().watches_memory() {
                    cupy::install(python);
                }
                caller::read_if_needed(python, (api.PyThreadState_GetUnchecked)())
            })
        };
        python::set_released((!context.frames.is_empty() || context.idle_at.is_some()).then(|| context.into()));
    });
    IS_INSIDE.set(false);
}
