//! x86-64, with the System V calling convention.

use super::ObjectWords;
use gputap_specs::{FIRST_FLOAT_SLOT, SLOTS};
use std::arch::x86_64::*;

/// How many integer arguments travel in registers.
pub const REGISTER_SLOTS: usize = 6;
/// The symbol version of `dlsym` that every glibc for this processor has.
pub const DLSYM_VERSION: &std::ffi::CStr = c"GLIBC_2.2.5";

/// No system has fewer than 47 bits of address.
pub(super) const NARROW_ADDRESSES: std::ops::Range<u64> = 0..0;

/// The numbers of a [`Caller`](super::Caller)'s registers in unwinding tables.
pub const DWARF_FRAME_POINTER: u16 = 6;
pub const DWARF_STACK_POINTER: u16 = 7;
/// Whether those tables may say that a return address is signed.
pub const SIGNS_RETURN_ADDRESSES: bool = false;

/// The address in a word that a function has saved to return to.
#[inline(always)]
pub fn return_address(saved: usize) -> usize {
    saved
}

/// Calls `function` with these argument words. The convention lets a callee ignore arguments that it does not have.
///
/// # Safety
/// `function` is a C function for which the first `count` words and the float slots are acceptable arguments.
#[inline]
pub unsafe fn forward(function: usize, words: &[u64; SLOTS], count: usize) -> u64 {
    type W = u64;
    type Short = unsafe extern "C-unwind" fn(W, W, W, W, W, W, f64, f64) -> W;
    // An array this large goes on the stack, exactly where further words would.
    #[repr(C)]
    struct Stack([W; FIRST_FLOAT_SLOT - REGISTER_SLOTS]);
    type Long = unsafe extern "C-unwind" fn(W, W, W, W, W, W, f64, f64, Stack) -> W;
    let [a, b, c, d, e, f, ref stack @ .., x, y] = *words;
    let (x, y) = (f64::from_bits(x), f64::from_bits(y));
    // SAFETY: the caller's promise.
    unsafe {
        if count <= REGISTER_SLOTS {
            std::mem::transmute::<usize, Short>(function)(a, b, c, d, e, f, x, y)
        } else {
            std::mem::transmute::<usize, Long>(function)(a, b, c, d, e, f, x, y, Stack(*stack))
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
                "push rbp", ".cfi_def_cfa_offset 16", ".cfi_offset rbp, -16",
                "mov rbp, rsp", ".cfi_def_cfa_register rbp",
                "sub rsp, 208",
                "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
                "movq [rsp + 176], xmm0", "movq [rsp + 184], xmm1",
                "lea rax, [rbp + 16]", "mov [rsp + 192], rax",
                "xorps xmm2, xmm2",
                ".irp at, 48, 64, 80, 96, 112, 128, 144, 160", "movaps [rsp + \\at], xmm2", ".endr",
                "mov edi, r11d", "mov rsi, rsp",
                "call {dispatch}",
                "leave", ".cfi_def_cfa rsp, 8",
                "ret",
                ".cfi_endproc",
                dispatch = sym $dispatch,
            )
        }
    };
}

/// Exports `$name` as entry `$number`.
#[macro_export]
macro_rules! define_entry {
    ($name:ident, $number:expr, $common:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            ::core::arch::naked_asm!("mov r11d, {number}", "jmp {common}", number = const $number, common = sym $common)
        }
    };
}

/// Defines `$count` nameless entries, numbered from `$first`, at the address of `$name`.
#[macro_export]
macro_rules! define_spare_entries {
    ($name:ident, $first:expr, $count:expr, $common:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            // Spelled as bytes (`mov r11d, imm32` and `jmp rel32`), so that the assembler cannot shorten any.
            ::core::arch::naked_asm!(
                ".set .Lspare_number, {first}",
                ".rept {count}",
                ".byte 0x41, 0xbb", ".long .Lspare_number",
                ".byte 0xe9", ".long {common} - . - 4",
                ".fill 5, 1, 0xcc",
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
                "push rdi", ".cfi_adjust_cfa_offset 8", "push rsi", ".cfi_adjust_cfa_offset 8",
                "push rax", ".cfi_adjust_cfa_offset 8",
                "call {route}",
                "pop rdx", ".cfi_adjust_cfa_offset -8", "pop rsi", ".cfi_adjust_cfa_offset -8",
                "pop rdi", ".cfi_adjust_cfa_offset -8",
                "mov rdx, [rsp]",
                "jmp rax",
                ".cfi_endproc",
                route = sym $route,
            )
        }
    };
}

/// C's `va_list`, which a function gets by its address.
pub type ArgumentList = [u64; 3];

