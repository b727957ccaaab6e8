//! Where a command stands in the order: in a stream, or among the nodes of a graph.

use crate::cuda::streams::Stream;
use crate::observe::guards;
use crate::order::{self, Caller, Discipline, Entered, Operand, Point, Queue, Remedy, Slot, Step};
use crate::origin::Origin;
use crate::system::key_of;
use crate::track::allocations::{Allocation, Space};
use gputap_format::journal::Name;
use gputap_ledger::Memory;

pub const PLAIN: Step = Step { follows_all: false, blocks_all: false, is_gate: false };
pub const GATE: Step = Step { is_gate: true, ..PLAIN };

/// Inside a pool, `bounds` needs to know who else may have written what it finds changed.
#[inline]
pub fn is_on() -> bool {
    order::is_on() || guards::is_on()
}

/// One tensor can lie across several mappings.
pub fn memory(allocation: &Allocation) -> Memory {
    if allocation.space == Space::Mapped { Memory::ADDRESSES } else { allocation.life.0 }
}

pub struct Seat {
    queue: Queue,
    pub waits: Vec<Point>,
    stream: Name,
    graph: Option<Name>,
}

impl Seat {
    pub fn in_stream(stream: &Stream) -> Self {
        let discipline = match (stream.is_legacy(), stream.is_blocking) {
            (true, _) => Discipline::Legacy,
            (false, true) => Discipline::Blocking,
            (false, false) => Discipline::InOrder,
        };
        let queue = Queue { id: key_of(stream.name), context: stream.context.handle, discipline };
        Self { queue, waits: Vec::new(), stream: stream.name, graph: None }
    }

    /// A graph is an out-of-order queue, whichever stream launches it.
    pub fn in_graph(graph: Name, stream: &Stream) -> Self {
        let queue = Queue { id: key_of(graph), context: stream.context.handle, discipline: Discipline::OutOfOrder };
        Self { queue, waits: Vec::new(), stream: stream.name, graph: Some(graph) }
    }

    pub fn after(mut self, point: Point) -> Self {
        self.waits.push(point);
        self
    }

    pub fn caller(&self, function: &'static str, origin: Origin) -> Caller {
        Caller { graph: self.graph, ..Caller::new(function, origin, self.stream, Remedy::Cuda) }
    }

    /// For a command that uses no memory.
    pub fn pass(&self, step: Step) -> Point {
        order::pass(self.queue, &self.waits, step)
    }

    /// For one that may write memory of which we know nothing.
    pub fn pass_unseen(&self) -> Point {
        order::pass_unseen(self.queue, &self.waits, PLAIN)
    }

    pub fn enter(&self, step: Step, caller: Caller, operands: Vec<Operand>) -> Entered {
        Entered::new(Slot { queue: self.queue, waits: &self.waits, step }, caller, operands)
    }
}
