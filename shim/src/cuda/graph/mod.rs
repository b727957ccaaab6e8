//! Executable graphs. Their kernel nodes are numbered at each launch. Where any is to be looked at, the graph runs node by
//! node; where its nodes rule that out, it runs whole and they are looked at afterwards.

mod anchors;
mod attributes;
mod branches;
mod captured;
mod conditions;
mod edges;
mod node;
mod unroll;

use super::driver::{OwnCalls, cuStreamWaitEvent};
use super::invocation::Invocation;
use super::launch::{Job, forward_unseen, prepare};
use super::marker::Marker;
use super::order::stale;
use super::streams::Stream;
use super::unread::{Obstacle, Unread};
use super::{counter, memory, peers};
use crate::call::Call;
use crate::changes;
use crate::cuda::args;
use crate::frameworks::{self, Known};
use crate::gaps;
use crate::guard::guarded;
use crate::labels::{Position, scope, steps};
use crate::launch::{self, Plan, watches_memory};
use crate::observe::poison;
use crate::session::settings;
use crate::system::{Lock, PerProcess, peek};
use crate::track::names;
use branches::Branches;
pub use conditions::forget as forget_conditions;
use edges::Edges;
use gputap_format::index::{Concern, Kernel};
use gputap_format::journal::Name;
use gputap_format::settings::Check;
use gputap_specs::Kind;
use node::{Node, Step, Work, kind};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How many kernels the log names for one launch.
const LISTED: usize = 64;
/// How many launches of a graph run node by node to show which arguments its kernels write.
const PROVING_LAUNCHES: u64 = 2;

#[derive(Clone, Default)]
struct Executable {
    nodes: Arc<Vec<Node>>,
    /// The end of its latest launch. The driver orders a graph's launches, and we must too.
    latest: Option<Arc<Marker>>,
    /// `None` after a change, until the next launch.
    anchors: Option<Arc<[anchors::Anchored]>>,
    launches: u64,
}

static EXECUTABLES: PerProcess<Lock<HashMap<u64, Executable>>> = PerProcess::new();
/// Kernels can launch such graphs, but only from inside a graph.
static HAS_DEVICE_GRAPHS: AtomicBool = AtomicBool::new(false);
/// A graph can own objects of the program's, which its nodes use.
static HAS_USER_OBJECTS: AtomicBool = AtomicBool::new(false);

/// For a graph that the driver has just accepted.
fn read(graph: u64) -> Vec<Node> {
    // SAFETY: the driver has just accepted it.
    unsafe { node::read_graph(graph) }.unwrap_or_else(|| {
        gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
            "a graph's nodes cannot be read, so its kernels are not counted".into()
        });
        vec![Node::obstacle("nodes that cannot be read".into())]
    })
}

pub fn instantiate(call: &mut Call) {
    const DEVICE_LAUNCH: u64 = 4;
    if call.forward()
        && let Some(handle) = peek(call.arg("phGraphExec"))
    {
        let flags = match call.row().base {
            "cuGraphInstantiateWithFlags" => call.arg("flags"),
            "cuGraphInstantiateWithParams" => peek(call.arg("instantiateParams")).unwrap_or(0),
            _ => 0,
        };
        HAS_DEVICE_GRAPHS.fetch_or(flags & DEVICE_LAUNCH != 0, Relaxed);
        let (nodes, mut works) = (read(call.arg("hGraph")), Vec::new());
        node::flatten(&nodes, &mut works);
        let anchors = stale::watches_graphs().then(|| anchors::all_of(&works).into());
        EXECUTABLES.lock().insert(handle, Executable { nodes: nodes.into(), anchors, ..Executable::default() });
    }
}

/// A launch into a capture. `is_forwarded` says that the driver has taken it already.
pub fn note_captured(call: &mut Call, invocation: &Invocation, stream: &Stream, is_forwarded: bool) {
    if (settings().needs_labels() || counter::is_on()) && (is_forwarded || call.forward()) {
        captured::note(call, invocation, captured::latest_node(stream));
    }
}

