//! Follows PyTorch's operators, backward nodes and optimizers through the callbacks that its profiler uses too. Unlike a
//! dispatch mode or a module hook, those change nothing of what runs or is compiled.

mod open;
mod operands;
mod optimizer;
mod sequence;

pub use open::{Running, note_made, pointees, running};
pub use optimizer::{counted_step, end_replayed_step, is_in_step, scaler_has_updated};

use super::torch::abi::{Abi, Callback, Record, Scope};
use crate::gaps;
use crate::guard::guarded;
use crate::labels::scope;
use crate::session::{self, settings};
use crate::system::{KeptErrno, Lock};
use gputap_format::define_object_function;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The callbacks that are off in steps which the user has left out.
struct Switchable {
    operators: u64,
    nodes: u64,
    /// The one for operators gets their inputs, which takes time.
    has_inputs: bool,
    are_on: bool,
}

static SWITCHABLE: Lock<Option<Switchable>> = Lock::new(None);

/// Only the first call does anything.
#[inline]
pub fn install() {
    static IS_TRIED: AtomicBool = AtomicBool::new(false);
    if IS_TRIED.load(Relaxed) || IS_TRIED.swap(true, Relaxed) {
        return;
    }
    match super::torch::discover() {
        // SAFETY: the self-test has passed such a structure, and the functions stay loaded.
        Ok(abi) => unsafe {
            let add = |scope, start, end, needs_inputs| {
                (abi.functions.add_callback)(Callback::new(scope, start, Some(end), needs_inputs))
            };
            add(Scope::Range, on_range, end_range, false);
            let has_inputs = settings().watches_memory();
            let operators = add(Scope::Operator, on_operator, end, has_inputs);
            let nodes = add(Scope::BackwardNode, on_node, end, false);
            *SWITCHABLE.lock() = Some(Switchable { operators, nodes, has_inputs, are_on: true });
            follow_scope();
        },
        Err(reason) => gaps::remark(|| {
            format!(
                "gputap does not understand this PyTorch ({reason}), so launches lack its steps, operators and shapes"
            )
        }),
    }
}

/// After anything that may have changed whether labels are wanted.
pub fn follow_scope() {
    let Some(abi) = Abi::get().filter(|_| session::existing().is_some()) else { return };
    let Some(callbacks) = &mut *SWITCHABLE.lock() else { return };
    let (functions, are_wanted) = (&abi.functions, scope::wants_labels());
    if std::mem::replace(&mut callbacks.are_on, are_wanted) != are_wanted {
        let switch = if are_wanted { functions.enable_callback } else { functions.disable_callback };
        // SAFETY: PyTorch gave us these handles.
        [callbacks.operators, callbacks.nodes].into_iter().for_each(|handle| unsafe { switch(handle) });
    }
    // `gputap set` has switched on something that looks at memory.
    if are_wanted && settings().watches_memory() && !std::mem::replace(&mut callbacks.has_inputs, true) {
        // SAFETY: as above, and as in `install`.
        unsafe {
            (functions.disable_callback)(callbacks.operators);
            callbacks.operators =
                (functions.add_callback)(Callback::new(Scope::Operator, on_operator, Some(end), true));
        }
    }
}

/// A forked child inherits the callbacks, but has no session.
#[inline(always)]
fn callback(work: impl FnOnce(&'static Abi)) {
    if let Some(abi) = Abi::get().filter(|_| session::existing().is_some()) {
        let _errno = KeptErrno::new();
        guarded(|| work(abi));
    }
}

/// # Safety
/// `result` is a place for a pointer.
unsafe fn no_context(result: *mut usize) -> *mut usize {
    // SAFETY: the caller's promise.
    unsafe { *result = 0 };
    result
}

define_object_function!(on_operator, start_operator);
define_object_function!(on_node, start_node);
define_object_function!(on_range, start_range);

unsafe extern "C" fn start_operator(result: *mut usize, record: Record) -> *mut usize {
    // SAFETY: PyTorch passes a record that lives until its end callback, and a place for the result.
    unsafe {
        callback(|abi| {
            if open::start_operator(abi, record) == b"aten::_amp_update_scale_" {
                scaler_has_updated();
                follow_scope();
            }
        });
        no_context(result)
    }
}

unsafe extern "C" fn start_node(result: *mut usize, record: Record) -> *mut usize {
    // SAFETY: as above.
    unsafe {
        callback(|abi| open::start_node(abi, record));
        no_context(result)
    }
}

unsafe extern "C" fn end(record: Record, _: usize) {
    callback(|abi| open::end(abi, record));
}

unsafe extern "C" fn start_range(result: *mut usize, record: Record) -> *mut usize {
    // SAFETY: as above.
    unsafe {
        callback(|abi| optimizer::start_range(record, abi.name(record)));
        no_context(result)
    }
}

unsafe extern "C" fn end_range(record: Record, _: usize) {
    callback(|_| {
        if optimizer::end_range(record) {
            follow_scope();
        }
    });
}
