//! What we keep for each context, and what goes when one is destroyed.

use super::driver::{ask, cuCtxFromGreenCtx, cuCtxGetDevice, cuMemHostRegister_v2, cuda_functions};
use super::prober::Prober;
use super::{args, arrays, driver, fault, functions, in_flight, textures};
use crate::call::Call;
use crate::gaps;
use crate::observe::{guards, poison, staging, worker};
use crate::pipeline::transfer;
use crate::session::settings;
use crate::system::{Lock, PerProcess, peek};
use crate::track::{allocations, devices};
use gputap_format::index::Api;
use gputap_format::index::Concern;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

cuda_functions! {
    fn cuDevicePrimaryCtxGetState(device: i32, flags: *mut u32, is_active: *mut i32);
}

pub struct Context {
    pub handle: u64,
    pub device: i32,
    /// Events of ours that are free for the next marker.
    pub spare_events: Lock<Vec<u64>>,
    pub clock: super::timing::Clock,
    /// Ours, and ordered with no other.
    pub fill_stream: OnceLock<Option<u64>>,
    pub cells: super::counter::Cells,
    /// Besides the legacy stream.
    pub has_blocking_streams: AtomicBool,
    destroyed: AtomicBool,
    prober: OnceLock<Option<Prober>>,
}

#[derive(Default)]
struct Contexts {
    by_handle: Lock<HashMap<u64, Arc<Context>>>,
    /// By device: the primary context, and the program's references to it.
    primaries: Lock<HashMap<i32, (u64, u32)>>,
    /// The context that has pinned the staging memory for all of them.
    pinning: AtomicU64,
    has_green: AtomicBool,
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
        let (spare_events, clock, fill_stream, cells, has_blocking_streams, destroyed, prober) = Default::default();
        let context =
            Self { handle, device, spare_events, clock, fill_stream, cells, has_blocking_streams, destroyed, prober };
        CONTEXTS.by_handle.lock().entry(handle).or_insert_with(|| context.into()).clone()
    }

    pub fn is_known(handle: u64) -> bool {
        CONTEXTS.by_handle.lock().contains_key(&handle)
    }

    /// Does what may wait for the device. Call it before a launch, since after one a kernel may be waiting for the program.
    pub fn prepare(&self) {
        let dumps = settings().dump.is_some() || settings().capture.is_some() || transfer::is_on();
        if dumps || guards::is_on() || poison::is_on() {
            self.pin_staging();
        }
        if let Some(prober) = self.prober().filter(|_| settings().keeps_evidence()) {
            prober.prepare_reserve();
        }
    }

    pub fn is_destroyed(&self) -> bool {
        self.destroyed.load(Relaxed)
    }

    /// Loaded on first use, in this context.
    pub fn prober(&self) -> Option<&Prober> {
        let complain = |reason| {
            if is_unusable() {
                return;
            }
            let loss = "there are no NaN checks, and dumps and hashes are slower";
            gaps::report(&[Concern::Values], gaps::NO_REMEDY, || {
                format!("gputap's own kernel does not run here: {reason}; {loss}")
            });
        };
        self.prober.get_or_init(|| Prober::load(self.device).map_err(complain).ok()).as_ref()
    }

    /// Without this, a copy to the staging memory would make the thread wait for the launch before it.
    pub fn pin_staging(&self) {
        const PORTABLE: u32 = 1;
        const ALREADY_REGISTERED: i32 = 712;
        if CONTEXTS.pinning.load(Relaxed) != 0 {
            return;
        }
        let Some(arena) = staging::arena() else { return };
        // SAFETY: the arena stays mapped for the life of the process.
        let code = unsafe { cuMemHostRegister_v2(arena.start as u64, arena.len(), PORTABLE) };
        let owner = owner_of_new(arena.start as u64);
        // Of threads that come here at once, the one that the driver lets pin it has the last word.
        let _ = CONTEXTS.pinning.fetch_update(Relaxed, Relaxed, |known| (code == 0 || known == 0).then_some(owner));
        if let Err(reason) = driver::checked(if code == ALREADY_REGISTERED { 0 } else { code }, "pinning memory")
            && !is_unusable()
        {
            gaps::remark(|| format!("{reason}, so each dump waits for its launch"));
        }
    }
}

