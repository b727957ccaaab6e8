//! What the hashes of uploads and read-backs add to a comparison. Runs have them under `--hash` and `--transfers`.

use super::State;
use crate::analysis::history::Use;
use crate::document::Line;
use crate::run::Process;
use gputap_format::hash::Hash;
use gputap_format::index::{Buffer, Direction, LastWrite, Transfer};
use serde::Serialize;
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// The last write to a launch's buffer before it.
pub struct Upload {
    pub number: u64,
    hash: Hash,
    /// Counted from the buffer's start.
    bytes: Range<u64>,
    is_whole: bool,
}

impl Upload {
    /// `None` unless that was an upload with a hash, and to no memory outside the buffer.
    pub fn last_to(process: &Process, used: &Use) -> Option<Self> {
        let (buffer, LastWrite::Call(function)) = (&used.latest, used.last_write()) else { return None };
        let end = buffer.offset.saturating_add(buffer.bytes);
        let is_to_it = |it: &Transfer| {
            let overlaps = it.offset < end && buffer.offset < it.offset.saturating_add(it.bytes);
            it.direction == Direction::Upload && it.memory == buffer.memory && overlaps
        };
        let earlier = process.read_transfers().flatten().take_while(|it| it.after_launch < buffer.launch);
        let last = earlier.filter(is_to_it).last().filter(|it| it.function == *function)?;
        let start = last.offset.checked_sub(buffer.offset)?;
        let bytes = start..start.checked_add(last.bytes).filter(|&end| end <= buffer.bytes)?;
        Some(Self { number: last.number, hash: last.hash?, is_whole: bytes == (0..buffer.bytes), bytes })
    }

    /// What two uploads prove of their buffers.
    pub fn compare([a, b]: &[Self; 2]) -> State {
        match () {
            () if a.bytes != b.bytes => State::Unknown,
            () if a.hash != b.hash => State::Differs,
            () if a.is_whole && b.is_whole => State::Equal,
            () => State::Unknown,
        }
    }

    /// Whether the other side had made the very same upload, but to other memory than the buffer that it used.
    pub fn is_unused_by(&self, other: &Process, used: &Buffer) -> bool {
        let Some(Ok(theirs)) = other.transfer(self.number) else { return false };
        let is_elsewhere = theirs.memory != used.memory || theirs.offset.abs_diff(used.offset) >= used.bytes;
        theirs.hash == Some(self.hash) && theirs.after_launch < used.launch && is_elsewhere
    }
}

/// The first read-back that brought other bytes to the host.
#[derive(Serialize)]
pub struct ReadBack {
    pub a: Read,
    pub b: Read,
}

#[derive(Serialize)]
pub struct Read {
    transfer: u64,
    function: String,
    after_launch: u64,
    memory: String,
    offset: u64,
    bytes: u64,
}

impl ReadBack {
    /// For processes whose launches are all equal. Their read-backs must come at the same points.
    pub fn find(sides: [&Process; 2]) -> Option<Self> {
        let [ours, theirs] =
            sides.map(|side| side.read_transfers().flatten().filter(|it| it.direction == Direction::ReadBack));
        // A program that polls reads as often as time allows.
        let points = |transfer: Transfer| transfer.after_launch;
        ours.clone().map(points).eq(theirs.clone().map(points)).then_some(())?;
        let results = sides.map(|side| LazyCell::new(move || Results::of(side)));
        let mut pairs = ours.zip(theirs).peekable();
        while let Some(point) = pairs.peek().map(|pair| pair.0.after_launch) {
            // Threads read in any order.
            let (a, b): (Vec<_>, Vec<_>) =
                std::iter::from_fn(|| pairs.next_if(|it| it.0.after_launch == point)).unzip();
            let hashes = [&a, &b].map(|reads| HashSet::from_iter(reads.iter().map(|read| read.hash)));
            let news = |side: usize, reads: Vec<Transfer>| {
                let others: &HashSet<_> = &hashes[1 - side];
                let is_news =
                    |read: &Transfer| read.hash.is_some() && !others.contains(&read.hash) && !others.contains(&None);
                let news = reads.into_iter().filter(is_news).map(|read| (results[side].has(&read), read));
                news.min_by_key(|(is_result, _)| !is_result)
            };
            if let Some(((is_result, a), (is_result_b, b))) = news(0, a).zip(news(1, b))
                && (is_result || is_result_b)
            {
                return Some(Self { a: a.into(), b: b.into() });
            }
        }
        None
    }

    /// `process` is A's.
    pub fn lines(&self, process: u32) -> [Line; 3] {
        let [a, b] = [&self.a, &self.b];
        let why = match (&a.memory, a.offset, a.bytes) == (&b.memory, b.offset, b.bytes) {
            true => "it did not wait for its launch, or an upload, a copy or a launch wrote there in only one run",
            false => "it was made from another place",
        };
        [Line::about(process, format!("in A, {}", a.text())), format!("in B, {}", b.text()).into(), why.into()]
    }
}

/// The memory that launches have had. Any other may hold bytes that nothing wrote, as a staging buffer does.
struct Results(HashMap<String, HashMap<Range<u64>, u64>>);

impl Results {
    /// By memory object: its parts, each with the first launch that had it.
    fn of(process: &Process) -> Self {
        let mut parts = HashMap::<_, HashMap<_, _>>::new();
        for buffer in process.launches.iter().flat_map(|launch| launch.buffers) {
            let bytes = buffer.offset..buffer.offset.saturating_add(buffer.bytes);
            parts.entry(buffer.memory.clone()).or_default().entry(bytes).or_insert(buffer.launch);
        }
        Self(parts)
    }

    fn has(&self, read: &Transfer) -> bool {
        let end = read.offset.saturating_add(read.bytes);
        let mut parts = self.0.get(&read.memory).into_iter().flatten();
        parts.any(|(part, &launch)| launch <= read.after_launch && part.start <= read.offset && end <= part.end)
    }
}

impl Read {
    fn text(&self) -> String {
        let Self { transfer, function, after_launch, memory, offset, bytes } = self;
        format!(
            "transfer {transfer} ({function}) read {bytes} bytes at {offset} of {memory}, after launch {after_launch}"
        )
    }
}

impl From<Transfer> for Read {
    fn from(Transfer { number, function, after_launch, memory, offset, bytes, .. }: Transfer) -> Self {
        Self { transfer: number, function, after_launch, memory, offset, bytes }
    }
}
