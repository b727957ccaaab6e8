//! One buffer at one moment, on its way from the device to a dump or a hash.

use super::sink::Sink;
use super::staging::{Arriving, LARGEST_PIECE, Source};
use super::store;
use super::worker::{self, Lane};
use super::{claims, rectangle::Rectangle};
use crate::gaps;
use crate::keep_last::{self, Deletable};
use crate::session::session;
use crate::system::Lock;
use gputap_format::hash;
use gputap_format::index::{Buffer, Event, Kernel};
use gputap_format::text;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// Taken before the launch has a number, and published once it has. Dropping it instead leaves no trace.
pub struct Snapshot {
    lane: Lane,
    sink: Arc<Lock<Sink>>,
}

/// Tells what became of a snapshot that was published.
#[derive(Clone, Default)]
pub struct Receipt(Arc<OnceLock<Result<(), String>>>);

impl Receipt {
    /// Whether its dump is on disk, or why not. `None` while that is open.
    pub fn outcome(&self) -> Option<&Result<(), String>> {
        self.0.get()
    }

    pub fn is_saved(&self) -> bool {
        self.outcome() == Some(&Ok(()))
    }
}

impl Snapshot {
    /// Copies the buffer for a dump. Where the device has hashed it already and that content is on disk, nothing is copied.
    pub fn dump(lane: Lane, buffer: Buffer, source: &mut dyn Source) -> Self {
        if let Err(reason) = claims::check() {
            return Self::skipped(lane, Buffer { hash: None, ..buffer }, reason);
        }
        let mut sink = Sink::new(buffer, true);
        if sink.is_repeat() {
            return Self { lane, sink: Arc::new(Lock::new(sink)) };
        }
        let buffer = sink.buffer;
        match store::admit(&buffer) {
            Ok(()) => Self::new(lane, Buffer { hash: None, ..buffer }, true).copy_from(source),
            Err(reason) => Self::skipped(lane, buffer, reason),
        }
    }

    /// Copies the buffer just to hash it on the host.
    pub fn hash(lane: Lane, buffer: Buffer, source: &mut dyn Source) -> Self {
        Self::new(lane, buffer, false).copy_from(source)
    }

    /// Dumps bytes that are on the host, at once, and enters them in the index. Says whether they are on disk.
    pub fn keep(buffer: Buffer, bytes: &[u8], launch: u64, kernel: &Kernel) -> bool {
        let mut sink = Sink::new(Buffer { hash: None, ..buffer }, true);
        sink.append(bytes);
        let buffer = Buffer { launch, ..sink.finish(|buffer| file_stem(buffer, launch, kernel)) };
        keep_last::spare(launch);
        let is_saved = buffer.skipped.is_none();
        session().index(&[Event::Buffer(buffer)]);
        is_saved
    }

    pub fn skipped(lane: Lane, buffer: Buffer, reason: impl Into<String>) -> Self {
        Self::new(lane, Buffer { skipped: Some(reason.into()), ..buffer }, false)
    }

    fn new(lane: Lane, buffer: Buffer, keeps_bytes: bool) -> Self {
        Self { lane, sink: Arc::new(Lock::new(Sink::new(buffer, keeps_bytes))) }
    }

    /// Copies just the rows, and packs them. They must rise, and have the buffer's bytes in all.
    pub fn rows(lane: Lane, buffer: Buffer, keeps_bytes: bool, source: &mut dyn Source, rows: Rectangle) -> Self {
        match keeps_bytes.then(|| store::admit(&buffer)) {
            Some(Err(reason)) => Self::skipped(lane, buffer, reason),
            _ => Self::new(lane, buffer, keeps_bytes).copy_rows(source, rows),
        }
    }

    fn copy_from(self, source: &mut dyn Source) -> Self {
        let bytes = self.sink.lock().buffer.bytes;
        self.copy_rows(source, Rectangle::line(0, bytes))
    }

    fn copy_rows(self, source: &mut dyn Source, rows: Rectangle) -> Self {
        let span = rows.span().unwrap_or_default();
        worker::expect_work_on(span.end - span.start);
        // Pieces are whole granules and whole blocks of the hash.
        let unit = source.granule().max(1) * hash::BLOCK as u64;
        let step = (LARGEST_PIECE / unit).max(1) * unit;
        for offset in span.clone().step_by(step as usize) {
            if let Err(reason) = self.copy_piece(source, offset..span.end.min(offset + step), rows) {
                gaps::remark(|| format!("a dump was skipped: {reason}; `gputap dumps` lists all that were"));
                self.sink.lock().skip(reason);
                break;
            }
        }
        self
    }

    fn copy_piece(&self, source: &mut dyn Source, range: Range<u64>, rows: Rectangle) -> Result<(), String> {
        let (offset, length) = (range.start, range.end - range.start);
        claims::check()?;
        if !worker::has_room() {
            return Err("too many dumps wait for launches that do not finish".into());
        }
        let sink = self.sink.clone();
        Arriving::from(source, offset, length)?.vouched().then(self.lane, move |arrived| {
            let mut sink = sink.lock();
            let bytes = match arrived {
                Ok(bytes) => bytes,
                Err(reason) => return sink.skip(reason),
            };
            for row in rows.rows().filter(|row| row.end > range.start).take_while(|row| row.start < range.end) {
                let (start, end) = (row.start.max(range.start) - offset, row.end.min(range.end) - offset);
                sink.append(&bytes[start as usize..end as usize]);
            }
        });
        Ok(())
    }

    pub fn publish(self, launch: u64, kernel: &'static Kernel) -> Receipt {
        let receipt = Receipt::default();
        let outcome = receipt.0.clone();
        let enter = move |buffer: Buffer, dump: Option<Deletable>| {
            let skipped = buffer.skipped.clone();
            session().index(&[Event::Buffer(Buffer { launch, ..buffer })]);
            dump.into_iter().for_each(|dump| keep_last::add(launch, dump));
            let _ = outcome.set(skipped.map_or(Ok(()), Err));
        };
        self.publish_as(move |buffer| file_stem(buffer, launch, kernel), enter);
        receipt
    }

    /// Once its bytes have arrived, names its files and hands `enter` the outcome.
    pub fn publish_as(
        self,
        file_stem: impl FnOnce(&Buffer) -> String + Send + 'static,
        enter: impl FnOnce(Buffer, Option<Deletable>) + Send + 'static,
    ) {
        worker::after(self.lane, None, move |_| {
            let mut sink = self.sink.lock();
            let (buffer, dump) = (sink.finish(file_stem), sink.deletable());
            drop(sink);
            enter(buffer, dump);
        });
    }
}

fn file_stem(buffer: &Buffer, launch: u64, kernel: &Kernel) -> String {
    format!("{launch:06}-{}-arg{}-{}", text::file_name(&kernel.name), buffer.arg_text(), buffer.when.name())
}
