//! The user's innermost line on a thread's stack, which costs far less to read than all of that.

use super::api::ThreadState;
use super::frame::{Frame, FrameKind, frames};
use super::object::Held;
use crate::system::Lock;
use std::cell::Cell;

/// As much of a stack as a plain run reads.
#[derive(Clone, Copy)]
pub struct Line {
    pub innermost: &'static Frame,
    /// The innermost of the user's code.
    pub own: Option<&'static Frame>,
    pub launches_triton: bool,
}

impl Line {
    pub fn frame(self) -> &'static Frame {
        self.own.unwrap_or(self.innermost)
    }
}

thread_local!(static RELEASED_LINE: Cell<Option<Line>> = const { Cell::new(None) });

/// Like [`released`], where labels are off.
#[inline]
pub fn released_line() -> Option<Line> {
    RELEASED_LINE.get()
}

#[inline]
pub fn set_released_line(line: Option<Line>) {
    RELEASED_LINE.set(line);
}

/// The line that has last begun a backward pass. PyTorch runs those on threads that have no Python frames.
static BACKWARD: Lock<Option<&'static Frame>> = Lock::new(None);

/// Reads the frames up to the user's innermost. With `may_skip`, only the first for a place that has never launched.
pub fn read_line(python: Held, thread: ThreadState, may_skip: bool) -> Option<Line> {
    let mut frames = frames(python, thread).map(|(frame, _)| frame);
    let innermost = frames.next()?;
    let mut line = Line { innermost, own: None, launches_triton: false };
    if may_skip && !innermost.count_reading() {
        return Some(line);
    }
    line.own = std::iter::once(innermost).chain(frames).find(|frame| {
        line.launches_triton |= frame.kind.launches_triton();
        frame.kind == FrameKind::Own
    });
    if innermost.kind == FrameKind::Backward {
        *BACKWARD.lock() = Some(line.frame());
    }
    Some(line)
}

pub fn line_of_backward_pass() -> Option<&'static Frame> {
    *BACKWARD.lock()
}
