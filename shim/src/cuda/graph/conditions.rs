//! Conditional nodes. The driver names a node's bodies only in the call that makes it, so they are noted there.

use crate::call::Call;
use crate::system::{Lock, PerProcess, peek, peek_list};
use std::collections::HashMap;

/// `CUDA_CONDITIONAL_NODE_PARAMS`, without its context.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::AnyBitPattern)]
struct Params {
    handle: u64,
    kind: u32,
    count: u32,
    bodies: u64,
}

#[derive(Clone)]
pub struct Condition {
    graph: u64,
    pub is_loop: bool,
    /// The graphs, of which one at most runs. They live as long as the node.
    pub bodies: Vec<u64>,
}

/// By node.
static CONDITIONS: PerProcess<Lock<HashMap<u64, Condition>>> = PerProcess::new();

/// `call` has just made a node from the parameters at this address.
pub fn note(call: &Call, params: u64) {
    const WHILE: u32 = 1;
    if let Some((node, Params { kind, count, bodies, .. })) = peek(call.arg("phGraphNode")).zip(peek(params)) {
        let bodies = peek_list(bodies as *const u64, count).collect();
        CONDITIONS.lock().insert(node, Condition { graph: call.arg("hGraph"), is_loop: kind == WHILE, bodies });
    }
}

pub fn of(node: u64) -> Option<Condition> {
    CONDITIONS.lock().get(&node).cloned()
}

/// `cuGraphDestroy` and `cuGraphDestroyNode`, which take the bodies with them, and the conditional nodes in those.
pub fn forget(call: &mut Call) {
    let Some(mut conditions) = CONDITIONS.existing().map(Lock::lock) else { return };
    let mut going = vec![call.first()];
    while let Some(handle) = going.pop() {
        let gone = conditions.extract_if(|node, condition| *node == handle || condition.graph == handle);
        going.extend(gone.flat_map(|(_, condition)| condition.bodies));
    }
}
