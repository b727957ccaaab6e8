//! What happens before and after a call of NCCL. A call on its own is handled as a group of one.

use super::batch::{self, Batch};
use super::communicators::{self, COMMUNICATORS, Communicator};
use super::functions::{FUNCTIONS, Function, Request};
use super::{pulse, setup};
use crate::frameworks::lines;
use crate::guard::guarded;
use crate::labels::scope;
use crate::linkage::driver_functions;
use crate::origin::CallSite;
use crate::record::journal;
use crate::session::session;
use crate::system::{KeptErrno, now_ns, peek, without_cancellation};
use gputap_format::journal::Note;
use gputap_format::journal::collective::Collective;
use gputap_format::processor::{self, Caller, Frame};
use std::cell::Cell;
use std::sync::Arc;

const SUCCESS: i32 = 0;
const REMOTE_ERROR: i32 = 6;
const IN_PROGRESS: i32 = 7;

driver_functions! { fn cuStreamIsCapturing(stream: u64, status: *mut u32) -> i32, else -1; }

/// What a thread has asked for since its outermost `ncclGroupStart`.
#[derive(Default)]
struct Group {
    depth: u32,
    requests: Vec<Request>,
    /// Where the handles of its new communicators go.
    outs: Vec<u64>,
}

thread_local! {
    static GROUP: Cell<Group> = Cell::default();
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

struct Call<'a> {
    name: &'static str,
    function: Function,
    real: usize,
    frame: &'a Frame,
    group: Group,
    /// The group's lengths before this call.
    earlier: (usize, usize),
    batch: Option<Arc<Batch>>,
}

/// Forwards a call of `FUNCTIONS[index]` to `real`.
///
/// # Safety
/// The entry code has made `frame` for a call of that function, which is at `real`.
pub unsafe fn attend(index: usize, real: usize, frame: &mut Frame) -> u64 {
    struct Leaves;
    impl Drop for Leaves {
        fn drop(&mut self) {
            IS_INSIDE.set(false);
        }
    }
    let (name, function) = FUNCTIONS[index];
    // SAFETY: the caller's promise.
    unsafe { frame.load(function.words()) };
    // SAFETY: the function that was called, with the arguments that it was called with.
    let forward = || unsafe { processor::forward(real, &frame.words, function.words()) };
    // Another tool between the program and NCCL may pass the call through us again.
    if IS_INSIDE.replace(true) {
        return forward();
    }
    let (_leaves, mut errno) = (Leaves, KeptErrno::new());
    let group = GROUP.try_with(Cell::take).unwrap_or_default();
    let earlier = (group.requests.len(), group.outs.len());
    let mut call = Call { name, function, real, frame, group, earlier, batch: None };
    without_cancellation(|| guarded(|| call.before()));
    let result = errno.lend(forward);
    without_cancellation(|| guarded(|| call.after(result as i32)));
    let _ = GROUP.try_with(|group| group.set(call.group));
    result
}

