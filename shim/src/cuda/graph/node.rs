//! A graph's nodes as we keep them: enough to name the kernels, and to run each node by itself.

use super::attributes;
use super::{captured, conditions};
use crate::call::Call;
use crate::cuda::contexts::Context;
use crate::cuda::copies::Transfer;
use crate::cuda::copy_3d::Copy3D;
use crate::cuda::driver::{NOT_SUPPORTED, Shape, ask, cuda_functions};
use crate::cuda::functions::Function;
use crate::cuda::invocation::Invocation;
use crate::cuda::modules;
use crate::frameworks::Known;
use crate::gaps;
use crate::system::peek;
use gputap_format::index::Concern;
use std::collections::{BTreeSet, HashMap};
use std::ptr::null_mut;
use std::sync::Arc;

cuda_functions! {
    fn cuGraphGetNodes(graph: u64, nodes: *mut u64, count: *mut usize);
    fn cuGraphGetEdges(graph: u64, from: *mut u64, to: *mut u64, count: *mut usize);
    fn cuGraphGetEdges_v2(graph: u64, from: *mut u64, to: *mut u64, data: *mut u64, count: *mut usize);
    fn cuGraphNodeGetType(node: u64, kind: *mut u32);
    fn cuGraphKernelNodeGetParams_v2(node: u64, params: *mut KernelParams);
    fn cuGraphMemcpyNodeGetParams(node: u64, params: *mut Copy3D);
    fn cuGraphMemsetNodeGetParams(node: u64, params: *mut Fill);
    fn cuGraphHostNodeGetParams(node: u64, params: *mut [u64; 2]);
    fn cuGraphChildGraphNodeGetGraph(node: u64, graph: *mut u64);
    fn cuGraphEventWaitNodeGetEvent(node: u64, event: *mut u64);
    fn cuGraphEventRecordNodeGetEvent(node: u64, event: *mut u64);
    fn cuGraphMemAllocNodeGetParams(node: u64, params: *mut AllocationParams);
    fn cuGraphMemFreeNodeGetParams(node: u64, address: *mut u64);
}

/// `CUgraphNodeType`.
pub mod kind {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const FILL: u32 = 2;
    pub const HOST: u32 = 3;
    pub const CHILD: u32 = 4;
    pub const EMPTY: u32 = 5;
    pub const WAIT: u32 = 6;
    pub const RECORD: u32 = 7;
    pub const ALLOCATE: u32 = 10;
    pub const FREE: u32 = 11;
    pub const CONDITIONAL: u32 = 13;
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`. The first version ends before `kernel`.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::AnyBitPattern)]
pub struct KernelParams {
    function: u64,
    shape: Shape,
    params: u64,
    extra: u64,
    kernel: u64,
    context: u64,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::AnyBitPattern)]
pub struct Fill {
    pub address: u64,
    pub pitch: u64,
    pub value: u32,
    pub element_size: u32,
    pub width: u64,
    pub height: u64,
}

impl Fill {
    pub fn transfer(&self) -> Transfer {
        Transfer::fill(self.address, self.width * u64::from(self.element_size), self.height.max(1), self.pitch)
    }
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`.
#[repr(C)]
#[derive(Default)]
pub struct AllocationParams {
    types: [u32; 3],
    device: i32,
    other_properties: [u64; 9],
    access: [u64; 2],
    bytes: u64,
    address: u64,
}

#[derive(Clone)]
pub enum Work {
    Kernel {
        invocation: Arc<Invocation>,
        known: Arc<Known>,
        /// 0 where it is not known.
        context: u64,
    },
    Copy(Box<Copy3D>),
    Fill(Fill),
    /// A function and its argument.
    Host([u64; 2]),
    Child(Vec<Node>),
    Wait(u64),
    Record(u64),
    Allocate {
        address: u64,
        bytes: u64,
        device: i32,
    },
    Free(u64),
    Nothing,
    /// Only the device knows which of its bodies runs, and how often.
    Conditional {
        is_loop: bool,
        bodies: Vec<Vec<Node>>,
    },
    /// It runs only as part of its graph, which has such a node.
    Unrepeatable(String),
}

#[derive(Clone)]
pub struct Node {
    pub handle: u64,
    pub work: Work,
    pub is_enabled: bool,
    /// The positions, in its graph, of the nodes that it depends on.
    after: Vec<usize>,
    /// No other node of its graph could run in its place.
    is_in_line: bool,
    /// An update has left it open whether `handle` and `is_enabled` are its own or another node's.
    pub is_doubtful: bool,
}

impl Node {
    /// Keeps a graph from running node by node, where what we know of it may be wrong.
    pub fn obstacle(reason: String) -> Self {
        Self {
            handle: 0,
            work: Work::Unrepeatable(reason),
            is_enabled: true,
            after: Vec::new(),
            is_in_line: true,
            is_doubtful: false,
        }
    }
}

/// The nodes in an order in which they may run, and otherwise in that of their making.
///
/// # Safety
/// The driver has just accepted `graph`.
pub unsafe fn read_graph(graph: u64) -> Option<Vec<Node>> {
    // SAFETY: the caller's promise; each list has the room that its count says.
    unsafe {
        let mut count = ask(|count| cuGraphGetNodes(graph, null_mut(), count))?;
        let mut handles = vec![0; count];
        (count == 0 || cuGraphGetNodes(graph, handles.as_mut_ptr(), &mut count) == 0).then_some(())?;
        let edges = |from, to, data, count: &mut usize| match cuGraphGetEdges_v2(graph, from, to, data, count) {
            NOT_SUPPORTED => cuGraphGetEdges(graph, from, to, count),
            code => code,
        };
        let mut count = ask(|count| edges(null_mut(), null_mut(), null_mut(), count))?;
        let [mut from, mut to, mut data] = std::array::from_fn(|_| vec![0; count]);
        (count == 0 || edges(from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr(), &mut count) == 0).then_some(())?;
        let mut nodes = in_order(&handles, from.into_iter().zip(to))?;
        for node in &mut nodes {
            node.work = read_node(node.handle).unwrap_or_else(|| {
                gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
                    "a graph has a node that cannot be read, so any kernels in that are not counted".into()
                });
                Work::Unrepeatable("a node that cannot be read".into())
            });
        }
        Some(nodes)
    }
}