/// Whether a kernel has faulted in the thread's context. All fails there, and the program's next call says why.
fn is_unusable() -> bool {
    // SAFETY: the pointers are places for the answers.
    fault::is_fault(unsafe { driver::cuMemGetInfo_v2(&mut 0, &mut 0) })
}

/// The context that memory dies with which this thread has just allocated. A green context allocates for its primary one.
pub fn owner_of_new(address: u64) -> u64 {
    const CONTEXT: u32 = 1;
    let told = CONTEXTS.has_green.load(Relaxed).then(|| driver::pointer_attribute(CONTEXT, address)).flatten();
    told.filter(|&context| context != 0).unwrap_or_else(driver::current_context)
}

pub fn has_green() -> bool {
    CONTEXTS.has_green.load(Relaxed)
}

pub fn create_green(_: &mut Call) {
    CONTEXTS.has_green.store(true, Relaxed);
}

pub fn create(call: &mut Call) {
    super::order::transfers::note_synchronous_memory(call);
    if call.forward()
        && let Some(device) = call.named("dev")
    {
        devices::note(Api::Cuda, device);
    }
}

pub fn destroy(call: &mut Call) {
    end(call, call.arg("ctx"), || true);
}

/// What was allocated in a green context belongs to the primary one, and stays.
pub fn destroy_green(call: &mut Call) {
    let green = call.arg("hCtx");
    // SAFETY: the handle can be read, and the pointer is a place for the answer.
    let convert = |_: u64| ask(|context| unsafe { cuCtxFromGreenCtx(context, green) });
    peek(green).and_then(convert).inspect(|&context| retire(context));
}

pub fn retain_primary(call: &mut Call) {
    let args::cuDevicePrimaryCtxRetain { pctx, dev } = call.args();
    if call.forward() {
        devices::note(Api::Cuda, dev as u64);
        // SAFETY: the driver has just written the context there.
        let context = unsafe { pctx.read_unaligned() };
        let mut primaries = CONTEXTS.primaries.lock();
        let primary = primaries.entry(dev).or_default();
        *primary = (context, primary.1 + 1);
    }
}

pub fn release_primary(call: &mut Call) {
    let args::cuDevicePrimaryCtxRelease { dev: device } = call.args();
    let released = CONTEXTS.primaries.lock().get_mut(&device).and_then(|(context, references)| {
        *references = references.checked_sub(1)?;
        (*references == 0).then_some(*context)
    });
    // The driver holds references that we do not see, for a green context for one.
    // SAFETY: the pointers are places for the answers.
    let is_gone = || ask(|is_active| unsafe { cuDevicePrimaryCtxGetState(device, &mut 0, is_active) }) != Some(1);
    released.inspect(|&context| end(call, context, is_gone));
}

pub fn reset_primary(call: &mut Call) {
    let primary = CONTEXTS.primaries.lock().get(&call.get(args::cuDevicePrimaryCtxReset::dev)).copied();
    primary.inspect(|primary| end(call, primary.0, || true));
}

/// Finishes our work in a context, and stops using what we made there.
fn retire(handle: u64) {
    worker::drain();
    if let Some(context) = CONTEXTS.by_handle.lock().remove(&handle) {
        context.destroyed.store(true, Relaxed);
    }
    // A poll that began before that must end before its event does.
    worker::flush();
}

/// Forwards a call that destroys the context with all its memory, modules and events, if `is_gone` says so afterwards.
fn end(call: &mut Call, handle: u64, is_gone: impl FnOnce() -> bool) {
    retire(handle);
    let owned = allocations::select(|allocation| allocation.context == handle && handle != 0);
    owned.iter().for_each(|allocation| crate::order::host::will_go(allocation.base..allocation.end()));
    // A peer's launches may point to it.
    let _leaving = in_flight::before_taking(&owned);
    if call.forward() && is_gone() {
        owned.iter().for_each(|allocation| super::memory::forget(call, allocation));
        let _ = CONTEXTS.pinning.compare_exchange(handle, 0, Relaxed, Relaxed);
        super::order::streams::note_end_of_context();
        functions::forget_all();
        arrays::forget_all_of(handle);
        textures::forget_all_of(handle);
        fault::forget(handle);
    }
}
