//! Reads a process's journal as one stream, holding one chunk of each thread at a time.

use super::{Process, damage, gzip};
use anyhow::Result;
use gputap_format::index::{Concern, Function, Gap};
use gputap_format::journal::{
    ChunkHeader, Fields, LARGEST_RECORD, Launched, Launching, Note, RECORD_HEAD, Record, Repeats,
};
use gputap_format::{layout, line::Outcome, text::counted};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

/// No writer makes a larger chunk.
pub(super) const LARGEST_CHUNK: u64 = 2 * LARGEST_RECORD as u64;

pub enum Item<'a> {
    Call(Call<'a>),
    Note { thread: u32, note: Note },
}

#[derive(Clone)]
pub struct Call<'a> {
    pub thread: u32,
    pub function: &'a Function,
    pub start_ns: u64,
    /// `None` if it never returned.
    pub end_ns: Option<u64>,
    pub outcome: Outcome,
    /// One for a kernel launch, many for a graph.
    pub launches: Vec<Launched>,
    pub copied_bytes: Option<u64>,
    /// What it was about to launch on a device that runs inside the process.
    pub launching: Option<Box<Launching>>,
    /// For the repeats of a query: how many this stands for. They have the time of the thread's last call, and no duration.
    pub repeats: Option<u64>,
    words: Vec<u8>,
    details: Vec<u8>,
}

impl<'a> Call<'a> {
    fn begun(thread: u32, function: &'a Function, start_ns: u64, words: &[u8]) -> Self {
        let (end_ns, launches, copied_bytes, launching, repeats, details) = Default::default();
        let (outcome, words) = (Outcome::NeverReturned, words.to_vec());
        Self { thread, function, start_ns, end_ns, outcome, launches, copied_bytes, launching, repeats, words, details }
    }

    fn returned(self, result: i32, time_ns: u64, details: &[u8]) -> Self {
        let outcome = match Outcome::of(result) {
            Outcome::Code(_) if self.function.opaque => Outcome::Unknown,
            outcome => outcome,
        };
        Self { end_ns: Some(time_ns), outcome, details: details.to_vec(), ..self }
    }

    /// `None` if it never returned, or was only counted.
    pub fn duration_ns(&self) -> Option<u64> {
        self.end_ns.filter(|_| self.repeats.is_none()).map(|end| end.saturating_sub(self.start_ns))
    }

    pub fn args(&self, process: &Process) -> Fields {
        let kernel = |id| process.kernels.get(&id).map(|kernel| kernel.demangled.clone());
        Fields::of_call(self.function, &self.words, &self.details, &kernel)
    }

    /// The position and the raw value of its queue or stream, if it takes one.
    pub fn raw_queue(&self) -> Option<(usize, u64)> {
        let at = self.function.params.iter().position(|param| matches!(&*param.name, "command_queue" | "hStream"))?;
        Some((at, u64::from_le_bytes(*self.words.as_chunks().0.get(at)?)))
    }

    pub fn is_error(&self) -> bool {
        self.outcome.is_error(self.function.api, &self.function.name)
    }

    /// The result's name. `None` if it never returned.
    pub fn result(&self) -> Option<Cow<'static, str>> {
        self.outcome.name(self.function.api)
    }

    /// A raw argument, or 0 past the last.
    pub fn word(&self, position: usize) -> u64 {
        self.words.as_chunks().0.get(position).map_or(0, |word| u64::from_le_bytes(*word))
    }
}

pub(super) struct ChunkFile {
    pub path: PathBuf,
    /// As it was recorded.
    pub bytes: u64,
    pub is_packed: bool,
    pub header: Option<ChunkHeader>,
    /// It starts with something else than a header, or than the zeros that a new chunk has until it gets one.
    is_foreign: bool,
}

/// The regular files in the journal of a process's folder, oldest first.
pub(super) fn chunk_files(process: &Path) -> Vec<ChunkFile> {
    let folder = process.join(layout::JOURNAL);
    if !folder.symlink_metadata().is_ok_and(|folder| folder.is_dir()) {
        return Vec::new();
    }
    let mut chunks = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Some(file) = entry.metadata().ok().filter(|file| file.is_file()) else { continue };
        let start = read_start(&entry.path(), ChunkHeader::SIZE as u64);
        let header = start.as_ref().ok().and_then(|start| ChunkHeader::from_bytes(start));
        let is_foreign = header.is_none() && !start.is_ok_and(|start| start.iter().all(|&byte| byte == 0));
        let packed = File::open(entry.path()).ok().filter(gzip::is_packed);
        let bytes = packed.as_ref().map_or(file.len(), |packed| gzip::claimed_bytes(packed).unwrap_or(0));
        chunks.push(ChunkFile { path: entry.path(), bytes, is_packed: packed.is_some(), header, is_foreign });
    }
    chunks.sort_by(|a, b| a.path.cmp(&b.path));
    chunks
}

