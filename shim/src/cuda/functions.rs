//! What the driver knows about a `CUfunction` or a `CUkernel`: its name and its parameters.

use super::driver::{self, Shape, ask, cuFuncGetName, cuFuncGetParamInfo, cuKernelGetName, cuKernelGetParamInfo};
use super::modules::{self, Module};
use super::signature::{self, Declared};
use crate::call::Call;
use crate::frameworks::python::Parameter;
use crate::gaps;
use crate::launch::{self, kernels};
use crate::session::{session, settings};
use crate::system::{BriefLock, HandleMap, PerProcess, peek, peek_text};
use crate::track::names;
use gputap_format::index::Concern;
use gputap_format::index::Kernel;
use gputap_specs::Kind;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

const LONGEST_SYMBOL: usize = 1 << 16;
/// NCCL starts a collective's network work only once the launch call has returned, and NVSHMEM's kernels wait for their
/// peers alike. XLA's autotuner keeps the device in a delay kernel until it has queued the work that it times.
const WAITING_KERNELS: [&str; 3] = ["nccl", "nvshmem", "DelayKernel"];

pub struct Function {
    pub handle: u64,
    /// It is a `CUkernel`, which launches take in place of a `CUfunction`.
    pub is_kernel: bool,
    pub kernel: &'static Kernel,
    /// It may not end until a peer or the program goes on.
    pub always_waits: bool,
    /// `None` where no setting can look at memory, or the driver does not tell.
    pub params: Option<Vec<Param>>,
    /// Those of `params`.
    pub sizes: Vec<usize>,
    /// The float types that its name mentions.
    pub hints: Vec<gputap_format::element::Number>,
    /// Found at its first launch. Once that is unloaded, the handle may be another kernel's.
    pub module: Option<Arc<Module>>,
    /// What Triton calls its parameters, once it has been launched with a counter.
    pub named: OnceLock<Vec<Parameter>>,
    /// The number and shape of its last launch that the driver accepted.
    pub last_good: BriefLock<Option<(u64, Shape)>>,
}

pub struct Param {
    /// In the launch's packed parameters.
    pub place: Range<usize>,
    pub declared: Option<Declared>,
}

impl Param {
    /// The words of its value that are aligned where the kernel gets them, and the offset of the first.
    pub fn aligned_words<'a>(&self, value: &'a [u8]) -> (usize, &'a [[u8; 8]]) {
        let first = self.place.start.next_multiple_of(8) - self.place.start;
        (first, value.get(first..).unwrap_or_default().as_chunks().0)
    }
}

#[derive(Default)]
struct Known {
    /// What the program asked for, and whether it got a `CUkernel`. Drivers before 12.3 have no other way to tell.
    asked: Option<(String, bool)>,
    /// With the count of unloads at which it was looked up.
    function: Option<(u64, Arc<Function>)>,
}

static KNOWN: PerProcess<HandleMap<BriefLock<Known>>> = PerProcess::new();
static UNLOADS: AtomicU64 = AtomicU64::new(0);
static IS_OLD_DRIVER: AtomicBool = AtomicBool::new(false);

/// For a launch whose memory is wanted, and whose function has no `params`.
#[cold]
pub fn report_old_driver() {
    if IS_OLD_DRIVER.load(Relaxed) {
        gaps::report(Concern::MEMORY, "use a driver for CUDA 12.4 or later", || {
            "this driver does not tell a kernel's parameters, so no buffers are seen; that needs CUDA 12.4".into()
        });
    }
}

/// Handles may be reused from now on.
pub fn forget_all() {
    UNLOADS.fetch_add(1, Relaxed);
}

pub fn unload(call: &mut Call) {
    let module = call.first();
    if super::memory::return_borrowed(call, &[module]) {
        forget_all();
        modules::unloaded(module);
    }
}

pub fn get_by_name(call: &mut Call) {
    if modules::look_up(call)
        && let (Some(handle), Some(symbol)) = (peek(call.first()), peek_text(call.arg("name"), LONGEST_SYMBOL))
    {
        let asked = Some((String::from_utf8_lossy(&symbol).into(), call.row().base == "cuLibraryGetKernel"));
        KNOWN.get_or_default(handle).with(|known| {
            if known.asked != asked {
                *known = Known { asked, function: None };
            }
        });
    }
}

impl Function {
    /// Before a launch, when the handle may be anything: only for one that the driver has handed out, and not taken back.
    pub fn if_safe(handle: u64) -> Option<Arc<Self>> {
        Self::cached(handle).or_else(|| {
            (names::find(Kind::Kernel, handle).is_some() && peek::<u64>(handle).is_some())
                .then(|| Self::look_up(handle))?
        })
    }

