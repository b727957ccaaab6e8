//! Optimizers' steps. Those of the first optimizer count as the program's, and so do those that a loss scaler skips.

use crate::frameworks::python::{self, Api, FrameKind, Held, Kept};
use crate::frameworks::torch::abi::Record;
use crate::gaps;
use crate::labels::{scope, steps};
use crate::system::{Lock, PerProcess};
use foldhash::HashMap;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// An optimizer that steps this often within one of the program's steps has replaced the first.
const STEPS_TO_TAKE_OVER: u32 = 16;

/// A weak reference, and the address. When it dies, the next optimizer takes its place.
static FIRST: PerProcess<Lock<Option<(Kept, usize)>>> = PerProcess::new();
/// A step of the program's, and how often each other optimizer has stepped in it, by address.
static OTHERS: PerProcess<Lock<(u64, HashMap<usize, u32>)>> = PerProcess::new();
/// Since the scaler's last update.
static HAS_STEPPED: PerProcess<AtomicBool> = PerProcess::new();

thread_local! {
    /// The outermost step that is running, with a serial number if it counts. Optimizers can wrap others.
    static RUNNING: Cell<Option<(Record, Option<u64>)>> = const { Cell::new(None) };
}

pub fn is_in_step() -> bool {
    RUNNING.get().is_some()
}

/// The serial number of the step that is running, if it counts.
pub fn counted_step() -> Option<u64> {
    RUNNING.get()?.1
}

pub(super) fn start_range(record: Record, name: &[u8]) {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    if name.starts_with(b"Optimizer.") {
        steps::expect_optimizer();
    }
    if name.starts_with(b"Optimizer.step#") && !is_in_step() {
        RUNNING.set(Some((record, is_first_optimizer().then(|| SERIAL.fetch_add(1, Relaxed)))));
    }
}

/// Says whether a step has ended.
pub(super) fn end_range(record: Record) -> bool {
    let Some((_, serial)) = RUNNING.get().filter(|running| running.0 == record) else { return false };
    let counts = serial.is_some();
    RUNNING.set(None);
    HAS_STEPPED.fetch_or(counts, Relaxed);
    // A step that is captured happens when its graph runs.
    let has_ended = counts && !scope::is_capturing();
    if has_ended {
        steps::end_by_optimizer();
    }
    has_ended
}

/// A graph has run that holds a step which counts.
pub fn end_replayed_step() {
    HAS_STEPPED.store(true, Relaxed);
    steps::end_by_optimizer();
}

pub fn scaler_has_updated() {
    if !HAS_STEPPED.swap(false, Relaxed) {
        steps::end_by_optimizer();
    }
}

/// Counts a step of an optimizer that is not the first. A program can replace that one, and keep it alive in a scheduler.
fn takes_over(address: usize) -> bool {
    if !steps::follow_optimizer() {
        return false;
    }
    let (step, counts) = &mut *OTHERS.lock();
    if std::mem::replace(step, steps::current()) != *step {
        counts.clear();
    }
    let count = *counts.entry(address).and_modify(|count| *count += 1).or_insert(1);
    if count == 2 {
        gaps::remark(|| {
            format!(
                "steps are those of the first optimizer, but another has stepped twice in step {step}; it takes over \
                 after {STEPS_TO_TAKE_OVER} in a row. gputap.step() or --step-at count steps exactly"
            )
        });
    }
    count >= STEPS_TO_TAKE_OVER
}

/// Python has called the range's operator directly, so the thread holds no lock of PyTorch's, and may wait for Python's.
fn is_first_optimizer() -> bool {
    let Some((api, thread)) = Api::known().and_then(|api| Some((api, api.this_thread()?))) else { return true };
    let identify = |python: Held| {
        let mut optimizer = None;
        python::walk(python, thread, |frame, object| {
            if frame.kind == FrameKind::OptimizerStep && optimizer.is_none() {
                optimizer = object.local(c"self");
            }
        });
        let Some(optimizer) = optimizer else { return true };
        let mut first = FIRST.lock();
        let is_over = |(watch, address): &mut (Kept, usize)| {
            !watch.watches(python, *address) || (*address != optimizer.address() && takes_over(optimizer.address()))
        };
        if let Some((former, _)) = first.take_if(is_over) {
            former.release(python);
        }
        if first.is_none() {
            *first = optimizer.watch().map(|watch| (watch, optimizer.address()));
        }
        first.as_ref().is_none_or(|first| first.1 == optimizer.address())
    };
    // SAFETY: the interpreter is alive, and the lock is held in between.
    unsafe {
        let state = (api.PyGILState_Ensure)();
        let is_first = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| Held::during(api, identify)));
        (api.PyGILState_Release)(state);
        is_first.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
