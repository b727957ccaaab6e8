//! The ways in: exported symbols and `dlsym`. The front ends add their APIs' own look-ups, through [`wrap`].

mod dlsym;
mod entries;
pub mod nccl;

pub use entries::wrap;

/// A program built with AddressSanitizer otherwise refuses to start behind any preload. Its own definition, and
/// `ASAN_OPTIONS`, come before this.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
