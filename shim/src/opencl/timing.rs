//! `GPUTAP_TIME`: turns profiling on for every queue, hides that from the program, and notes the device's times.

use super::args;
use super::copies;
use super::driver::{self, Event, Owned, ask};
use super::queue::Queue;
use super::table::{Table, is_live};
use crate::call::Call;
use crate::gaps;
use crate::observe::worker::{self, Progress};
use crate::record::journal;
use crate::session::settings;
use crate::system::{Lock, PerProcess, now_ns, peek};
use gputap_format::journal::{Name, Note, Timed, Work};
use gputap_format::stamps::duration;
use gputap_specs::Kind;
use opencl_sys::*;
use std::collections::HashMap;
use std::ops::RangeInclusive;

const PROFILING: u64 = CL_QUEUE_PROFILING_ENABLE;

/// A queue whose profiling the program did not ask for.
struct Hidden {
    /// The program's property list with its closing zero; empty if it gave none.
    properties: Vec<u64>,
}

static HIDDEN: Table<Hidden> = Table::new();

pub fn create_queue(call: &mut Call) {
    if create_profiling_queue(call) && call.value != 0 {
        Queue::learn(call.value);
    }
}

fn create_profiling_queue(call: &mut Call) -> bool {
    if !settings().time {
        return call.forward();
    }
    let Some(properties) = call.parameter::<u64>(&["properties"]) else { return call.forward() };
    let given = call.get(properties);
    let (mut hidden, list);
    match call.row().name {
        "clCreateCommandQueue" => {
            hidden = (given & PROFILING == 0).then(Vec::new);
            call.replace(properties, given | PROFILING);
        }
        "clCreateCommandQueueWithProperties" | "clCreateCommandQueueWithPropertiesKHR" => {
            hidden = property_list(given);
            list = hidden.as_deref().and_then(with_profiling);
            match &list {
                Some(list) => call.replace(properties, list.as_ptr() as u64),
                None => hidden = None,
            }
        }
        _ => hidden = None,
    }
    if !call.forward() && hidden.take().is_some() {
        call.restore();
        call.forward();
    }
    match hidden {
        Some(properties) => drop(HIDDEN.insert(call.value, Hidden { properties })),
        None => drop(HIDDEN.remove(call.value)),
    }
    call.code == 0
}

fn property_list(address: u64) -> Option<Vec<u64>> {
    let mut list = Vec::new();
    while address != 0 && (list.len() % 2 == 0 || list.last() != Some(&0)) {
        list.push(peek(address.checked_add(8 * list.len() as u64).filter(|_| list.len() < 256)?)?);
    }
    Some(list)
}

/// `None` if the list has it already, or is for a queue on the device.
fn with_profiling(list: &[u64]) -> Option<Vec<u64>> {
    let mut pairs = list.as_chunks::<2>().0.to_vec();
    match pairs.iter_mut().find(|pair| pair[0] == u64::from(CL_QUEUE_PROPERTIES)) {
        Some([_, bits]) if *bits & (PROFILING | CL_QUEUE_ON_DEVICE) != 0 => return None,
        Some([_, bits]) => *bits |= PROFILING,
        None => pairs.push([CL_QUEUE_PROPERTIES.into(), PROFILING]),
    }
    Some([pairs.as_flattened(), &[0]].concat())
}

/// OpenCL 1.0's way to change a queue. Profiling stays on, and only the program's view of it changes.
pub fn set_queue_property(call: &mut Call) {
    let args::clSetCommandQueueProperty { command_queue: queue, properties, enable, old_properties } = call.args();
    if settings().time && enable == 0 {
        call.replace(args::clSetCommandQueueProperty::properties, properties & !PROFILING);
    }
    if !call.forward() {
        return;
    }
    Queue::learn(queue);
    if HIDDEN.get(queue).is_some() {
        // SAFETY: the driver has just written the old properties there, unless it is NULL.
        unsafe { hide_bit(old_properties) };
    }
    match (settings().time && properties & PROFILING != 0, enable != 0) {
        (true, true) => drop(HIDDEN.remove(queue)),
        (true, false) => drop(HIDDEN.insert(queue, Hidden { properties: Vec::new() })),
        _ => {}
    }
}

/// # Safety
/// `bits` is null, or a queue's properties.
unsafe fn hide_bit(bits: *mut u64) {
    if !bits.is_null() {
        // SAFETY: the caller's promise.
        unsafe { bits.write_unaligned(bits.read_unaligned() & !PROFILING) };
    }
}

