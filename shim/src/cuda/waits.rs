//! The program's waits. When one succeeds, the launches before it are finished and their dumps must be on disk.

use super::driver::current_context;
use super::order::{events, seat, streams};
use super::streams::Stream;
use super::{args, counter};
use crate::call::Call;
use crate::launch::progress;
use crate::observe::worker;
use crate::system::{HandleMap, Lock, PerProcess, peek};
use gputap_format::journal::Name;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A stream, and its latest launch at some moment.
type Point = (Name, u64);

/// Where each of the program's events was last recorded.
static EVENTS: PerProcess<HandleMap<Lock<Option<Point>>>> = PerProcess::new();

static EVENT_CONTEXTS: PerProcess<HandleMap<AtomicU64>> = PerProcess::new();

/// `complete` tells the `order` check of its success.
fn wait(call: &mut Call, points: impl IntoIterator<Item = Point>, complete: impl FnOnce()) {
    if !call.row().base.ends_with("Query") {
        counter::settle_latest();
    }
    if call.forward() {
        complete();
        conclude(points);
    } else if super::fault::is_fault(call.code) {
        // The program is likely to end now, and what was dumped before the fault is the evidence.
        worker::settle();
    }
}

/// A wait for these points has succeeded.
pub fn conclude(points: impl IntoIterator<Item = Point>) {
    points.into_iter().for_each(|(stream, latest)| progress::finished(stream, 1..=latest));
    worker::settle();
}

/// The latest launches of the streams that `concerns` accepts.
fn points(concerns: impl Fn(&Stream) -> bool) -> Vec<Point> {
    let mut open = progress::all_latest();
    if !open.is_empty() {
        let concerned: Vec<_> = Stream::all().filter(|stream| concerns(stream)).map(|stream| stream.name).collect();
        open.retain(|point| concerned.contains(&point.0));
    }
    open
}

/// What a call waits for that returns only when the stream's work is done. Ask before forwarding it.
pub fn awaited(stream: &Stream) -> Vec<Point> {
    if stream.is_legacy() {
        return points(|other| other.is_blocking && other.context.handle == stream.context.handle);
    }
    point(stream).into_iter().collect()
}

fn point(stream: &Stream) -> Option<Point> {
    Some((stream.name, progress::latest(stream.name)?))
}

pub fn stream(call: &mut Call) {
    let args::cuStreamSynchronize { hStream } = call.args();
    let (points, end) =
        (Stream::of(call, hStream).map_or_else(Vec::new, |stream| awaited(&stream)), streams::end(call));
    wait(call, points, || end.into_iter().for_each(|end| crate::order::complete([end])));
}

pub fn context(call: &mut Call) {
    let context = call.named("ctx").filter(|&named| named != 0).unwrap_or_else(current_context);
    let end = streams::end_of_context(context);
    wait(call, points(|stream| stream.context.handle == context), || {
        end.into_iter().for_each(streams::complete_context)
    });
}

pub fn record_event(call: &mut Call) {
    let args::cuEventRecord { hEvent, hStream } = call.args();
    let point = Stream::of(call, hStream).filter(|stream| !stream.is_captured()).and_then(|stream| point(&stream));
    let end = streams::end(call);
    if call.forward() {
        *EVENTS.get_or_default(hEvent).lock() = point;
        if seat::is_on() {
            events::record(hEvent, end);
        }
    }
}

pub fn event(call: &mut Call) {
    let event = call.get(args::cuEventSynchronize::hEvent);
    let (point, record) =
        (EVENTS.get(event).and_then(|point| *point.lock()), seat::is_on().then(|| events::consult(event)));
    wait(call, point, || record.into_iter().for_each(events::Record::complete));
}

/// `cuStreamWaitEvent`.
pub fn event_in_stream(call: &mut Call) {
    if counter::is_on() {
        Stream::of(call, call.arg("hStream")).inspect(|stream| counter::note_wait_for_event(stream));
    }
    streams::wait_for_event(call);
}

pub fn create_event(call: &mut Call) {
    if call.forward()
        && let Some(event) = peek(call.arg("phEvent"))
    {
        EVENT_CONTEXTS.get_or_default(event).store(current_context(), Relaxed);
        events::created(event);
    }
}

/// The context that one of the program's events was made in, if we saw that.
pub fn context_of_event(event: u64) -> Option<u64> {
    EVENT_CONTEXTS.get(event).map(|context| context.load(Relaxed))
}

pub fn destroy_event(call: &mut Call) {
    events::destroyed(call.arg("hEvent"));
    EVENTS.get(call.arg("hEvent")).inspect(|point| *point.lock() = None);
}
