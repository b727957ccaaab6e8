//! On a CPU device, a kernel's bad access is a signal in this very process. It must still end as a verdict.
//!
//! A handler, unlike a child process, leaves the kernel where a debugger or a sanitizer looks for it.

use libc::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

const SIGNALS: [(c_int, &str); 4] =
    [(libc::SIGSEGV, "SIGSEGV"), (libc::SIGBUS, "SIGBUS"), (libc::SIGILL, "SIGILL"), (libc::SIGTRAP, "SIGTRAP")];

/// A file, its text for each of the signals, since a handler cannot format, and the exit status.
static LAST_WORDS: OnceLock<(File, [String; 4], c_int)> = OnceLock::new();

/// Sets what goes to `out` when a kernel raises the signal of that name.
pub fn prepare(out: File, status: c_int, last_words: impl Fn(&str) -> String) {
    LAST_WORDS.get_or_init(|| (out, SIGNALS.map(|(_, name)| last_words(name)), status));
}

/// Runs a kernel. If that crashes, the process prints its last words and exits.
pub fn guarded<T>(run: impl FnOnce() -> T) -> T {
    let previous = SIGNALS.map(|(signal, _)| {
        // SAFETY: zeros are a valid `sigaction`, and the handler is async-signal-safe.
        unsafe {
            let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            action.sa_sigaction = on_signal as extern "C" fn(c_int) as usize;
            libc::sigaction(signal, &action, &mut previous);
            (signal, previous)
        }
    });
    let result = run();
    for (signal, action) in previous {
        // SAFETY: it was in place before.
        unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
    }
    result
}

extern "C" fn on_signal(signal: c_int) {
    static SPOKEN: AtomicBool = AtomicBool::new(false);
    let position = SIGNALS.iter().position(|(known, _)| *known == signal);
    let prepared = LAST_WORDS.get().zip(position);
    let (out, words, status) =
        prepared.map_or((-1, "", 1), |((out, all, status), at)| (out.as_raw_fd(), &all[at], *status));
    // SAFETY: these three are async-signal-safe, and the text lives for ever.
    unsafe {
        // Several of the device's threads may fault at once.
        while SPOKEN.swap(true, Ordering::Relaxed) {
            libc::pause();
        }
        libc::write(out, words.as_ptr().cast(), words.len());
        libc::_exit(status);
    }
}
