//! Asks each framework about a launch, and takes the word of the one that knows best.

use super::dispatcher::{self, Running};
use super::pointee::Pointee;
use super::python::{self, Context, KernelCall, Parameter};
use super::tensor::{Meaning, Pointer};
use super::xla::Instruction;
use super::{attach, caller, cupy, nvtx, triton};
use crate::labels::{Entered, Terms, scope, steps};
use crate::origin::{self, CallSite, Role, Stacks, is_python_package};
use crate::session::settings;
use gputap_format::index::{self, Fused, Kernel, Phase};
use gputap_ledger::Access;
use std::sync::Arc;

/// How many of the operators in a fused kernel make up its `operator`.
const NAMED_OPERATORS: usize = 8;

/// A launch, as far as frameworks need to know it.
pub struct Launching<'a> {
    pub kernel: &'a Kernel,
    /// Of its parameters, where the driver tells them.
    pub sizes: &'a [usize],
    pub pointers: &'a [Pointer],
    /// It becomes a graph's node, which may run in any step.
    pub is_for_graph: bool,
}

/// What the frameworks said when a launch was made. A graph's node keeps it.
#[derive(Default)]
pub struct Known {
    pub place: Option<&'static Entered>,
    pub stacks: Stacks,
    /// The launch's pointers, without those that are known to be stale.
    pub pointees: Vec<Pointee>,
    /// What else its operator reads.
    pub other_inputs: Vec<Access>,
    /// The serial number of the optimizer's step that it is a part of, if that ends one of the program's.
    pub ends_step: Option<u64>,
    /// Equal for the launches of one call of one of PyTorch's own operators.
    pub operator_call: Option<u64>,
    /// Its `kernel_call` is this launch's.
    triton: Option<Arc<Context>>,
}

/// A kernel is about to run, alone or in a graph. Steps can begin and end there.
#[inline]
pub fn arrive(kernel: &Kernel) {
    if settings().step_at.is_some() {
        steps::pass(&kernel.spellings());
    } else if kernel.name.ends_with("amp_update_scale_cuda_kernel") && dispatcher::running().is_none() {
        // Its operator was not seen, in a graph or in a step that is left out.
        dispatcher::scaler_has_updated();
        dispatcher::follow_scope();
    }
}

impl Known {
    pub fn of(call: &impl CallSite, launching: &Launching) -> Self {
        if launching.is_for_graph || scope::wants_labels() {
            Self::ask(call, launching)
        } else {
            let place = settings().progress.then(|| super::lines::place(call)).flatten();
            Self { place, ..Self::of_memory(launching.pointers) }
        }
    }

    /// For a launch of which nothing can be asked.
    pub fn of_memory(pointers: &[Pointer]) -> Self {
        Self { pointees: each(pointers, |_| Meaning::Unknown), ..Self::default() }
    }

    pub fn is_at(&self, other: &Self) -> bool {
        self.place.map(|place| place.id) == other.place.map(|place| place.id)
    }

    pub fn without_labels(&self) -> Self {
        let pointees =
            self.pointees.iter().map(|it| Pointee { block: it.block.clone(), meaning: Meaning::Unknown, ..*it });
        Self { pointees: pointees.collect(), operator_call: self.operator_call, ..Self::default() }
    }

    /// For a graph's node that has got new parameters.
    pub fn keep_labels_of(&mut self, old: &Self) {
        if self.place.is_none_or(|entered| entered.place.operator.is_none()) {
            (self.place, self.stacks, self.ends_step) = (old.place, old.stacks.clone(), old.ends_step);
        }
    }

    /// The innermost.
    pub fn operator(&self) -> Option<&str> {
        let place = &self.place?.place;
        place.inner_operator.as_deref().or(place.operator.as_deref())
    }

    /// Empty unless a framework has named them.
    pub fn parameters(&self) -> &[Parameter] {
        self.kernel_call().map_or(&[], |call| &call.parameters)
    }

    fn kernel_call(&self) -> Option<&KernelCall> {
        self.triton.as_ref()?.kernel_call.as_ref()
    }

