//! Lists the memory that a launch points to and that cannot be read.

use super::queue::Queue;
use crate::launch::Plan;
use crate::observe::scanned::Scanned;
use crate::observe::{Snapshot, coverage};
use gputap_format::index::{Buffer, Role, When};
use gputap_ledger::{Access, Reading};

/// As skipped where it would have been dumped or hashed, and as a gap where it would have been checked.
pub fn list(queue: &impl Queue, number: u64, plan: Plan) {
    let moments = [(When::Before, plan.dump_before), (When::After, plan.dump_after || plan.hash)];
    let mut lost = Vec::new();
    for buffer in queue.unread() {
        let reason = buffer.skipped.clone().unwrap_or_default();
        for (when, _) in moments.into_iter().filter(|moment| moment.1) {
            Snapshot::skipped(queue.lane(), Buffer { when, ..buffer.clone() }, &reason).publish(number, queue.kernel());
        }
        if buffer.excused {
            coverage::add_excused_buffer();
        } else if !buffer.read_only {
            lost.push(Scanned::unread(buffer, Reading::new(Access::ANYTHING, Role::Unknown), reason));
        }
    }
    // Memory of unknown extent must not leave the coverage at 100 %.
    if lost.iter().any(|scan| scan.buffer.bytes == 0) {
        coverage::add_unseen_launch();
    }
    if !lost.is_empty() && coverage::is_on() {
        coverage::add(number, queue.kernel(), &lost);
    }
}
