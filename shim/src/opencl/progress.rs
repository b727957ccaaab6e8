//! `GPUTAP_PROGRESS`: each launch's event tells how far its queue has come, which names the launch that faults or hangs.
//!
//! A kernel on a CPU can bring the process down at any moment, so there the journal gets its arguments first, and then
//! [its end](super::endings). A GPU's events are polled, since its callbacks cost far more.

use super::declarations;
use super::driver::Event;
use super::endings::{Ending, Telling};
use super::kernel::{Kernel, Value};
use super::memory::Memory;
use super::queue::Queue;
use super::table::is_live;
use crate::labels::Position;
use crate::launch::{self, progress::Suspect};
use crate::observe::ticker;
use crate::record::journal;
use crate::session::session;
use crate::system::{Lock, PerProcess, now_ns};
use crate::track::{allocations, names};
use gputap_format::journal::{Launched, Launching, Name, Note, Record, Stage, Standing};
use gputap_format::scalar;
use gputap_specs::Kind;
use opencl_sys::*;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Of one queue. Any more are not followed.
const MOST_OPEN: usize = 1 << 14;
/// How long a queue stands before the journal gets its launch's arguments.
const PATIENCE_NS: u64 = 50_000_000;

struct Open {
    suspect: Suspect,
    event: Event,
}

struct Polled {
    queue: Arc<Queue>,
    open: VecDeque<Arc<Open>>,
    since_ns: u64,
    has_said: bool,
}

static POLLED: PerProcess<Lock<BTreeMap<Name, Polled>>> = PerProcess::new();
/// It is held while events are polled, and set once the driver is about to shut down.
static HAS_ENDED: PerProcess<(Lock<()>, AtomicBool)> = PerProcess::new();

/// A launch that is about to go to the driver.
pub struct Begun(Suspect, Telling);

/// `sizes` is the first of its facts.
pub fn before(handle: u64, queue: &Queue, position: Position, held_by: Option<Name>, sizes: String) -> Option<Begun> {
    let kernel = Kernel::find(handle).filter(|_| is_live(Kind::Kernel, handle))?;
    let declarations = declarations::of(&kernel);
    let describe = |(index, value)| argument(index, declarations.get(index), value);
    let facts: Vec<_> = std::iter::once(sizes).chain(kernel.values.iter().enumerate().map(describe)).collect();
    let number = launch::next_number();
    let telling = match queue.telling {
        // A command of ours would have to be cancelled with the launch, which PoCL does not always survive.
        Telling::ByNativeKernel if held_by.is_some() || !queue.in_order => Telling::Late,
        telling => telling,
    };
    if runs_in_process(queue) {
        let launch = Launched { number, kernel: kernel.names.id, queue: queue.name, held_by, tag: position.tag() };
        let tells_end = queue.in_order && telling != Telling::Late;
        journal::record(&Record::Launching(Launching { launch, tells_end, facts: facts.join("\n") }));
    }
    Some(Begun(Suspect { number, kernel: kernel.names, position, queue: queue.name, facts }, telling))
}

fn runs_in_process(queue: &Queue) -> bool {
    queue.is_cpu() || queue.is_simulated()
}

/// `argument 2 float factor = 1.5`.
fn argument(index: usize, declared: Option<&(String, String)>, value: &Value) -> String {
    let (type_name, name) = declared.map(|(type_name, name)| (type_name.as_str(), name.as_str())).unzip();
    let may_be_memory = type_name.is_none_or(|name| name.ends_with('*') || name.starts_with("image"));
    let at_address = |address| Some(names::labelled(allocations::at(address)?.name));
    let object = |handle| match Memory::live(handle) {
        Some(memory) => Some(format!("{} ({} bytes)", names::labelled(memory.name), memory.size)),
        None => names::find(Kind::Mem, handle)
            .and_then(|it| Some(format!("{}, which {} has released", it.name(), it.released_by()?))),
    };
    let text = match value {
        Value::Unset => "unset".into(),
        Value::Size(8) if type_name.is_some() => "NULL, or 8 bytes of local memory".into(),
        Value::Size(bytes) => format!("{bytes} bytes of local memory"),
        &Value::Address(address) => at_address(address).unwrap_or_else(|| allocations::explain_stray(address)),
        Value::Bytes(bytes) => scalar::value_text(type_name, bytes, |word| {
            may_be_memory.then(|| object(word)).flatten().or_else(|| at_address(word))
        }),
    };
    format!("{} = {text}", scalar::declaration(index, type_name, name))
}

