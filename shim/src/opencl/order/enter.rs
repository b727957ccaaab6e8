//! Gives a command its place in the order.

use crate::call::Call;
use crate::opencl::command::Command;
use crate::opencl::events;
use crate::opencl::memory::{Memory, Region};
use crate::order::{self, Caller, Deed, Discipline, Entered, Operand, Point, Purpose, Remedy, Slot, Step};
use crate::origin::Origin;
use crate::track::names;
use gputap_specs::Kind;
use std::sync::Arc;

/// All the bytes of a region.
pub fn operand(region: &Region, deed: Deed) -> Operand {
    let (memory, start) = (&region.memory, region.range().start);
    Operand::new(memory.contents.life.0, start..start.saturating_add(region.bytes), deed, memory.name, memory.offset)
}

/// The points that the command waits for, and its step.
fn waits(command: &Command) -> (Vec<Point>, Step) {
    let (mut points, mut step) = (Vec::new(), command.step);
    for &event in &command.waits {
        events::note_use(event);
        let known = events::known(event);
        // A user event that is set adds nothing to what the host knows. Another API's event may stand for anything.
        step.is_gate |= known.as_ref().is_none_or(|known| known.point.is_none() && known.holds.is_held());
        points.extend(known.and_then(|known| known.point));
    }
    (points, step)
}

/// For a command that uses no memory.
pub fn pass(command: &mut Command) {
    let (waits, step) = waits(command);
    command.point = Some(order::pass(command.queue.for_order(), &waits, step));
}

/// For a launch that is out of scope.
pub fn pass_unseen(command: &mut Command) {
    let (waits, step) = waits(command);
    let point = order::pass_unseen(command.queue.for_order(), &waits, step);
    command.point = Some(point);
    order::host::will_be_written_anywhere(point);
}

pub fn enter(command: &mut Command, caller: Caller, operands: Vec<Operand>) -> Entered {
    let (waits, step) = waits(command);
    let entered = Entered::new(Slot { queue: command.queue.for_order(), waits: &waits, step }, caller, operands);
    command.point = Some(entered.point);
    entered
}

/// `clSVMFree` waits for nothing.
pub fn free_on_host(call: &Call, memory: &Arc<Memory>) {
    let queue = order::Queue { id: 0, context: 0, discipline: Discipline::InOrder };
    let context = names::name(Kind::Context, memory.context);
    let caller = Caller::new(call.row().name, Origin::of(call), context, Remedy::OpenCl);
    let freed = Operand { purpose: Purpose::Free, ..operand(&Region::whole(memory.clone()), Deed::Writes) };
    let entered = Entered::new(Slot { queue, waits: &[], step: Step::default() }, caller, vec![freed]);
    entered.accepted(None);
    order::complete([entered.point]);
}