/// The nodes, with no work yet.
fn in_order(handles: &[u64], edges: impl Iterator<Item = (u64, u64)>) -> Option<Vec<Node>> {
    let positions: HashMap<_, _> = handles.iter().zip(0..).collect();
    let (mut waits_for, mut dependents) = (vec![0; handles.len()], vec![Vec::new(); handles.len()]);
    for (from, to) in edges {
        let to: usize = *positions.get(&to)?;
        waits_for[to] += 1;
        dependents[*positions.get(&from)?].push(to);
    }
    let mut ready: BTreeSet<_> = (0..handles.len()).filter(|&at| waits_for[at] == 0).collect();
    let (mut order, mut after) = (Vec::new(), vec![Vec::new(); handles.len()]);
    while let Some(at) = ready.pop_first() {
        let is_in_line = ready.is_empty();
        for &next in &dependents[at] {
            after[next].push(order.len());
            waits_for[next] -= 1;
            ready.extend((waits_for[next] == 0).then_some(next));
        }
        let (handle, after) = (handles[at], std::mem::take(&mut after[at]));
        order.push(Node { handle, work: Work::Nothing, is_enabled: true, after, is_in_line, is_doubtful: false });
    }
    Some(order)
}

/// # Safety
/// The node is live.
unsafe fn read_node(node: u64) -> Option<Work> {
    // SAFETY: the caller's promise; each pointer is a place for its answer.
    unsafe {
        Some(match ask(|kind| cuGraphNodeGetType(node, kind))? {
            kind::KERNEL => {
                let params = ask(|params| cuGraphKernelNodeGetParams_v2(node, params))?;
                let invocation = Invocation { attributes: attributes::read(node), ..params.invocation() };
                Work::Kernel {
                    known: captured::find(&invocation, node),
                    invocation: invocation.into(),
                    context: context_of(&params),
                }
            }
            kind::COPY => Work::Copy(ask(|params| cuGraphMemcpyNodeGetParams(node, params))?.into()),
            kind::FILL => Work::Fill(ask(|params| cuGraphMemsetNodeGetParams(node, params))?),
            kind::HOST => Work::Host(ask(|params| cuGraphHostNodeGetParams(node, params))?),
            kind::CHILD => Work::Child(read_graph(ask(|graph| cuGraphChildGraphNodeGetGraph(node, graph))?)?),
            kind::EMPTY => Work::Nothing,
            kind::WAIT => Work::Wait(ask(|event| cuGraphEventWaitNodeGetEvent(node, event))?),
            kind::RECORD => Work::Record(ask(|event| cuGraphEventRecordNodeGetEvent(node, event))?),
            kind::ALLOCATE => {
                let AllocationParams { address, bytes, device, .. } =
                    ask(|params| cuGraphMemAllocNodeGetParams(node, params))?;
                Work::Allocate { address, bytes, device }
            }
            kind::FREE => Work::Free(ask(|address| cuGraphMemFreeNodeGetParams(node, address))?),
            kind::CONDITIONAL => {
                let condition = conditions::of(node)?;
                let bodies = condition.bodies.iter().map(|&body| read_graph(body)).collect::<Option<_>>()?;
                Work::Conditional { is_loop: condition.is_loop, bodies }
            }
            other => {
                let name = gputap_specs::constant_name("CUgraphNodeType", other.into());
                Work::Unrepeatable(format!("a node of type {}", name.map_or_else(|| other.to_string(), String::from)))
            }
        })
    }
}

/// Beside a `CUfunction`, the driver does not promise to tell the context.
fn context_of(params: &KernelParams) -> u64 {
    if params.function == 0 || Context::is_known(params.context) {
        return params.context;
    }
    modules::known(params.function).filter(|module| module.is_loaded()).map_or(0, |module| module.context)
}

