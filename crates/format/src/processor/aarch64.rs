//! aarch64, with Arm's procedure call standard (AAPCS64) as Linux uses it.
//!
//! A system may check the targets of indirect branches. So our functions begin with `bti c`, and jump to foreign code through
//! x16, which its `bti c` accepts. Both `bti c` (`hint #34`) and `xpaclri` (`hint #7`) do nothing on older processors.

use super::ObjectWords;
use gputap_specs::SLOTS;
use std::arch::aarch64::*;
use std::arch::{asm, naked_asm};

/// How many integer arguments travel in registers.
pub const REGISTER_SLOTS: usize = 8;
/// The symbol version of `dlsym` that every glibc for this processor has.
pub const DLSYM_VERSION: &std::ffi::CStr = c"GLIBC_2.17";

/// Many boards have only 39 bits of address.
pub(super) const NARROW_ADDRESSES: std::ops::Range<u64> = 0x55_0000_0000..1 << 39;

/// The numbers of a [`Caller`](super::Caller)'s registers in unwinding tables.
pub const DWARF_FRAME_POINTER: u16 = 29;
pub const DWARF_STACK_POINTER: u16 = 31;
/// Whether those tables may say that a return address is signed.
pub const SIGNS_RETURN_ADDRESSES: bool = true;

/// The address in a word that a function has saved to return to. Pointer authentication puts a signature in its top bits.
#[inline(always)]
pub fn return_address(mut saved: usize) -> usize {
    // SAFETY: the instruction changes only that register.
    unsafe { asm!("hint #7", inout("x30") saved, options(pure, nomem, nostack, preserves_flags)) };
    saved
}

/// Calls `function` with these argument words. The convention lets a callee ignore arguments that it does not have.
///
/// # Safety
/// `function` is a C function for which the first `count` words and the float slots are acceptable arguments.
#[inline]
#[rustfmt::skip]
pub unsafe fn forward(function: usize, words: &[u64; SLOTS], count: usize) -> u64 {
    type W = u64;
    type Short = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, f64, f64) -> W;
    // Word by word, since an array of them would be passed by its address.
    type Long = unsafe extern "C-unwind" fn(
        W, W, W, W, W, W, W, W, f64, f64, W, W, W, W, W, W, W, W, W, W, W, W, W, W
    ) -> W;
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, x, y] = *words;
    let (x, y) = (f64::from_bits(x), f64::from_bits(y));
    // SAFETY: the caller's promise.
    unsafe {
        if count <= REGISTER_SLOTS {
            std::mem::transmute::<usize, Short>(function)(a, b, c, d, e, f, g, h, x, y)
        } else {
            let function = std::mem::transmute::<usize, Long>(function);
            function(a, b, c, d, e, f, g, h, x, y, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
        }
    }
}

/// Defines `$name`, which saves a call's arguments in a [`Frame`](super::Frame) and calls `$dispatch(entry number, frame)`.
#[macro_export]
macro_rules! define_common_entry {
    ($name:ident, $dispatch:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            ::core::arch::naked_asm!(
                ".cfi_startproc",
                "hint #34",
                "stp x29, x30, [sp, #-16]!", ".cfi_def_cfa_offset 16", ".cfi_offset x29, -16", ".cfi_offset x30, -8",
                "mov x29, sp", ".cfi_def_cfa_register x29",
                "sub sp, sp, #208",
                "stp x0, x1, [sp]", "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]", "stp x6, x7, [sp, #48]",
                "stp d0, d1, [sp, #176]",
                "add x10, x29, #16", "str x10, [sp, #192]",
                ".irp at, 64, 80, 96, 112, 128, 144, 160", "stp xzr, xzr, [sp, #\\at]", ".endr",
                "mov w0, w9", "mov x1, sp",
                "bl {dispatch}",
                "mov sp, x29",
                "ldp x29, x30, [sp], #16", ".cfi_def_cfa sp, 0", ".cfi_restore x29", ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                dispatch = sym $dispatch,
            )
        }
    };
}

