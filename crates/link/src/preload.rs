//! Finds the preloaded library, and the drivers behind it.

use std::ffi::{CStr, CString, c_void};

use gputap_format::call_driver;

/// C cannot see past a NUL, so the text ends there.
fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

fn symbol(library: *mut c_void, name: &str) -> Option<*const c_void> {
    // SAFETY: callers pass `RTLD_DEFAULT` or an open library.
    let address = unsafe { libc::dlsym(library, c_string(name).as_ptr()) };
    if address.is_null() {
        // SAFETY: it only clears this thread's message, which the program must not take for its own.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(address)
}

fn loaded(name: &str) -> Option<*const c_void> {
    symbol(libc::RTLD_DEFAULT, name)
}

/// Marks the start of a loop's iteration for `gputap stats` and the timeline. Does nothing without the preload.
pub fn mark(name: &str) {
    // SAFETY: the preload takes a C string and does not keep it.
    let _ = unsafe { call_driver!(loaded, gputap_preload_mark(c_string(name).as_ptr()) -> ()) };
}

/// Ends the current step, which launches are labelled and selected by. Does nothing without the preload.
pub fn step() {
    // SAFETY: the preload takes no arguments.
    let _ = unsafe { call_driver!(loaded, gputap_preload_step() -> ()) };
}

/// Gives a handle, or the allocation that an address lies in, a name of your own. Does nothing without the preload.
pub fn name(handle_or_pointer: u64, name: &str) {
    // SAFETY: the preload only compares the number, and does not keep the string.
    let _ = unsafe { call_driver!(loaded, gputap_preload_name(handle_or_pointer, c_string(name).as_ptr()) -> ()) };
}

/// Switches the dumps that `GPUTAP_DUMP` selects off, or on again. Does nothing without the preload.
pub fn dump_enable(on: bool) {
    // SAFETY: the preload takes an `int`.
    let _ = unsafe { call_driver!(loaded, gputap_preload_dump_enable(i32::from(on)) -> ()) };
}

/// A driver's own function. The preload hands it out, so that an export's calls do not show as the program's.
pub fn driver(function: &str) -> Option<*const c_void> {
    let name = c_string(function);
    // SAFETY: the preload takes a C string and returns an address or NULL.
    let real = unsafe { call_driver!(loaded, gputap_preload_real(name.as_ptr()) -> *const c_void) };
    real.ok().filter(|address| !address.is_null()).or_else(|| loaded(function)).or_else(|| {
        // A program that opened the driver itself has usually kept it out of the global scope.
        let file: &CStr = if function.starts_with("cl") { c"libOpenCL.so.1" } else { c"libcuda.so.1" };
        // SAFETY: the file is a driver, which stays open for ever.
        let library = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY) };
        if library.is_null() { None } else { symbol(library, function) }
    })
}
