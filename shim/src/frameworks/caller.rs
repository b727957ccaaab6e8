//! Reads what a thread's Python frames say: which module is being called, which kernel is launched, and with what.

use super::python::{self, Api, Context, Frame, FrameKind, Held, Object, ThreadState};
use super::torch::abi::Abi;
use super::torch::models::{self, Call, Models};
use super::{cupy, inductor, triton};
use crate::gaps;
use crate::labels::steps;
use crate::session::settings;
use crate::system::{Lock, PerProcess};
use foldhash::HashSet;
use std::cell::Cell;
use std::sync::Arc;

#[derive(Default)]
struct Training {
    models: Models,
    /// The step in which an optimizer was last seen, and its address.
    latest_optimizer: Option<(u64, usize)>,
    /// An optimizer makes its state during its first step. These are the places at which each has been seen.
    optimizer_places: HashSet<(usize, usize)>,
}

/// It is taken only under the interpreter's lock. Should its holder come to run Python after all, as in an audit hook, that
/// can lead back here or let another thread in. So nobody waits for it.
static TRAINING: PerProcess<Lock<Training>> = PerProcess::new();

thread_local! {
    /// This thread has started a backward pass since the gradients were named.
    static HAS_NEW_GRADIENTS: Cell<bool> = const { Cell::new(false) };
    /// This thread runs a backward node. No frame shows that on a GPU's own thread for those.
    static IS_IN_NODE: Cell<bool> = const { Cell::new(false) };
}

pub fn set_in_backward_node(is_inside: bool) {
    IS_IN_NODE.set(is_inside);
}

/// The frames that tell something, inside the innermost backward pass if there is one.
#[derive(Default)]
struct Telling<'a> {
    /// Innermost first.
    calls: Vec<Call<'a>>,
    /// Under `--step-at`, each call's module and frame.
    arrivals: Vec<(Object<'a>, Object<'a>)>,
    optimizer: Option<Object<'a>>,
    launch: Option<(FrameKind, Object<'a>)>,
    compiled_code: Option<&'static Frame>,
    compiled_graph: Option<Object<'a>>,
    is_recomputing: bool,
    is_tuning: bool,
    is_in_backward: bool,
    /// The frame that was visited last.
    inner: Option<Object<'a>>,
}

/// This thread's context, if that takes no wait for the lock.
#[inline]
pub fn at_hand() -> Option<Arc<Context>> {
    python::released().or_else(|| {
        let api = Api::known()?;
        let thread = api.this_thread().filter(|&thread| api.is_running(thread))?;
        // SAFETY: this thread holds the lock.
        Some(unsafe { Held::during(api, |python| read_if_needed(python, thread)) }.into())
    })
}

/// Leaves out places from which nothing has ever been launched or differentiated. [`in_full`] makes up for that.
pub fn read_if_needed(python: Held, thread: ThreadState) -> Context {
    match Frame::innermost(python, thread) {
        None => Context::default(),
        // Any call can be the first in a module that begins a step.
        Some(frame) if frame.count_reading() || settings().step_at.is_some() || python.is_shared() => {
            read(python, thread)
        }
        idle_at => Context { idle_at, ..Context::default() },
    }
}

/// For a context of the call that this thread is still in, once it turns out to be needed.
pub fn in_full(context: Arc<Context>) -> Arc<Context> {
    context.idle_at.or(context.frames.first().copied()).inspect(|frame| frame.note_need());
    if context.idle_at.is_some() { python::read_now(read).unwrap_or_default() } else { context }
}

pub fn read(python: Held, thread: ThreadState) -> Context {
    if python.is_shared() {
        gaps::remark(|| {
            "a free-threaded Python's objects cannot be read safely, so labels lack modules and names".into()
        });
        return Context::of(python::walk(python, thread, |_, _| ()));
    }
    let mut telling = Telling::default();
    let frames = python::walk(python, thread, |frame, object| telling.visit(python, frame, object));
    // A module that runs again for the sake of its gradients begins no step.
    if !telling.is_recomputing && !telling.is_in_backward && !IS_IN_NODE.get() {
        telling.arrivals.iter().for_each(|(module, frame)| arrive(module, frame));
    }
    cupy::read_new_arrays(python);
    let module = TRAINING.try_lock().and_then(|mut training| {
        let module = training.models.locate(python, &telling.calls);
        if settings().watches_memory() {
            training.name_tensors(python, &telling, frames.first().copied());
        }
        module
    });
    Context {
        frames,
        idle_at: None,
        module,
        is_recomputing: telling.is_recomputing,
        is_tuning: telling.is_tuning,
        kernel_call: telling.launch.and_then(|(kind, frame)| triton::read(python, kind, &frame)),
        fused: telling.compiled_code.map_or(&[], |code| inductor::fused(code, telling.compiled_graph.as_ref())),
    }
}