pub fn get_queue_info(call: &mut Call) {
    let args::clGetCommandQueueInfo { command_queue, param_name, param_value, .. } = call.args();
    let Some(hidden) = settings().time.then(|| HIDDEN.get(command_queue)).flatten() else { return };
    match param_name {
        // SAFETY: the driver has just written the properties there, unless it is NULL.
        CL_QUEUE_PROPERTIES if call.forward() => unsafe { hide_bit(param_value as _) },
        CL_QUEUE_PROPERTIES_ARRAY => {
            // Drivers differ in what they keep of a list, so we ask a queue that is made with the program's own.
            let Some(queue) = Queue::live(command_queue) else { return };
            let list = if hidden.properties.is_empty() { std::ptr::null() } else { hidden.properties.as_ptr() };
            // SAFETY: the queue keeps its context and device alive, and the list is NULL or ends in a zero.
            let create =
                |code| unsafe { driver::clCreateCommandQueueWithProperties(queue.context, queue.device, list, code) };
            if let Ok(twin) = Owned::create("clCreateCommandQueueWithProperties", driver::clReleaseCommandQueue, create)
            {
                call.replace(args::clGetCommandQueueInfo::command_queue, twin.handle);
                call.forward();
            }
        }
        _ => {}
    }
}

pub fn is_hidden(queue: u64) -> bool {
    HIDDEN.get(queue).is_some()
}

pub fn get_profiling_info(call: &mut Call) {
    let args::clGetEventProfilingInfo { event, .. } = call.args();
    if settings().time
        && is_live(Kind::Event, event)
        && ask!(answer, clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE)).is_some_and(is_hidden)
    {
        call.answer(CL_PROFILING_INFO_NOT_AVAILABLE);
    }
}

/// A command that is to be timed, and when it was handed to the driver.
#[derive(Clone, Copy)]
pub struct Begun(u64);

#[inline]
pub fn begin(call: &Call) -> Option<Begun> {
    (settings().time && (call.kernel.is_some() || copies::is_copy(call))).then(|| Begun(now_ns()))
}

/// The device's stamp `queued` was taken `during` a call. A queue keeps its distance between the clocks for as long as
/// that fits, so that a slow call cannot move its command ahead of an earlier one.
fn on_host_clock(queue: Name, queued: u64, during: RangeInclusive<u64>) -> u64 {
    static DISTANCES: PerProcess<Lock<HashMap<Name, u64>>> = PerProcess::new();
    let mut distances = DISTANCES.lock();
    let distance = distances.entry(queue).or_insert(during.start().wrapping_sub(queued));
    let host_ns = queued.wrapping_add(*distance).clamp(*during.start(), *during.end());
    *distance = host_ns.wrapping_sub(queued);
    host_ns
}

impl Begun {
    /// Notes the accepted command's times once it is done. Nothing waits for that.
    pub fn follow(self, call: &Call, queue: Name, event: &Event) {
        let work = match call.kernel.zip(call.launch) {
            Some((kernel, launch)) => Work::Kernel { kernel, launch },
            None => Work::Copy { function: call.id(), bytes: copies::copied_bytes(call).unwrap_or(0) },
        };
        let (thread, enqueued_ns) = (journal::with_writer(|writer| writer.thread), self.0);
        let during = enqueued_ns..=now_ns();
        let (polled, event) = (event.clone(), event.clone());
        let fence = Box::new(move || match polled.status() {
            ..0 => Progress::Failed("it failed".into()),
            CL_COMPLETE => Progress::Done,
            CL_RUNNING => Progress::Running,
            // It may never be flushed, which is no reason to keep the process from ending.
            _ => Progress::Held,
        });
        worker::whenever(queue.serial.into(), fence, move |done| {
            let stamp = |name| -> Result<u64, String> {
                ask!(answer, clGetEventProfilingInfo(event.handle(), name)).ok_or("the driver gave no times".into())
            };
            let timed = done.and_then(|()| {
                let (queued, start) = (stamp(CL_PROFILING_COMMAND_QUEUED)?, stamp(CL_PROFILING_COMMAND_START)?);
                let duration_ns = duration(start, stamp(CL_PROFILING_COMMAND_END)?, now_ns() - enqueued_ns)?;
                let start_ns = on_host_clock(queue, queued, during).saturating_add(start.saturating_sub(queued));
                Ok(Timed { work, queue, thread, enqueued_ns, start_ns, duration_ns })
            });
            match timed {
                Ok(timed) => journal::note(Note::Timed(timed)),
                Err(why) => gaps::remark(|| format!("a command on {queue} was not timed: {why}")),
            }
        });
    }
}
