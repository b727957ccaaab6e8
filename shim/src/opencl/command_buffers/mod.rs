//! `cl_khr_command_buffer`. Like a CUDA graph, a command buffer is run one command after the other while we look at launches.

mod node;
mod unroll;

use super::driver::ask;
use super::launch;
use super::queue::Queue;
use super::{args, command};
use crate::call::Call;
use crate::gaps;
use crate::launch::watches_memory;
use crate::session::{session, settings};
use crate::system::{Lock, PerProcess, peek_item};
use crate::track::names;
use gputap_format::index::Concern;
use gputap_specs::Kind;
use node::Node;
use opencl_sys::CL_DEVICE_EXTENSIONS_WITH_VERSION;
use std::collections::HashMap;
use std::sync::Arc;

/// Major, minor and patch.
type Version = [u32; 3];

/// From this version on, every `clCommand*` function has a `properties` parameter.
const ALL_HAVE_PROPERTIES: Version = [0, 9, 5];
/// PoCL 3.1 has this version, and reads a kernel's arguments only when the buffer is enqueued, against the specification.
const READS_ARGUMENTS_LATE: Version = [0, 9, 0];
const FIRST_UNKNOWN: Version = [1, 1, 0];

#[derive(Clone)]
struct CommandBuffer {
    queue: Arc<Queue>,
    /// `None` for one that we do not know.
    version: Option<Version>,
    nodes: Arc<Vec<Arc<Node>>>,
    is_finalized: bool,
    /// What keeps its commands from running outside it.
    obstacle: Option<String>,
}

static BUFFERS: PerProcess<Lock<HashMap<u64, CommandBuffer>>> = PerProcess::new();

impl CommandBuffer {
    fn obstacle_now(&self) -> Option<String> {
        if self.version == Some(READS_ARGUMENTS_LATE) && self.nodes.iter().any(|node| node.has_later_arguments()) {
            return Some(
                "a kernel's arguments were set again after it was recorded, and this driver may use the later ones"
                    .into(),
            );
        }
        self.obstacle.clone().or_else(|| self.nodes.iter().find_map(|node| node.obstacle()))
    }
}

fn looks_at_launches() -> bool {
    watches_memory() || settings().time
}

fn find(handle: u64) -> Option<CommandBuffer> {
    BUFFERS.lock().get(&handle).cloned()
}

fn change(handle: u64, change: impl FnOnce(&mut CommandBuffer)) {
    BUFFERS.lock().get_mut(&handle).map(change);
}

fn version_of(device: u64) -> Option<Version> {
    // Each entry is a version in one word, and a name in 64 bytes.
    let extensions: Vec<[u8; 68]> = ask!(list, clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION))?;
    let entry = extensions.iter().find(|entry| entry[4..].starts_with(b"cl_khr_command_buffer\0"))?;
    let word = u32::from_ne_bytes(*entry.first_chunk()?);
    Some([word >> 22, (word >> 12) & 0x3ff, word & 0xfff])
}

pub fn create(call: &mut Call) {
    let args::clCreateCommandBufferKHR { num_queues, queues, .. } = call.args();
    let is_followed = session().recording.is_some() || looks_at_launches();
    let Some(queue) = (is_followed && call.forward()).then(|| peek_item(queues, 0u32).and_then(Queue::live)).flatten()
    else {
        return;
    };
    let version = version_of(queue.device).filter(|version| *version < FIRST_UNKNOWN);
    let obstacle = match version {
        None => Some("the driver has a version of cl_khr_command_buffer that gputap does not know".into()),
        Some(_) => (num_queues > 1).then(|| "it has several queues".into()),
    };
    let buffer = CommandBuffer { queue, version, nodes: Arc::default(), is_finalized: false, obstacle };
    let _replaced = BUFFERS.lock().insert(call.value, buffer);
}

/// Every `clCommand*` function.
pub fn record(call: &mut Call) {
    let is_taken = call.forward();
    let Some(version) = find(call.first()).and_then(|buffer| buffer.version).filter(|_| is_taken) else { return };
    let node = Node::of(call, version >= ALL_HAVE_PROPERTIES);
    change(call.first(), |buffer| match node {
        Some(node) => Arc::make_mut(&mut buffer.nodes).push(Arc::new(node)),
        None => buffer.obstacle = Some(format!("it has a command of {}", call.row().name)),
    });
}

pub fn finalize(call: &mut Call) {
    if call.forward() {
        change(call.first(), |buffer| buffer.is_finalized = true);
    }
}

pub fn update(call: &mut Call) {
    if call.forward() {
        change(call.first(), |buffer| buffer.obstacle = Some("its commands were updated".into()));
    }
}

pub fn release(call: &mut Call) {
    // Beforehand, since another thread can be given the handle as soon as the driver has freed it.
    let is_last = names::find(Kind::CommandBuffer, call.first()).is_some_and(|it| it.references() == Some(1));
    let _released = is_last.then(|| BUFFERS.lock().remove(&call.first()));
    call.forward();
}

pub fn enqueue(call: &mut Call) {
    let _settings = crate::changes::before_launch();
    let args::clEnqueueCommandBufferKHR { num_queues, queues, command_buffer, .. } = call.args();
    let Some(buffer) = find(command_buffer) else {
        if call.forward() {
            report_unseen("it was remapped, or made before a fork");
        }
        return;
    };
    let given = if num_queues == 0 && queues.is_null() { Some(buffer.queue.handle) } else { peek_item(queues, 0u32) };
    let is_like_its_own = |queue: &Arc<Queue>| {
        (queue.context, queue.device, queue.in_order)
            == (buffer.queue.context, buffer.queue.device, buffer.queue.in_order)
    };
    let queue = given.and_then(Queue::live).filter(|queue| num_queues <= 1 && is_like_its_own(queue));
    let waits = command::wait_list(call).and_then(|list| command::live_events(call, list));
    let obstacle = buffer.obstacle_now();
    // A bad call goes to the driver, which has the right error for it.
    if let (Some(queue), Some(waits), None) = (&queue, waits, &obstacle)
        && buffer.is_finalized
        && (num_queues == 0) == queues.is_null()
        && looks_at_launches()
    {
        call.part_of = Some(names::name(Kind::CommandBuffer, command_buffer));
        return unroll::run(call, &buffer.nodes, queue, &waits);
    }
    if call.forward() {
        let queue = given.and_then(Queue::find).unwrap_or(buffer.queue);
        buffer.nodes.iter().filter_map(|node| node.kernel).for_each(|kernel| _ = launch::number(call, kernel, &queue));
        report_unseen(obstacle.as_deref().unwrap_or("its queue was released, or is not like the one it was made for"));
    }
}

fn report_unseen(why: &str) {
    let message = || format!("the kernels of a command buffer were not dumped, checked or timed: {why}");
    if watches_memory() {
        launch::note_unseen();
        gaps::report(Concern::MEMORY, gaps::NO_REMEDY, message);
    } else if settings().time {
        gaps::remark(message);
    }
}