/// Yields calls in the order in which they returned, then those that never did. At its end, the damage that it has met
/// joins the process's gaps.
pub struct Journal<'a> {
    process: &'a Process,
    /// Calls that went with the oldest chunks, at the journal's size limit.
    pub dropped_calls: u64,
    /// Chunks that do not start as one.
    foreign_chunks: u64,
    threads: Vec<Thread<'a>>,
    /// The time of each thread's next item, with the thread's position.
    order: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<'a> Journal<'a> {
    pub(super) fn open(process: &'a Process) -> Result<Self> {
        let mut threads = BTreeMap::new();
        let (mut dropped_calls, mut foreign_chunks) = (0u64, 0);
        for ChunkFile { path, header, is_foreign, .. } in chunk_files(&process.path) {
            foreign_chunks += u64::from(is_foreign);
            let Some(header) = header else { continue };
            let thread = threads.entry(header.thread).or_insert_with(|| {
                dropped_calls = dropped_calls.saturating_add(header.calls_before);
                Thread::new(process, header)
            });
            thread.chunks.push_back(path);
        }
        let mut journal = Self {
            process,
            dropped_calls,
            foreign_chunks,
            threads: threads.into_values().collect(),
            order: BinaryHeap::new(),
        };
        (0..journal.threads.len()).for_each(|position| journal.advance(position));
        Ok(journal)
    }

    /// Has it yield the repeats of a query one by one, in their order. Ask before the first item.
    pub fn with_each_repeat(mut self) -> Self {
        self.threads.iter_mut().for_each(|thread| thread.yields_each_repeat = true);
        self
    }

    /// What was found missing on the way, besides the oldest calls.
    fn losses(&self) -> Vec<Gap> {
        let sum = |count: fn(&Thread) -> u64| self.threads.iter().map(count).fold(0, u64::saturating_add);
        let mut gaps = Vec::new();
        let mut lost = |message: String| gaps.push(Gap::new(message, &[Concern::Calls], damage::RESTORE));
        let has_wrapped = damage::dropped_bytes(self.process) > 0;
        // A running program drops chunks that we have not come to yet.
        let missing = if has_wrapped && !self.process.exited { 0 } else { sum(|thread| thread.missing_calls) };
        if missing > 0 {
            lost(format!("the journal lacks {} in its middle", counted(missing, "call")));
        }
        let damaged = sum(|thread| thread.damaged_chunks) + self.foreign_chunks;
        if damaged > 0 {
            lost(format!("the journal has {}", counted(damaged, "cut or damaged file")));
        }
        let last_calls = self.process.least_calls.saturating_sub(sum(|thread| thread.calls));
        if last_calls > 0 && !has_wrapped {
            lost(format!("the journal lacks the last {} of its threads", counted(last_calls, "call")));
        }
        // With a status file we know this already, and better: a running program's journal is ahead of our index.
        if self.process.status_file.is_none() && sum(|thread| thread.undescribed_calls) > 0 {
            let message = "its index is cut: it lacks functions that the journal has";
            gaps.push(Gap::new(message, Concern::ALL, damage::RESTORE));
        }
        gaps
    }

    fn advance(&mut self, position: usize) {
        let thread = &mut self.threads[position];
        thread.next = thread.read_item();
        if thread.next.is_some() {
            self.order.push(Reverse((thread.time_ns, position)));
        }
    }
}

impl<'a> Iterator for Journal<'a> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        let Some(Reverse((_, position))) = self.order.pop() else {
            self.process.journal_gaps.get_or_init(|| self.losses());
            return None;
        };
        let item = self.threads[position].next.take();
        self.advance(position);
        item
    }
}

/// A chunk that a running program has dropped meanwhile reads as empty. Only a packed one that is damaged is an error.
fn read_start(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let Ok(file) = File::open(path) else { return Ok(bytes) };
    if gzip::is_packed(&file) {
        return gzip::read_member(BufReader::new(file), most);
    }
    let _ = file.take(most).read_to_end(&mut bytes);
    Ok(bytes)
}

/// Where the first word of zeros stands in place of a record.
fn used_bytes(chunk: &[u8]) -> usize {
    let mut at = ChunkHeader::SIZE;
    while let Some(&head) = chunk.get(at..).and_then(<[u8]>::first_chunk) {
        match u32::from_le_bytes(head) {
            0 => return at,
            head => at += (head as usize >> 8).max(RECORD_HEAD),
        }
    }
    chunk.len()
}

struct Thread<'a> {
    process: &'a Process,
    number: u32,
    chunks: VecDeque<PathBuf>,
    chunk: Vec<u8>,
    at: usize,
    /// Calls begun and not yet returned. `None` stands for one whose function is newer than our copy of the index.
    open: Vec<Option<Call<'a>>>,
    /// Calls begun so far, to compare with each chunk's header.
    calls: u64,
    missing_calls: u64,
    damaged_chunks: u64,
    undescribed_calls: u64,
    time_ns: u64,
    next: Option<Item<'a>>,
    yields_each_repeat: bool,
    repeating: Option<Repeating<'a>>,
}

/// A record of repeats that has not been yielded in full.
struct Repeating<'a> {
    repeats: Repeats,
    models: [Option<Call<'a>>; Repeats::MODELS],
    yielded: u32,
}

