//! Places in Python code, and the walk over a thread's frames.

use super::api::ThreadState;
use super::object::{Held, Object};
use crate::labels::{Entered, Terms};
use crate::origin::{Source, is_python_package};
use crate::system::{HandleMap, PerProcess};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const DEEPEST: usize = 256;

/// By the address of the code object, which we keep alive so that no other takes its place, and the instruction. Python
/// finds a line by decoding the table of the whole function.
static FRAMES: PerProcess<HandleMap<OnceLock<Frame>>> = PerProcess::new();

pub struct Frame {
    pub file: String,
    function: String,
    pub line: u32,
    /// `file:line`.
    pub place: String,
    pub kind: FrameKind,
    /// It is in one of PyTorch's own modules.
    pub is_in_torch_module: bool,
    /// How often a stack with this frame on top was read, or [`NEEDED`] once that was of use.
    readings: AtomicU32,
    entered: OnceLock<Option<&'static Entered>>,
}

const NEEDED: u32 = u32::MAX;
const MOST_READINGS_IN_VAIN: u32 = 16;

/// The frameworks' functions whose variables tell something, and whose the others are.
#[derive(Clone, Copy, PartialEq)]
pub enum FrameKind {
    /// The user's code.
    Own,
    /// Installed or generated.
    Foreign,
    ModuleCall,
    OptimizerStep,
    /// It runs PyTorch's backward pass.
    Backward,
    /// It runs a part of the forward pass again.
    Checkpoint,
    /// The code that Inductor has generated, and its caller.
    CompiledCode,
    CompiledGraph,
    InductorLaunch,
    TritonLaunch,
    /// The launch of a Triton kernel that has been compiled ahead.
    TritonRunner,
    /// A compiler or an autotuner, whose launches are not the program's.
    Tuning,
}

/// The end of a file's path, and a function in it.
const TELLING: [(&str, &str, FrameKind); 14] = [
    ("/torch/nn/modules/module.py", "_call_impl", FrameKind::ModuleCall),
    ("/torch/optim/optimizer.py", "wrapper", FrameKind::OptimizerStep),
    ("/torch/autograd/graph.py", "_engine_run_backward", FrameKind::Backward),
    ("/torch/utils/checkpoint.py", "recompute_fn", FrameKind::Checkpoint),
    ("/torch/utils/checkpoint.py", "backward", FrameKind::Checkpoint),
    ("/torch/_inductor/output_code.py", "__call__", FrameKind::CompiledGraph),
    ("/torch/_inductor/runtime/triton_heuristics.py", "run", FrameKind::InductorLaunch),
    ("/triton/runtime/jit.py", "run", FrameKind::TritonLaunch),
    ("/triton/compiler/compiler.py", "runner", FrameKind::TritonRunner),
    ("/triton/runtime/autotuner.py", "_bench", FrameKind::Tuning),
    ("/torch/_inductor/runtime/triton_heuristics.py", "bench", FrameKind::Tuning),
    ("/torch/_inductor/runtime/benchmarking.py", "benchmark_gpu", FrameKind::Tuning),
    ("/torch/_inductor/compile_fx.py", "compile_fx_inner", FrameKind::Tuning),
    ("/torch/_dynamo/convert_frame.py", "_compile", FrameKind::Tuning),
];

impl FrameKind {
    pub fn launches_triton(self) -> bool {
        matches!(self, Self::InductorLaunch | Self::TritonLaunch | Self::TritonRunner)
    }

    fn of(file: &str, function: &str) -> Self {
        if let Some(telling) = TELLING.iter().find(|telling| function == telling.1 && file.ends_with(telling.0)) {
            return telling.2;
        }
        // Inductor names its files by a hash, in a folder that the user can choose.
        let stem = file.rsplit('/').next().and_then(|name| name.strip_prefix('c')?.strip_suffix(".py"));
        if stem.is_some_and(|hash| {
            hash.len() == 51 && hash.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
        }) {
            return Self::CompiledCode;
        }
        // Generated code has a file that is named `<like this>`.
        if file.starts_with('<') || is_python_package(file) { Self::Foreign } else { Self::Own }
    }
}

