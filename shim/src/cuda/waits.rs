//! The program's waits. When one succeeds, the launches before it are finished and their dumps must be on disk.

use super::driver::current_context;
use super::streams::Stream;
use crate::call::Call;
use crate::launch::progress;
use crate::observe::worker;
use crate::system::{Lock, PerProcess};
use crate::track::HandleMap;
use gputap_format::journal::Name;

/// A stream, and its latest launch at some moment.
type Point = (Name, u64);

/// Where each of the program's events was last recorded.
static EVENTS: PerProcess<HandleMap<Lock<Option<Point>>>> = PerProcess::new();

fn wait(call: &mut Call, points: impl IntoIterator<Item = Point>) -> bool {
    let succeeded = call.forward();
    if succeeded {
        points.into_iter().for_each(|(stream, latest)| progress::finished(stream, 1..=latest));
        worker::settle();
    }
    succeeded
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

/// Forwards a call that returns only when the stream's work is done.
pub fn for_stream(call: &mut Call, stream: Option<&Stream>) -> bool {
    match stream {
        Some(legacy) if legacy.is_legacy() => {
            wait(call, points(|other| other.is_blocking && other.context.handle == legacy.context.handle))
        }
        _ => wait(call, stream.and_then(point)),
    }
}

fn point(stream: &Stream) -> Option<Point> {
    Some((stream.name, progress::latest(stream.name)?))
}

pub fn stream(call: &mut Call) {
    for_stream(call, Stream::of(call, call.word(0)).as_deref());
}

pub fn context(call: &mut Call) {
    let named = if call.row().params.is_empty() { 0 } else { call.word(0) };
    let context = if named == 0 { current_context() } else { named };
    wait(call, points(|stream| stream.context.handle == context));
}

pub fn record_event(call: &mut Call) {
    let point = Stream::of(call, call.word(1)).filter(|stream| !stream.is_captured()).and_then(|stream| point(&stream));
    if call.forward() {
        *EVENTS.get_or_default(call.word(0)).lock() = point;
    }
}

pub fn event(call: &mut Call) {
    let point = EVENTS.get(call.word(0)).and_then(|point| *point.lock());
    wait(call, point);
}

pub fn destroy_event(call: &mut Call) {
    EVENTS.get(call.word(0)).inspect(|point| *point.lock() = None);
}
