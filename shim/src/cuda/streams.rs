//! Streams: their names and contexts, and whether they are being captured.

use super::contexts::Context;
use super::driver::{self, NON_BLOCKING, NOT_SUPPORTED, ask, cuStreamGetFlags, cuStreamIsCapturing, current_context};
use crate::call::Call;
use crate::observe::worker::Lane;
use crate::system::{HandleMap, Lock, PerProcess, peek};
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

pub struct Stream {
    /// Never 0, so it means the same to every form of a function. A per-thread stream's is good on its thread alone.
    pub handle: u64,
    pub name: Name,
    pub context: Arc<Context>,
    /// It waits for the legacy stream, and the legacy stream for it.
    pub is_blocking: bool,
    pub markers: super::marker::Sequence,
    pub counter: super::counter::Counter,
    /// Not 0 for a stream of ours that runs a branch of a graph, under the name of the stream that launched it.
    branch: u8,
}

#[derive(Default)]
struct Streams {
    by_key: HandleMap<Lock<Option<Arc<Stream>>>>,
    has_legacy: AtomicBool,
    has_captured: AtomicBool,
    threads: AtomicU64,
}

static STREAMS: PerProcess<Streams> = PerProcess::new();

impl Stream {
    /// The stream that `handle` means to this call. `None` if there is no such stream, or no context.
    pub fn of(call: &Call, handle: u64) -> Option<Arc<Self>> {
        let is_per_thread_form = call.row().name.len() != call.row().base.len();
        let handle = match handle {
            0 if is_per_thread_form => PER_THREAD,
            0 => LEGACY,
            _ => handle,
        };
        let current = if handle <= PER_THREAD { Some(current_context()).filter(|&context| context != 0)? } else { 0 };
        let (key, name) = match handle {
            LEGACY => (current | LEGACY, None),
            PER_THREAD => (current ^ PER_THREAD ^ thread_number().rotate_right(17), None),
            _ => (handle, Some(live_name(handle)?)),
        };
        let place = STREAMS.by_key.get_or_default(key);
        let is_current =
            |stream: &&Arc<Self>| !stream.context.is_destroyed() && name.is_none_or(|name| name == stream.name);
        let known = place.lock().as_ref().filter(is_current).cloned();
        known.or_else(|| {
            let stream = Arc::new(Self::meet(handle, current, name)?);
            let mut place = place.lock();
            Some(place.as_ref().filter(is_current).cloned().unwrap_or_else(|| place.insert(stream).clone()))
        })
    }

    fn meet(handle: u64, current: u64, name: Option<Name>) -> Option<Self> {
        let (context, flags) = match name {
            // Asking a stream about itself breaks its capture. Those that we saw being made are known by then.
            Some(_) if is_captured(handle) => (current_context(), NON_BLOCKING),
            // SAFETY: the stream is live, and the pointer is a place for the answer.
            Some(_) => (context_of(handle)?, ask(|flags| unsafe { cuStreamGetFlags(handle, flags) })?),
            None => (current, 0),
        };
        let name = name.unwrap_or_else(|| match handle {
            PER_THREAD => names::next(Kind::ThreadStream),
            _ if STREAMS.has_legacy.swap(true, Relaxed) => names::next(Kind::Stream),
            _ => Name { kind: Kind::Stream, serial: 0 },
        });
        let (is_blocking, context) = (flags & NON_BLOCKING == 0, Context::of(context));
        context.has_blocking_streams.fetch_or(is_blocking && handle != LEGACY, Relaxed);
        Some(Self {
            handle,
            name,
            context,
            is_blocking,
            markers: Default::default(),
            counter: Default::default(),
            branch: 0,
        })
    }

    pub fn branch(&self, handle: u64, branch: u8) -> Self {
        let (name, context) = (self.name, self.context.clone());
        Self {
            handle,
            name,
            context,
            is_blocking: false,
            markers: Default::default(),
            counter: Default::default(),
            branch,
        }
    }

    /// The launches that are done when this one is.
    pub fn finished_with(&self, launch: u64) -> std::ops::RangeInclusive<u64> {
        if self.branch == 0 { 1..=launch } else { launch..=launch }
    }

    /// All that have been used and whose handles have not been given to others since.
    pub fn all() -> impl Iterator<Item = Arc<Self>> {
        STREAMS.by_key.iter().filter_map(|(_, place)| place.lock().clone())
    }

    /// Neither it nor its context has been destroyed.
    pub fn is_live(&self) -> bool {
        let is_named =
            || names::find(Kind::Stream, self.handle).is_some_and(|it| it.is_live() && it.name() == self.name);
        !self.context.is_destroyed() && (self.handle <= PER_THREAD || is_named())
    }

    pub fn is_per_thread(&self) -> bool {
        self.handle == PER_THREAD
    }

    pub fn is_legacy(&self) -> bool {
        self.handle == LEGACY
    }

    pub fn lane(&self) -> Lane {
        1 << 62 | u64::from(self.branch) << 48 | (self.name.kind as u64) << 32 | u64::from(self.name.serial)
    }

    /// Whether work would go into a graph, or break a capture, instead of running. Nothing of ours may be enqueued then.
    pub fn is_captured(&self) -> bool {
        is_captured(self.handle)
    }
}

/// The context that a live stream's work runs in. Drivers 12.8 and 12.9 tell that of a green context's stream only through
/// the newer function, which names the device's primary context and the green one.
fn context_of(stream: u64) -> Option<u64> {
    let (mut context, mut green) = (0, 0);
    // SAFETY: the stream is live, the green context is the driver's answer, and the pointers are places for the answers.
    unsafe {
        match driver::cuStreamGetCtx_v2(stream, &mut context, &mut green) {
            0 if green == 0 => Some(context),
            0 => ask(|context| driver::cuCtxFromGreenCtx(context, green)),
            NOT_SUPPORTED => ask(|context| driver::cuStreamGetCtx(stream, context)),
            _ => None,
        }
    }
}

fn is_captured(stream: u64) -> bool {
    // SAFETY: the stream is live, and the pointer is a place for the answer.
    STREAMS.has_captured.load(Relaxed) && ask(|status| unsafe { cuStreamIsCapturing(stream, status) }) != Some(0)
}

pub fn create(call: &mut Call) {
    if call.forward() {
        peek(call.arg("phStream")).and_then(|handle| Stream::of(call, handle));
    }
}

pub fn destroy(call: &mut Call) {
    if super::counter::is_on() {
        Stream::of(call, call.first()).inspect(|stream| super::counter::settle(stream));
    }
}

/// A stream that we did not see being made gets its name now, unless its handle is wild.
fn live_name(handle: u64) -> Option<Name> {
    match names::find(Kind::Stream, handle) {
        Some(identity) => identity.is_live().then(|| identity.name()),
        None => peek::<u64>(handle).map(|_| names::name(Kind::Stream, handle)),
    }
}

fn thread_number() -> u64 {
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(STREAMS.threads.fetch_add(1, Relaxed) + 1);
    }
    NUMBER.get()
}

pub fn begin_capture() {
    STREAMS.has_captured.store(true, Relaxed);
}
