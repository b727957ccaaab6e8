//! The assembly that only a real CUDA driver reaches otherwise.

use gputap_format::define_listener;
use gputap_format::processor::{REGISTER_SLOTS, heard_argument};
use std::ffi::{CStr, c_char, c_int};
use std::sync::Mutex;

static HEARD: Mutex<Vec<u64>> = Mutex::new(Vec::new());

type Print = unsafe extern "C" fn(*mut c_char, usize, *const c_char, ...) -> c_int;

unsafe extern "C" {
    fn snprintf(text: *mut c_char, room: usize, format: *const c_char, ...) -> c_int;
}

define_listener!(listener, hear);

extern "C" fn hear(registers: &[u64; REGISTER_SLOTS], stack: *const u64) -> usize {
    // SAFETY: the one call has eleven integers and pointers.
    HEARD.lock().unwrap().extend((3..11).map(|position| unsafe { heard_argument(registers, stack, position) }));
    // This leaves other values in the floating-point registers.
    std::hint::black_box(std::hint::black_box(2f64).powf(std::hint::black_box(0.3)));
    snprintf as *const () as usize
}

#[test]
fn a_listener_sees_a_variadic_call_and_passes_it_on_whole() {
    let (mut text, format) = ([0u8; 64], c"%lu %lu %lu %lu %lu %lu %lu %lu %g %g".as_ptr());
    // SAFETY: it leads to `snprintf`, whose arguments fit the format.
    unsafe {
        let print = std::mem::transmute::<unsafe extern "C" fn(), Print>(listener);
        print(text.as_mut_ptr().cast(), text.len(), format, 1u64, 2u64, 3u64, 4u64, 5u64, 6u64, 7u64, 8u64, 0.5, -2.25);
    }
    assert_eq!(CStr::from_bytes_until_nul(&text).unwrap(), c"1 2 3 4 5 6 7 8 0.5 -2.25");
    assert_eq!(*HEARD.lock().unwrap(), [1, 2, 3, 4, 5, 6, 7, 8]);
}
