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
    failed: Option<(Assertion, u64)>,
}

#[derive(Debug, PartialEq)]
pub struct Assertion {
    pub text: String,
    /// The one that it stands in, as the compiler spells that: `void k<a, b>(int)`, or only `k`.
    function: String,
}

impl Assertion {
    /// Whether it stands in this kernel's own body. A function that the kernel calls has another name.
    pub fn is_in(&self, kernel: &str) -> bool {
        fn plain_name(full: &str) -> Option<&str> {
            let named = full.rsplit_once("<unnamed>::").map_or(full, |(_, rest)| rest);
            named.split(['<', '(']).next()?.rsplit([' ', ':']).next().filter(|name| !name.is_empty())
        }
        plain_name(kernel).is_some_and(|name| plain_name(&self.function) == Some(name))
    }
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
            if let Some(assertion) = describe(&String::from_utf8_lossy(&line)) {
                self.failed.get_or_insert((assertion, 0)).1 += 1;
            }
        }
    }
}

/// For a line like ``FILE:LINE: FUNCTION: block: [0,0,0], thread: [2,0,0] Assertion `CONDITION` failed.``
fn describe(line: &str) -> Option<Assertion> {
    let (place, rest) = line.split_once(": ")?;
    let (function, rest) = rest.split_once("block: ")?;
    let (block, rest) = rest.split_once(", thread: ")?;
    let (thread, condition) = rest.strip_suffix(" failed.\n")?.split_once(" Assertion ")?;
    let [block, thread] = [block, thread].map(|numbers| numbers.replace(',', ", "));
    let text = format!("{place}: the assertion {condition} failed in block {block}, thread {thread}");
    Some(Assertion { text, function: function.trim_end_matches([':', ' ']).into() })
}

/// The one behind a fault with this code, if we have heard of it.
pub fn failed(code: i32) -> Option<Assertion> {
    let (mut first, count) = HEARD.lock().failed.take().filter(|_| code == ASSERT)?;
    if count > 1 {
        first.text += &format!(", and in {} more", count - 1);
    }
    Some(first)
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
        let function = "void k<a, b>(int)".into();
        assert_eq!(heard.failed, Some((Assertion { text: text.into(), function }, 2)));
    }

    #[test]
    fn an_assertion_is_in_the_kernel_that_has_its_functions_name() {
        for (function, kernel, is_in) in [
            ("void eos(float *, int, float)", "eos", true),
            ("void a::k(T *) [with T = b::c]", "a::k<b::c>", true),
            ("void <unnamed>::k(int)", "k", true),
            ("gather_kernel", "at::native::gather_kernel<16, long>", true),
            ("void eos(float *)", "chaos_eos", false),
            ("int check(k *)", "k", false),
            ("operator()", "elementwise_kernel<operator>", false),
            ("", "<unknown>", false),
        ] {
            let assertion = Assertion { text: String::new(), function: function.into() };
            assert_eq!(assertion.is_in(kernel), is_in, "{function}");
        }
    }
}
