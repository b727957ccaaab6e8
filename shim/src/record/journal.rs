//! Writes the journal: each thread fills chunks of its own, and the oldest full ones go when the size limit is reached.

use super::chunk::Chunk;
use crate::gaps;
use crate::session::session;
use crate::system::{Clock, KeptErrno, Lock, PerProcess, forks, now_ns};
use gputap_format::index::Concern;
use gputap_format::journal::{
    CALL_PREFIX, ChunkHeader, Details, ENTER, LARGEST_RECORD, LEAVE, Note, REPEATS, Record, Repeats, record_size,
    start_call,
};
use gputap_format::{layout, status::Counter, text};
use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::io;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// Chunks double from the first size to the last, so a short thread wastes little.
const FIRST_CHUNK: usize = 4 << 10;
const FULL_CHUNK: usize = 1 << 20;
/// How long a thread leaves the journal alone after it could not get a chunk.
const RETRY_NS: u64 = 100_000_000;

#[derive(Default)]
struct Chunks {
    made: u64,
    /// The size of all that were ever made.
    made_bytes: u64,
    bytes: u64,
    /// Oldest first.
    closed: VecDeque<(PathBuf, u64)>,
}

static CHUNKS: PerProcess<Lock<Chunks>> = PerProcess::new();
static THREADS: PerProcess<AtomicU32> = PerProcess::new();

/// What a thread keeps between calls.
pub struct Writer {
    pub thread: u32,
    pub clock: Clock,
    /// Scratch space, kept to spare each call its allocations.
    pub details: Details,
    pub line: String,
    body: Vec<u8>,
    forks: u32,
    calls: u64,
    /// How many of these the status file counts.
    counted_calls: u64,
    chunk: Option<Chunk>,
    /// How many chunks it has closed.
    chunks: u32,
    retry_ns: u64,
    /// The latest such record, with its end in the chunk.
    repeats: (usize, Repeats),
}

/// A call that a writer has begun to record.
#[derive(Clone, Copy)]
pub struct Begun {
    /// The writer's fork, and its count of chunks.
    chunk: (u32, u32),
    start: usize,
    end: usize,
}

