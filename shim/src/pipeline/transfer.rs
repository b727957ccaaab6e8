//! Hashes and dumps uploads and read-backs.
//!
//! Where a call returns only when it is done, the bytes are taken from the host. Otherwise the host's side may not have them
//! yet, and may be gone once it has, so they are taken from the device, in the transfer's place in its queue. That is a
//! copy, never a kernel of ours: a program's kernel may fill the device while it waits for the transfer.

use crate::keep_last::{self, Deletable};
use crate::launch;
use crate::observe::worker::Lane;
use crate::observe::{Rectangle, Sink, Snapshot, Source, uploads};
use crate::session::{session, settings};
use crate::system::PerProcess;
use gputap_format::element::ElementType;
use gputap_format::index::{self, Buffer, Direction, Event, TypeSource};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A rectangle is copied with all that lies between its rows.
const MOST_SPREAD: u64 = 4;

static NUMBERED: PerProcess<AtomicU64> = PerProcess::new();

#[inline]
pub fn is_on() -> bool {
    (settings().hash || settings().transfers) && session().recording.is_some()
}

/// Whether transfers get their numbers. A check may yet put some uploads into the run.
#[inline]
pub fn are_numbered() -> bool {
    is_on() || uploads::is_on()
}

/// What the settings ask for one transfer.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Nothing,
    Hash,
    Dump,
}

pub struct Transfer {
    entry: index::Transfer,
    pub wanted: Wanted,
}

/// A transfer whose bytes are on their way. Drop it if the driver refuses the call.
pub struct Taken {
    transfer: Transfer,
    bytes: Bytes,
}

enum Bytes {
    NotWanted,
    /// They are all there, or the sink knows why not.
    Arrived(Box<Sink>),
    Copied(Snapshot),
}

impl Transfer {
    /// `place` is the memory's name and an offset in it.
    pub fn new(
        direction: Direction,
        function: &str,
        place: Option<(String, u64)>,
        bytes: u64,
        element: Option<(ElementType, TypeSource)>,
    ) -> Self {
        let (memory, offset) = place.unwrap_or_default();
        let (element, type_source) = element.filter(|it| bytes.is_multiple_of(it.0.size() as u64)).unzip();
        let (function, after_launch) = (function.into(), launch::next_number() - 1);
        let typed = index::Transfer { element, type_source, ..Default::default() };
        let entry = index::Transfer { direction, function, after_launch, memory, offset, bytes, ..typed };
        let wanted = match launch::is_chosen(entry.launch()) {
            true if settings().transfers && launch::may_dump() => Wanted::Dump,
            true if settings().hash => Wanted::Hash,
            _ => Wanted::Nothing,
        };
        Self { entry, wanted }
    }

    /// Takes the bytes from the host if the call has left them there, as these rows counted from this address. Otherwise
    /// `from_device` takes them, if they are wanted.
    ///
    /// # Safety
    /// The rows can be read. They have the transfer's bytes in all.
    pub unsafe fn take(self, on_host: Option<(u64, Rectangle)>, from_device: impl FnOnce(Self) -> Taken) -> Taken {
        if self.wanted == Wanted::Nothing {
            return Taken { transfer: self, bytes: Bytes::NotWanted };
        }
        let Some((address, rows)) = on_host else { return from_device(self) };
        let mut sink = Sink::new(self.entry.buffer(), self.wanted == Wanted::Dump);
        for row in rows.rows() {
            let (start, length) = ((address + row.start) as *const u8, (row.end - row.start) as usize);
            // SAFETY: the caller's promise.
            sink.append(unsafe { std::slice::from_raw_parts(start, length) });
        }
        Taken { transfer: self, bytes: Bytes::Arrived(sink.into()) }
    }

    /// Enqueues a copy of the source's `rows`.
    pub fn on_device(self, lane: Lane, source: &mut dyn Source, rows: Rectangle) -> Taken {
        let length = rows.span().map_or(0, |span| span.end - span.start);
        if self.wanted == Wanted::Hash && length > (MOST_SPREAD * self.entry.bytes).max(1 << 20) {
            return self.skipped("its rows lie too far apart to be worth a hash; --transfers takes it");
        }
        let snapshot = Snapshot::rows(lane, self.entry.buffer(), self.wanted == Wanted::Dump, source, rows);
        Taken { transfer: self, bytes: Bytes::Copied(snapshot) }
    }

    pub fn skipped(self, reason: &str) -> Taken {
        let sink = Sink::new(Buffer { skipped: Some(reason.into()), ..self.entry.buffer() }, false);
        Taken { transfer: self, bytes: Bytes::Arrived(sink.into()) }
    }
}

impl Taken {
    /// The driver has accepted the call. Those that are not wanted count too, so that numbers hold from run to run.
    /// `copy` gives an upload's bytes from the host, if a check wants to remember them.
    pub fn publish(self, copy: impl FnOnce() -> uploads::Copy) {
        let Transfer { entry, wanted } = self.transfer;
        let entry = index::Transfer { number: NUMBERED.fetch_add(1, Relaxed) + 1, ..entry };
        if entry.direction == Direction::Upload && uploads::is_on() {
            uploads::remember(entry.clone(), (wanted != Wanted::Dump).then(copy), wanted == Wanted::Hash);
        }
        if wanted == Wanted::Nothing {
            return;
        }
        let stem = entry.file_stem();
        let enter = move |Buffer { hash, parts, skipped, .. }, dump: Option<Deletable>| {
            let (launch, number) = (entry.launch(), entry.number);
            session().index(&[Event::Transfer(index::Transfer { hash, parts, skipped, ..entry })]);
            dump.into_iter().for_each(|dump| keep_last::add_transfer(launch, number, dump));
        };
        match self.bytes {
            Bytes::NotWanted => {}
            Bytes::Arrived(mut sink) => enter(sink.finish(|_| stem), sink.deletable()),
            Bytes::Copied(snapshot) => snapshot.publish_as(|_| stem, enter),
        }
    }
}