    /// For a handle that the driver has accepted.
    pub fn of(handle: u64) -> Arc<Self> {
        Self::cached(handle).or_else(|| Self::look_up(handle)).unwrap_or_else(|| {
            let kernel = kernels::named(&names::name(Kind::Kernel, handle).to_string());
            Self::bare(handle, kernel).remember()
        })
    }

    fn bare(handle: u64, kernel: &'static Kernel) -> Self {
        let (is_kernel, params, sizes, hints, module, named, last_good) = Default::default();
        let plain_name = kernel.name.split('<').next().unwrap_or_default();
        let always_waits = WAITING_KERNELS.iter().any(|part| plain_name.contains(part));
        Self { handle, is_kernel, kernel, always_waits, params, sizes, hints, module, named, last_good }
    }

    /// Its `CUfunction` in the thread's context.
    pub fn in_context(&self) -> Option<u64> {
        if self.is_kernel {
            // SAFETY: the driver has named this handle, and the pointer is a place for the answer.
            ask(|found| unsafe { driver::cuKernelGetFunction(found, self.handle) })
        } else {
            Some(self.handle)
        }
    }

    /// A `CUfunction_attribute`, as it holds in the thread's context.
    pub fn attribute(&self, id: u32) -> Option<i32> {
        let function = self.in_context()?;
        // SAFETY: as above.
        ask(|value| unsafe { driver::cuFuncGetAttribute(value, id, function) })
    }

    fn cached(handle: u64) -> Option<Arc<Self>> {
        let (unloads, function) = KNOWN.get(handle)?.with(|known| known.function.clone())?;
        (unloads == UNLOADS.load(Relaxed)).then_some(function)
    }

    fn remember(self) -> Arc<Self> {
        let function = Arc::new(self);
        KNOWN
            .get_or_default(function.handle)
            .with(|known| known.function = Some((UNLOADS.load(Relaxed), function.clone())));
        function
    }

    #[cold]
    fn look_up(handle: u64) -> Option<Arc<Self>> {
        let asked = KNOWN.get(handle).and_then(|known| known.with(|known| known.asked.clone()));
        let likely_kernel = asked.as_ref().is_some_and(|asked| asked.1);
        let mut is_answered = false;
        let from_driver = [likely_kernel, !likely_kernel].into_iter().find_map(|is_kernel| {
            let mut name = std::ptr::null();
            // SAFETY: the driver handed out the handle. Its answer is a string that lives as long as the module.
            unsafe {
                let code =
                    if is_kernel { cuKernelGetName(&mut name, handle) } else { cuFuncGetName(&mut name, handle) };
                is_answered |= code != driver::NOT_SUPPORTED;
                (code == 0 && !name.is_null()).then(|| (CStr::from_ptr(name).to_string_lossy().into_owned(), is_kernel))
            }
        });
        let (symbol, is_kernel) = from_driver.or(asked.filter(|_| !is_answered))?;
        let kernel = kernels::named(&symbol);
        names::meet(Kind::Kernel, handle);
        // `gputap set` may ask for the memory of a graph's nodes long after they were made.
        let is_wanted =
            launch::watches_memory() || settings().time || settings().progress || session().recording.is_some();
        let answer = is_wanted.then(|| params(handle, is_kernel, kernel));
        IS_OLD_DRIVER.fetch_or(matches!(answer, Some(Err(driver::NOT_SUPPORTED))), Relaxed);
        // Any other refusal is about the context, after a fault for one. The launch then fails too, and a later one may not.
        let is_final = !matches!(answer, Some(Err(code)) if code != driver::NOT_SUPPORTED);
        let params = answer.and_then(Result::ok);
        let hints = if params.is_some() { signature::hints(&kernel.demangled) } else { Vec::new() };
        let sizes = params.iter().flatten().map(|param| param.place.len()).collect();
        let module = if settings().keeps_evidence() { modules::of_kernel(handle) } else { modules::known(handle) };
        let function = Self { is_kernel, params, sizes, hints, module, ..Self::bare(handle, kernel) };
        Some(if is_final { function.remember() } else { Arc::new(function) })
    }
}

/// Fails with the driver's code.
fn params(handle: u64, is_kernel: bool, kernel: &Kernel) -> Result<Vec<Param>, i32> {
    const PAST_THE_LAST: i32 = 1;
    let query = if is_kernel { cuKernelGetParamInfo } else { cuFuncGetParamInfo };
    let mut places = Vec::new();
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the driver has just named this handle, and the pointers are places for the answers.
        match unsafe { query(handle, places.len(), &mut offset, &mut size) } {
            0 => places.push(offset..offset + size),
            PAST_THE_LAST => break,
            code => return Err(code),
        }
    }
    let mut declared =
        signature::parameters(&kernel.demangled).filter(|list| list.len() == places.len()).map(Vec::into_iter);
    Ok(places.into_iter().map(|place| Param { place, declared: declared.as_mut().and_then(Iterator::next) }).collect())
}