/// The calls that can add a kernel or a conditional node to a graph.
pub fn add_node(call: &mut Call) {
    if !call.forward() {
        return;
    }
    let given = call.arg("nodeParams");
    // A `CUgraphNodeParams` has the type, and then a union.
    let (kind, params) = match call.row().base.starts_with("cuGraphAddNode") {
        true => (peek(given), given + 16),
        false => (Some(kind::KERNEL), given),
    };
    if kind == Some(kind::CONDITIONAL) {
        conditions::note(call, params);
    }
    let params = (kind == Some(kind::KERNEL) && settings().needs_labels()).then_some(params);
    if let Some(invocation) = params.and_then(node::invocation_at) {
        captured::note(call, &invocation, peek(call.arg("phGraphNode")));
    }
}

pub fn retain_user_object(_: &mut Call) {
    HAS_USER_OBJECTS.store(true, Relaxed);
}

/// The driver keeps what a graph owns until its launches end, but knows nothing of those that we ran node by node.
fn await_release(handle: u64) {
    let latest = EXECUTABLES.lock().get(&handle).and_then(|executable| executable.latest.clone());
    if let Some(latest) = latest.filter(|latest| HAS_USER_OBJECTS.load(Relaxed) && latest.is_pending()) {
        latest.drain();
    }
}

pub fn destroy(call: &mut Call) {
    let args::cuGraphExecDestroy { hGraphExec } = call.args();
    await_release(hGraphExec);
    EXECUTABLES.lock().remove(&hGraphExec);
}

/// Changes the nodes without holding a lock, since that may ask the driver.
fn change(call: &mut Call, apply: impl FnOnce(&Call, &mut Vec<Node>)) {
    let handle = call.arg("hGraphExec");
    let take = |executable: &mut Executable| std::mem::take(&mut executable.nodes);
    if call.forward()
        && let Some(mut nodes) = { EXECUTABLES.lock().get_mut(&handle).map(take) }
    {
        apply(call, Arc::make_mut(&mut nodes));
        EXECUTABLES
            .lock()
            .entry(handle)
            .and_modify(|executable| (executable.nodes, executable.anchors) = (nodes, None));
    }
}

pub fn update(call: &mut Call) {
    await_release(call.arg("hGraphExec"));
    change(call, |call, nodes| *nodes = node::keeping_handles(nodes, read(call.arg("hGraph"))));
}

/// Changes the node that the call names. `apply` returns `None` for a change that it cannot follow.
fn change_node(call: &mut Call, apply: impl FnOnce(&Call, &mut Node) -> Option<()>) {
    change(call, |call, nodes| {
        let is_followed =
            node::find(nodes, call.arg("hNode")).is_some_and(|node| apply(call, node).is_some() && !node.is_doubtful);
        if !is_followed && nodes.last().is_none_or(|last| last.handle != 0) {
            nodes.push(Node::obstacle(format!("a node that {} has changed", call.row().base)));
        }
    });
}

pub fn enable_node(call: &mut Call) {
    change_node(call, |call, node| {
        node.is_enabled = call.arg("isEnabled") != 0;
        Some(())
    });
}

/// All the `cuGraphExec*NodeSet*` functions.
pub fn set_node(call: &mut Call) {
    change_node(call, |call, node| {
        let name = call.row().base;
        let given = call.any_named(&["nodeParams", "copyParams", "memsetParams", "childGraph", "event"])?;
        let kinds = ["Kernel", "Memcpy", "Memset", "Host", "ChildGraph", "Empty", "EventWait", "EventRecord"];
        let (kind, address) = match name {
            // A `CUgraphNodeParams`: the type, then a union, in which a copy has two more words in front.
            "cuGraphExecNodeSetParams" => match peek(given).unwrap_or(u32::MAX) {
                kind::COPY => (kind::COPY, given + 32),
                kind @ (kind::CHILD | kind::WAIT | kind::RECORD) => (kind, peek(given + 16).unwrap_or(0)),
                kind => (kind, given + 16),
            },
            _ => (kinds.iter().position(|kind| name.contains(kind)).map_or(u32::MAX, |kind| kind as u32), given),
        };
        if !matches!(node.work, Work::Unrepeatable(_)) {
            node.work = node.work.updated(call, kind, address)?;
        }
        Some(())
    });
}

