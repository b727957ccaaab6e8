//! Keeps memory in place while commands of ours may read it.
//!
//! We read all that a launch points to. The program knows better: it may free what its kernel never touches, or is done
//! with, while the launch is under way. So a call that takes memory away is ordered behind our reads of that memory.

use super::driver::{OwnCalls, cuStreamWaitEvent};
use super::marker::Marker;
use super::streams::Stream;
use crate::gaps;
use crate::observe::worker::{self, Lane};
use crate::system::{Lock, PerProcess};
use crate::track::allocations::Allocation;
use gputap_format::index::Concern;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A kernel that runs for longer is probably waiting for the very thread that we hold back.
const PATIENCE: Duration = Duration::from_secs(60);

/// What we read for one launch.
struct Reads {
    lane: Lane,
    ranges: Vec<Range<u64>>,
    /// Some of the memory can be freed in another stream's order.
    has_stream_ordered: bool,
    stage: Stage,
}

enum Stage {
    /// The ranges are not known yet.
    Finding,
    Enqueuing,
    /// With the point behind the last read, where a free may need it.
    Enqueued(Option<Arc<Marker>>),
}

/// Both kinds of entry are numbered as they begin.
#[derive(Default)]
struct InFlight {
    begun: u64,
    reads: BTreeMap<u64, Reads>,
    /// Ranges that some call is taking away right now.
    leaving: BTreeMap<u64, Vec<Range<u64>>>,
}

static IN_FLIGHT: PerProcess<Lock<InFlight>> = PerProcess::new();

/// One launch's claim on the memory that we read for it. It ends with its last clone.
#[derive(Clone)]
pub struct Hold(Arc<Claim>);

struct Claim {
    number: u64,
    stream: Arc<Stream>,
}

impl Hold {
    /// Runs `find`, during which no memory begins to go away.
    pub fn finding<T>(stream: &Arc<Stream>, find: impl FnOnce(&mut Finder) -> T) -> (Self, T) {
        let mut in_flight = IN_FLIGHT.lock();
        in_flight.begun += 1;
        let number = in_flight.begun;
        let reads = Reads { lane: stream.lane(), ranges: Vec::new(), has_stream_ordered: false, stage: Stage::Finding };
        in_flight.reads.insert(number, reads);
        let leaving = in_flight.leaving.values().flatten().cloned().collect();
        drop(in_flight);

        let hold = Self(Arc::new(Claim { number, stream: stream.clone() }));
        let mut finder = Finder { leaving, ranges: Vec::with_capacity(8), has_stream_ordered: false };
        let found = find(&mut finder);
        hold.0.change(|reads| {
            (reads.ranges, reads.has_stream_ordered) = (finder.ranges, finder.has_stream_ordered);
            reads.stage = Stage::Enqueuing;
        });
        (hold, found)
    }

    /// Claims one more range. False if it is going away.
    pub fn extend(&self, allocation: &Allocation, range: Range<u64>) -> bool {
        let mut in_flight = IN_FLIGHT.lock();
        let is_leaving = in_flight.leaving.values().flatten().any(|leaving| overlap(leaving, &range));
        let reads = in_flight.reads.get_mut(&self.0.number);
        let Some(reads) = reads.filter(|_| !is_leaving && allocation.is_live()) else { return false };
        reads.has_stream_ordered |= allocation.is_stream_ordered();
        reads.ranges.push(range);
        true
    }

    /// Keep the result until all commands for the launch are enqueued, and their jobs are with the worker.
    pub fn while_enqueuing(&self) -> Enqueuing {
        Enqueuing(self.clone())
    }
}

impl Claim {
    fn change<T>(&self, change: impl FnOnce(&mut Reads) -> T) -> Option<T> {
        IN_FLIGHT.lock().reads.get_mut(&self.number).map(change)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        IN_FLIGHT.lock().reads.remove(&self.number);
    }
}

pub struct Finder {
    leaving: Vec<Range<u64>>,
    ranges: Vec<Range<u64>>,
    has_stream_ordered: bool,
}

impl Finder {
    /// Claims a range that starts in `allocation`, up to where memory is going away. Returns how many bytes that is.
    pub fn claim(&mut self, allocation: &Allocation, mut range: Range<u64>) -> u64 {
        for leaving in &self.leaving {
            if overlap(leaving, &range) {
                range.end = leaving.start.max(range.start);
            }
        }
        self.has_stream_ordered |= allocation.is_stream_ordered();
        self.ranges.push(range.clone());
        range.end - range.start
    }
}

