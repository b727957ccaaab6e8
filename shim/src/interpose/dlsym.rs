//! `dlsym`, through which most programs reach the driver, and `dlclose`.

use super::{entries, nccl};
use crate::linkage::objects;
use crate::system::KeptErrno;
use gputap_format::{define_dlsym, processor::DLSYM_VERSION};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

define_dlsym!(route);

/// `dlvsym` finds glibc's `dlsym` without coming back here.
fn real_dlsym() -> usize {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Ordering::Relaxed) == 0 {
        // SAFETY: both strings end in a NUL.
        let real = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), DLSYM_VERSION.as_ptr()) };
        REAL.store(real as usize, Ordering::Relaxed);
    }
    REAL.load(Ordering::Relaxed)
}

/// The `dlsym` that the program would have called without us: another preload's, or glibc's.
fn next_dlsym() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    next_of(c"dlsym", &NEXT)
}

/// Preloads and sanitizers give their functions no version, so this asks for the next one of any version.
fn next_of(name: &CStr, found: &AtomicUsize) -> usize {
    if found.load(Ordering::Relaxed) == 0 {
        // SAFETY: that is `dlsym`, and the name ends in a NUL.
        let next = unsafe { std::mem::transmute::<usize, Dlsym>(real_dlsym())(libc::RTLD_NEXT, name.as_ptr()) };
        found.store(next as usize, Ordering::Relaxed);
    }
    found.load(Ordering::Relaxed)
}

/// Chooses who answers. Allocators and thread start-up come through here, so it takes no memory, TLS or lock of ours.
unsafe extern "C" fn route(handle: *mut c_void, name: *const c_char) -> usize {
    // The answer to `RTLD_NEXT` depends on the caller, and so does that to `RTLD_DEFAULT` for a name that we do not export.
    if handle == libc::RTLD_NEXT || name.is_null() {
        return real_dlsym();
    }
    // SAFETY: `dlsym` takes a string that ends in a NUL.
    let name = unsafe { CStr::from_ptr(name) };
    // Whoever has opened a library comes here next, before any of its functions is called.
    if handle != libc::RTLD_DEFAULT {
        nccl::redirect_new_objects();
    }
    // SAFETY: that is `dlsym`, which gets the program's own arguments.
    let is_global = || !unsafe { std::mem::transmute::<usize, Dlsym>(real_dlsym())(handle, name.as_ptr()) }.is_null();
    if nccl::position(name).is_some() && (handle != libc::RTLD_DEFAULT || is_global()) {
        return look_up_nccl as *const () as usize;
    }
    let may_be_ours = matches!(name.to_bytes(), [b'c', b'l' | b'u', b'A'..=b'Z', ..]);
    let exported = || name.to_str().ok().and_then(gputap_specs::function_index).is_some_and(gputap_specs::is_exported);
    if may_be_ours && (handle != libc::RTLD_DEFAULT || exported()) {
        look_up as *const () as usize
    } else {
        next_dlsym()
    }
}

unsafe extern "C" fn look_up_nccl(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: that is `dlsym`, which gets the program's own arguments.
    let (found, name) =
        unsafe { (std::mem::transmute::<usize, Dlsym>(next_dlsym())(handle, name) as usize, CStr::from_ptr(name)) };
    nccl::position(name).map_or(found, |function| nccl::wrap(function, found))
}

unsafe extern "C" fn look_up(handle: *mut c_void, name: *const c_char, caller: usize) -> *mut c_void {
    // SAFETY: that is `dlsym`, which gets the program's own arguments.
    let (dlsym, text) = unsafe { (std::mem::transmute::<usize, Dlsym>(real_dlsym()), CStr::from_ptr(name)) };
    // SAFETY: as above.
    let (genuine, found) = unsafe {
        let (next, genuine) = (next_dlsym(), dlsym(handle, name));
        // Another preload may answer with its own stand-in for the driver's function.
        (genuine, if next == real_dlsym() { genuine } else { std::mem::transmute::<usize, Dlsym>(next)(handle, name) })
    };
    let (_errno, text) = (KeptErrno::new(), text.to_string_lossy());
    match objects::containing(genuine as usize, |object| (object.is_ours(), object.driver_api())) {
        Some((true, _)) => {
            // A library's default scope includes the driver that it was linked with, which ours does not.
            let from_library = objects::containing(caller, |object| !object.path.is_empty()) == Some(true);
            if handle == libc::RTLD_DEFAULT && from_library && objects::find_next(&text).is_some() {
                return found;
            }
            // Without a driver behind it our export must not be found. This also sets `dlerror` then.
            // SAFETY: as above.
            if unsafe { dlsym(libc::RTLD_NEXT, name) }.is_null() { std::ptr::null_mut() } else { found }
        }
        Some((false, Some(api))) => entries::wrap(api, &text, found as usize) as _,
        _ => found,
    }
}

/// # Safety
/// As for glibc's `dlclose`.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    objects::pin_needed();
    // SAFETY: that is `dlclose`, which gets the program's own argument.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void) -> c_int>(next_of(c"dlclose", &REAL))(handle)
    }
}
