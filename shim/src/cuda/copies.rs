//! Copies and fills: what they write, and which of them are waits.

use super::arrays::{self, Array};
use super::codes::INVALID_VALUE;
use super::copy_3d::{Copy3D, Side};
use super::crossings::Crossings;
use super::order::transfers::Copies;
use super::streams::Stream;
use super::timing::Timer;
use super::{bounds, empty_tensors, targets, unfollowed, uninit, waits};
use crate::call::Call;
use crate::launch::watches_memory;
use crate::observe::claims::{Claim, Intent};
use crate::observe::{Rectangle, check, coverage, poison, unsettled};
use crate::system::{peek, peek_item};
use crate::track::allocations::{self, Space};
use crate::track::ledger;
use gputap_format::journal::Work;
use gputap_ledger::{Access, Command};

/// A bad count must not cost time or memory.
const MOST_IN_BATCH: u64 = 1 << 16;

/// One copy or fill. An address is 0 where that side is an array, or there is none.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
    /// The bytes follow each other on both sides.
    pub is_linear: bool,
    /// For a 2D or 3D copy: the destination's and the source's rows, counted from their addresses.
    pub rows: Option<[Rectangle; 2]>,
    /// For the destination and the source, where they are arrays: the handle, and the start in it.
    arrays: [Option<(u64, [u64; 3])>; 2],
}

impl Copy3D {
    pub fn transfer(&self) -> Transfer {
        let (to, from, bytes) =
            (self.to.address(), self.from.address(), self.size.into_iter().fold(1, u64::saturating_mul));
        let rows = [self.to, self.from].map(|side| Rectangle {
            origin: [0; 3],
            region: self.size,
            row_pitch: side.pitch,
            slice_pitch: side.pitch.saturating_mul(side.height),
        });
        let (is_linear, arrays) = (bytes == self.size[0] && to != 0 && from != 0, [self.to.array(), self.from.array()]);
        Transfer { to, from, bytes, is_linear, rows: Some(rows), arrays }
    }
}

pub fn is_transfer(name: &str) -> bool {
    name.starts_with("cuMemcpy") || name.starts_with("cuMemsetD")
}

impl Transfer {
    pub fn fill(to: u64, row: u64, height: u64, pitch: u64) -> Self {
        let rows = Rectangle {
            origin: [0; 3],
            region: [row, height, 1],
            row_pitch: pitch,
            slice_pitch: pitch.saturating_mul(height),
        };
        let rows = (height > 1).then(|| [rows, Rectangle::line(0, 0)]);
        Self { to, from: 0, bytes: row.saturating_mul(height), is_linear: height <= 1, rows, arrays: [None; 2] }
    }

    /// What a call asks for. Its arguments may be wild.
    pub fn all_of(call: &Call) -> Vec<Self> {
        let name = call.row().base;
        let one = if let Some(kind) = name.strip_prefix("cuMemset") {
            let size = if kind.contains("D32") {
                4
            } else if kind.contains("D16") {
                2
            } else {
                1
            };
            let (height, pitch) = (call.named("Height").unwrap_or(1), call.named("dstPitch").unwrap_or(0));
            let row = call.any_named(&["N", "Width"]).map(|count| count.saturating_mul(size));
            row.map(|row| Self::fill(call.arg("dstDevice"), row, height, pitch))
        } else if name.starts_with("cuMemcpyBatch") {
            let [to, from, sizes] = ["dsts", "srcs", "sizes"].map(|name| call.arg(name) as *const u64);
            let listed = |at| {
                let (to, from, bytes) = (peek_item(to, at)?, peek_item(from, at)?, peek_item(sizes, at)?);
                Some(Self { to, from, bytes, is_linear: true, rows: None, arrays: [None; 2] })
            };
            return (0..call.arg("count").min(MOST_IN_BATCH)).map_while(listed).collect();
        } else if name.starts_with("cuMemcpy2D") {
            let flat = |from, to, [width, height]: [u64; 2]| Copy3D {
                from: Side::flat(from),
                to: Side::flat(to),
                size: [width, height, 1],
            };
            let words = peek::<[u64; 16]>(call.first());
            words.and_then(|words| {
                Some(flat(*words.first_chunk()?, *words[7..].first_chunk()?, *words.last_chunk()?).transfer())
            })
        } else if name.starts_with("cuMemcpy3D") {
            call.named("pCopy").and_then(peek::<Copy3D>).map(|copy| copy.transfer())
        } else {
            let to = call.any_named(&["dst", "dstDevice", "dstHost"]);
            let from = call.any_named(&["src", "srcDevice", "srcHost"]);
            let is_linear = to.is_some() && from.is_some();
            call.any_named(&["ByteCount", "size"]).map(|bytes| Self {
                to: to.unwrap_or(0),
                from: from.unwrap_or(0),
                bytes,
                is_linear,
                rows: None,
                arrays: [("dstArray", "dstOffset"), ("srcArray", "srcOffset")]
                    .map(|(array, offset)| Some((call.named(array)?, [call.named(offset)?, 0, 0]))),
            })
        };
        one.into_iter().collect()
    }

    /// The destination and the source: each one's address, and how far from there it reaches at least.
    pub fn spans(&self) -> [(u64, u64); 2] {
        let lengths = self.rows.map_or([self.bytes; 2], |rows| rows.map(|rows| rows.span().map_or(0, |span| span.end)));
        [(self.to, lengths[0]), (self.from, lengths[1])]
    }