pub fn launch(call: &mut Call) {
    let _settings = changes::before_launch();
    let args::cuGraphLaunch { hGraphExec: handle, hStream } = call.args();
    let Some(stream) = Stream::of(call, hStream) else { return forward_unseen(call) };
    if stream.is_captured() {
        return;
    }
    let known = EXECUTABLES.lock().get(&handle).cloned();
    let Some(Executable { nodes, latest, anchors, launches: earlier_launches }) = known else {
        return forward_unseen(call);
    };
    let mut works = Vec::new();
    node::flatten(&nodes, &mut works);
    let name = names::name(Kind::GraphExec, handle);
    let ends_of_steps = launches(&works).filter_map(|(_, known)| Some((known.ends_step?, known))).collect();
    let replay =
        Replay { name, ends_of_steps, is_proving: crate::order::is_on() && earlier_launches < PROVING_LAUNCHES };
    let anchors = anchors.or_else(|| stale::watches_graphs().then(|| anchors::all_of(&works).into()));
    anchors.iter().for_each(|all| anchors::check(call, name, &works, all));
    frameworks::torch::unwritten::remove_all();
    let may_unroll = watches_memory() || settings().time;
    let _own = may_unroll.then(|| OwnCalls::enter(stream.context.handle));
    if let Some(latest) = latest.filter(|latest| latest.is_pending()) {
        // SAFETY: the stream is live, and the marker keeps its event.
        unsafe { cuStreamWaitEvent(stream.handle, latest.event, 0) };
    }
    let counted = counter::is_on().then(|| counter::before(&stream, false));
    let numbers = if is_to_be_unrolled(&works, &stream, &replay) {
        unrolled(call, &nodes, &stream, &replay)
    } else {
        whole(call, &nodes, &works, &stream, &replay)
    };
    if may_unroll {
        let marker = Marker::record(&stream).ok().map(Arc::new);
        EXECUTABLES.lock().entry(handle).and_modify(|executable| {
            (executable.latest, executable.launches) = (marker, earlier_launches + 1);
            if Arc::ptr_eq(&executable.nodes, &nodes) {
                executable.anchors = anchors;
            }
        });
    }
    if let (Some(begun), Some(&first), Some(&last)) = (counted, numbers.first(), numbers.last()) {
        let (nodes, step) = (nodes.clone(), steps::current());
        let what = counter::What::Graph(Arc::new(move || kernels_of(&nodes, step)));
        counter::after(&stream, begun, counter::Launched { first, last, what }, counter::Arguments::default());
    }
    call.launch = numbers.first().copied();
    call.extra.extra("launches").unsigned(numbers.len() as u64);
    call.extra.extra("kernels").list(numbers.len().min(LISTED));
    launches(&works).take(numbers.len().min(LISTED)).for_each(|(kernel, _)| call.extra.kernel(kernel.id));
}

/// The kernels of one launch in this step, in the order of their numbers.
fn kernels_of(nodes: &[Node], step: u64) -> Vec<(Arc<Invocation>, Position)> {
    let mut works = Vec::new();
    node::flatten(nodes, &mut works);
    let kernel = |work: &Work| match work {
        Work::Kernel { invocation, known, .. } => {
            Some((invocation.clone(), Position { step, place: known.place, is_unwatched: false }))
        }
        _ => None,
    };
    works.into_iter().filter_map(kernel).collect()
}

fn launches<'a>(works: &'a [&Work]) -> impl Iterator<Item = (&'static Kernel, &'a Known)> {
    works.iter().filter_map(|work| {
        if let Work::Kernel { invocation, known, .. } = work {
            Some((invocation.function.kernel, &**known))
        } else {
            None
        }
    })
}

