//! The program's events, and its ways to learn that work is done. Once it knows, the dumps of that work are on disk.

use super::args;
use super::driver::{Event, EventCallback, WeakEvent, clEnqueueMarkerWithWaitList, clSetEventCallback};
use super::holds::{self, Holds};
use super::queue::Queue;
use super::table::is_live;
use crate::call::Call;
use crate::launch::{progress, watches_memory};
use crate::observe::claims::Intent;
use crate::observe::worker;
use crate::order::{self, Point, Step};
use crate::system::{HandleMap, Lock, PerProcess, Unwinding};
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use opencl_sys::{
    CL_COMMAND_COMMAND_BUFFER_KHR, CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_EVENT_COMMAND_TYPE,
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
};
use std::cell::Cell;
use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[derive(Clone, Default)]
pub struct Known {
    pub holds: Holds,
    /// The launches that are done when the event is.
    pub covers: Option<(Name, RangeInclusive<u64>)>,
    /// The last of our own commands that it has behind or before it.
    pub tail: WeakEvent,
    /// That command reads memory of the program's own, which it may free once it hears that the launch is done.
    pub tail_reads_host: bool,
    /// Its command's, where the order is followed.
    pub point: Option<Point>,
}

/// With the event's name, which tells an entry from one that an earlier owner of the handle left.
type Entry = Lock<Option<(Name, Known)>>;

static EVENTS: PerProcess<HandleMap<Entry>> = PerProcess::new();

static HAS_CALLBACKS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

pub fn note(event: u64, known: Known) {
    *EVENTS.get_or_default(event).lock() = Some((names::name(Kind::Event, event), known));
}

pub fn known(event: u64) -> Option<Known> {
    let name = names::find(Kind::Event, event)?.name();
    EVENTS.get(event)?.lock().as_ref().filter(|entry| entry.0 == name).map(|entry| entry.1.clone())
}

/// This is a driver's thread, which the device's progress may depend on, so we must not wait.
pub fn in_callback() -> bool {
    IN_CALLBACK.get()
}

pub fn intent(blocks: bool) -> Intent {
    match blocks {
        _ if in_callback() => Intent::Hurry,
        true => Intent::Block,
        false => Intent::Enqueue,
    }
}

/// Whether the program can learn that a launch is done without a wait, and so without waiting for us.
pub fn has_callbacks() -> bool {
    HAS_CALLBACKS.load(SeqCst)
}

/// Before the program's first callback can run, we finish what relied on there being none.
pub fn expect_callbacks() {
    if !HAS_CALLBACKS.swap(true, SeqCst) {
        settle();
    }
}

/// The driver has said that these events are complete.
pub fn completed(events: &[u64]) {
    if order::is_on() {
        note_passed(events);
    }
    for (queue, launches) in events.iter().filter_map(|&event| known(event)?.covers) {
        progress::finished(queue, launches);
    }
}

/// Tells the `order` check of events that the program knows to be complete.
pub fn note_passed(events: &[u64]) {
    events.iter().copied().for_each(note_use);
    let known: Vec<_> = events.iter().map(|&event| known(event)).collect();
    // One that we did not see being made may stand for any command.
    if known.iter().any(Option::is_none) {
        order::doubt();
    }
    order::complete(known.into_iter().filter_map(|known| known?.point));
}

/// The program has done something with the event that can tell it of the command's end.
pub fn note_use(event: u64) {
    names::find(Kind::Event, event).inspect(|identity| order::host::note_event_use(identity.name()));
}

pub fn release(call: &mut Call) {
    let name = names::find(Kind::Event, call.first()).filter(|it| it.references() == Some(1)).map(|it| it.name());
    if call.forward() {
        name.into_iter().for_each(order::host::note_event_release);
    }
}

/// Lets our own work on finished launches end, before the program acts on their end.
pub fn settle() {
    super::progress::poll();
    if worker::is_busy() && !in_callback() {
        worker::settle();
    }
}

pub fn create_user_event(call: &mut Call) {
    if call.forward() && call.value != 0 {
        note(call.value, Known { holds: holds::begin(names::name(Kind::Event, call.value)), ..Known::default() });
    }
}

pub fn finish(call: &mut Call) {
    let queue = Queue::find(call.first());
    if queue.as_ref().is_some_and(|queue| queue.forgets_flushed && is_live(Kind::Queue, queue.handle)) {
        // Our flushes would keep it from waiting, so it gets one more command to wait for.
        // SAFETY: the queue is live, and the wait list is empty.
        unsafe { clEnqueueMarkerWithWaitList(call.first(), 0, std::ptr::null(), std::ptr::null_mut()) };
    }
    let open = queue.as_ref().and_then(|queue| Some((queue.name, progress::latest(queue.name)?)));
    super::awaiting::note(Some(call.first()), std::ptr::null(), 0);
    let whole = Step { follows_all: true, ..Step::default() };
    let end = queue.filter(|_| order::is_on()).map(|queue| {
        let end = order::pass(queue.for_order(), &[], whole);
        queue.count_entry();
        end
    });
    if call.forward() {
        open.into_iter().for_each(|(queue, latest)| progress::finished(queue, 1..=latest));
        end.into_iter().for_each(|end| order::complete([end]));
    }
    settle();
}

