//! Enqueues a command buffer's commands one by one, so that each is looked at like any other.

use super::node::{Node, row_of};
use crate::call::Call;
use crate::opencl::driver::Event;
use crate::opencl::queue::Queue;
use crate::opencl::{args, stand_ins};
use gputap_specs::Function;
use opencl_sys::CL_INVALID_OPERATION;
use std::collections::HashMap;
use std::sync::Arc;

struct Unrolling<'a, 'b> {
    call: &'a mut Call<'b>,
    queue: u64,
    /// Of the commands so far. On an in-order queue, only the first has one.
    events: Vec<u64>,
}

/// Answers the call. `waits` is its wait list.
pub fn run(call: &mut Call, nodes: &[Arc<Node>], queue: &Queue, waits: &[u64]) {
    let place = call.get(args::clEnqueueCommandBufferKHR::event);
    let mut unrolling = Unrolling { call, queue: queue.handle, events: Vec::new() };
    let enqueued =
        if queue.in_order { unrolling.in_order(nodes, waits) } else { unrolling.by_sync_points(nodes, waits) };
    let code = enqueued.and_then(|()| if place.is_null() { Ok(()) } else { unrolling.mark_end(waits, place) }).err();
    let Unrolling { call, events, .. } = unrolling;
    for event in events {
        // SAFETY: the event was made for us.
        row_of("clReleaseEvent").and_then(|row| unsafe { call.make(row, &[event]) });
    }
    call.answer(code.unwrap_or(0));
}

impl Unrolling<'_, '_> {
    fn in_order(&mut self, nodes: &[Arc<Node>], waits: &[u64]) -> Result<(), i32> {
        let Some((first, rest)) = nodes.split_first() else { return Ok(()) };
        self.enqueue_with_event(first, waits)?;
        rest.iter().try_for_each(|node| self.enqueue(node.row, &node.arguments, &[], std::ptr::null_mut()))
    }

    fn by_sync_points(&mut self, nodes: &[Arc<Node>], waits: &[u64]) -> Result<(), i32> {
        let (mut points, mut barrier) = (HashMap::new(), waits.to_vec());
        let mut since_barrier = 0;
        for node in nodes {
            let mut waits = barrier.clone();
            waits.extend(node.waits.iter().filter_map(|point| points.get(point)));
            if node.is_barrier && node.waits.is_empty() {
                waits.extend(&self.events[std::mem::replace(&mut since_barrier, self.events.len())..]);
            }
            // Such a marker would wait for all that the queue has.
            if node.is_barrier && waits.is_empty() {
                continue;
            }
            waits.sort_unstable();
            waits.dedup();
            let event = self.enqueue_with_event(node, &waits)?;
            points.extend(node.sync_point.map(|point| (point, event)));
            if node.is_barrier {
                barrier = vec![event];
            }
        }
        Ok(())
    }

    /// Gives the program an event that is complete when all the commands are.
    fn mark_end(&mut self, waits: &[u64], place: *mut u64) -> Result<(), i32> {
        let row = row_of("clEnqueueMarkerWithWaitList").ok_or(CL_INVALID_OPERATION)?;
        self.enqueue(row, &[], &[&self.events[..], waits].concat(), place)?;
        // SAFETY: the driver has just written the event there, and we hold the first command's.
        let (event, first) =
            unsafe { (place.read_unaligned(), self.events.first().map(|&first| Event::retain(first))) };
        stand_ins::note(event, first);
        Ok(())
    }

    fn enqueue_with_event(&mut self, node: &Node, waits: &[u64]) -> Result<u64, i32> {
        let mut event = 0;
        self.enqueue(node.row, &node.arguments, waits, &raw mut event)?;
        self.events.push(event);
        Ok(event)
    }

    fn enqueue(&mut self, row: &'static Function, own: &[u64], waits: &[u64], event: *mut u64) -> Result<(), i32> {
        let list = if waits.is_empty() { 0 } else { waits.as_ptr() as u64 };
        let arguments = [&[self.queue], own, &[waits.len() as u64, list, event as u64]].concat();
        // SAFETY: the driver accepted these arguments for the command buffer, and their objects and the events are live.
        match unsafe { self.call.make(row, &arguments) }.unwrap_or(CL_INVALID_OPERATION) {
            0 => Ok(()),
            code => Err(code),
        }
    }
}