    fn ask(call: &impl CallSite, launching: &Launching) -> Self {
        let Launching { kernel, sizes, pointers, .. } = *launching;
        let range = nvtx::innermost();
        if let Some(instruction) = range.as_deref().and_then(Instruction::running) {
            let stacks = Stacks { native: None, interpreted: instruction.stack() };
            let mut meanings = instruction.meanings(kernel, pointers).into_iter().flatten();
            let pointees = each(pointers, |_| meanings.next().unwrap_or_default());
            return Self { place: instruction.terms().enter(), stacks, pointees, ..Self::default() };
        }
        let running = dispatcher::running();
        // PyTorch's own operators say all. Anything else has to be found on the stacks.
        let is_builtin = running.as_ref().is_some_and(|running| running.is_builtin);
        let native = (!is_builtin).then(|| origin::native_stack(call));
        let here = native.as_deref().and_then(python_context);
        let triton = here
            .clone()
            .filter(|here| here.kernel_call.as_ref().is_some_and(|call| sizes.is_empty() || triton::fits(call, sizes)));
        let facts = Facts {
            running: running.as_ref(),
            here: here.as_ref(),
            triton_function: triton.as_ref().map(|_| kernel.name.as_str()),
            native_line: native.as_deref().and_then(origin::own_line),
            ranges: range.and_then(|range| range.module_path()),
        };
        let stacks = Stacks { interpreted: facts.context().map(|context| context.clone() as _), native };
        let (pointees, other_inputs) = match triton.as_ref().and_then(|context| context.kernel_call.as_ref()) {
            _ if pointers.is_empty() => Default::default(),
            Some(call) => (each(pointers, |pointer| triton::meaning(call, pointer)), Vec::new()),
            None => {
                dispatcher::pointees(kernel, pointers).unwrap_or_else(|| (each(pointers, cupy::meaning), Vec::new()))
            }
        };
        let (ends_step, operator_call) =
            (dispatcher::counted_step(), running.as_ref().filter(|_| is_builtin).map(|it| it.call));
        Self { place: facts.place(), stacks, pointees, other_inputs, ends_step, operator_call, triton }
    }
}

fn each(pointers: &[Pointer], mut meaning: impl FnMut(Pointer) -> Meaning) -> Vec<Pointee> {
    let mut pointees: Vec<_> = pointers.iter().map(|&pointer| Pointee::new(pointer, meaning(pointer))).collect();
    // A compiler can give a result the memory of an operand.
    let addresses_with = |wanted| {
        let has_role = |it: &&Pointee| matches!(it.meaning, Meaning::Tensor { role, .. } if role == wanted);
        pointees.iter().filter(has_role).map(|it| it.pointer.value).collect::<Vec<_>>()
    };
    let (read, written) = (addresses_with(index::Role::Read), addresses_with(index::Role::Written));
    for Pointee { pointer, meaning, .. } in &mut pointees {
        if let Meaning::Tensor { role, .. } = meaning
            && read.contains(&pointer.value)
            && written.contains(&pointer.value)
        {
            *role = index::Role::Both;
        }
    }
    pointees
}

/// Whether `torch.compile` launches the graph. It frees a graph's inputs, and puts new ones in their places.
pub fn is_compilers_replay() -> bool {
    let here = caller::at_hand().map(caller::in_full);
    here.is_some_and(|here| here.frames.iter().any(|frame| frame.file.ends_with("/cudagraph_trees.py")))
}

/// The call of one of PyTorch's own operators that this thread is in.
pub fn operator_call() -> Option<u64> {
    dispatcher::running().filter(|running| running.is_builtin).map(|running| running.call)
}

/// The labels of a call that is no launch, as far as they are at hand.
pub fn place_at_hand() -> Option<&'static Entered> {
    scope::wants_labels().then_some(())?;
    let range = nvtx::innermost();
    if let Some(instruction) = range.as_deref().and_then(Instruction::running) {
        return instruction.terms().enter();
    }
    let (running, here) = (dispatcher::running(), python::released().filter(|here| here.idle_at.is_none()));
    let ranges = range.and_then(|range| range.module_path());
    Facts { running: running.as_ref(), here: here.as_ref(), triton_function: None, native_line: None, ranges }.place()
}