/// The body of a function of `define_object_function`. Here the place is a hidden first argument already.
#[doc(hidden)]
#[macro_export]
macro_rules! jump_with_place_first {
    ($function:path) => {
        ::core::arch::naked_asm!("jmp {function}", function = sym $function)
    };
}

#[inline(always)]
pub(super) unsafe fn call_with_place(function: usize, &[place, a, b, c, d, e, f, g]: &ObjectWords) -> u64 {
    type W = u64;
    type Function = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W) -> W;
    // SAFETY: the promise of `call_object_function`'s caller.
    unsafe { std::mem::transmute::<usize, Function>(function)(place, a, b, c, d, e, f, g) }
}

/// How far behind its return address a function of `define_catcher` goes on when it has caught something.
pub const CATCHER_LANDING: usize = 2;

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
                "push rax", ".cfi_adjust_cfa_offset 8",
                "call rsi",
                "xor eax, eax",
                "pop rcx", ".cfi_adjust_cfa_offset -8",
                "ret",
                ".cfi_endproc",
                personality = sym $personality,
            )
        }
    };
}

/// The processor's own counter of time, which counts some billions in a second.
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: every processor of this kind has the instruction.
    unsafe { _rdtsc() }
}

/// Starts to bring memory into the cache. Any address will do.
#[inline]
pub fn prefetch(address: usize) {
    // SAFETY: the instruction cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as _) }
}

/// Sums the mixed blocks of as much of `bytes` as vector code can take, and says how many bytes that was.
pub(crate) fn sum_hash_blocks(first: u64, bytes: &[u8], seed: [u32; 4], multipliers: [u32; 2]) -> ([u32; 4], usize) {
    if !is_x86_feature_detected!("avx2") {
        return ([0; 4], 0);
    }
    let groups = bytes.as_chunks::<32>().0.as_chunks().0;
    // SAFETY: the processor has AVX2.
    (unsafe { sum_block_groups(first, groups, seed, multipliers) }, size_of_val(groups))
}

/// Four vectors of two blocks each. A round must wait for the one before it, so the vectors take turns.
type BlockGroup = [[u8; 32]; 4];

#[target_feature(enable = "avx2")]
fn sum_block_groups(first: u64, groups: &[BlockGroup], seed: [u32; 4], multipliers: [u32; 2]) -> [u32; 4] {
    /// The processor's own prefetching stops at the end of each page.
    const AHEAD: usize = 2048;
    let twice = |x: [u32; 4]| _mm256_broadcastsi128_si256(_mm_setr_epi32(x[0] as _, x[1] as _, x[2] as _, x[3] as _));
    let (seed, multipliers) = (twice(seed), twice([multipliers[0], 0, multipliers[1], 0]));
    let rounds = |count, vectors: &mut [__m256i; 4]| {
        for _ in 0..count {
            for x in &mut *vectors {
                let products = _mm256_shuffle_epi32::<0b00_01_10_11>(_mm256_mul_epu32(*x, multipliers));
                *x = _mm256_xor_si256(products, _mm256_srli_epi64::<32>(*x));
            }
        }
    };
    let first = first as i64;
    let mut positions = _mm256_setr_epi64x(first, first, first + 1, first + 1);
    let mut sum = _mm256_setzero_si256();
    for group in groups {
        prefetch(group[0].as_ptr() as usize + AHEAD);
        prefetch(group[2].as_ptr() as usize + AHEAD);
        let mut vectors = [seed; 4];
        for (x, pair) in vectors.iter_mut().zip(group) {
            // SAFETY: `pair` is 32 readable bytes, and this load needs no alignment.
            *x = _mm256_xor_si256(*x, unsafe { _mm256_loadu_si256(pair.as_ptr().cast()) });
        }
        rounds(2, &mut vectors);
        for x in &mut vectors {
            *x = _mm256_xor_si256(*x, positions);
            positions = _mm256_add_epi64(positions, _mm256_set1_epi64x(2));
        }
        rounds(4, &mut vectors);
        for x in vectors {
            sum = _mm256_add_epi32(sum, x);
        }
    }
    let sum = _mm_add_epi32(_mm256_castsi256_si128(sum), _mm256_extracti128_si256::<1>(sum));
    // SAFETY: both types are 16 bytes of plain integers.
    unsafe { std::mem::transmute::<__m128i, [u32; 4]>(sum) }
}

/// Runs `work` compiled for the widest vectors that this processor is known to be fast with. Mark the closure, and what
/// its loops call, `#[inline(always)]`: only inlined code is recompiled.
#[inline(always)]
pub fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[target_feature(enable = "avx2")]
    fn wide<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    // SAFETY: the processor has AVX2.
    if is_x86_feature_detected!("avx2") { unsafe { wide(work) } } else { work() }
}