fn is_to_be_unrolled(works: &[&Work], stream: &Stream, replay: &Replay) -> bool {
    let (settings, name) = (settings(), replay.name);
    // The plans below know nothing of steps that begin at a kernel.
    let begins_steps = watches_memory() && launches(works).any(|(kernel, _)| steps::begin_at(&kernel.spellings()));
    let concerns_all =
        settings.sync || settings.time || settings.checks(Check::Bounds) || begins_steps || replay.is_proving;
    let plan = |((kernel, position), number)| Plan::of(kernel, position, number);
    let mut plans = replay.positions(works).zip(launch::next_number()..).map(plan);
    if !concerns_all && (!watches_memory() || plans.all(Plan::is_idle)) {
        return false;
    }
    let from_device = || HAS_DEVICE_GRAPHS.load(Relaxed).then(|| "kernels that may launch other graphs".into());
    let Some(obstacle) = works.iter().find_map(|work| unroll::obstacle(work, stream)).or_else(from_device) else {
        return true;
    };
    gaps::remark(|| {
        format!(
            "{name} has {obstacle}, so it and graphs like it run whole, and their kernels are looked at only afterwards"
        )
    });
    false
}

/// One launch of a graph.
struct Replay<'a> {
    name: Name,
    /// The last kernel of each optimizer's step that was captured, by that step's serial number.
    ends_of_steps: BTreeMap<u64, &'a Known>,
    is_proving: bool,
}

impl Replay<'_> {
    fn ends_step(&self, known: &Known) -> bool {
        known
            .ends_step
            .and_then(|serial| self.ends_of_steps.get(&serial))
            .is_some_and(|last| std::ptr::eq(*last, known))
    }

    /// Where each kernel will stand, if the graph starts now.
    fn positions(&self, works: &[&Work]) -> impl Iterator<Item = (&'static Kernel, Position)> {
        launches(works).scan(steps::current(), |step, (kernel, known)| {
            let position = Position { step: *step, ..Position::now(known.place) };
            *step += u64::from(self.ends_step(known) && steps::follow_optimizer());
            Some((kernel, position))
        })
    }

    fn job(&self, work: &Work, stream: &Arc<Stream>) -> Option<Job> {
        let Work::Kernel { invocation, known, .. } = work else { return None };
        frameworks::arrive(invocation.function.kernel);
        let job = Job::new(invocation.clone(), stream.clone(), Some(self.name), known.clone());
        if self.ends_step(known) {
            frameworks::end_replayed_step();
            frameworks::follow_scope();
        }
        Some(job)
    }
}

fn unrolled(call: &mut Call, nodes: &[Node], stream: &Arc<Stream>, replay: &Replay) -> Vec<u64> {
    const UNKNOWN_ERROR: i32 = 999;
    let (mut steps, mut numbers, mut code) = (Vec::new(), Vec::new(), 0);
    node::steps(nodes, &[], &mut steps);
    let (mut branches, mut edges) = (Branches::new(&steps, stream), Edges::begin(replay.name, stream));
    // Should we fail midway, the graph must neither run again nor pass for launched.
    call.answer(UNKNOWN_ERROR);
    for step in &steps {
        let (work, stream) = (step.work, branches.begin_step());
        let mut outcome = None;
        // A failure of ours around a node must not keep it from running.
        guarded(|| {
            let mut submit = |_: &mut Call| *outcome.insert(unroll::enqueue(work, stream.handle)) == 0;
            let mut job = replay.job(work, &stream);
            edges.iter_mut().for_each(|edges| edges.enter(call, step, job.as_mut()));
            match job {
                Some(job) => numbers.extend(job.run(call, submit)),
                None if submit(call) => unroll::note_writes(work, call.row().name, &stream),
                None => {}
            }
        });
        code = outcome.unwrap_or_else(|| unroll::enqueue(work, stream.handle));
        if code != 0 {
            break;
        }
        if matches!(work, Work::Host(_)) {
            peers::note_wait(&stream);
        }
        branches.end_step();
    }
    call.answer(code);
    numbers
}

fn has_conditions(works: &[&Work]) -> bool {
    works.iter().any(|work| matches!(work, Work::Conditional { .. }))
}

