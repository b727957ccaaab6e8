//! Remembers what the frameworks said of a launch when it went into a graph. By the time that the graph runs, its
//! operator is long over, and PyTorch has freed most of its tensors.

use crate::call::Call;
use crate::cuda::driver::{OwnCalls, cuda_functions};
use crate::cuda::invocation::Invocation;
use crate::cuda::launch::ask_frameworks;
use crate::cuda::order::stale;
use crate::cuda::streams::Stream;
use crate::cuda::targets;
use crate::frameworks::Known;
use crate::system::{Lock, PerProcess, peek};
use gputap_format::hash::Hash;
use std::collections::HashMap;
use std::sync::Arc;

cuda_functions! {
    fn cuStreamGetCaptureInfo_v2(stream: u64, status: *mut u32, id: *mut u64, graph: *mut u64, nodes: *mut *const u64, count: *mut usize);
}

/// Graphs are instantiated soon after they are made, so old launches can go.
const REMEMBERED: usize = 1 << 17;

/// A kernel and its parameters.
type Likeness = (u32, Option<Hash>);

/// A launch, with its node if the driver tells that.
type Noted = (Option<u64>, Arc<Known>);

/// A copy of a graph has other nodes, and a node's handle is soon another's. So launches go by their likeness first. Two
/// layers can be alike, since PyTorch hands the same memory out again.
static LAUNCHES: PerProcess<Lock<Launches>> = PerProcess::new();

#[derive(Default)]
struct Launches {
    alike: HashMap<Likeness, Vec<Noted>>,
    count: usize,
}

fn likeness(invocation: &Invocation) -> Likeness {
    (invocation.function.kernel.id, invocation.bytes.as_deref().map(Hash::of))
}

/// The node that a launch into this stream's capture has just made.
pub fn latest_node(stream: &Stream) -> Option<u64> {
    let (_own, mut nodes, mut count) = (OwnCalls::enter(stream.context.handle), std::ptr::null(), 0);
    // SAFETY: the stream is live, and the pointers are places for the answers. This query is meant for captures.
    let code = unsafe { cuStreamGetCaptureInfo_v2(stream.handle, &mut 0, &mut 0, &mut 0, &mut nodes, &mut count) };
    (code == 0 && count == 1).then(|| peek(nodes as u64))?
}

pub fn note(call: &Call, invocation: &Invocation, node: Option<u64>) {
    let known = ask_frameworks(call, invocation, true);
    if stale::watches_graphs() {
        // A tensor can be freed before its capture ends.
        known.pointees.iter().filter_map(|pointee| pointee.block.as_ref()).for_each(|block| _ = block.enter_graph());
    }
    let mut launches = LAUNCHES.lock();
    if launches.count == REMEMBERED {
        *launches = Launches::default();
    }
    launches.count += 1;
    launches.alike.entry(likeness(invocation)).or_default().push((node, known));
}

/// Where it is open which of several places a node came from, it gets none.
pub fn find(invocation: &Invocation, node: u64) -> Arc<Known> {
    let launches = LAUNCHES.lock();
    let alike = launches.alike.get(&likeness(invocation)).map_or(&[][..], Vec::as_slice);
    if let Some((_, known)) = alike.iter().rfind(|launch| launch.0 == Some(node)) {
        return known.clone();
    }
    match alike.last() {
        Some((_, latest)) if alike.iter().all(|launch| launch.1.is_at(latest)) => latest.clone(),
        Some((_, latest)) => latest.without_labels().into(),
        None => Known::of_memory(&targets::pointers(invocation)).into(),
    }
}

/// `call` has given new parameters to a node, which had `old` and the kernel with this id.
pub fn updated(call: &Call, invocation: &Invocation, old: &Known, kernel: u32) -> Arc<Known> {
    let mut known = ask_frameworks(call, invocation, true);
    // XLA describes the instruction again. Anyone else's node stays where it was made.
    if let Some(known) = Arc::get_mut(&mut known).filter(|_| invocation.function.kernel.id == kernel) {
        known.keep_labels_of(old);
    }
    known
}