pub struct Enqueuing(Hold);

impl Drop for Enqueuing {
    fn drop(&mut self) {
        let Claim { stream, .. } = &*self.0.0;
        // With no job under way, nothing of ours is left in the stream.
        let has_reads = |reads: &mut Reads| (!reads.ranges.is_empty()).then_some(reads.has_stream_ordered);
        let Some(needs_marker) = self.0.0.change(has_reads).flatten().filter(|_| worker::is_busy()) else { return };
        let mut end = None;
        if needs_marker {
            let _own = OwnCalls::enter(stream.context.handle);
            end = Marker::record(stream).ok().map(Arc::new);
        }
        self.0.0.change(|reads| reads.stage = Stage::Enqueued(end));
        // A lane's jobs run in order, and each read has one that waits for it.
        let hold = self.0.clone();
        worker::after(stream.lane(), None, move |_| drop(hold));
    }
}

/// While it lives, no launch claims the memory.
pub struct Leaving {
    number: u64,
    ranges: Vec<Range<u64>>,
}

/// Waits until nothing of ours reads the memory. Keep the result until the memory is gone from our tables.
#[must_use]
pub fn before_taking(memory: &[Arc<Allocation>]) -> Leaving {
    let leaving = Leaving::announce(memory);
    leaving.wait_for(|_| true);
    leaving
}

/// For a free in a stream's order: the stream waits for our reads, so that the thread need not.
#[must_use]
pub fn before_freeing_in(stream: &Stream, memory: &[Arc<Allocation>]) -> Leaving {
    let leaving = Leaving::announce(memory);
    leaving.wait_for(|reads| match &reads.stage {
        Stage::Enqueued(end) => end.is_none() && reads.lane != stream.lane(),
        _ => true,
    });
    let mut ends = Vec::new();
    for reads in leaving.readers(&IN_FLIGHT.lock()).filter(|reads| reads.lane != stream.lane()) {
        if let Stage::Enqueued(Some(end)) = &reads.stage {
            ends.push(end.clone());
        }
    }
    for end in ends.iter().filter(|end| end.is_pending()) {
        let _own = OwnCalls::enter(stream.context.handle);
        // SAFETY: the stream is live, and the marker keeps its event.
        unsafe { cuStreamWaitEvent(stream.handle, end.event, 0) };
    }
    leaving
}

impl Leaving {
    fn announce(memory: &[Arc<Allocation>]) -> Self {
        let mut ranges: Vec<_> = memory.iter().map(|allocation| allocation.base..allocation.end()).collect();
        ranges.sort_by_key(|range| range.start);
        let mut in_flight = IN_FLIGHT.lock();
        in_flight.begun += 1;
        let number = in_flight.begun;
        in_flight.leaving.insert(number, ranges.clone());
        // A launch that began earlier has not heard of this. It knows its ranges in a moment.
        while in_flight.reads.range(..number).any(|(_, reads)| matches!(reads.stage, Stage::Finding)) {
            drop(in_flight);
            std::thread::yield_now();
            in_flight = IN_FLIGHT.lock();
        }
        Self { number, ranges }
    }

    fn readers<'a>(&'a self, in_flight: &'a InFlight) -> impl Iterator<Item = &'a Reads> {
        let is_leaving = |range: &Range<u64>| {
            let next = self.ranges.partition_point(|leaving| leaving.end <= range.start);
            self.ranges.get(next).is_some_and(|leaving| overlap(leaving, range))
        };
        in_flight.reads.values().filter(move |reads| reads.ranges.iter().any(is_leaving))
    }

    fn wait_for(&self, matters: impl Fn(&Reads) -> bool) {
        let start = Instant::now();
        let is_clear = || !self.readers(&IN_FLIGHT.lock()).any(&matters);
        // The worker gives up on a long kernel sooner than we can afford to.
        while !worker::wait_until(is_clear) {
            if start.elapsed() > PATIENCE {
                return gaps::report(Concern::MEMORY, "leave that launch out with --launches", || {
                    "memory went away while a launch that points to it had been pending for a minute; a fault after \
                     this may come from gputap's own reads"
                        .into()
                });
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Leaving {
    fn drop(&mut self) {
        IN_FLIGHT.lock().leaving.remove(&self.number);
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
