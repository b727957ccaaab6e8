//! Everything in gputap that depends on the processor: the assembly through which the preloaded library takes and forwards
//! calls, what a walk of the stack needs, and vector code. Each processor has a file with the same names in it. The assembly
//! is in macros, so that only the library that expands them exports anything.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod this;

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_endian = "little")))]
compile_error!("gputap runs on x86-64 and on little-endian aarch64");

pub use this::*;

use gputap_specs::{FIRST_FLOAT_SLOT, SLOTS};

/// The distance between two entry points made by `define_spare_entries`.
pub const SPARE_ENTRY_BYTES: usize = 16;
/// Memory is readable or not in whole pieces of this size. The pages of an Arm system may be 16 or 64 KiB.
pub const SMALLEST_PAGE: u64 = 4096;

/// A call's arguments, as the entry code saves them.
#[derive(Clone)]
#[repr(C)]
pub struct Frame {
    /// By slot. Stack slots are filled by [`Frame::load`].
    pub words: [u64; SLOTS],
    stack: *const u64,
}

impl Frame {
    /// Copies in the arguments that the caller put on its stack.
    ///
    /// # Safety
    /// The frame was made by the entry code, for a call that has not returned.
    #[inline]
    pub unsafe fn load(&mut self, words: usize) {
        for slot in REGISTER_SLOTS..words {
            // SAFETY: this lies in the caller's stack; surplus words for an unknown signature are in its frames.
            self.words[slot] = unsafe { self.stack.add(slot - REGISTER_SLOTS).read() };
        }
    }

    pub fn caller(&self) -> Caller {
        // SAFETY: the entry code points `stack` just above these two words, and a frame lives only during its call.
        let [frame_pointer, address] = unsafe { self.stack.sub(2).cast::<[usize; 2]>().read() };
        Caller { address, stack_pointer: self.stack as usize, frame_pointer }
    }
}

/// Where a call returns to, and the registers that lead from there to the next caller.
#[derive(Clone, Copy)]
pub struct Caller {
    pub address: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

// The entry code has these offsets in it.
const _: () = assert!(size_of::<Frame>() == 200 && FIRST_FLOAT_SLOT * 8 == 176);

/// A C++ function whose result has a destructor. Its caller passes a place for that result, in a way that depends on the
/// processor and that no Rust signature can name.
pub type ObjectFunction = unsafe extern "C" fn();

/// Defines `$name`, an [`ObjectFunction`] that is `$function`. That takes the place first, then up to seven words, and
/// returns the place.
#[macro_export]
macro_rules! define_object_function {
    ($(#[$attribute:meta])* $name:ident, $function:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            $crate::jump_with_place_first!($function)
        }
    };
}

/// The place and the arguments of an [`ObjectFunction`].
type ObjectWords = [u64; 8];

/// Calls an [`ObjectFunction`]. The first word is the place for its result.
///
/// # Safety
/// The words are acceptable to that function.
#[inline]
pub unsafe fn call_object_function<const N: usize>(function: usize, words: [u64; N]) -> u64 {
    const { assert!(N <= 8) };
    // SAFETY: the caller's promise. A callee ignores the arguments that it does not have.
    unsafe { call_with_place(function, &std::array::from_fn(|at| words.get(at).copied().unwrap_or(0))) }
}

/// Linux puts heaps, stacks and mappings there, and CUDA its memory. A run may come from the other processor.
pub fn is_high_address(word: u64) -> bool {
    let (of_x86_64, of_aarch64) = (0x5500_0000_0000..0x8000_0000_0000, 0xaaaa_0000_0000..1 << 48);
    of_x86_64.contains(&word) || of_aarch64.contains(&word) || NARROW_ADDRESSES.contains(&word)
}