/// Exports `$name` as entry `$number`. That travels in w9, since a linker may put code that uses x16 and x17 into any branch.
#[macro_export]
macro_rules! define_entry {
    ($name:ident, $number:expr, $common:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            ::core::arch::naked_asm!(
                "hint #34", "movz w9, #{number}", "b {common}",
                number = const $number, common = sym $common,
            )
        }
    };
}

/// Defines `$count` nameless entries, numbered from `$first`, at the address of `$name`.
#[macro_export]
macro_rules! define_spare_entries {
    ($name:ident, $first:expr, $count:expr, $common:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            ::core::arch::naked_asm!(
                ".set .Lspare_number, {first}",
                ".rept {count}",
                "hint #34", "movz w9, #.Lspare_number", "b {common}", "brk #0",
                ".set .Lspare_number, .Lspare_number + 1",
                ".endr",
                first = const $first, count = const $count, common = sym $common,
            )
        }
    };
}

/// Exports `dlsym`, which asks `$route(handle, name)` for a function and jumps to it with the caller's address as a third
/// argument. It must be a jump: glibc tells `RTLD_NEXT` and `RTLD_DEFAULT` apart by the return address.
#[macro_export]
macro_rules! define_dlsym {
    ($route:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn dlsym() {
            ::core::arch::naked_asm!(
                ".cfi_startproc",
                "hint #34",
                "stp x29, x30, [sp, #-32]!", ".cfi_def_cfa_offset 32", ".cfi_offset x29, -32", ".cfi_offset x30, -24",
                "mov x29, sp",
                "stp x0, x1, [sp, #16]",
                "bl {route}",
                "mov x16, x0",
                "ldp x0, x1, [sp, #16]",
                "ldp x29, x30, [sp], #32", ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
                "mov x2, x30",
                "br x16",
                ".cfi_endproc",
                route = sym $route,
            )
        }
    };
}

/// C's `va_list`, which a function gets by its address.
pub type ArgumentList = [u64; 4];

/// The body of a function of `define_object_function`. The place comes in x8, beside the arguments.
#[doc(hidden)]
#[macro_export]
macro_rules! jump_with_place_first {
    ($function:path) => {
        ::core::arch::naked_asm!(
            "hint #34",
            "mov x7, x6", "mov x6, x5", "mov x5, x4", "mov x4, x3", "mov x3, x2", "mov x2, x1", "mov x1, x0",
            "mov x0, x8",
            "b {function}",
            function = sym $function,
        )
    };
}

/// It leaves no frame, so an exception passes it. What it returns means nothing: a callee need not give the place back.
#[unsafe(naked)]
#[rustfmt::skip]
pub(super) unsafe extern "C-unwind" fn call_with_place(function: usize, words: &ObjectWords) -> u64 {
    naked_asm!(
        "hint #34",
        "mov x16, x0", "mov x9, x1",
        "ldp x8, x0, [x9]", "ldp x1, x2, [x9, #16]", "ldp x3, x4, [x9, #32]", "ldp x5, x6, [x9, #48]",
        "br x16",
    )
}

/// How far behind its return address a function of `define_catcher` goes on when it has caught something.
pub const CATCHER_LANDING: usize = 4;

/// Defines `$name(data, function)`, which calls `function(data)` and returns 0. `$personality` decides what happens when
/// that call unwinds: it can go on at [`CATCHER_LANDING`], with another result in the unwinder's first register.
#[macro_export]
macro_rules! define_catcher {
    ($name:ident, $personality:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name(data: *mut (), function: unsafe extern "C-unwind" fn(*mut ())) -> usize {
            ::core::arch::naked_asm!(
                ".cfi_startproc",
                // 0x1b: the address is 32 bits, counted from where it stands.
                ".cfi_personality 0x1b, {personality}",
                "hint #34",
                "stp x29, x30, [sp, #-16]!", ".cfi_def_cfa_offset 16", ".cfi_offset x29, -16", ".cfi_offset x30, -8",
                "mov x29, sp",
                "blr x1",
                "mov x0, xzr",
                "ldp x29, x30, [sp], #16", ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                personality = sym $personality,
            )
        }
    };
}