/// The context of a thread that Python has called from. A library that lets go of the lock on its own does so only once.
fn python_context(native: &[&'static origin::Code]) -> Option<Arc<Context>> {
    native.last().filter(|code| code.has_role(Role::Python))?;
    caller::at_hand().map(caller::in_full).or_else(|| {
        attach::look_for_frameworks();
        native.iter().filter_map(|code| code.library).for_each(attach::follow);
        python::read_now(caller::read)
    })
}

/// All that is known of where a launch comes from, unless that is XLA.
struct Facts<'a> {
    running: Option<&'a Running>,
    /// The thread's Python frames at this moment.
    here: Option<&'a Arc<Context>>,
    triton_function: Option<&'a str>,
    native_line: Option<&'static str>,
    ranges: Option<String>,
}

impl Facts<'_> {
    fn is_backward(&self) -> bool {
        self.running.is_some_and(|running| running.is_backward)
    }

    /// The frames at this moment, unless a backward pass runs them for a forward operator.
    fn forward_here(&self) -> Option<&Arc<Context>> {
        self.here.filter(|here| !here.frames.is_empty() && (!self.is_backward() || here.module.is_some()))
    }

    fn context(&self) -> Option<&Arc<Context>> {
        let of_operator = self.running.and_then(|running| running.context.as_ref());
        self.forward_here().filter(|here| here.own_frame().is_some()).or(of_operator).or(self.forward_here())
    }

    fn place(&self) -> Option<&'static Entered> {
        let module =
            self.forward_here().and_then(|here| here.module.as_ref()).or_else(|| self.running?.module.as_ref());
        let phase = match () {
            () if self.is_backward() => Some(Phase::Backward),
            () if module.is_some() || self.running.is_some_and(|running| running.is_differentiated) => {
                Some(Phase::Forward)
            }
            () => dispatcher::is_in_step().then_some(Phase::Optimizer),
        };
        let fused = self.here.filter(|_| self.triton_function.is_some()).map_or(&[][..], |here| here.fused);
        let fused_names = operators_of(fused);
        let innermost = fused_names.as_deref().or(self.triton_function).or_else(|| self.running?.operator());
        // One node runs a whole compiled graph, so its name says nothing.
        let node = self.running.and_then(|running| running.node()).filter(|node| !node.starts_with("CompiledFunction"));
        let python_line = self.context().and_then(|context| context.best_frame()).map(|frame| frame.place.as_str());
        let native_line = self.native_line.filter(|_| !self.is_backward() || python_line.is_none());
        Terms {
            phase,
            module: module.map(|module| module.path.as_str()).or(self.ranges.as_deref()),
            model: module.map(|module| &*module.model),
            operator: node.or(innermost),
            inner_operator: node.and(innermost),
            source: commonest_own_line(fused).or(native_line).or(python_line),
            fused,
            is_tuning: self.here.or(self.context()).is_some_and(|context| context.is_tuning),
        }
        .enter()
    }
}

/// `aten::relu+aten::sqrt`.
fn operators_of(fused: &[Fused]) -> Option<String> {
    const VIEWS: [&str; 7] = ["view", "reshape", "expand", "permute", "unsqueeze", "squeeze", "t"];
    let mut names = Vec::new();
    for name in fused.iter().map(|fused| fused.operator.as_str()) {
        let is_view = name.strip_prefix("aten::").is_some_and(|plain| VIEWS.contains(&plain));
        names.extend((!is_view && !names.contains(&name)).then_some(name));
    }
    if names.len() > NAMED_OPERATORS {
        names.splice(NAMED_OPERATORS.., ["..."]);
    }
    (!names.is_empty()).then(|| names.join("+"))
}

fn commonest_own_line(fused: &'static [Fused]) -> Option<&'static str> {
    let lines = || fused.iter().filter_map(|fused| fused.source.as_deref());
    lines().filter(|line| !is_python_package(line)).max_by_key(|line| lines().filter(|other| other == line).count())
}
