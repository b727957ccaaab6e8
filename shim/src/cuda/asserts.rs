//! The text of a device-side assertion, which the driver only prints.

use crate::guard::guarded;
use crate::linkage::objects;
use crate::system::{KeptErrno, Lock, PerProcess, peek_text};
use gputap_format::define_listener;
use gputap_specs::Api;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const ASSERT: i32 = 710;
const LONGEST_TEXT: usize = 1024;
/// The arguments of the driver's message are a file, a line, a function, a block, a thread and a condition.
const FORMAT_END: &[u8] = b"block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n";

/// The first, and how many threads failed.
static FAILED: PerProcess<Lock<Option<(String, u64)>>> = PerProcess::new();
static FPRINTF: AtomicUsize = AtomicUsize::new(0);

define_listener!(fprintf, hear);

/// Has the driver print through us.
pub fn listen() {
    FPRINTF.store(libc::fprintf as *const () as usize, Relaxed);
    let redirect = |object: &objects::Object| {
        (object.driver_api() == Some(Api::Cuda)).then(|| object.redirect(c"fprintf", fprintf as *const () as usize))
    };
    objects::walk(redirect);
}

/// Sees the words of a call of `fprintf`, and returns the function that is to have it.
extern "C" fn hear(registers: &[u64; 6], stack: *const u64) -> usize {
    let _errno = KeptErrno::new();
    guarded(|| {
        let text =
            |address| String::from_utf8_lossy(&peek_text(address, LONGEST_TEXT).unwrap_or_default()).into_owned();
        let format = text(registers[1]);
        if !format.starts_with("%s:%u: %s: ") || !format.as_bytes().ends_with(FORMAT_END) {
            return;
        }
        let [_, _, file, line, _, x] = *registers;
        // SAFETY: by its format, the call has six more arguments.
        let [y, z, thread_x, thread_y, thread_z, condition] = unsafe { stack.cast::<[u64; 6]>().read() };
        let describe = || {
            let [block, thread] =
                [[x, y, z], [thread_x, thread_y, thread_z]].map(|place| place.map(|word| word as u32));
            format!(
                "{}:{}: the assertion `{}` failed in block {block:?}, thread {thread:?}",
                text(file),
                line as u32,
                text(condition)
            )
        };
        FAILED.lock().get_or_insert_with(|| (describe(), 0)).1 += 1;
    });
    FPRINTF.load(Relaxed)
}

/// The reason for a fault with this code, if it is an assertion that we have heard of.
pub fn failed(code: i32) -> Option<String> {
    let (first, count) = FAILED.lock().take().filter(|_| code == ASSERT)?;
    Some(if count > 1 { format!("{first}, and in {} more", count - 1) } else { first })
}
