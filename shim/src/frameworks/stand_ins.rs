//! Learns from PyTorch where its tensors lie in its pools, by standing in for four functions of its C++ libraries.
//!
//! They are matched by mangled name, so a version with other signatures never reaches us, and we say so. These run in programs that make
//! no GPU call too, and must not begin a session there.

use super::torch::{self, Stored, element_type};
use super::{attach, caller, dispatcher, owners, pools, python};
use crate::gaps;
use crate::guard::guarded;
use crate::holders;
use crate::launch::watches_memory;
use crate::linkage::objects;
use crate::session;
use crate::system::KeptErrno;
use gputap_format::{define_object_function, processor::call_object_function};
use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

thread_local! {
    /// The tensor that this thread is allocating.
    static PENDING: Cell<Option<Stored>> = const { Cell::new(None) };
}

fn is_wanted() -> bool {
    session::existing().is_some() && watches_memory()
}

/// Defines our function under PyTorch's symbol. All take words alone, and `real` calls PyTorch's own, which may throw.
/// A first parameter with a semicolon behind it is the place for a C++ object that the function returns.
macro_rules! stand_in {
    ($symbol:expr, fn $name:ident($result:ident; $($param:ident),*) |$real:ident| $body:block) => {
        const _: () = {
            define_object_function!(#[unsafe(export_name = $symbol)] export, $name);
        };
        unsafe extern "C-unwind" fn $name($result: u64, $($param: u64),*) -> u64 {
            static REAL: AtomicUsize = AtomicUsize::new(0);
            let address = find_real($symbol, &REAL);
            // SAFETY: whoever calls this symbol was linked with a library that has it, with this signature.
            let $real = || unsafe { call_object_function(address, [$result, $($param),*]) };
            $body
        }
    };
    ($symbol:expr, fn $name:ident($($param:ident),*) |$real:ident| $body:block) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "C-unwind" fn $name($($param: u64),*) -> u64 {
            static REAL: AtomicUsize = AtomicUsize::new(0);
            let address = find_real($symbol, &REAL);
            // SAFETY: whoever calls this symbol was linked with a library that has it, with this signature.
            let $real = || unsafe {
                std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($param: u64),*) -> u64>(address)($($param),*)
            };
            $body
        }
    };
}

#[inline]
fn find_real(symbol: &str, found: &AtomicUsize) -> usize {
    if found.load(Relaxed) == 0 {
        let _errno = KeptErrno::new();
        found.store(objects::find_next(symbol).unwrap_or(0), Relaxed);
        guarded(|| objects::depend_on(found.load(Relaxed)));
    }
    found.load(Relaxed)
}

/// The mangled names. `export_name` takes a macro, but no constant.
macro_rules! symbol {
    // `c10::reportMemoryUsageToProfiler(void*, long, size_t, size_t, c10::Device)`.
    (report_usage) => {
        "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
    };
    // `c10::reportOutOfMemoryToProfiler(long, size_t, size_t, c10::Device)`.
    (report_shortage) => {
        "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
    };
    // `at::detail::empty_generic(IntArrayRef, Allocator*, DispatchKeySet, ScalarType, std::optional<MemoryFormat>)`.
    (empty) => {
        "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE"
    };
    // The same with `c10::optional`, up to PyTorch 2.1.
    (empty_c10) => {
        "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeENS1_8optionalINS1_12MemoryFormatEEE"
    };
    // `at::detail::empty_strided_generic(IntArrayRef, IntArrayRef, Allocator*, DispatchKeySet, ScalarType)`.
    (empty_strided) => {
        "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
    };
}

/// The index in a `c10::Device`, if that is a CUDA device.
fn cuda_index(device: u64) -> Option<u8> {
    const CUDA: u8 = 1;
    let [device_type, index, ..] = device.to_le_bytes();
    (device_type == CUDA).then_some(index)
}

stand_in!(symbol!(report_usage), fn report_usage(base, size, allocated, reserved, device) |real| {
    guarded(|| {
        let Some(index) = cuda_index(device) else { return };
        let _errno = KeptErrno::new();
        if holders::is_on() {
            owners::note_torch_block(index, base, size as i64);
        }
        if is_wanted() {
            note_block(base, size as i64);
        }
    });
    real()
});

