//! The text of a device-side assertion, which the driver only prints.

use crate::guard::guarded;
use crate::linkage::objects;
use crate::system::{KeptErrno, Lock, PerProcess, peek_text};
use gputap_format::define_listener;
use gputap_format::processor::{REGISTER_SLOTS, heard_argument};
use gputap_specs::Api;

const ASSERT: i32 = 710;
const LONGEST_TEXT: usize = 1024;
/// The arguments of the driver's message are a file, a line, a function, a block, a thread and a condition.
const FORMAT_END: &[u8] = b"block: [%d,%d,%d], thread: [%d,%d,%d] Assertion `%s` failed.\n";

/// The first, and how many threads failed.
static FAILED: PerProcess<Lock<Option<(String, u64)>>> = PerProcess::new();

define_listener!(fprintf, hear);

/// Has the driver print through us.
pub fn listen() {
    let redirect = |object: &objects::Object| {
        (object.driver_api() == Some(Api::Cuda)).then(|| object.redirect(c"fprintf", fprintf as *const () as usize))
    };
    objects::walk(redirect);
}

/// Sees the words of a call of `fprintf`, and returns the function that is to have it.
extern "C" fn hear(registers: &[u64; REGISTER_SLOTS], stack: *const u64) -> usize {
    let _errno = KeptErrno::new();
    guarded(|| {
        let text =
            |address| String::from_utf8_lossy(&peek_text(address, LONGEST_TEXT).unwrap_or_default()).into_owned();
        let format = text(registers[1]);
        if !format.starts_with("%s:%u: %s: ") || !format.as_bytes().ends_with(FORMAT_END) {
            return;
        }
        // SAFETY: by its format, the call has this many arguments, and no floats.
        let [_, _, file, line, _, x, y, z, thread_x, thread_y, thread_z, condition] =
            std::array::from_fn(|position| unsafe { heard_argument(registers, stack, position) });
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
    libc::fprintf as *const () as usize
}

/// The reason for a fault with this code, if it is an assertion that we have heard of.
pub fn failed(code: i32) -> Option<String> {
    let (first, count) = FAILED.lock().take().filter(|_| code == ASSERT)?;
    Some(if count > 1 { format!("{first}, and in {} more", count - 1) } else { first })
}
