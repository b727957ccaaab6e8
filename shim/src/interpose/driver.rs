//! Calls that go from us to the driver, and how to tell when one of them comes back to us.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Stands for any first argument.
const ANY: u64 = u64::MAX;

thread_local! {
    /// The id and first argument of the function that this thread is calling in the driver.
    static FORWARDING: Cell<(u32, u64)> = const { Cell::new((u32::MAX, 0)) };
}

/// Whether a call is one that we are passing on, come back through our own layer or another preload. A callback's calls
/// also arrive while we are in the driver, but differ in function or object.
#[inline]
pub fn is_echo(id: u32, first_word: u64) -> bool {
    let (forwarded, word) = FORWARDING.get();
    forwarded == id && (word == ANY || word as u32 == first_word as u32)
}

#[inline(always)]
pub fn forwarding<T>(id: u32, first_word: u64, call: impl FnOnce() -> T) -> T {
    FORWARDING.with(|place| {
        let outer = place.replace((id, first_word));
        let result = call();
        place.set(outer);
        result
    })
}

/// The address of the driver's own function.
pub fn real(name: &str) -> Option<usize> {
    super::layer::next(name)
        .or_else(|| super::objects::find_next(name).inspect(|&real| super::objects::depend_on(real)))
}

/// A driver function that we call for ourselves.
pub struct OwnFunction {
    name: &'static str,
    address: AtomicUsize,
    id: AtomicUsize,
}

impl OwnFunction {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0), id: AtomicUsize::new(0) }
    }

    /// Hands the function's address to `call`. `None` if the driver lacks it.
    #[inline]
    pub fn with<T>(&self, call: impl FnOnce(usize) -> T) -> Option<T> {
        let mut address = self.address.load(Ordering::Acquire);
        if address == 0 {
            address = real(self.name)?;
            self.id.store(gputap_specs::function_index(self.name).unwrap_or(usize::MAX), Ordering::Relaxed);
            self.address.store(address, Ordering::Release);
        }
        Some(forwarding(self.id.load(Ordering::Relaxed) as u32, ANY, || call(address)))
    }
}

/// Declares driver functions for our own use, which the log does not show. Each returns the value after `else` where the
/// driver lacks it.
#[macro_export]
macro_rules! driver_functions {
    ($(fn $name:ident($($param:ident: $type:ty),* $(,)?) -> $result:ty, else $missing:expr;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub unsafe fn $name($($param: $type),*) -> $result {
            static FUNCTION: $crate::interpose::OwnFunction = $crate::interpose::OwnFunction::new(stringify!($name));
            type Signature = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: the declaration has the function's signature, and the caller keeps the function's own rules.
            FUNCTION.with(|address| unsafe { std::mem::transmute::<usize, Signature>(address)($($param),*) }).unwrap_or($missing)
        }
    )*};
}
