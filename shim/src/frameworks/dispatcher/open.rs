//! The operators and backward nodes that a thread is inside.

use super::operands::{Arguments, Made, Operands};
use super::sequence;
use crate::frameworks::caller;
use crate::frameworks::pointee::Pointee;
use crate::frameworks::python::{Context, Module};
use crate::frameworks::tensor::Pointer;
use crate::frameworks::torch::abi::{Abi, Record};
use crate::frameworks::torch::{self, unwritten};
use crate::observe::poison;
use crate::session::settings;
use gputap_format::index::Kernel;
use gputap_ledger::Access;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What the autograd engine calls its work around a node: the hooks before it, and the sums and casts after it.
const AROUND_NODE: &[u8] = b"autograd::engine::evaluate_function: ";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// `aten::mm`.
    Builtin,
    /// `c10d::allreduce_`, or a program's own.
    Registered,
    Node,
    /// A Python `autograd.Function`, or something that is only there for a profiler.
    Other,
}

struct Open {
    record: Record,
    /// The record's, which keeps it.
    name: *const [u8],
    kind: Kind,
    /// Where Python called it, or the operator that made this node. Without one, that of the next outer holds.
    context: Option<Arc<Context>>,
    /// The number of the first backward node that it may make.
    first_node: u64,
    first_block: u64,
    /// It gets a serial number at its first launch.
    call: Option<u64>,
    /// Under the `uninit` check: the tensors that it may write.
    outputs: Vec<Range<u64>>,
    first_input: usize,
    first_made: usize,
    argument_count: usize,
    /// Most operators launch nothing, so their tensors are read at the first launch.
    arguments: Option<Box<Arguments>>,
}

#[derive(Default)]
struct Thread {
    /// Outermost first.
    open: Vec<Open>,
    /// Of all open operators: each tensor's position among the arguments, and its `TensorImpl`.
    inputs: Vec<(usize, usize)>,
    made: Vec<Made>,
    /// The context of the node that ran last.
    latest_node: Option<Arc<Context>>,
}

thread_local!(static THREAD: RefCell<Thread> = RefCell::default());

#[inline]
fn with<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    THREAD.try_with(|thread| Some(work(&mut *thread.try_borrow_mut().ok()?))).ok()?
}

/// What PyTorch is doing on this thread.
pub struct Running {
    /// The backward node, unless a part of the forward pass is run again inside it.
    node: Option<Name>,
    /// The innermost, inside that node if there is one.
    operator: Option<Name>,
    pub is_builtin: bool,
    /// The innermost's serial number.
    pub call: u64,
    pub is_backward: bool,
    /// The operator has made a backward node.
    pub is_differentiated: bool,
    pub module: Option<Arc<Module>>,
    pub context: Option<Arc<Context>>,
}

type Name = smallvec::SmallVec<[u8; 64]>;

fn text(name: &[u8]) -> &str {
    str::from_utf8(name).unwrap_or_default()
}

impl Running {
    pub fn node(&self) -> Option<&str> {
        self.node.as_deref().map(text)
    }

    pub fn operator(&self) -> Option<&str> {
        self.operator.as_deref().map(text)
    }
}

impl Open {
    fn name(&self) -> &[u8] {
        // SAFETY: an entry goes when its record ends, at the latest.
        unsafe { &*self.name }
    }

    fn has_arguments(&self) -> bool {
        matches!(self.kind, Kind::Builtin | Kind::Registered)
    }
}

impl Thread {
    fn push(&mut self, abi: &Abi, record: Record, name: &[u8], kind: Kind, context: Option<Arc<Context>>) {
        // SAFETY: it only reads a counter of this thread's.
        let first_node = if context.is_some() { unsafe { (abi.functions.next_sequence_number)() } } else { u64::MAX };
        let (first_block, first_input, first_made) = (torch::blocks_made(), self.inputs.len(), self.made.len());
        if kind == Kind::Node {
            caller::set_in_backward_node(true);
        }
        self.open.push(Open {
            record,
            name,
            kind,
            context,
            first_node,
            first_block,
            call: None,
            outputs: Vec::new(),
            first_input,
            first_made,
            argument_count: 0,
            arguments: None,
        });
    }

    /// Whether the program itself has called `torch.empty`, or its like. An operator knows what it does with its own.
    fn is_making_empty(&self) -> bool {
        let makes_empty =
            |open: &Open| [&b"aten::empty"[..], b"aten::new_empty"].iter().any(|it| open.name().starts_with(it));
        let mut operators = self.open.iter().filter(|open| open.has_arguments());
        operators.clone().all(makes_empty) && operators.any(|open| open.context.is_some())
    }