    /// The same in the mirrors, for the sides that are arrays.
    fn mirrored(&self) -> [Option<Access>; 2] {
        self.arrays.map(|side| {
            let (handle, start) = side.filter(|_| arrays::are_looked_at())?;
            let (array, region) = (Array::of(handle)?, self.rows.map_or([self.bytes, 1, 1], |rows| rows[0].region));
            Some(Access::written(array.mirror()?.life.0, array.span(start, region)?))
        })
    }

    fn written(&self) -> Option<Access> {
        let [in_array, _] = self.mirrored();
        in_array.or_else(|| targets::written(self.to, self.spans()[0].1))
    }

    /// Notes that `function` writes the destination.
    pub fn note(&self, function: &'static str, stream: &Stream) {
        ledger::enter(Command::Transfer { function, is_held: false }, self.written().as_slice());
        if self.is_linear {
            targets::note_copy(self.to, self.spans()[0].1, stream);
        }
    }

    /// Tells the chains of bad values where it takes them.
    pub fn follow(&self, function: &'static str) {
        if !coverage::is_on() {
            return;
        }
        let (mut spans, mirrors) = (self.spans(), self.mirrored());
        for (span, mirror) in spans.iter_mut().zip(&mirrors) {
            *span = mirror.as_ref().map_or(*span, |Access { bytes, .. }| (bytes.start, bytes.end - bytes.start));
        }
        let has_no_gaps = spans.map(|(_, length)| length == self.bytes);
        let is_linear = self.is_linear || (has_no_gaps == [true; 2] && mirrors.iter().any(Option::is_some));
        let [to, from] = spans.map(|(address, bytes)| Access::at(address, bytes));
        let is_from_device =
            mirrors[1].is_some() || allocations::at(self.from).is_some_and(|found| found.space != Space::Host);
        if self.ends_on_host() && is_from_device {
            check::read_back(from.clone(), function);
        }
        match (mirrors[0].is_some() || allocations::at(self.to).is_some(), is_from_device) {
            (true, true) if !self.ends_on_host() => check::copy(from, to, is_linear, function),
            (true, _) if is_linear || (mirrors[0].is_some() && has_no_gaps[0]) => check::erase(to),
            _ => {}
        }
    }

    /// For one that is only queued. Unless it is a graph's, the driver finishes a copy to pageable memory within the call.
    pub fn note_host_write(&self, is_in_graph: bool) {
        if coverage::is_on() && self.ends_on_host() && (is_in_graph || allocations::at(self.to).is_some()) {
            unsettled::add(self.to, self.spans()[0].1);
        }
    }

    /// Without `Async`, such a copy returns only when it is done.
    pub fn ends_on_host(&self) -> bool {
        self.bytes > 0
            && self.to != 0
            && allocations::at(self.to).is_none_or(|allocation| allocation.space == Space::Host)
    }
}

pub fn transfer(call: &mut Call) {
    let (named, transfers) = (call.named("hStream"), Transfer::all_of(call));
    let stream = Stream::of(call, named.unwrap_or(0));
    let is_wait = named.is_none() && transfers.iter().any(|transfer| transfer.from != 0 && transfer.ends_on_host());
    if transfers.iter().flat_map(Transfer::spans).any(|(address, bytes)| bounds::is_overrun(address, bytes)) {
        return call.answer(INVALID_VALUE);
    }
    let Some(stream) = stream.filter(|stream| !stream.is_captured()) else { return };
    if coverage::has_met_no_nan() && !crate::labels::scope::is_narrowed() {
        for read in transfers.iter().filter(|transfer| transfer.ends_on_host()) {
            unfollowed::check_read_back(read, call.row().name, &stream);
        }
    }
    let intent = if named.is_some() { Intent::Enqueue } else { Intent::Block };
    let mut crossings = Crossings::of(call.row().name, &transfers);
    let accesses = || transfers.iter().filter_map(Transfer::written).chain(crossings.reads()).collect();
    let claim = watches_memory().then(|| Claim::take(stream.lane(), accesses(), intent));
    if intent == Intent::Enqueue {
        crossings.look_ahead(&stream);
    }
    if transfers.iter().any(Transfer::ends_on_host) {
        super::counter::settle_latest();
    }
    let ordered = Copies::begin(call, &stream, &transfers);
    let (awaited, timer) = (is_wait.then(|| waits::awaited(&stream)), Timer::start(&stream));
    if !call.forward() {
        return;
    }
    ordered.into_iter().for_each(Copies::accepted);
    let bytes = transfers.iter().map(|transfer| transfer.bytes).sum();
    if let Some(timer) = timer {
        timer.stop(Work::Copy { function: call.id(), bytes });
    }
    if intent == Intent::Enqueue {
        transfers.iter().for_each(|transfer| transfer.note_host_write(false));
    }
    crossings.accepted(&stream, intent == Intent::Block);
    transfers.iter().for_each(|transfer| transfer.follow(call.row().name));
    drop(claim);
    awaited.into_iter().for_each(waits::conclude);
    call.copied(bytes);
    if watches_memory() {
        transfers.iter().for_each(|transfer| transfer.note(call.row().name, &stream));
    }
    for copy in transfers.iter().filter(|_| poison::is_on()) {
        if !empty_tensors::note_copy(call, copy) && copy.ends_on_host() {
            uninit::read_back(call, copy, is_wait, &stream);
        }
    }
}