impl Begun {
    /// The driver has taken it.
    pub fn after(self, queue: &Arc<Queue>, number: u64, event: &Event) {
        if !runs_in_process(queue) {
            return poll_later(queue, Open { suspect: Suspect { number, ..self.0 }, event: event.clone() });
        }
        self.1.listen(queue.handle, event, ending(queue, number));
    }
}

fn ending(queue: &Queue, number: u64) -> Ending {
    Ending { queue: queue.name, first: if queue.in_order { 1 } else { number }, last: number }
}

fn poll_later(queue: &Arc<Queue>, open: Open) {
    static HAS_BEGUN: PerProcess<OnceLock<()>> = PerProcess::new();
    HAS_BEGUN.get_or_init(|| {
        ticker::add(poll);
        // SAFETY: this library is never unloaded. Registered after the driver's own handlers, it runs before them.
        unsafe { libc::atexit(stop_polling) };
    });
    let mut all = POLLED.lock();
    let new = || Polled { queue: queue.clone(), open: VecDeque::new(), since_ns: now_ns(), has_said: false };
    let polled = all.entry(queue.name).or_insert_with(new);
    if polled.open.len() < MOST_OPEN {
        polled.open.push_back(open.into());
    }
}

extern "C" fn stop_polling() {
    HAS_ENDED.1.store(true, Relaxed);
    drop(HAS_ENDED.0.lock());
}

/// Lets go of the events that are complete. They keep their queues and contexts alive, so call it after each wait too.
pub fn poll() {
    let Some(polled) = POLLED.existing() else { return };
    let Some(_polling) = HAS_ENDED.0.try_lock().filter(|_| !HAS_ENDED.1.load(Relaxed)) else { return };
    let queues: Vec<_> = polled.lock().values().map(|it| it.queue.clone()).collect();
    queues.iter().for_each(|queue| advance(queue));
}

fn advance(queue: &Queue) {
    let open: Vec<_> =
        POLLED.lock().get(&queue.name).map(|polled| polled.open.iter().cloned().collect()).unwrap_or_default();
    let is_done = |open: &Arc<Open>| open.event.status() == CL_COMPLETE;
    let done =
        if queue.in_order { open.partition_point(is_done) } else { open.iter().take_while(|it| is_done(it)).count() };
    let mut all = POLLED.lock();
    let Some(polled) = all.get_mut(&queue.name) else { return };
    polled.open.drain(..done);
    if done > 0 {
        (polled.since_ns, polled.has_said) = (now_ns(), false);
    }
    let stands = now_ns() - polled.since_ns > PATIENCE_NS && !std::mem::replace(&mut polled.has_said, true);
    let since_ns = polled.since_ns;
    if polled.open.is_empty() {
        all.remove(&queue.name);
    }
    drop(all);
    let noted = if queue.in_order { &open[done.saturating_sub(1)..done] } else { &open[..done] };
    noted.iter().for_each(|open| ending(queue, open.suspect.number).note());
    if let Some(Open { suspect, event }) = open.get(done).filter(|_| stands && queue.in_order).map(|open| &**open) {
        let stage = if event.status() == CL_RUNNING { Stage::Running } else { Stage::Started };
        let (first, facts) = (suspect.number, suspect.facts.join("\n"));
        journal::note_as_ours(Note::Standing(Standing {
            queue: queue.name,
            first,
            last: first,
            since_ns,
            stage,
            facts,
        }));
    }
}

/// The launches of this context that a fault has ended. Empty where their events do not tell.
pub fn suspects(context: u64) -> Vec<Suspect> {
    let in_context = |polled: &&Polled| polled.queue.context == context;
    let all: Vec<_> = POLLED.lock().values().filter(in_context).map(|it| (it.queue.clone(), it.open.clone())).collect();
    let mut suspects = Vec::new();
    for (queue, open) in all {
        let earliest = launch::progress::earliest(queue.name).unwrap_or(u64::MAX);
        let open: Vec<_> =
            open.iter().filter(|it| it.suspect.number >= earliest).map(|it| (it, it.event.status())).collect();
        if open.iter().any(|(_, status)| *status > CL_COMPLETE) {
            return Vec::new();
        }
        // A driver may fail all events that it has not been asked about.
        let tells_apart = queue.in_order && open.first().is_some_and(|(_, status)| *status == CL_COMPLETE);
        let failed = open.iter().filter(|(_, status)| *status < CL_COMPLETE).map(|(it, _)| it.suspect.clone());
        suspects.extend(failed.take(if tells_apart { 1 } else { usize::MAX }));
    }
    suspects.sort_by_key(|suspect| suspect.number);
    suspects
}

pub fn is_on(queue: &Queue) -> bool {
    session().settings.progress && (session().recording.is_some() || !runs_in_process(queue))
}