impl Frame {
    fn of(python: Held, object: &Object) -> Option<&'static Self> {
        // SAFETY: it is a frame, and its code comes as a new reference.
        let (code, position) = unsafe {
            (python.own((python.api.PyFrame_GetCode)(object.pointer))?, (python.api.PyFrame_GetLasti)(object.pointer))
        };
        Some(FRAMES.get_or_default(((code.address() as u64) >> 3 << 20) ^ position as u64).get_or_init(|| {
            let text = |name| code.field(name).as_ref().and_then(Object::text).unwrap_or("?").to_owned();
            let (file, function) = (text(c"co_filename"), text(c"co_name"));
            // SAFETY: it is a frame.
            let line = unsafe { (python.api.PyFrame_GetLineNumber)(object.pointer) }.max(0) as u32;
            code.clone().keep();
            let kind = FrameKind::of(&file, &function);
            let path = if kind == FrameKind::Own {
                crate::inherited::inheritance().directory.join(&file)
            } else {
                (&file).into()
            };
            Self {
                place: format!("{}:{line}", path.display()),
                is_in_torch_module: file.contains("/torch/nn/modules/"),
                readings: 0.into(),
                entered: OnceLock::new(),
                file,
                function,
                line,
                kind,
            }
        }))
    }

    /// The frame that a thread is in.
    pub fn innermost(python: Held, thread: ThreadState) -> Option<&'static Self> {
        // SAFETY: the thread exists, and its frame comes as a new reference.
        Self::of(python, &unsafe { python.own((python.api.PyThreadState_GetFrame)(thread)) }?)
    }

    /// Whether a stack with this frame on top is still worth reading. Most calls only free a tensor or read a number.
    pub fn count_reading(&self) -> bool {
        let readings = self.readings.load(Relaxed);
        if readings < MOST_READINGS_IN_VAIN {
            self.readings.store(readings + 1, Relaxed);
        }
        readings != MOST_READINGS_IN_VAIN || self.kind == FrameKind::Backward
    }

    pub fn note_need(&self) {
        self.readings.store(NEEDED, Relaxed);
    }

    /// A place that has only this line.
    #[inline]
    pub fn entered(&self) -> Option<&'static Entered> {
        *self.entered.get_or_init(|| Terms { source: Some(&self.place), ..Terms::default() }.enter())
    }

    pub fn source(&self) -> Source {
        Source { function: Some(self.function.clone()), line: Some((self.file.clone(), self.line)) }
    }
}

/// The frames of a thread that runs no Python meanwhile, innermost first, each with its frame object. In a free-threaded
/// Python it must be the calling thread.
pub fn frames<'a>(python: Held<'a>, thread: ThreadState) -> impl Iterator<Item = (&'static Frame, Object<'a>)> {
    let mut latest: Option<Object> = None;
    // Asking for a caller may make its frame object, so that is left until it is wanted.
    let next = move || {
        // SAFETY: the thread exists, `latest` is a frame, and the answer is a new reference.
        let object = unsafe {
            python.own(match &latest {
                None => (python.api.PyThreadState_GetFrame)(thread),
                Some(inner) => (python.api.PyFrame_GetBack)(inner.pointer),
            })
        }?;
        latest = Some(object.clone());
        Some(object)
    };
    std::iter::from_fn(next).fuse().filter_map(move |object| Some((Frame::of(python, &object)?, object))).take(DEEPEST)
}

/// All of [`frames`], which `visit` sees on the way.
pub fn walk<'a>(
    python: Held<'a>,
    thread: ThreadState,
    mut visit: impl FnMut(&'static Frame, &Object<'a>),
) -> Vec<&'static Frame> {
    let mut all = Vec::with_capacity(32);
    for (frame, object) in frames(python, thread) {
        visit(frame, &object);
        all.push(frame);
    }
    all
}
