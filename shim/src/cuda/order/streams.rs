//! The calls that order streams with each other, or with the host, and use no memory.

use super::events;
use super::seat::{self, GATE, PLAIN, Seat};
use crate::call::Call;
use crate::cuda::contexts;
use crate::cuda::streams::Stream;
use crate::order::{self, Point};

/// That of the stream which the call names, unless its work goes into a capture.
pub fn seat_of(call: &Call) -> Option<Seat> {
    seat::is_on().then_some(())?;
    let stream = Stream::of(call, call.any_named(&["hStream", "stream"])?)?;
    (!stream.is_captured()).then(|| Seat::in_stream(&stream))
}

/// The end of what that stream has so far.
pub fn end(call: &Call) -> Option<Point> {
    Some(seat_of(call)?.pass(PLAIN))
}

/// The same for all streams of a context.
pub fn end_of_context(context: u64) -> Option<Point> {
    seat::is_on().then(|| order::whole_context(context))
}

/// A wait for that has succeeded.
pub fn complete_context(end: Point) {
    // A wait for a primary context takes in the green ones that were made from it.
    if contexts::has_green() {
        order::doubt();
    }
    order::complete([end]);
}

/// `cuStreamWaitEvent`.
pub fn wait_for_event(call: &mut Call) {
    if let Some(mut seat) = seat_of(call) {
        events::consult(call.arg("hEvent")).await_in(&mut seat);
    }
}

/// For a wait that we do not model. With `tells`, it also lets others know that the stream has come this far.
pub fn enter_gate(seat: &Seat, tells: bool) -> Point {
    let point = seat.pass(GATE);
    if tells {
        order::doubt();
    }
    point
}

/// The calls that write a value or signal a semaphore, and those that make a whole context wait.
pub fn signal(call: &mut Call) {
    if seat::is_on() {
        end(call);
        order::doubt();
    }
}

/// Other work in a stream. In the legacy stream it orders the blocking ones.
pub fn pass(call: &mut Call) {
    end(call);
}

/// A context has gone, and its work with it. Read-backs that nobody has waited for stay that way.
pub fn note_end_of_context() {
    if seat::is_on() {
        order::host::report_never_awaited();
        order::doubt();
    }
}

/// Before a call that waits for the device in practice, to take memory away.
pub fn wait_by_the_way(call: &Call) {
    if seat::is_on() {
        order::wait_by_the_way(call.row().name);
    }
}
