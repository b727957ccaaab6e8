//! The ways into NCCL's calls. We export none of its symbols, since a program may test for those, or hold two copies of it.
//! Instead each address that the dynamic linker or `dlsym` has found is replaced with an entry that leads to it.
//!
//! This runs inside `dlsym`, so it takes no memory and no lock of ours.

use crate::linkage::objects::{self, Object};
use crate::nccl::{FUNCTIONS, attend};
use crate::system::KeptErrno;
use gputap_format::processor::{Frame, SPARE_ENTRY_BYTES};
use gputap_format::{define_common_entry, define_spare_entries};
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

/// For each function. Further copies of NCCL go unrecorded.
const COPIES: usize = 8;
const ENTRIES: usize = FUNCTIONS.len() * COPIES;

/// Where each entry leads, or 0.
static TARGETS: [AtomicUsize; ENTRIES] = [const { AtomicUsize::new(0) }; ENTRIES];

define_common_entry!(common_entry, dispatch);
define_spare_entries!(entries, 0, ENTRIES, common_entry);

unsafe extern "C-unwind" fn dispatch(entry: u32, frame: &mut Frame) -> u64 {
    // SAFETY: `wrap` gave this entry out for that function, at that address.
    unsafe { attend(entry as usize / COPIES, TARGETS[entry as usize].load(Acquire), frame) }
}

/// Its position among the functions that we listen to.
pub(super) fn position(name: &CStr) -> Option<usize> {
    let name = Some(name.to_bytes()).filter(|name| name.starts_with(b"nccl"))?;
    FUNCTIONS.iter().position(|function| function.0.as_bytes() == name)
}

/// The address to give a program instead of `real`.
pub(super) fn wrap(function: usize, real: usize) -> usize {
    let leads_there = |&entry: &usize| match TARGETS[entry].compare_exchange(0, real, AcqRel, Acquire) {
        Ok(_) => true,
        Err(target) => target == real,
    };
    if real == 0 || objects::is_ours(real) {
        return real;
    }
    let entry = (function * COPIES..(function + 1) * COPIES).find(leads_there);
    entry.map_or(real, |entry| entries as *const () as usize + entry * SPARE_ENTRY_BYTES)
}

/// Redirects the imports of the objects that have been loaded since the last time.
pub fn redirect_new_objects() {
    static SEEN_LOADS: AtomicU64 = AtomicU64::new(0);
    let _errno = KeptErrno::new();
    loop {
        let (seen, loads) = (SEEN_LOADS.load(Acquire), objects::walk(|object| Some(object.loads)).unwrap_or(0));
        if loads <= seen {
            return;
        }
        wait_for_linker();
        // The list cannot change during this walk. If it has grown meanwhile, its last objects may not be linked yet.
        if objects::walk(|first| Some((first.loads == loads).then(|| redirect_last(loads - seen)))).flatten().is_some()
        {
            SEEN_LOADS.fetch_max(loads, AcqRel);
        }
    }
}

/// `dladdr` takes the lock that `dlopen` holds until it is done, as the `dlsym` that we are in is about to.
fn wait_for_linker() {
    // SAFETY: zeros are a valid place for the answer, and any address may be asked about.
    unsafe { libc::dladdr(std::ptr::null(), &mut std::mem::zeroed()) };
}

fn redirect_last(count: u64) {
    let mut left = 0;
    objects::walk(|_| {
        left += 1;
        None::<()>
    });
    objects::walk(|object| {
        if left <= count && object.may_need(|name| position(name).is_some()) {
            redirect(object);
        }
        left -= 1;
        None::<()>
    });
}

fn redirect(object: &Object) {
    for import in object.imports().filter(|import| import.is_foreign && import.slot.is_multiple_of(size_of::<usize>()))
    {
        let Some(function) = position(import.name) else { continue };
        // SAFETY: it is an aligned word of the object, which the dynamic linker has written.
        let bound = unsafe { AtomicUsize::from_ptr(import.slot as _) }.load(Relaxed);
        if let Some(real) = target(object, FUNCTIONS[function].0, bound) {
            object.overwrite(import.slot, wrap(function, real));
        }
    }
}

/// Where an import leads that holds `bound`, if that is certain. A weak one that nothing defines holds 0, and keeps it.
fn target(importer: &Object, name: &str, bound: usize) -> Option<usize> {
    if !importer.contains(bound) {
        return objects::containing(bound, |object| object.function(name))?.filter(|&real| real == bound);
    }
    // It is bound at its first call. The executable gets the first definition then; a library may have a scope of its own.
    let first = objects::walk(|object| object.function(name))?;
    let has_rival = objects::walk(|object| object.function(name).filter(|&other| other != first)).is_some();
    (importer.path.is_empty() || !has_rival).then_some(first)
}