/// The processor's own counter of time, which counts some billions in a second. Its real rate is anything from a few
/// megahertz to a gigahertz, so it is scaled.
#[inline]
pub fn ticks() -> u64 {
    let (count, rate): (u64, u64);
    // SAFETY: Linux lets programs read both registers.
    unsafe {
        asm!("mrs {}, cntvct_el0", "mrs {}, cntfrq_el0", out(reg) count, out(reg) rate, options(nomem, nostack));
    }
    count << (rate as u32).leading_zeros()
}

/// Starts to bring memory into the cache. Any address will do.
#[inline]
pub fn prefetch(address: usize) {
    // SAFETY: the instruction cannot fault.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) }
}

/// Sums the mixed blocks of as much of `bytes` as vector code can take, and says how many bytes that was.
pub(crate) fn sum_hash_blocks(first: u64, bytes: &[u8], seed: [u32; 4], multipliers: [u32; 2]) -> ([u32; 4], usize) {
    let groups = bytes.as_chunks().0;
    // SAFETY: Linux needs NEON of every such processor.
    (unsafe { sum_block_groups(first, groups, seed, multipliers) }, size_of_val(groups))
}

/// A vector holds the same word of four blocks.
#[target_feature(enable = "neon")]
fn sum_block_groups(first: u64, groups: &[[u8; 64]], seed: [u32; 4], multipliers: [u32; 2]) -> [u32; 4] {
    let halves = |a: uint64x2_t, b: uint64x2_t| {
        let (a, b) = (vreinterpretq_u32_u64(a), vreinterpretq_u32_u64(b));
        (vuzp1q_u32(a, b), vuzp2q_u32(a, b))
    };
    let multiply = |x, by| halves(vmull_n_u32(vget_low_u32(x), by), vmull_high_n_u32(x, by));
    let round = |x: [uint32x4_t; 4]| {
        let (first, second) = (multiply(x[0], multipliers[0]), multiply(x[2], multipliers[1]));
        [veorq_u32(second.1, x[1]), second.0, veorq_u32(first.1, x[3]), first.0]
    };
    let mut positions = vcombine_u64(vcreate_u64(first), vcreate_u64(first + 1));
    let mut sums = [vdupq_n_u32(0); 4];
    for group in groups {
        // SAFETY: both types are 64 bytes of plain integers. The copy is aligned, which the group may not be.
        let words = unsafe { std::mem::transmute::<[u8; 64], [u32; 16]>(*group) };
        // SAFETY: it reads these 16 words.
        let uint32x4x4_t(a, b, c, d) = unsafe { vld4q_u32(words.as_ptr()) };
        let seeded = |x, word: usize| veorq_u32(x, vdupq_n_u32(seed[word]));
        let [a, b, c, d] = round(round([seeded(a, 0), seeded(b, 1), seeded(c, 2), seeded(d, 3)]));
        let (low, high) = halves(positions, vaddq_u64(positions, vdupq_n_u64(2)));
        positions = vaddq_u64(positions, vdupq_n_u64(4));
        let placed = [veorq_u32(a, low), veorq_u32(b, high), veorq_u32(c, low), veorq_u32(d, high)];
        for (sum, x) in sums.iter_mut().zip(round(round(round(round(placed))))) {
            *sum = vaddq_u32(*sum, x);
        }
    }
    sums.map(|sum| vaddvq_u32(sum))
}

/// Runs `work`. All code is compiled for NEON already.
#[inline(always)]
pub fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    work()
}