    /// Those inside the innermost node, and that node.
    fn split_at_node(&self) -> (&[Open], Option<&Open>) {
        match self.open.iter().rposition(|open| open.kind == Kind::Node) {
            Some(at) => (&self.open[at + 1..], Some(&self.open[at])),
            None => (&self.open, None),
        }
    }
}

/// Returns its name.
///
/// # Safety
/// This is the record's start callback, which has asked for inputs if memory is watched.
#[inline]
pub unsafe fn start_operator<'a>(abi: &Abi, record: Record) -> &'a [u8] {
    // SAFETY: the caller's promise.
    let name = unsafe { abi.name(record) };
    if let Some(node) = name.strip_prefix(AROUND_NODE) {
        with(|thread| thread.push(abi, record, node, Kind::Node, None));
        return name;
    }
    // Newer versions mark the time that an operator spends in a dispatch mode. It is still that operator's.
    if name == b"PythonDispatchMode" {
        return name;
    }
    let kind = match () {
        () if name.starts_with(b"aten::") => Kind::Builtin,
        () if name.windows(2).any(|pair| pair == b"::") && !name.starts_with(b"profiler::") => Kind::Registered,
        () => Kind::Other,
    };
    with(|thread| {
        let is_nested = thread.open.last().is_some_and(|outer| outer.kind == Kind::Builtin);
        let mut context = if is_nested { None } else { caller::at_hand() };
        // In backward the forward operator's place counts, unless the forward pass itself runs again.
        context.take_if(|it| !it.is_recomputing && it.module.is_none() && thread.split_at_node().1.is_some());
        thread.push(abi, record, name, kind, context);
        if kind != Kind::Other && settings().watches_memory() {
            // SAFETY: the caller's promise.
            let count = unsafe { abi.inputs(record, |position, tensor| thread.inputs.push((position, tensor))) };
            let Some(open) = thread.open.last_mut() else { return };
            open.argument_count = count;
            if unwritten::has_any() {
                // SAFETY: the caller's promise.
                open.outputs =
                    unsafe { Arguments::read(abi, text(name), count, &thread.inputs[open.first_input..]) }.outputs();
            }
        }
    });
    name
}

/// # Safety
/// This is the record's start callback.
pub unsafe fn start_node(abi: &Abi, record: Record) {
    // SAFETY: the caller's promise.
    let (name, maker) = unsafe { (abi.name(record), abi.maker(record)) };
    with(|thread| {
        // No operator made the node that accumulates a gradient. It runs right after the one that completes that.
        if !name.ends_with(b"AccumulateGrad") {
            thread.latest_node = sequence::find(maker);
        }
        let context = thread.latest_node.clone();
        if let Some(around) = thread.open.last_mut().filter(|around| around.kind == Kind::Node && around.name() == name)
        {
            around.context.clone_from(&context);
        }
        thread.push(abi, record, name, Kind::Node, context);
    });
}

#[inline]
pub fn end(abi: &Abi, record: Record) {
    with(|thread| {
        let Some(at) = thread.open.iter().rposition(|open| open.record == record) else { return };
        let open = &thread.open[at];
        if let Some(context) = open.context.as_ref().filter(|_| open.first_node != u64::MAX) {
            // SAFETY: these only read counters of this thread's.
            let (next, id) =
                (unsafe { (abi.functions.next_sequence_number)() }, || unsafe { (abi.functions.thread_id)() });
            if next > open.first_node {
                sequence::note(id, open.first_node..next, &caller::in_full(context.clone()));
            }
        }
        open.outputs.iter().for_each(unwritten::remove);
        let is_inside_operator = thread.open[..at].iter().any(Open::has_arguments);
        if !is_inside_operator {
            thread.made.truncate(open.first_made);
        } else if let Some(&(0, tensor)) = thread.inputs.get(open.first_input) {
            // SAFETY: for these operators the tensor is also the result.
            let result = || unsafe { Made::read(abi, tensor) };
            if open.name().starts_with(b"aten::resize_") {
                thread.made.extend(result());
            } else if let Some(filled) = (open.name() == b"aten::copy_").then(result).flatten() {
                // A copy needs no launch, and the operator may go on to work in place.
                thread.made.iter_mut().for_each(|made| made.note_use(filled.address()));
            }
        }
        if open.kind == Kind::Node {
            caller::set_in_backward_node(thread.open[..at].iter().any(|outer| outer.kind == Kind::Node));
        }
        thread.inputs.truncate(open.first_input);
        thread.open.truncate(at);
    });
}