pub fn wait_for_events(call: &mut Call) {
    let args::clWaitForEvents { num_events, event_list } = call.args();
    super::awaiting::note(None, event_list, num_events);
    if call.forward() && !event_list.is_null() {
        // SAFETY: the driver has just read this list.
        completed(unsafe { std::slice::from_raw_parts(event_list, num_events as usize) });
    } else if call.code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST {
        note_failed();
    }
    settle();
}

pub fn get_info(call: &mut Call) {
    let args::clGetEventInfo { event, param_name, param_value, .. } = call.args();
    let asks_status = param_name == CL_EVENT_COMMAND_EXECUTION_STATUS && param_value != 0;
    if !call.forward() {
        return;
    }
    if param_name == CL_EVENT_COMMAND_TYPE && param_value != 0 && super::stand_ins::is_stand_in(event) {
        // SAFETY: the driver has just written a marker's type there.
        unsafe { (param_value as *mut u32).write_unaligned(CL_COMMAND_COMMAND_BUFFER_KHR) };
    }
    if !asks_status {
        return;
    }
    // SAFETY: the driver has just written the status there.
    match unsafe { (param_value as *const i32).read_unaligned() } {
        CL_COMPLETE => {
            completed(&[event]);
            settle();
        }
        ..CL_COMPLETE => note_failed(),
        _ => {}
    }
}

/// The program has learnt that some command has failed, and may take any other for ended too.
fn note_failed() {
    if order::is_on() {
        order::doubt();
    }
}

struct Callback {
    function: EventCallback,
    data: *mut c_void,
    /// The program's event, where the callback was put on ours.
    event: Option<Event>,
    /// What the program learns to be passed when it is called.
    point: Option<Point>,
}

/// A callback may reuse the launch's host memory at once, so it comes after our copies.
pub fn set_callback(call: &mut Call) {
    let args::clSetEventCallback { event, command_exec_callback_type: status, pfn_notify, user_data } = call.args();
    if !watches_memory() || pfn_notify == 0 || !is_live(Kind::Event, event) {
        return;
    }
    expect_callbacks();
    note_use(event);
    let point = known(event).and_then(|known| known.point).filter(|_| status == CL_COMPLETE);
    // SAFETY: that is the type of `pfn_notify`, which is not null.
    let function = unsafe { std::mem::transmute::<u64, EventCallback>(pfn_notify) };
    let boxed = |event| Box::into_raw(Box::new(Callback { function, data: user_data as _, event, point }));
    if let Some(tail) = known(event).filter(|_| status == CL_COMPLETE).and_then(|known| known.tail.upgrade()) {
        // SAFETY: both events are live, and `relay` takes the box.
        if unsafe { clSetEventCallback(tail.handle(), status, relay, boxed(Some(Event::retain(event))).cast()) } == 0 {
            return call.answer(0);
        }
    }
    let callback = boxed(None);
    call.replace(args::clSetEventCallback::pfn_notify, relay as *const () as u64);
    call.replace(args::clSetEventCallback::user_data, callback as u64);
    if !call.forward() {
        // SAFETY: the driver did not keep it.
        drop(unsafe { Box::from_raw(callback) });
    }
}

unsafe extern "C-unwind" fn relay(event: u64, status: i32, callback: *mut c_void) {
    // SAFETY: `set_callback` made this box for this one call.
    let Callback { function, data, event: programs, point } = *unsafe { Box::from_raw(callback.cast::<Callback>()) };
    // A failure of our own command is not the program's.
    let status = programs.as_ref().filter(|_| status < 0).map_or(status, |event| event.status().min(CL_COMPLETE));
    let event = programs.as_ref().map_or(event, Event::handle);
    let outer = IN_CALLBACK.replace(true);
    if order::is_on() {
        crate::guard::guarded(|| point.map_or_else(order::doubt, |point| order::complete([point])));
    }
    let returned = Unwinding::catch(|| {
        // SAFETY: the program's own callback, with the arguments that it expects.
        unsafe { function(event, status, data) };
        0
    });
    IN_CALLBACK.set(outer);
    drop(programs);
    if let Err(unwinding) = returned {
        // SAFETY: this thread caught it, and nothing is left to drop.
        unsafe { unwinding.resume() }
    }
}