impl KernelParams {
    fn invocation(&self) -> Invocation {
        let function = Function::of(if self.function == 0 { self.kernel } else { self.function });
        Invocation::new(function, self.shape, self.params, self.extra)
    }
}

/// For kernel parameters of either version that the driver has accepted.
pub fn invocation_at(address: u64) -> Option<Invocation> {
    let mut words = [0; size_of::<KernelParams>() / 8];
    words[..7].copy_from_slice(&peek::<[u64; 7]>(address)?);
    // SAFETY: the structure is plain numbers.
    let first_version = unsafe { std::mem::transmute::<[u64; 9], KernelParams>(words) };
    Some(if first_version.function == 0 { peek(address)? } else { first_version }.invocation())
}

impl Work {
    /// The graphs inside it.
    fn inner(&self) -> &[Vec<Node>] {
        match self {
            Work::Child(nodes) => std::slice::from_ref(nodes),
            Work::Conditional { bodies, .. } => bodies,
            _ => &[],
        }
    }

    fn inner_mut(&mut self) -> &mut [Vec<Node>] {
        match self {
            Work::Child(nodes) => std::slice::from_mut(nodes),
            Work::Conditional { bodies, .. } => bodies,
            _ => &mut [],
        }
    }

    /// The node after the driver has accepted new parameters of this kind at `address`. A child or an event is given by its
    /// handle instead.
    pub fn updated(&self, call: &Call, kind: u32, address: u64) -> Option<Self> {
        Some(match (kind, self) {
            (kind::KERNEL, Work::Kernel { invocation: old, known, context }) => {
                let invocation = Invocation { attributes: old.attributes.clone(), ..invocation_at(address)? };
                let known = captured::updated(call, &invocation, known, old.function.kernel.id);
                Work::Kernel { invocation: invocation.into(), known, context: *context }
            }
            (kind::COPY, _) => Work::Copy(peek::<Copy3D>(address)?.into()),
            (kind::FILL, _) => Work::Fill(peek(address)?),
            (kind::HOST, _) => Work::Host(peek(address)?),
            // SAFETY: the driver has accepted it.
            (kind::CHILD, Work::Child(old)) => Work::Child(keeping_handles(old, unsafe { read_graph(address) }?)),
            (kind::WAIT, _) => Work::Wait(address),
            (kind::RECORD, _) => Work::Record(address),
            _ => return None,
        })
    }
}

/// After an update from another graph, the program goes on naming nodes by those of the first. The driver pairs branches by
/// the order in which their edges were made, which it does not tell.
pub fn keeping_handles(old: &[Node], mut new: Vec<Node>) -> Vec<Node> {
    let has_branches = new.iter().any(|node| !node.is_in_line);
    for (new, old) in new.iter_mut().zip(old) {
        (new.handle, new.is_enabled, new.is_doubtful) = (old.handle, old.is_enabled, has_branches);
        for (inner, old_inner) in new.work.inner_mut().iter_mut().zip(old.work.inner()) {
            *inner = keeping_handles(old_inner, std::mem::take(inner));
        }
    }
    if has_branches && old.iter().any(|node| !node.is_enabled) {
        new.push(Node::obstacle("a node that was disabled before an update".into()));
    }
    new
}

pub fn find(nodes: &mut [Node], handle: u64) -> Option<&mut Node> {
    nodes.iter_mut().find_map(|node| match node.handle == handle {
        true => Some(node),
        false => node.work.inner_mut().iter_mut().find_map(|inner| find(inner, handle)),
    })
}

/// The work that a launch may do, with child graphs and the bodies of conditional nodes opened.
pub fn flatten<'a>(nodes: &'a [Node], out: &mut Vec<&'a Work>) {
    for node in nodes.iter().filter(|node| node.is_enabled) {
        node.work.inner().iter().for_each(|inner| flatten(inner, out));
        out.push(&node.work);
    }
}

/// One piece of a launch's work, and the positions of those that it depends on.
pub struct Step<'a> {
    pub work: &'a Work,
    pub after: Vec<usize>,
    /// It is in the body of a conditional node, and so may not run.
    pub is_conditional: bool,
}

/// Like [`flatten`], with the order. A node that is disabled still passes that on, and so does the end of a child graph.
/// The graph's first nodes come after `start`.
pub fn steps<'a>(nodes: &'a [Node], start: &[usize], out: &mut Vec<Step<'a>>) {
    let mut positions = Vec::with_capacity(nodes.len());
    for node in nodes {
        let mut after: Vec<usize> = node.after.iter().map(|&earlier| positions[earlier]).collect();
        if after.is_empty() {
            after.extend(start);
        }
        let (work, first) = (if node.is_enabled { &node.work } else { &Work::Nothing }, out.len());
        work.inner().iter().for_each(|inner| steps(inner, &after, out));
        after.extend(first..out.len());
        if matches!(work, Work::Conditional { .. }) {
            out[first..].iter_mut().for_each(|step| step.is_conditional = true);
        }
        positions.push(out.len());
        out.push(Step { work, after, is_conditional: false });
    }
}
