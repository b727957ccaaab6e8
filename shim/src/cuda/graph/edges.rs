//! Enters the nodes of one launch of a graph in the order. Only the graph's edges count, however we run it.

use super::node::{Step, Work};
use crate::call::Call;
use crate::cuda::launch::Job;
use crate::cuda::order::seat::{self, PLAIN, Seat};
use crate::cuda::order::{events, streams, transfers};
use crate::cuda::streams::Stream;
use crate::order::{self, Point, Purpose};
use crate::track::allocations;
use gputap_format::journal::Name;

/// When it is dropped, the launching stream waits for all nodes.
pub struct Edges<'a> {
    graph: Name,
    stream: &'a Stream,
    /// Of each step so far.
    points: Vec<Point>,
}

impl<'a> Edges<'a> {
    pub fn begin(graph: Name, stream: &'a Stream) -> Option<Self> {
        seat::is_on().then_some(())?;
        let start = Seat::in_stream(stream).pass(PLAIN);
        // The driver runs the launches of one graph one after the other.
        Seat::in_graph(graph, stream).after(start).pass(order::Step { follows_all: true, blocks_all: true, ..PLAIN });
        Some(Self { graph, stream, points: Vec::new() })
    }

    /// For each step in turn. `job` is that of a kernel. What a node allocates or frees must be live.
    pub fn enter(&mut self, call: &Call, step: &Step, job: Option<&mut Job>) {
        let mut seat = Seat::in_graph(self.graph, self.stream);
        seat.waits.extend(step.after.iter().filter_map(|&earlier| self.points.get(earlier)));
        let accept = |entered: order::Entered| {
            entered.accepted(None);
            entered.point
        };
        let lifetime = |seat: &Seat, address, purpose| match allocations::at(address) {
            Some(allocation) => accept(transfers::enter_lifetime(call, seat, &allocation, purpose)),
            None => seat.pass(PLAIN),
        };
        let point = match (step.work, job) {
            _ if step.is_conditional => seat.pass_unseen(),
            (_, Some(job)) => job.enter_in_order(call, &seat),
            (Work::Copy(copy), _) => accept(transfers::enter(call, &seat, &[copy.transfer()], true)),
            (Work::Fill(fill), _) => accept(transfers::enter(call, &seat, &[fill.transfer()], true)),
            (&Work::Allocate { address, .. }, _) => lifetime(&seat, address, Purpose::Allocate),
            (&Work::Free(address), _) => lifetime(&seat, address, Purpose::Free),
            (&Work::Wait(event), _) => events::consult(event).await_in(&mut seat),
            (&Work::Record(event), _) => {
                let point = seat.pass(PLAIN);
                events::record(event, Some(point));
                point
            }
            (Work::Host(_) | Work::Unrepeatable(_), _) => streams::enter_gate(&seat, true),
            (Work::Kernel { .. }, _) => seat.pass_unseen(),
            (Work::Nothing | Work::Child(_) | Work::Conditional { .. }, _) => seat.pass(PLAIN),
        };
        self.points.push(point);
    }
}

impl Drop for Edges<'_> {
    fn drop(&mut self) {
        let end = Seat::in_graph(self.graph, self.stream).pass(order::Step { follows_all: true, ..PLAIN });
        Seat::in_stream(self.stream).after(end).pass(PLAIN);
    }
}