thread_local! {
    // No Rust destructor, which would make it unusable in exit handlers; a pthread key frees it instead.
    static WRITER: ManuallyDrop<Cell<Option<Box<Writer>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Lends this thread's writer. `work` must not call the driver, whose callbacks would need it too.
#[inline(always)]
pub fn with_writer<T>(work: impl FnOnce(&mut Writer) -> T) -> T {
    WRITER.with(|place| {
        let mut writer = match place.take() {
            Some(writer) if writer.forks == forks() => writer,
            _ => Writer::new(THREADS.fetch_add(1, Ordering::Relaxed) + 1),
        };
        let result = work(&mut writer);
        place.set(Some(writer));
        result
    })
}

/// Makes this thread's records gputap's own.
pub fn claim_own_thread() {
    WRITER.with(|place| place.set(Some(Writer::new(0))));
}

/// Adds a record to this thread's journal, if a run is recorded.
pub fn record(record: &Record) {
    if session().recording.is_some() {
        with_writer(|writer| writer.record(record));
    }
}

/// Adds a note to gputap's own records, from any thread. A driver's thread must not count as one of the program's.
pub fn note_as_ours(note: Note) {
    static SHARED: PerProcess<Lock<Option<Shared>>> = PerProcess::new();
    struct Shared(Box<Writer>);
    // SAFETY: a writer's mapping is its own, and the lock lets one thread have it at a time.
    unsafe impl Send for Shared {}
    if session().recording.is_some() {
        SHARED.lock().get_or_insert_with(|| Shared(Writer::new(0))).0.record(&Record::Note(note));
    }
}

pub fn note(note: Note) {
    record(&Record::Note(note));
}

/// A record may be dropped once this has grown by nearly the size limit.
pub fn written_bytes() -> u64 {
    CHUNKS.lock().made_bytes
}

/// At exit: lets a reader tell whether this thread's last chunk is whole.
pub fn conclude() {
    with_writer(Writer::count_calls);
}

fn count(counter: Counter, more: u64) {
    if let Some(recording) = &session().recording {
        recording.status.add(counter, more);
    }
}

impl Writer {
    #[cold]
    fn new(thread: u32) -> Box<Self> {
        let _errno = KeptErrno::new();
        static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
        let key = KEY.get_or_init(|| {
            let mut key = 0;
            // SAFETY: `key` is a valid place, and this library is never unloaded.
            (unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) } == 0).then_some(key)
        });
        if let Some(key) = *key {
            // SAFETY: the key exists. Any value but null makes its destructor run.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        }
        let (clock, details, line, body) = Default::default();
        Box::new(Self {
            thread,
            clock,
            details,
            line,
            body,
            forks: forks(),
            calls: 0,
            counted_calls: 0,
            chunk: None,
            chunks: 0,
            retry_ns: 0,
            repeats: Default::default(),
        })
    }

    /// Writes a [`Record::Enter`] in place.
    #[inline(always)]
    pub fn enter(&mut self, function: u32, words: impl ExactSizeIterator<Item = [u8; 8]>) -> Begun {
        let (time_ns, body_bytes) = (self.clock.now_ns(), CALL_PREFIX + 8 * words.len());
        self.append(ENTER, body_bytes, |room| {
            let rest = start_call(room, function, time_ns);
            rest.as_chunks_mut().0.iter_mut().zip(words).for_each(|(place, word)| *place = word);
        });
        let end = self.chunk.as_ref().map_or(0, |chunk| chunk.used);
        Begun { chunk: (self.forks, self.chunks), start: end.saturating_sub(record_size(body_bytes)), end }
    }

    /// Whether nothing has been written since.
    #[inline(always)]
    pub fn is_latest(&self, call: Begun) -> bool {
        call.chunk == (self.forks, self.chunks) && self.chunk.as_ref().is_some_and(|chunk| chunk.used == call.end)
    }

    /// Counts a call that has had the answer of `model`. False if that is out of reach, so the call needs records of its
    /// own. `slot` tells a thread's models apart.
    #[inline(always)]
    pub fn repeat(&mut self, slot: usize, model: Begun) -> bool {
        const BODY_BYTES: usize = 4 * Repeats::WORDS;
        let is_here = model.chunk == (self.forks, self.chunks);
        let Some(chunk) = self.chunk.as_mut().filter(|chunk| is_here && chunk.is_mapped()) else { return false };
        let (end, repeats) = &mut self.repeats;
        if *end == chunk.used && repeats.add(slot, (*end - record_size(BODY_BYTES) - model.start) as u32) {
            chunk.amend(repeats.words());
        } else if chunk.has_room(BODY_BYTES) {
            *repeats = Repeats::default();
            repeats.add(slot, (chunk.used - model.start) as u32);
            let words = repeats.words().map(u32::to_le_bytes);
            // A mapped chunk takes it without fail.
            let _ = chunk.append(REPEATS, BODY_BYTES, |room| room.copy_from_slice(words.as_flattened()));
            *end = chunk.used;
        } else {
            return false;
        }
        self.calls += 1;
        true
    }

    fn record(&mut self, record: &Record) {
        let mut body = std::mem::take(&mut self.body);
        body.clear();
        let kind = record.encode(&mut body);
        self.append(kind, body.len(), |room| room.copy_from_slice(&body));
        self.body = body;
    }

    /// Writes a [`Record::Leave`] in place.
    #[inline(always)]
    pub fn leave(&mut self, result: i32, time_ns: u64, details: &[u8]) {
        self.append(LEAVE, CALL_PREFIX + details.len(), |room| {
            start_call(room, result as u32, time_ns).copy_from_slice(details);
        });
    }

    #[inline(always)]
    fn append(&mut self, kind: u8, body_bytes: usize, fill: impl FnOnce(&mut [u8])) {
        if !self.chunk.as_ref().is_some_and(|chunk| chunk.has_room(body_bytes)) {
            self.next_chunk(body_bytes);
        }
        self.calls += u64::from(kind == ENTER);
        if let Some(Err(error)) = self.chunk.as_mut().map(|chunk| chunk.append(kind, body_bytes, fill)) {
            self.fail(&error);
        }
    }

    #[cold]
    fn next_chunk(&mut self, body_bytes: usize) {
        let _errno = KeptErrno::new();
        let Some(recording) = &session().recording else { return };
        let limit = session().settings.journal_limit;
        if record_size(body_bytes) > LARGEST_RECORD {
            return self.fail(&io::ErrorKind::FileTooLarge.into());
        }
        if now_ns() < self.retry_ns {
            return;
        }
        let last_size = self.chunk.as_ref().map_or(0, |chunk| chunk.size);
        let largest = (limit / 8).min(crate::system::limit(libc::RLIMIT_FSIZE)).min(FULL_CHUNK as u64) as usize;
        let size = (2 * last_size).min(largest) / FIRST_CHUNK * FIRST_CHUNK;
        let size = size.max(Chunk::size_for(body_bytes).next_multiple_of(FIRST_CHUNK));
        let number = CHUNKS.lock().admit(size as u64, limit);
        let path = recording.folder.join(layout::JOURNAL).join(format!("{number:012}"));
        // SAFETY: `gettid` has no preconditions.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        match Chunk::create(path, size, ChunkHeader { thread: self.thread, tid, calls_before: self.calls }) {
            Ok(chunk) => {
                self.close_chunk();
                self.chunk = Some(chunk);
                count(Counter::JournalBytes, size as u64);
            }
            Err(error) => {
                CHUNKS.lock().bytes -= size as u64;
                self.fail(&error);
            }
        }
    }

    fn count_calls(&mut self) {
        count(Counter::Calls, self.calls - self.counted_calls);
        self.counted_calls = self.calls;
    }

    fn close_chunk(&mut self) {
        self.count_calls();
        (self.chunks, self.repeats) = (self.chunks.wrapping_add(1), Default::default());
        if let Some(chunk) = self.chunk.take() {
            CHUNKS.lock().closed.push_back((chunk.path.clone(), chunk.size as u64));
        }
    }

    #[cold]
    fn fail(&mut self, error: &io::Error) {
        let _errno = KeptErrno::new();
        self.chunk.iter_mut().for_each(Chunk::end_with_loss);
        self.close_chunk();
        self.retry_ns = now_ns() + RETRY_NS;
        gaps::report(&[Concern::Calls], "record where there is room, with -o", || {
            format!("cannot write the journal: {error}; calls go unrecorded while that lasts")
        });
    }
}

impl Chunks {
    /// Makes room for a new chunk, and numbers it.
    fn admit(&mut self, size: u64, limit: u64) -> u64 {
        self.bytes += size;
        while self.bytes > limit
            && let Some((oldest, size)) = self.closed.pop_front()
        {
            count(Counter::DroppedBytes, size);
            let _ = std::fs::remove_file(oldest);
            self.bytes -= size;
            gaps::remark(|| {
                format!(
                    "the journal reached GPUTAP_JOURNAL_LIMIT ({}); the oldest calls are dropped",
                    text::size(limit)
                )
            });
        }
        self.made += 1;
        self.made_bytes += size;
        self.made
    }
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    if let Some(mut writer) = WRITER.with(|place| place.take()).filter(|writer| writer.forks == forks()) {
        writer.close_chunk();
    }
}
