//! Says how far the streams have come: at a fault, and all along in the journal, for a process that hangs or is killed.

use super::cells::Cell;
use super::open::{Entry, Mark, What};
use crate::cuda::asserts;
use crate::cuda::facts::Facts;
use crate::cuda::invocation::Invocation;
use crate::cuda::streams::Stream;
use crate::launch::progress::{self, Suspect};
use crate::observe::ticker;
use crate::record::journal;
use crate::session::session;
use crate::system::{Lock, PerProcess, now_ns};
use gputap_format::journal::{Note, Stage, Standing};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// How long a stream stands before the journal gets its launch's arguments.
const PATIENCE_NS: u64 = 50_000_000;
/// Only so many suspects are ever described.
const MOST_DESCRIBED: usize = 4;

/// A stream that has open launches, and what the journal has of it.
struct Followed {
    stream: Arc<Stream>,
    passed: Mark,
    since_ns: u64,
    /// The stage that it was said to stand in, and up to which launch.
    said: Option<(Stage, u64)>,
}

static FOLLOWED: PerProcess<Lock<Vec<Followed>>> = PerProcess::new();
static HAS_BEGUN: PerProcess<OnceLock<()>> = PerProcess::new();

/// Whether the process has made a dependent launch, this one included.
#[inline]
pub fn note_dependent(is_dependent: bool) -> bool {
    static HAS_ANY: AtomicBool = AtomicBool::new(false);
    if is_dependent {
        HAS_ANY.store(true, Relaxed);
    }
    HAS_ANY.load(Relaxed)
}

/// Before a stream's first launch.
#[cold]
pub fn begin(stream: &Stream) -> Option<Cell> {
    HAS_BEGUN.get_or_init(|| {
        asserts::listen();
        if session().recording.is_some() {
            ticker::add(look);
        }
    });
    stream.context.cells.take(stream.context.handle)
}

pub fn follow(stream: &Arc<Stream>) {
    if session().recording.is_some() {
        FOLLOWED.lock().push(Followed {
            stream: stream.clone(),
            passed: Mark::default(),
            since_ns: now_ns(),
            said: None,
        });
    }
}

fn look() {
    let mut all = std::mem::take(&mut *FOLLOWED.lock());
    all.retain_mut(Followed::look);
    FOLLOWED.lock().append(&mut all);
}

impl Followed {
    /// False once it has nothing open.
    fn look(&mut self) -> bool {
        let (queue, counter) = (self.stream.name, &self.stream.counter);
        let mut open = counter.open.lock();
        open.advance(counter.read());
        let (passed, has_moved) = (open.passed, open.passed != self.passed);
        if has_moved {
            (self.passed, self.since_ns, self.said) = (passed, now_ns(), None);
        }
        // Once it is said to be running, later launches change nothing.
        let is_due = now_ns() - self.since_ns > PATIENCE_NS && self.said.is_none_or(|said| said.0 == Stage::Started);
        let current = is_due.then(|| open.current());
        open.is_followed = open.count() > 0 && !self.stream.context.is_destroyed();
        let is_followed = open.is_followed;
        drop(open);
        if has_moved {
            journal::note_as_ours(Note::Passed { queue, first: 1, last: passed.launch().saturating_sub(1) });
        }
        if let Some((stage, entries)) = current
            && let (Some(first), Some(last)) = (entries.first(), entries.last())
            && self.said.replace((stage, last.launched.last)) != self.said
        {
            let facts =
                suspects_in(&self.stream, first, false).next().map(|it| it.facts.join("\n")).unwrap_or_default();
            let (first, last, since_ns) = (first.launched.first, last.launched.last, self.since_ns);
            journal::note_as_ours(Note::Standing(Standing { queue, first, last, since_ns, stage, facts }));
        }
        is_followed
    }
}

/// The launches of one call.
fn suspects_in<'a>(stream: &'a Stream, entry: &'a Entry, with_oddities: bool) -> impl Iterator<Item = Suspect> + 'a {
    let launches = match &entry.launched.what {
        What::Graph(kernels) => kernels(),
        &What::Kernel { ref function, shape, position } => {
            let invocation =
                Invocation { function: function.clone(), shape, attributes: Vec::new(), bytes: entry.bytes.clone() };
            vec![(invocation.into(), position)]
        }
    };
    let is_described = launches.len() <= MOST_DESCRIBED;
    (entry.launched.first..).zip(launches).map(move |(number, (invocation, position))| {
        let parameters = invocation.function.named.get().map_or(&[][..], Vec::as_slice);
        let facts = Facts { invocation: &invocation, parameters, targets: &[], frees: entry.frees };
        let facts = match (is_described, with_oddities) {
            (false, _) => Vec::new(),
            (true, false) => facts.lines(),
            (true, true) => facts.with_oddities(),
        };
        Suspect { number, kernel: invocation.function.kernel, position, queue: stream.name, facts }
    })
}

/// The launches that may have been running when a fault ended this context, by their numbers. 0 stands for all contexts.
pub fn suspects(context: u64, with_oddities: bool) -> Vec<Suspect> {
    let mut suspects = Vec::new();
    for stream in Stream::all().filter(|stream| context == 0 || stream.context.handle == context) {
        let Some(earliest) = progress::earliest(stream.name) else { continue };
        let mut open = stream.counter.open.lock();
        open.advance(stream.counter.read());
        open.drop_below(earliest);
        let (passed, (stage, entries)) = (open.passed.launch(), open.current());
        drop(open);
        // The process is likely to end before our thread looks again.
        journal::note_as_ours(Note::Passed { queue: stream.name, first: 1, last: passed.saturating_sub(1) });
        if let (Some(first), Some(last)) = (entries.first(), entries.last()) {
            let (first, last) = (first.launched.first, last.launched.last);
            let standing =
                Standing { queue: stream.name, first, last, since_ns: now_ns(), stage, facts: String::new() };
            journal::note_as_ours(Note::Standing(standing));
        }
        if stage != Stage::Waiting {
            suspects.extend(entries.iter().flat_map(|entry| suspects_in(&stream, entry, with_oddities)));
        }
    }
    suspects.sort_by_key(|suspect| suspect.number);
    suspects
}
