//! The kernels' names, each demangled and entered in the index once.

use super::sycl;
use crate::session::session;
use crate::symbols::{demangle, short_name};
use crate::system::{Lock, PerProcess};
use gputap_format::index::{Event, Kernel};
use std::collections::HashMap;

#[derive(Default)]
struct Kernels {
    by_symbol: HashMap<&'static str, &'static Kernel>,
    by_id: Vec<&'static Kernel>,
}

static KERNELS: PerProcess<Lock<Kernels>> = PerProcess::new();

pub fn named(symbol: &str) -> &'static Kernel {
    let mut kernels = KERNELS.lock();
    if let Some(kernel) = kernels.by_symbol.get(symbol) {
        return kernel;
    }
    let demangled = demangle(symbol).unwrap_or_else(|| symbol.into());
    let (demangled, name) = sycl::names(&demangled).unwrap_or_else(|| (demangled.clone(), short_name(&demangled)));
    let kernel = Kernel { id: kernels.by_id.len() as u32, symbol: symbol.into(), name, demangled };
    session().index(&[Event::Kernel(kernel.clone())]);
    let kernel = Box::leak(Box::new(kernel));
    kernels.by_symbol.insert(&kernel.symbol, kernel);
    kernels.by_id.push(kernel);
    kernel
}

pub fn by_id(id: u32) -> Option<&'static Kernel> {
    KERNELS.lock().by_id.get(id as usize).copied()
}
