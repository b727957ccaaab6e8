//! The functions of `gputap.h`. Every pointer in them is null or what the header says.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use gputap_format::text::printable;

use crate::export::{Export, ExportError};

/// Null counts as empty.
///
/// # Safety
///
/// `text` must be null or a C string that outlives the result.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// Runs an export, and turns a failure into a message and an `enum gputap_result`.
fn exported(function: &str, path: &[u8], export: impl FnOnce(&Path) -> Result<(), ExportError>) -> c_int {
    let result =
        if path.is_empty() { Err(ExportError::Argument("path")) } else { export(OsStr::from_bytes(path).as_ref()) };
    let Err(error) = result else { return 0 };
    let _ = std::io::stderr().write_all(format!("[gputap] {function}: {}\n", printable(&error.to_string())).as_bytes());
    match error {
        ExportError::Argument(_) => 1,
        ExportError::Overflow => 2,
        ExportError::OutOfRange { .. } => 3,
        ExportError::Write { .. } => 4,
        ExportError::Driver(_) => 5,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputap_export_host(
    ptr: *const c_void,
    width: usize,
    height: usize,
    elemsize: usize,
    path: *const c_char,
) -> c_int {
    // SAFETY: the header's contract.
    exported("gputap_export_host", unsafe { bytes(path) }, |path| {
        let export = Export::new("C", width, height, elemsize, path)?;
        if ptr.is_null() && export.bytes > 0 {
            Err(ExportError::Argument("ptr"))
        } else {
            export.write_host(ptr.cast())
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputap_export_cuda(
    device_ptr: u64,
    width: usize,
    height: usize,
    elemsize: usize,
    path: *const c_char,
) -> c_int {
    // SAFETY: the header's contract.
    exported("gputap_export_cuda", unsafe { bytes(path) }, |path| {
        crate::export_cuda(device_ptr, width, height, elemsize, path)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputap_export_cl(
    queue: *mut c_void,
    mem: *mut c_void,
    width: usize,
    height: usize,
    elemsize: usize,
    path: *const c_char,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe {
        exported("gputap_export_cl", bytes(path), |path| crate::export_cl(queue, mem, width, height, elemsize, path))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputap_mark(name: *const c_char) {
    // SAFETY: the header's contract.
    crate::mark(&String::from_utf8_lossy(unsafe { bytes(name) }));
}

#[unsafe(no_mangle)]
extern "C" fn gputap_step() {
    crate::step();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gputap_name(handle_or_pointer: u64, name: *const c_char) {
    // SAFETY: the header's contract.
    crate::name(handle_or_pointer, &String::from_utf8_lossy(unsafe { bytes(name) }));
}

#[unsafe(no_mangle)]
extern "C" fn gputap_dump_enable(on: c_int) {
    crate::dump_enable(on != 0);
}

#[unsafe(no_mangle)]
extern "C" fn gputap_cl_error_name(code: c_int) -> *const c_char {
    kept_for_ever(crate::cl_error_name(code), code)
}

#[unsafe(no_mangle)]
extern "C" fn gputap_cuda_error_name(code: c_int) -> *const c_char {
    kept_for_ever(crate::cuda_error_name(code), code)
}

/// The name, or else the number, as a C string. Each is stored once.
fn kept_for_ever(name: Option<&str>, code: c_int) -> *const c_char {
    static KEPT: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let text = CString::new(&*name.map_or_else(|| code.to_string().into(), Cow::from)).unwrap_or_default();
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    kept.insert(text.clone());
    kept.get(&text).map_or(std::ptr::null(), |text| text.as_ptr())
}
