//! The text of a device-side assertion, which the driver only prints. It does so in pieces, one `vfprintf` for each value.

use crate::guard::guarded;
use crate::linkage::objects;
use crate::system::{KeptErrno, Lock, PerProcess};
use gputap_format::processor::ArgumentList;
use gputap_specs::Api;
use std::ffi::{c_char, c_int};

const ASSERT: i32 = 710;
/// A template's function can have a very long name.
const LONGEST_LINE: usize = 64 << 10;

unsafe extern "C" {
    static stderr: *mut libc::FILE;
    fn vsnprintf(text: *mut u8, room: usize, format: *const c_char, arguments: *mut ArgumentList) -> c_int;
}

unsafe extern "C-unwind" {
    fn vfprintf(file: *mut libc::FILE, format: *const c_char, arguments: *mut ArgumentList) -> c_int;
}

#[derive(Default)]
struct Heard {
    /// As far as it has been printed.
    line: Vec<u8>,
    /// The first assertion, and in how many threads any failed.
    failed: Option<(String, u64)>,
}

static HEARD: PerProcess<Lock<Heard>> = PerProcess::new();

/// Has the driver print through us.
pub fn listen() {
    let redirect = |object: &objects::Object| {
        (object.driver_api() == Some(Api::Cuda)).then(|| object.redirect(c"vfprintf", print as *const () as usize))
    };
    objects::walk(redirect);
}

unsafe extern "C-unwind" fn print(file: *mut libc::FILE, format: *const c_char, arguments: *mut ArgumentList) -> c_int {
    // SAFETY: these are the arguments of the driver's own call. Formatting uses a list up, so we format a copy.
    unsafe {
        if file == stderr {
            let _errno = KeptErrno::new();
            guarded(|| {
                let mut piece = vec![0; LONGEST_LINE];
                let length = vsnprintf(piece.as_mut_ptr(), piece.len(), format, &mut { *arguments });
                HEARD.lock().add(&piece[..(length.max(0) as usize).min(LONGEST_LINE - 1)]);
            });
        }
        vfprintf(file, format, arguments)
    }
}

impl Heard {
    fn add(&mut self, piece: &[u8]) {
        self.line.extend(piece);
        if piece.ends_with(b"\n") || self.line.len() > LONGEST_LINE {
            let line = std::mem::take(&mut self.line);
            if let Some(text) = describe(&String::from_utf8_lossy(&line)) {
                self.failed.get_or_insert((text, 0)).1 += 1;
            }
        }
    }
}

/// For a line like ``FILE:LINE: FUNCTION: block: [0,0,0], thread: [2,0,0] Assertion `CONDITION` failed.``
fn describe(line: &str) -> Option<String> {
    let (place, rest) = line.split_once(": ")?;
    let (block, rest) = rest.split_once("block: ")?.1.split_once(", thread: ")?;
    let (thread, condition) = rest.strip_suffix(" failed.\n")?.split_once(" Assertion ")?;
    let [block, thread] = [block, thread].map(|numbers| numbers.replace(',', ", "));
    Some(format!("{place}: the assertion {condition} failed in block {block}, thread {thread}"))
}

/// The reason for a fault with this code, if it is an assertion that we have heard of.
pub fn failed(code: i32) -> Option<String> {
    let (first, count) = HEARD.lock().failed.take().filter(|_| code == ASSERT)?;
    Some(if count > 1 { format!("{first}, and in {} more", count - 1) } else { first })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_make_an_assertion_and_other_lines_do_not() {
        let mut heard = Heard::default();
        heard.add(b"a warning: block: none\n");
        for thread in ["2", "3"] {
            let start = ["a.cu", ":3", ": void k<a, b>(int)", ": block: [1", ",0", ",0", "], thread: [", thread];
            let end = [",0", ",0", "] Assertion `i < n && \"too: big\"", "` failed.\n"];
            start.iter().chain(&end).for_each(|piece| heard.add(piece.as_bytes()));
        }
        let text = "a.cu:3: the assertion `i < n && \"too: big\"` failed in block [1, 0, 0], thread [2, 0, 0]";
        assert_eq!(heard.failed, Some((text.into(), 2)));
    }
}