stand_in!(symbol!(report_shortage), fn report_shortage(size, allocated, reserved, device) |real| {
    guarded(|| {
        if let Some(index) = cuda_index(device).filter(|_| holders::is_on()) {
            let _errno = KeptErrno::new();
            owners::note_torch_shortage(index, size);
        }
    });
    real()
});

stand_in!(symbol!(empty), fn empty(result; sizes, rank, allocator, keys, scalar_type, format) |real| {
    // SAFETY: the two words are an `IntArrayRef`.
    allocating(|| product(unsafe { array(sizes, rank) }), scalar_type as u8, result, real)
});

stand_in!(symbol!(empty_c10), fn empty_c10(result; sizes, rank, allocator, keys, scalar_type, format) |real| {
    // SAFETY: the two words are an `IntArrayRef`.
    allocating(|| product(unsafe { array(sizes, rank) }), scalar_type as u8, result, real)
});

stand_in!(symbol!(empty_strided),
fn empty_strided(result; sizes, rank, strides, stride_count, allocator, keys, scalar_type) |real| {
    let elements = || {
        // SAFETY: each pair of words is an `IntArrayRef`.
        let mut axes = unsafe { array(sizes, rank).iter().zip(array(strides, stride_count)) };
        axes.try_fold(1u64, |count, (size, stride)| count.checked_add(size.checked_sub(1)?.checked_mul(*stride)?))
    };
    allocating(elements, scalar_type as u8, result, real)
});

/// The allocator has handed out a block, or with a negative size taken it back.
fn note_block(base: u64, size: i64) {
    static FIRST: Once = Once::new();
    FIRST.call_once(complain_of_missing_functions);
    pools::note_torch_report();
    match u64::try_from(size) {
        Ok(size @ 1..) => torch::note_block(base, size, PENDING.take()),
        // The allocator holds its lock, so we must not wait for Python's.
        _ => torch::forget_block(base, |is_needed| {
            if is_needed { caller::at_hand() } else { python::released() }?.line()
        }),
    }
}

/// The allocator's reports reach us, but the functions that make tensors may have other signatures.
fn complain_of_missing_functions() {
    let has = |symbol| objects::walk(|object| object.function(symbol).filter(|_| !object.is_ours())).is_some();
    if !(has(symbol!(empty_strided)) && (has(symbol!(empty)) || has(symbol!(empty_c10)))) {
        gaps::remark(|| {
            "this PyTorch makes tensors through functions that gputap does not know, so their types are guesses and \
             their extents are rounded up; --types names the types"
                .into()
        });
    }
}

fn product(sizes: &[u64]) -> Option<u64> {
    sizes.iter().try_fold(1u64, |count, &size| count.checked_mul(size))
}

/// # Safety
/// `address` points to `length` words.
unsafe fn array<'a>(address: u64, length: u64) -> &'a [u64] {
    // SAFETY: the caller's promise.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as _, length as usize) } }
}

/// `result` is where the new `at::Tensor` goes.
fn allocating(
    elements: impl FnOnce() -> Option<u64>,
    scalar_type: u8,
    result: u64,
    allocate: impl FnOnce() -> u64,
) -> u64 {
    /// Running out of memory throws.
    struct Ends;
    impl Drop for Ends {
        fn drop(&mut self) {
            PENDING.set(None);
        }
    }
    let _ends = Ends;
    guarded(|| {
        if let Some(element) = element_type(scalar_type).filter(|_| is_wanted()) {
            // Workspaces are tensors of bytes, which hold anything.
            let known = Some(element).filter(|_| scalar_type != torch::BYTE);
            let bytes = elements().and_then(|count| count.checked_mul(element.size() as u64));
            PENDING.set(bytes.map(|bytes| Stored { bytes, element: known }));
        }
    });
    let returned = allocate();
    guarded(|| {
        if session::existing().is_some() {
            attach::notice_torch();
            // SAFETY: PyTorch has just put a tensor there.
            unsafe { dispatcher::note_made(result as *const usize) };
        }
    });
    returned
}
