//! What we keep for each context, and what goes when one is destroyed.

use super::driver::{ask, cuCtxGetDevice, cuMemHostRegister_v2};
use super::probe::Prober;
use super::{driver, functions};
use crate::call::Call;
use crate::observe::{staging, worker};
use crate::session::session;
use crate::system::{Lock, PerProcess};
use crate::track::{allocations, devices};
use gputap_format::index::Api;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub struct Context {
    pub handle: u64,
    pub device: i32,
    /// Events of ours that are free for the next marker.
    pub spare_events: Lock<Vec<u64>>,
    pub clock: super::timing::Clock,
    /// Ours, and ordered with no other.
    pub fill_stream: OnceLock<Option<u64>>,
    destroyed: AtomicBool,
    prober: OnceLock<Option<Prober>>,
}

#[derive(Default)]
struct Contexts {
    by_handle: Lock<HashMap<u64, Arc<Context>>>,
    /// By device: the primary context, and the program's references to it.
    primaries: Lock<HashMap<u32, (u64, u32)>>,
    /// The context that has pinned the staging memory for all of them.
    pinning: AtomicU64,
}

static CONTEXTS: PerProcess<Contexts> = PerProcess::new();

impl Context {
    pub fn of(handle: u64) -> Arc<Self> {
        if let Some(context) = CONTEXTS.by_handle.lock().get(&handle) {
            return context.clone();
        }
        let _own = driver::OwnCalls::enter(handle);
        // SAFETY: the pointer is a place for the answer.
        let device = ask(|device| unsafe { cuCtxGetDevice(device) }).unwrap_or(0);
        devices::note(Api::Cuda, device as u64);
        let (spare_events, clock, fill_stream, destroyed, prober) = Default::default();
        let context = Self { handle, device, spare_events, clock, fill_stream, destroyed, prober };
        CONTEXTS.by_handle.lock().entry(handle).or_insert_with(|| context.into()).clone()
    }

    pub fn is_destroyed(&self) -> bool {
        self.destroyed.load(Relaxed)
    }

    /// Loaded on first use, in this context.
    pub fn prober(&self) -> Option<&Prober> {
        let complain = |reason| {
            let loss = "there are no NaN checks, and dumps and hashes are slower";
            session().gap("probe", || format!("gputap's own kernel does not run here: {reason}; {loss}"));
        };
        self.prober.get_or_init(|| Prober::load(self.device).map_err(complain).ok()).as_ref()
    }

    /// Without this, a copy to the staging memory would make the thread wait for the launch before it.
    pub fn pin_staging(&self) {
        const PORTABLE: u32 = 1;
        static ALONE: PerProcess<Lock<()>> = PerProcess::new();
        if CONTEXTS.pinning.load(Relaxed) != 0 {
            return;
        }
        let _alone = ALONE.lock();
        let Some(arena) = staging::arena().filter(|_| CONTEXTS.pinning.load(Relaxed) == 0) else { return };
        // SAFETY: the arena stays mapped for the life of the process.
        let code = unsafe { cuMemHostRegister_v2(arena.start as u64, arena.len(), PORTABLE) };
        CONTEXTS.pinning.store(self.handle, Relaxed);
        const ALREADY_REGISTERED: i32 = 712;
        if let Err(reason) = driver::checked(if code == ALREADY_REGISTERED { 0 } else { code }, "pinning memory") {
            session().gap("pinning", || format!("{reason}, so each dump waits for its launch"));
        }
    }
}

pub fn create(call: &mut Call) {
    if call.forward()
        && let Some(slot) = call.slot("dev")
    {
        devices::note(Api::Cuda, call.u32(slot).into());
    }
}

pub fn destroy(call: &mut Call) {
    end(call, call.word(0));
}

pub fn retain_primary(call: &mut Call) {
    if call.forward() {
        devices::note(Api::Cuda, call.u32(1).into());
        // SAFETY: the driver has just written the context there.
        let context = unsafe { call.pointer::<u64>(0).read_unaligned() };
        let mut primaries = CONTEXTS.primaries.lock();
        let primary = primaries.entry(call.u32(1)).or_default();
        *primary = (context, primary.1 + 1);
    }
}

pub fn release_primary(call: &mut Call) {
    let released = CONTEXTS.primaries.lock().get_mut(&call.u32(0)).and_then(|(context, references)| {
        *references = references.checked_sub(1)?;
        (*references == 0).then_some(*context)
    });
    released.inspect(|&context| end(call, context));
}

pub fn reset_primary(call: &mut Call) {
    let primary = CONTEXTS.primaries.lock().get(&call.u32(0)).copied();
    primary.inspect(|primary| end(call, primary.0));
}

/// Forwards a call that destroys the context with all its memory, modules and events.
fn end(call: &mut Call, handle: u64) {
    worker::drain();
    if let Some(context) = CONTEXTS.by_handle.lock().remove(&handle) {
        context.destroyed.store(true, Relaxed);
    }
    // A poll that began before that must end before its event does.
    worker::flush();
    let owned = allocations::select(|allocation| allocation.context == handle && handle != 0);
    if call.forward() {
        owned.iter().for_each(|allocation| allocations::remove(allocation, call.row().name));
        let _ = CONTEXTS.pinning.compare_exchange(handle, 0, Relaxed, Relaxed);
        functions::forget_all();
        super::fault::forget(handle);
    }
}
