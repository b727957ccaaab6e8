//! Which call broke a stream capture.

use crate::call::Call;
use crate::cuda::driver::{ask, cuStreamIsCapturing};
use crate::cuda::streams::{self, Stream};
use crate::labels::scope;
use crate::origin::Origin;
use crate::system::{Lock, PerProcess, this_thread};
use gputap_format::line::code_name;
use gputap_specs::Api;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub const ERRORS: RangeInclusive<i32> = 900..=908;
const INVALIDATED: i32 = 901;
const WRONG_THREAD: i32 = 908;
const STATUS_INVALIDATED: u32 = 2;
const MODES: [&str; 3] = ["global", "thread-local", "relaxed"];

#[derive(Clone)]
struct Capture {
    stream: Arc<Stream>,
    thread: libc::pthread_t,
    mode: &'static str,
    /// The call's name and result, and where it came from.
    broken_by: Option<(&'static str, i32, Origin)>,
    /// The call that ends it has returned, and may still have to be explained.
    has_ended: bool,
}

static CAPTURES: PerProcess<Lock<Vec<Capture>>> = PerProcess::new();

pub fn begin(call: &mut Call) {
    streams::begin_capture();
    let stream = Stream::of(call, call.arg("hStream"));
    stream.iter().for_each(|stream| crate::cuda::counter::settle(stream));
    if call.forward()
        && let Some(stream) = stream
    {
        let mode = call.named("mode").and_then(|mode| MODES.get(mode as usize)).unwrap_or(&MODES[0]);
        let mut captures = CAPTURES.lock();
        captures.retain(|capture| !capture.has_ended && capture.stream.name != stream.name);
        captures.push(Capture { stream, thread: this_thread(), mode, broken_by: None, has_ended: false });
    }
    count_captures();
}

pub fn end(call: &mut Call) {
    let Some(stream) = Stream::of(call, call.arg("hStream")) else { return };
    if call.forward() {
        CAPTURES.lock().retain(|capture| capture.stream.name != stream.name);
    } else if !stream.is_captured() {
        update(&stream, |capture| capture.has_ended = true);
    }
    count_captures();
}

fn count_captures() {
    scope::set_captures(CAPTURES.lock().iter().filter(|capture| !capture.has_ended).count());
    crate::frameworks::follow_scope();
}

fn update(stream: &Stream, change: impl FnOnce(&mut Capture)) {
    CAPTURES.lock().iter_mut().find(|capture| capture.stream.name == stream.name).map(change);
}

/// Called for every failed call: any capture that is now invalid was broken by it.
pub fn note_failure(call: &Call) {
    let Some(captures) = CAPTURES.existing().filter(|_| call.code != INVALIDATED) else { return };
    let whole = |capture: &&Capture| capture.broken_by.is_none() && !capture.has_ended;
    let can_ask = |capture: &&Capture| !capture.stream.is_per_thread() || capture.thread == this_thread();
    let streams: Vec<_> = captures.lock().iter().filter(whole).filter(can_ask).map(|it| it.stream.clone()).collect();
    for stream in streams.iter().filter(|stream| stream.is_live()) {
        // SAFETY: the stream is live, and the pointer is a place for the answer.
        if ask(|status| unsafe { cuStreamIsCapturing(stream.handle, status) }) == Some(STATUS_INVALIDATED) {
            let origin = Origin::of(call);
            update(stream, |capture| capture.broken_by = Some((call.row().name, call.code, origin)));
        }
    }
}

pub fn reasons(call: &Call) -> Vec<String> {
    let is_ending = call.row().base == "cuStreamEndCapture";
    let named = call.named("hStream").and_then(|handle| Stream::of(call, handle));
    let mut captures = CAPTURES.lock().clone();
    captures.retain(|capture| is_ending || !capture.has_ended);
    if let Some(named) = named.filter(|named| captures.iter().any(|capture| capture.stream.name == named.name)) {
        captures.retain(|capture| capture.stream.name == named.name);
    }
    captures.iter().map(|capture| capture.describe(call)).collect()
}

impl Capture {
    fn describe(&self, call: &Call) -> String {
        let thread = if self.thread == this_thread() { "this" } else { "another" };
        let capture = format!("the capture of {}, which {thread} thread began in {} mode", self.stream.name, self.mode);
        match &self.broken_by {
            Some((function, code, origin)) if call.code == INVALIDATED => {
                let result = code_name(Api::Cuda, *code);
                format!("{capture}, was broken by {function} ({result}) at {}", origin.place())
            }
            Some((function, code, _)) if (*function, *code) == (call.row().name, call.code) => {
                format!("this call broke {capture}")
            }
            _ if call.code == WRONG_THREAD => format!("{capture}, must end on that thread"),
            _ => format!("this call came during {capture}"),
        }
    }
}
