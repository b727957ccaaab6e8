//! `GPUTAP_PROGRESS`: each stream writes to a counter in the host's memory as it comes to a launch. That names the launch
//! which faults or hangs, with no wait.
//!
//! A write behind a launch would keep a dependent one from overlapping it. So it is left until the thread's next command,
//! where one write stands for the end of this launch and the start of the next. That is not safe in a stream that
//! [`is_entangled`], which gets its write at once or never.

mod cells;
pub mod collective;
mod open;
mod report;

pub use cells::Cells;
pub use report::suspects;

use super::driver::{OwnCalls, cuda_functions, current_context};
use super::fault;
use super::streams::Stream;
use crate::launch;
use crate::session::settings;
use crate::system::{Lock, now_ns};
pub use open::{Arguments, Launched, What};
use open::{Mark, Open};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::*};
use std::sync::{Arc, OnceLock};

cuda_functions! { fn cuStreamWriteValue32_v2(stream: u64, address: u64, value: u32, flags: u32); }

/// Our writes take room in the driver's queue. Behind a wait for the host, a full queue would block the program for good.
const MOST_BEHIND_HOST: usize = 128;

const SETTLED: u8 = 0;
const OWED: u8 = 1;
const WRITING: u8 = 2;

#[derive(Default)]
pub struct Counter {
    cell: OnceLock<Option<cells::Cell>>,
    open: Lock<Open>,
    /// Whether its latest launch still lacks a write behind it.
    debt: AtomicU8,
    is_refused: AtomicBool,
}

static HAS_WAITED_FOR_HOST: AtomicBool = AtomicBool::new(false);

thread_local!(static LATEST: Cell<Option<Arc<Stream>>> = const { Cell::new(None) });

#[inline]
pub fn is_on() -> bool {
    settings().progress
}

/// What a stream's counter says while a launch may run.
#[derive(Clone, Copy)]
pub struct Begun(Mark);

/// Right before a launch or a graph goes to a stream that is not being captured.
pub fn before(stream: &Arc<Stream>, is_dependent: bool) -> Begun {
    let counter = &stream.counter;
    let earlier = LATEST.try_with(Cell::take).ok().flatten();
    let is_same = earlier.as_ref().is_some_and(|earlier| Arc::ptr_eq(earlier, stream));
    let has_dependents = report::note_dependent(is_dependent);
    earlier.iter().filter(|_| !is_same && !has_dependents).for_each(|earlier| settle(earlier));
    let _ = LATEST.try_with(|latest| latest.set(earlier.filter(|_| is_same).or_else(|| Some(stream.clone()))));
    counter.cell.get_or_init(|| report::begin(stream));
    let mark = Mark::reaching(launch::next_number());
    let may_write = !is_dependent && !counter.is_crowded();
    Begun(if may_write && counter.write(stream, mark) { mark } else { counter.open.lock().written })
}

/// The driver has taken it.
pub fn after(stream: &Arc<Stream>, Begun(mark): Begun, launched: Launched, arguments: Arguments) {
    let counter = &stream.counter;
    if counter.open.lock().add(mark, launched, arguments, || counter.read()) {
        report::follow(stream);
    }
    if !is_entangled(stream) {
        counter.debt.store(OWED, Release);
    } else if !report::note_dependent(false) {
        counter.write(stream, Mark::short_of(launch::next_number()));
    }
}

/// The legacy stream and blocking streams wait for each other. A late write in one would wait for all that the others have
/// been given since, and hold up all that they get next. That can deadlock the program, or break a capture.
fn is_entangled(stream: &Stream) -> bool {
    if stream.is_legacy() { stream.context.has_blocking_streams.load(Relaxed) } else { stream.is_blocking }
}

/// Writes behind the latest launch of this thread. Call it before the thread waits.
pub fn settle_latest() {
    if let Some(stream) = LATEST.try_with(Cell::take).ok().flatten() {
        settle(&stream);
    }
}

/// Writes behind the stream's latest launch. Call it before the stream waits, begins a capture or is destroyed.
pub fn settle(stream: &Stream) {
    let debt = &stream.counter.debt;
    if debt.compare_exchange(OWED, WRITING, Acquire, Acquire).is_ok() {
        // A default stream's handle means another stream in another context.
        let is_reachable = stream.is_live() && current_context() == stream.context.handle && !stream.is_captured();
        if is_reachable && !is_entangled(stream) {
            stream.counter.write(stream, Mark::short_of(launch::next_number()));
        }
        let _ = debt.compare_exchange(WRITING, SETTLED, Release, Relaxed);
    }
    // Another thread's write must not end up in a capture, or come to a stream that is gone.
    const PATIENCE_NS: u64 = 100_000_000;
    let mut start = None;
    while debt.load(Acquire) == WRITING && now_ns() - *start.get_or_insert_with(now_ns) < PATIENCE_NS {
        std::thread::yield_now();
    }
}

/// The stream is about to wait for something that only the host may bring about.
pub fn note_wait_for_host(stream: &Stream) {
    settle(stream);
    HAS_WAITED_FOR_HOST.store(true, Relaxed);
    hold(stream);
    if is_entangled(stream) {
        let waits_for_it = |other: &Arc<Stream>| other.is_blocking && Arc::ptr_eq(&other.context, &stream.context);
        Stream::all().filter(waits_for_it).for_each(|other| hold(&other));
    }
}

/// The stream is about to wait for an event, which may lie behind a wait for the host.
pub fn note_wait_for_event(stream: &Stream) {
    settle(stream);
    if HAS_WAITED_FOR_HOST.load(Relaxed) {
        hold(stream);
    }
}

fn hold(stream: &Stream) {
    stream.counter.open.lock().held_until = Mark::reaching(launch::next_number());
}

impl Counter {
    fn read(&self) -> Option<u32> {
        Some(self.cell.get()?.as_ref()?.read())
    }

    fn is_crowded(&self) -> bool {
        let mut open = self.open.lock();
        if open.is_held() && open.count() >= MOST_BEHIND_HOST {
            open.advance(self.read());
        }
        open.is_held() && open.count() >= MOST_BEHIND_HOST
    }

    fn write(&self, stream: &Stream, mark: Mark) -> bool {
        let Some(Some(cell)) = self.cell.get().filter(|_| !self.is_refused.load(Relaxed)) else { return false };
        self.open.lock().issue(mark);
        // SAFETY: the stream is live, and the cell is registered for its context.
        let write = || unsafe { cuStreamWriteValue32_v2(stream.handle, cell.device_address, mark.low(), 0) };
        let code = match write() {
            super::codes::INVALID_CONTEXT => {
                let _own = OwnCalls::enter(stream.context.handle);
                write()
            }
            code => code,
        };
        if code == 0 {
            self.open.lock().confirm(mark);
        }
        self.is_refused.store(code != 0 && !fault::is_fault(code), Relaxed);
        code == 0
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        let written = self.open.lock().written.low();
        // A stream that is destroyed goes on with its work, so the cell may still be written.
        if let Some(cell) = self.cell.take().flatten().filter(|cell| cell.read() == written) {
            cell.give_back();
        }
    }
}