/// Says what a look at a whole graph's end cannot show.
fn report_unseen(works: &[&Work], name: Name) {
    if works.iter().any(|work| matches!(work, Work::Conditional { is_loop: true, .. })) {
        gaps::report(&[Concern::Values, Concern::Buffers], gaps::NO_REMEDY, || {
            format!("{name} has a loop, of which only what the last round leaves is seen")
        });
    }
    if has_conditions(works) && (crate::order::is_on() || poison::is_on()) {
        gaps::report(&[Concern::Order, Concern::Uninit], gaps::NO_REMEDY, || {
            format!(
                "only the device knows which conditional nodes of {name} run, so order and uninit do not judge them"
            )
        });
    }
    if HAS_DEVICE_GRAPHS.load(Relaxed) {
        gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
            "graphs that kernels launch are not dumped or checked".into()
        });
    }
}

/// A NaN that one node makes may be gone when the graph ends, if a later one writes there too.
fn report_overwritten(job: &Job, written: &mut HashSet<u64>, name: Name) {
    let plan = Plan::next(job.invocation.function.kernel, job.position);
    let concerns: &[_] = match (plan.scan, plan.dump_after) {
        (true, true) => &[Concern::Values, Concern::Buffers],
        (true, false) => &[Concern::Values],
        (false, true) => &[Concern::Buffers],
        (false, false) => return,
    };
    let outputs: HashSet<_> = job.targets.iter().filter(|it| !it.buffer.read_only).map(|it| it.address).collect();
    if !outputs.is_disjoint(written) {
        gaps::report(concerns, gaps::NO_REMEDY, || {
            format!(
                "{name} runs whole, and several of its kernels write the same memory, so only what the last leaves is seen"
            )
        });
    }
    written.extend(outputs);
}

fn whole(call: &mut Call, nodes: &[Node], works: &[&Work], stream: &Arc<Stream>, replay: &Replay) -> Vec<u64> {
    let name = replay.name;
    prepare(stream);
    if !call.forward() {
        return Vec::new();
    }
    if has_conditions(works) {
        gaps::remark(|| {
            format!(
                "each kernel in a conditional node of {name} counts as one launch, though it may run never or often"
            )
        });
    }
    let opens_later = || replay.positions(works).any(|(_, position)| scope::is_open(position.step));
    if watches_memory() && (scope::is_open(steps::current()) || opens_later()) {
        report_unseen(works, name);
    }
    let (mut steps, mut written, mut edges) = (Vec::new(), HashSet::new(), Edges::begin(name, stream));
    node::steps(nodes, &[], &mut steps);
    let freed_by = |(at, step): (usize, &Step)| if let Work::Free(base) = step.work { Some((*base, at)) } else { None };
    let last_frees: HashMap<_, _> = steps.iter().enumerate().filter_map(freed_by).collect();
    let follow = |(at, step): (usize, &Step)| {
        if let Work::Allocate { address, bytes, device } = *step.work {
            memory::allocated_by_graph(call, address, bytes, device);
        }
        let mut job = replay.job(step.work, stream);
        edges.iter_mut().for_each(|edges| edges.enter(call, step, job.as_mut()));
        match *step.work {
            Work::Free(base) => memory::freed_by_graph(call, base),
            _ if !watches_memory() => {}
            _ if step.is_conditional => unroll::note_possible_writes(step.work, call.row().name, stream),
            _ => unroll::note_writes(step.work, call.row().name, stream),
        }
        let mut job = job?;
        job.is_conditional = step.is_conditional;
        let is_freed = |base| last_frees.get(&base).is_some_and(|&free| free > at);
        for target in job.targets.extract_if(.., |target| is_freed(target.allocation.base)) {
            job.unread.push(Unread { buffer: target.named_buffer(), obstacle: Obstacle::FreedByGraph });
        }
        report_overwritten(&job, &mut written, name);
        Some(job.follow(call, true))
    };
    steps.iter().enumerate().filter_map(follow).collect()
}