impl<'a> Repeating<'a> {
    fn next(&mut self, yields_each: bool) -> Option<Call<'a>> {
        if !yields_each {
            let model = self.models.iter().position(Option::is_some)?;
            return Some(Call { repeats: Some(self.repeats.count_of(model)), ..self.models[model].take()? });
        }
        self.yielded = Some(self.yielded).filter(|&call| call < self.repeats.count)? + 1;
        Some(Call { repeats: Some(1), ..self.models[self.repeats.model_of(self.yielded - 1)].clone()? })
    }
}

impl<'a> Thread<'a> {
    fn new(process: &'a Process, first: ChunkHeader) -> Self {
        let (chunks, chunk, open, missing_calls, damaged_chunks) = Default::default();
        let (number, calls) = (first.thread, first.calls_before);
        Self {
            process,
            number,
            chunks,
            chunk,
            at: 0,
            open,
            calls,
            missing_calls,
            damaged_chunks,
            undescribed_calls: 0,
            time_ns: 0,
            next: None,
            yields_each_repeat: false,
            repeating: None,
        }
    }

    fn load(&mut self, path: &Path) {
        let chunk = read_start(path, LARGEST_CHUNK);
        if chunk.is_err() {
            self.damaged_chunks += 1;
            self.open.clear();
        }
        (self.chunk, self.at) = (chunk.unwrap_or_default(), ChunkHeader::SIZE);
        // Every thread holds a chunk, and many are mostly unused.
        let used = used_bytes(&self.chunk);
        self.chunk.truncate(used);
        self.chunk.shrink_to_fit();
        if let Some(header) = ChunkHeader::from_bytes(&self.chunk).filter(|header| header.calls_before > self.calls) {
            self.missing_calls = self.missing_calls.saturating_add(header.calls_before - self.calls);
            self.calls = header.calls_before;
            self.open.clear();
        }
    }

    fn read_item(&mut self) -> Option<Item<'a>> {
        loop {
            match self.repeating.as_mut().and_then(|repeating| repeating.next(self.yields_each_repeat)) {
                Some(call) => return Some(Item::Call(call)),
                None => self.repeating = None,
            }
            let mut rest = self.chunk.get(self.at..).unwrap_or_default();
            let Some(record) = Record::take(&mut rest) else {
                if !rest.is_empty() {
                    self.damaged_chunks += 1;
                    (self.chunk, self.open) = Default::default();
                }
                let Some(path) = self.chunks.pop_front() else {
                    (self.time_ns, self.chunk) = (u64::MAX, Vec::new());
                    return std::iter::from_fn(|| self.open.pop()).flatten().next().map(Item::Call);
                };
                self.load(&path);
                continue;
            };
            let earlier = &self.chunk[..std::mem::replace(&mut self.at, self.chunk.len() - rest.len())];
            match (record, self.open.last_mut().and_then(Option::as_mut)) {
                (Record::Enter { function, time_ns, words }, _) => {
                    (self.time_ns, self.calls) = (time_ns, self.calls.saturating_add(1));
                    let function = self.process.functions.get(&function);
                    self.undescribed_calls += u64::from(function.is_none());
                    self.open.push(function.map(|function| Call::begun(self.number, function, time_ns, words)));
                }
                (Record::Leave { result, time_ns, details }, _) => {
                    self.time_ns = time_ns;
                    if let Some(call) = self.open.pop().flatten() {
                        return Some(Item::Call(call.returned(result, time_ns, details)));
                    }
                }
                (Record::Repeats(repeats), _) => {
                    let is_used = |model| repeats.count_of(model) > 0;
                    let found: [_; Repeats::MODELS] =
                        std::array::from_fn(|model| is_used(model).then(|| self.model(earlier, repeats.models[model])));
                    self.damaged_chunks += u64::from(found.iter().any(|model| matches!(model, Some(Err(())))));
                    self.calls = self.calls.saturating_add(repeats.count.into());
                    self.repeating = Some(Repeating { repeats, models: found.map(|model| model?.ok()?), yielded: 0 });
                }
                (Record::Launching(launching), Some(call)) => call.launching = Some(launching.into()),
                (Record::Launched(launched), Some(call)) => call.launches.push(launched),
                (Record::Copied { bytes }, Some(call)) => call.copied_bytes = Some(bytes),
                (Record::Note(note), _) => return Some(Item::Note { thread: self.number, note }),
                (Record::Lost, _) => self.open.clear(),
                _ => {}
            }
        }
    }

    /// The call that stands `back` bytes before the end of `earlier`, as if it were made now. Fails if there is none.
    fn model(&self, earlier: &[u8], back: u32) -> Result<Option<Call<'a>>, ()> {
        let mut records = &earlier[earlier.len().checked_sub(back as usize).ok_or(())?..];
        let (Some(Record::Enter { function, words, .. }), Some(Record::Leave { result, details, .. })) =
            (Record::take(&mut records), Record::take(&mut records))
        else {
            return Err(());
        };
        let call =
            |function| Call::begun(self.number, function, self.time_ns, words).returned(result, self.time_ns, details);
        Ok(self.process.functions.get(&function).map(call))
    }
}