/// # Safety
/// `tensor` is a live `at::Tensor`, which is a pointer to its `TensorImpl`.
pub unsafe fn note_made(tensor: *const usize) {
    let Some(abi) = Abi::get().filter(|_| settings().watches_memory()) else { return };
    with(|thread| {
        // SAFETY: the caller's promise.
        let read = || unsafe { Made::read(abi, *tensor) };
        if let Some(made) = thread.open.last().filter(|open| open.has_arguments()).and_then(|_| read()) {
            if poison::is_on() && thread.is_making_empty() {
                let context = thread.open.iter().rev().find_map(|open| open.context.as_ref());
                // `make_graphed_callables` warms up on empty gradients, and drops what comes of them.
                let maker = context.and_then(|context| context.frames.first().copied().or(context.idle_at));
                if !maker.is_some_and(|frame| frame.file.ends_with("/torch/cuda/graphs.py")) {
                    made.note_unwritten(context.and_then(|context| context.line()));
                }
            }
            thread.made.push(made);
        }
    });
}

pub fn running() -> Option<Running> {
    let abi = Abi::get()?;
    with(|thread| {
        if let Some(context) = thread.open.iter_mut().rev().find_map(|open| open.context.as_mut()) {
            *context = caller::in_full(context.clone());
        }
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let call = *thread.open.last_mut()?.call.get_or_insert_with(|| CALLS.fetch_add(1, Relaxed));
        let innermost = thread.open.last()?;
        let (inside, node) = thread.split_at_node();
        let is_function =
            |open: &&Open| !open.name().iter().any(|byte| b" :".contains(byte)) && open.name() != b"CompiledFunction";
        let operator = inside.iter().rfind(|open| open.has_arguments()).or_else(|| inside.iter().rfind(is_function));
        let own_context = inside.iter().rev().find_map(|open| open.context.as_ref());
        let nearest = own_context.or_else(|| node?.context.as_ref());
        // A checkpoint's node stands for all that is run inside it.
        let is_checkpoint = |open: &&Open| open.kind == Kind::Node && text(open.name()).contains("Checkpoint");
        let around = thread.open.iter().rev().filter(is_checkpoint).filter_map(|open| open.context.as_ref());
        // The thread that runs a checkpoint again has none of the user's frames, if the model is an installed one.
        let mut all =
            thread.open.iter().rev().filter_map(|open| open.context.as_ref()).skip_while(|_| nearest.is_none());
        // SAFETY: it only reads a counter of this thread's.
        let next_node = unsafe { (abi.functions.next_sequence_number)() };
        Some(Running {
            node: node.filter(|_| own_context.is_none()).map(|node| Name::from_slice(node.name())),
            operator: operator.map(|open| Name::from_slice(open.name())),
            is_builtin: innermost.kind == Kind::Builtin,
            call,
            is_backward: node.is_some(),
            is_differentiated: inside.iter().any(|open| next_node > open.first_node),
            module: nearest.into_iter().chain(around).find_map(|context| context.module.clone()),
            context: all.find(|context| context.own_frame().is_some()).or(nearest).cloned(),
        })
    })?
}

/// What the innermost operator says of a launch's pointers, if there is one, and its other inputs.
pub fn pointees(kernel: &Kernel, pointers: &[Pointer]) -> Option<(Vec<Pointee>, Vec<Access>)> {
    let abi = Abi::get()?;
    with(|Thread { open, inputs, made, .. }| {
        let at = open.iter().rposition(|open| open.kind != Kind::Other).filter(|&at| open[at].has_arguments())?;
        let is_builtin = at + 1 == open.len() && open[at].kind == Kind::Builtin;
        let operator = &mut open[at];
        if operator.arguments.is_none() {
            // SAFETY: its caller keeps an operator's arguments until it returns.
            let arguments = unsafe {
                Arguments::read(abi, text(operator.name()), operator.argument_count, &inputs[operator.first_input..])
            };
            operator.arguments = Some(arguments.into());
        }
        let is_foreach = is_builtin && kernel.name.starts_with("multi_tensor_apply_kernel");
        let (arguments, first_block) = (operator.arguments.as_deref()?, operator.first_block);
        let operands = Operands { arguments, made: &made[operator.first_made..], is_builtin, is_foreach, first_block };
        let pointees = operands.pointees(pointers);
        let others = operands.other_inputs(&pointees);
        pointees.iter().for_each(|pointee| made.iter_mut().for_each(|made| made.note_use(pointee.pointer.value)));
        Some((pointees, others))
    })?
}
