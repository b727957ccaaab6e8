//! Ends the process, or stops it for a debugger, as `GPUTAP_ON_ERROR` and `GPUTAP_ON_FINDING` ask. Any thread may.

use crate::system::spawn_unsignalled;
use gputap_format::settings::Action;
use std::sync::mpsc;
use std::time::Duration;
use std::{mem, ptr};

/// Returns only for `continue`, and from a trap that a debugger has taken.
pub fn perform(action: Action) {
    if action != Action::Continue {
        flush_c_streams();
    }
    match action {
        Action::Continue => {}
        // SAFETY: it has no preconditions. Exit handlers are left out: they would wait for our own thread, or call a
        // driver that is in the middle of failing, maybe under the program's locks.
        Action::Exit => unsafe { libc::_exit(libc::EXIT_FAILURE) },
        Action::Abort => std::process::abort(),
        Action::Trap => trap(),
    }
}

/// A thread that waits for input holds its stream's lock, so the flush may never end. Standard input is flushed last.
fn flush_c_streams() {
    const PATIENCE: Duration = Duration::from_secs(1);
    let (flushed, is_flushed) = mpsc::channel();
    let _ = spawn_unsignalled("gputap-flush", move || {
        // SAFETY: a null stream stands for all of them.
        unsafe { libc::fflush(ptr::null_mut()) };
        let _ = flushed.send(());
    });
    let _ = is_flushed.recv_timeout(PATIENCE);
}

/// Drivers that contain LLVM have a handler that would swallow the signal where there is no debugger, and our own thread
/// blocks all signals.
fn trap() {
    // SAFETY: zeros are an empty set and the default action, and every pointer leads to a live value.
    unsafe {
        let (mut only_trap, mut mask, mut handler) = (mem::zeroed(), mem::zeroed(), mem::zeroed());
        libc::sigaddset(&mut only_trap, libc::SIGTRAP);
        libc::sigaction(libc::SIGTRAP, &mem::zeroed(), &mut handler);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only_trap, &mut mask);
        libc::raise(libc::SIGTRAP);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
        libc::sigaction(libc::SIGTRAP, &handler, ptr::null_mut());
    }
}
