//! Calls that go from us to the driver, and how to tell when one of them comes back to us.

use super::objects;
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A call on its way to the driver.
#[derive(Clone, Copy)]
pub struct Forwarded {
    /// The function's id.
    pub id: u32,
    /// The low half of its first argument, which may have no other.
    pub subject: u32,
    /// The address that it goes to.
    pub target: usize,
}

thread_local! {
    /// Its key and its target. A copy of the whole struct would wait for the stores of its parts.
    static FORWARDING: (Cell<u64>, Cell<usize>) = const { (Cell::new(u64::MAX), Cell::new(0)) };
}

impl Forwarded {
    /// Whether this is the call that the thread is passing on, come back through our own layer or another preload. Such
    /// a call is bound for an address further down. A callback's calls also arrive while we are in the driver, but they
    /// go where the program's always go, or are about another object.
    #[inline]
    pub fn is_echo(self) -> bool {
        FORWARDING.with(|(key, target)| key.get() == self.key() && target.get() != self.target)
    }

    #[inline(always)]
    fn key(self) -> u64 {
        u64::from(self.id) << 32 | u64::from(self.subject)
    }

    #[inline(always)]
    pub fn during<T>(self, call: impl FnOnce() -> T) -> T {
        // SAFETY: it has no destructor, so it lasts as long as this thread. Inside `with`, the call would not be inlined.
        let (key, target) = unsafe { &*FORWARDING.with(std::ptr::from_ref) };
        let outer = (key.replace(self.key()), target.replace(self.target));
        let result = call();
        key.set(outer.0);
        target.set(outer.1);
        result
    }
}

/// Where we are a layer of a loader: the functions below ours, by name.
static LAYER_BELOW: OnceLock<Vec<(&str, usize)>> = OnceLock::new();

pub fn set_layer_below(functions: impl Iterator<Item = (&'static str, usize)>) {
    LAYER_BELOW.get_or_init(|| functions.filter(|&(_, address)| address != 0).collect());
}

/// The address of the driver's own function.
pub fn real(name: &str) -> Option<usize> {
    if let Some(&(_, address)) = LAYER_BELOW.get().into_iter().flatten().find(|function| function.0 == name) {
        return Some(address);
    }
    objects::find_next(name).inspect(|&real| objects::depend_on(real))
}

/// A driver function that we call for ourselves.
pub struct OwnFunction {
    name: &'static str,
    address: AtomicUsize,
    id: u32,
}

impl OwnFunction {
    /// Stops the build unless the function's row has parameters of these sizes.
    pub const fn new(name: &'static str, sizes: &[usize]) -> Self {
        let id = gputap_specs::function_index(name).expect("the function has a row");
        let (params, mut at) = (gputap_specs::FUNCTIONS[id].params, 0);
        assert!(params.len() == sizes.len(), "the row has another number of parameters");
        while at < sizes.len() {
            assert!(params[at].size() == sizes[at], "a parameter has another size in the row");
            at += 1;
        }
        Self { name, address: AtomicUsize::new(0), id: id as u32 }
    }

    /// Hands the function's address to `call`. `None` if the driver lacks it.
    #[inline]
    pub fn with<T>(&self, first_word: u64, call: impl FnOnce(usize) -> T) -> Option<T> {
        let mut address = self.address.load(Ordering::Acquire);
        if address == 0 {
            address = real(self.name)?;
            self.address.store(address, Ordering::Release);
        }
        let forwarded = Forwarded { id: self.id, subject: first_word as u32, target: address };
        Some(forwarded.during(|| call(address)))
    }
}

/// Declares driver functions for our own use, which the log does not show. Each returns the value after `else` where the
/// driver lacks it. A declaration may say what a pointer leads to, and must otherwise agree with the generated row.
macro_rules! driver_functions {
    ($(fn $name:ident($first:ident: $first_type:ty $(, $param:ident: $type:ty)* $(,)?) -> $result:ty, else $missing:expr;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        pub unsafe fn $name($first: $first_type $(, $param: $type)*) -> $result {
            use $crate::linkage::driver::OwnFunction;
            static FUNCTION: OwnFunction =
                OwnFunction::new(stringify!($name), &[size_of::<$first_type>() $(, size_of::<$type>())*]);
            type Signature = unsafe extern "C" fn($first_type $(, $type)*) -> $result;
            // SAFETY: the declaration has the function's signature, and the caller keeps the function's own rules.
            let call = |address| unsafe { std::mem::transmute::<usize, Signature>(address)($first $(, $param)*) };
            FUNCTION.with($first as u64, call).unwrap_or($missing)
        }
    )*};
}
pub(crate) use driver_functions;