impl Call<'_> {
    fn before(&mut self) {
        let words = &self.frame.words;
        match self.function {
            Function::GroupStart => self.group.depth += 1,
            Function::GroupEnd | Function::GroupSimulateEnd => self.group.depth = self.group.depth.saturating_sub(1),
            Function::InitRank
            | Function::InitRankScalable
            | Function::InitAll
            | Function::Split
            | Function::Shrink => {
                if session().recording.is_some() && session().settings.progress {
                    pulse::note_call(now_ns());
                    self.group.outs.extend(setup::begin(self.function, words, self.real).unwrap_or_default());
                }
            }
            _ if COMMUNICATORS.existing().is_none() => {}
            Function::Transfer(operation, count) => self.request(Request::of(operation, &words[count..])),
            Function::Abort => communicators::close(words[0], true),
            Function::Destroy | Function::GetAsyncError => {}
        }
        if self.group.depth == 0 && !self.group.requests.is_empty() && self.function != Function::GroupSimulateEnd {
            self.submit();
        }
    }

    fn request(&mut self, request: Request) {
        let state = |it: &mut Communicator| (it.is_ready(), it.has_peers());
        let Some((is_ready, has_peers)) = COMMUNICATORS.lock().find(request.handle).map(state) else { return };
        if !is_ready {
            communicators::note_ready(request.handle);
        }
        // NCCL drops an empty collective, so ranks need not agree on those.
        if request.shape.count > 0 && (has_peers || !is_ready) {
            let place = lines::place(self).map_or(0, |entered| entered.id);
            self.group.requests.push(Request { place, ..request });
        }
    }

    /// Comes before the call, which may wait for the other ranks to connect.
    fn submit(&mut self) {
        let (requests, time_ns) = (&self.group.requests, now_ns());
        // The streams of a group are all being captured, or none is.
        let is_captured = is_captured(requests[0].stream);
        let handles = || requests.iter().map(|request| (request.handle, request.stream)).collect();
        self.batch = (!is_captured).then(|| Batch::begin(handles()));
        pulse::note_call(time_ns);
        let mut all = COMMUNICATORS.lock();
        for request in requests {
            match (all.find(request.handle).and_then(|it| it.lane_of(request)), &self.batch) {
                (Some(lane), Some(batch)) => {
                    journal::note(Note::Collective(Collective::Called(lane.add(request, batch, time_ns))));
                }
                (Some(lane), None) => lane.add_captured(),
                (None, _) => {}
            }
        }
    }

    fn after(&mut self, result: i32) {
        if COMMUNICATORS.existing().is_none() {
            return;
        }
        let (words, has_failed) = (&self.frame.words, ![SUCCESS, IN_PROGRESS].contains(&result));
        for &out in &self.group.outs[self.earlier.1..] {
            COMMUNICATORS.lock().returned(out, has_failed);
        }
        match self.function {
            Function::Destroy if !has_failed => communicators::close(words[0], false),
            Function::GetAsyncError if result == SUCCESS => note_state(words[0], peek(words[1])),
            _ => {}
        }
        if self.group.depth == 0 {
            self.end_group(result, has_failed);
        } else if has_failed {
            self.group.requests.truncate(self.earlier.0);
        }
    }

    fn end_group(&mut self, result: i32, has_failed: bool) {
        for request in self.group.requests.iter().filter(|_| result == REMOTE_ERROR) {
            communicators::note_lost_peer(request.handle);
        }
        if let Some(own) = self.batch.as_ref().filter(|_| result == IN_PROGRESS) {
            own.leave_to_nccl();
        } else if let Some(own) = &self.batch {
            batch::end(|batch| std::ptr::eq(batch, &**own));
            for request in self.group.requests.iter().filter(|_| has_failed && result != REMOTE_ERROR) {
                if let Some(lane) = COMMUNICATORS.lock().find(request.handle).and_then(|it| it.lane_of(request)) {
                    lane.withdraw(own);
                }
            }
        }
        self.group.requests.clear();
        for out in self.group.outs.drain(..) {
            let mut all = COMMUNICATORS.lock();
            all.collect_handles();
            let handle = all.handle_at(out);
            drop(all);
            match handle {
                Some(handle) if result == SUCCESS => communicators::note_ready(handle),
                Some(handle) if has_failed => communicators::close(handle, true),
                _ => {}
            }
        }
    }
}

/// A program polls this until a non-blocking call is over.
fn note_state(handle: u64, state: Option<i32>) {
    match state {
        None | Some(IN_PROGRESS) => return,
        Some(SUCCESS) => communicators::note_ready(handle),
        Some(REMOTE_ERROR) => communicators::note_lost_peer(handle),
        Some(_) => {}
    }
    COMMUNICATORS.lock().collect_handles();
    batch::end(|batch| batch.is_left_to_nccl() && batch.has_communicator(handle));
}

fn is_captured(stream: u64) -> bool {
    let mut status = 0;
    // SAFETY: NCCL is about to ask the same of this stream, and the pointer is a place for the answer.
    scope::is_capturing() && unsafe { cuStreamIsCapturing(stream, &mut status) } == 0 && status != 0
}

impl CallSite for Call<'_> {
    fn function(&self) -> &'static str {
        self.name
    }

    fn caller(&self) -> Caller {
        self.frame.caller()
    }

    fn has_failed(&self) -> bool {
        false
    }
}
