//! The launches of one stream that its counter has not passed.

use crate::cuda::driver::Shape;
use crate::cuda::functions::Function;
use crate::cuda::invocation::{self, Invocation};
use crate::labels::Position;
use crate::track::allocations;
use gputap_format::journal::Stage;
use std::collections::VecDeque;
use std::sync::Arc;

/// A driver queues far fewer. Any more are not remembered.
const MOST_OPEN: usize = 1 << 14;
/// The device writes the counter past our caches, so it is read only now and then.
const READ_EVERY: usize = 32;

/// A value of a counter: all launches below a number are done, and in the lowest bit, whether the next has started.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(u64);

impl Mark {
    pub fn short_of(launch: u64) -> Self {
        Self(2 * launch)
    }

    pub fn reaching(launch: u64) -> Self {
        Self(2 * launch + 1)
    }

    /// The first launch that it does not show to be done.
    pub fn launch(self) -> u64 {
        self.0 / 2
    }

    pub fn low(self) -> u32 {
        self.0 as u32
    }
}

/// What one call has launched.
#[derive(Clone)]
pub struct Launched {
    pub first: u64,
    pub last: u64,
    pub what: What,
}

#[derive(Clone)]
pub enum What {
    Kernel {
        function: Arc<Function>,
        shape: Shape,
        position: Position,
    },
    /// The kernels of a graph, in the order of their numbers.
    Graph(Arc<dyn Fn() -> Vec<(Arc<Invocation>, Position)> + Send + Sync>),
}

/// The two ways in which a launch that the driver has just taken has passed its parameters. Both are 0 for a graph.
#[derive(Clone, Copy, Default)]
pub struct Arguments {
    pub params: u64,
    pub extra: u64,
}

#[derive(Clone)]
pub struct Entry {
    pub launched: Launched,
    /// It cannot start before the counter has come this far.
    mark: Mark,
    pub bytes: Option<Vec<u8>>,
    pub frees: u64,
}

#[derive(Default)]
pub struct Open {
    entries: VecDeque<Entry>,
    spare_bytes: Vec<Vec<u8>>,
    /// The highest mark that has gone to the driver, that the driver has taken, and that the counter has shown.
    issued: Mark,
    pub written: Mark,
    pub passed: Mark,
    /// Until the counter has come this far, the stream may be waiting for the host.
    pub held_until: Mark,
    /// Our thread looks at it.
    pub is_followed: bool,
}

impl Open {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn is_held(&self) -> bool {
        self.passed < self.held_until
    }

    pub fn issue(&mut self, mark: Mark) {
        self.issued = self.issued.max(mark);
    }

    pub fn confirm(&mut self, mark: Mark) {
        self.written = self.written.max(mark);
    }

    /// True if our thread has to be told of the stream.
    pub fn add(
        &mut self,
        mark: Mark,
        launched: Launched,
        arguments: Arguments,
        read: impl FnOnce() -> Option<u32>,
    ) -> bool {
        if (self.entries.len() + 1).is_multiple_of(READ_EVERY) {
            self.advance(read());
        }
        if self.entries.len() < MOST_OPEN {
            let list =
                if let What::Kernel { function, .. } = &launched.what { function.params.as_deref() } else { None };
            let bytes = list.and_then(|list| {
                let mut bytes = self.spare_bytes.pop().unwrap_or_default();
                // SAFETY: see `Arguments`.
                unsafe { invocation::copy_accepted(list, arguments.params, arguments.extra, &mut bytes) }
                    .then_some(bytes)
            });
            self.entries.push_back(Entry { launched, mark, bytes, frees: allocations::frees() });
        }
        !std::mem::replace(&mut self.is_followed, true)
    }

    /// Takes a reading of the counter, which has only the low half of a mark.
    pub fn advance(&mut self, reading: Option<u32>) {
        if let Some(low) = reading.filter(|&low| low != self.passed.low()) {
            self.passed =
                self.passed.max(Mark(self.issued.0.saturating_sub(self.issued.low().wrapping_sub(low).into())));
        }
        self.drop_below(self.passed.launch());
    }

    /// All launches below this one are done.
    pub fn drop_below(&mut self, launch: u64) {
        while self.entries.front().is_some_and(|entry| entry.launched.last < launch) {
            self.spare_bytes.extend(self.entries.pop_front().and_then(|entry| entry.bytes));
        }
    }

    /// The calls whose launches may be running. If the stream waits for something else, the one that is next.
    pub fn current(&self) -> (Stage, Vec<Entry>) {
        let started: Vec<_> = self.entries.iter().filter(|entry| entry.mark <= self.passed).cloned().collect();
        match started.is_empty() {
            true => (Stage::Waiting, self.entries.front().cloned().into_iter().collect()),
            false => (if self.written > self.passed { Stage::Running } else { Stage::Started }, started),
        }
    }
}