/// Reads only which Triton kernel is launched.
pub fn read_kernel_call(python: Held, thread: ThreadState) -> Context {
    let launch = python::frames(python, thread).find(|(frame, _)| frame.kind.launches_triton() && !python.is_shared());
    Context {
        kernel_call: launch.and_then(|(frame, object)| triton::read(python, frame.kind, &object)),
        ..Context::default()
    }
}

impl<'a> Telling<'a> {
    fn visit(&mut self, python: Held<'a>, frame: &'static Frame, object: &Object<'a>) {
        if self.is_in_backward {
            return;
        }
        if let Some(call) = self.calls.last_mut().filter(|call| call.caller.is_none() && !frame.is_in_torch_module) {
            call.caller = Some(frame);
        }
        match frame.kind {
            FrameKind::Own | FrameKind::Foreign => {}
            FrameKind::ModuleCall => {
                if let Some(module) = object.local(c"self") {
                    self.arrivals.extend(settings().step_at.is_some().then(|| (module.clone(), object.clone())));
                    self.calls.push(Call { module, caller: None });
                }
            }
            FrameKind::OptimizerStep => self.optimizer = object.local(c"self"),
            FrameKind::Tuning => self.is_tuning = true,
            FrameKind::Backward => self.is_in_backward = true,
            FrameKind::Checkpoint => {
                self.is_recomputing = true;
                // What is run again may be a module's method, which no call of that module encloses now.
                let owner = self.inner.as_ref().and_then(|inner| inner.local_unnoticed(c"self"));
                let module = owner.filter(|owner| models::module_class(python).is_some_and(|class| owner.is_a(&class)));
                self.calls.extend(module.map(|module| Call { module, caller: Some(frame) }));
            }
            FrameKind::CompiledCode => _ = self.compiled_code.get_or_insert(frame),
            FrameKind::CompiledGraph => _ = self.compiled_graph.get_or_insert_with(|| object.clone()),
            kind @ (FrameKind::InductorLaunch | FrameKind::TritonLaunch | FrameKind::TritonRunner) => {
                self.launch.get_or_insert_with(|| (kind, object.clone()));
            }
        }
        self.inner = Some(object.clone());
    }
}

/// Begins a step if `--step-at` names the module's class, and this call has not been seen before.
fn arrive(module: &Object, frame: &Object) {
    // A later call's frame can have the same address, so the frame itself has to carry the mark. This flag only tells a
    // debugger whether to stop in PyTorch's own function.
    const UNSEEN: &std::ffi::CStr = c"f_trace_lines";
    if frame.is_flag_set(UNSEEN) && steps::pass(&[&module.class_name()]) {
        frame.clear_flag(UNSEEN);
    }
}

impl Training {
    fn name_tensors(&mut self, python: Held, telling: &Telling, innermost: Option<&'static Frame>) {
        let is_after_backward = !telling.is_in_backward && !telling.is_recomputing && innermost.is_some();
        let has_gradients = is_after_backward && HAS_NEW_GRADIENTS.take();
        HAS_NEW_GRADIENTS.set(HAS_NEW_GRADIENTS.get() || telling.is_in_backward);
        let optimizer = telling.optimizer.as_ref().filter(|optimizer| {
            let (now, place) = (
                Some((steps::current(), optimizer.address())),
                innermost.map_or(0, |frame| std::ptr::from_ref(frame) as usize),
            );
            let is_new_step = std::mem::replace(&mut self.latest_optimizer, now) != now;
            self.optimizer_places.insert((optimizer.address(), place)) || is_new_step
        });
        if (has_gradients || optimizer.is_some())
            && let Some(tensors) = Abi::get().and_then(|abi| abi.in_python(python))
        {
            if has_gradients {
                self.models.name_all_tensors(python, &tensors);
            }
            optimizer.inspect(|optimizer| models::name_state(optimizer, &tensors));
        }
    }
}
