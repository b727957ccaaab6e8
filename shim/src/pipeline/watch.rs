//! The order of all that is done around one launch.

use super::outputs::{self, Outputs};
use super::queue::{Queue, Wish};
use super::{sync, unread};
use crate::keep_last;
use crate::launch::Plan;
use crate::observe::claims::Claim;
use crate::observe::{Receipt, Snapshot, check, guards, poison, worker};
use crate::origin::{CallSite, Origin};
use crate::session::settings;
use gputap_format::index::When;
use std::cell::LazyCell;
use std::sync::Arc;

pub struct Watch {
    claim: Option<Claim>,
    inputs: Option<Vec<Snapshot>>,
    /// Why there are no inputs, should the launch turn out to need them.
    missed: &'static str,
    is_marked: bool,
}

impl Watch {
    /// Right before the launch goes to the driver. Drop the result if that refuses it.
    pub fn before(queue: &mut impl Queue) -> Self {
        let plan = Plan::next(queue.kernel(), queue.position());
        let claim = queue.begin(plan);
        let inputs = plan.dump_before.then(|| {
            let look = queue.look(Wish { when: When::Before, dump: true, ..Wish::default() });
            let inputs = outputs::dump(queue, &look);
            queue.secure_inputs(plan.capture || settings().sync);
            inputs
        });
        queue.mark(plan);
        let missed = "another thread's launch took the number that it was expected to get";
        Self { claim: Some(claim), inputs, missed, is_marked: plan.scan }
    }

    /// For a launch that the driver had before we could prepare anything.
    pub fn too_late(reason: &'static str) -> Self {
        Self { claim: None, inputs: None, missed: reason, is_marked: false }
    }

    pub fn after(mut self, queue: &mut impl Queue, number: u64, call: &impl CallSite) {
        // Walking the stack is left for where a finding may need it.
        let (kernel, position, stacks) = (queue.kernel(), queue.position(), queue.stacks().clone());
        let origin = LazyCell::new(|| Origin::of_launch(call, &stacks, position));
        let plan = Plan::of(kernel, position, number);
        let plan = Plan { scan: plan.scan || (self.is_marked && plan.is_in_scope), ..plan };
        queue.accepted(number);
        let limits_dumps = keep_last::is_on() && (!plan.is_idle() || guards::is_on() || poison::is_on());
        let open = limits_dumps.then(|| Arc::new(keep_last::Open::new(number)));
        self.claim.iter().for_each(Claim::submitted);
        if plan.is_recorded() {
            queue.record(plan, self.missed);
        }
        let inputs = plan.dump_before.then(|| self.publish_inputs(queue, number));
        if plan.is_in_scope {
            unread::list(queue, number, plan);
        }
        queue.inputs_published();
        if !plan.scan {
            check::unseen_launch(|| queue.followed());
        }
        if plan.dump_after || plan.hash || plan.scan {
            Outputs { number, kernel, plan, origin: plan.scan.then(|| origin.clone()), open: open.clone() }.take(queue);
        }
        // Guards are read after every launch, or a later one would be blamed for what one out of scope has done.
        if guards::is_on() || (poison::is_on() && plan.is_in_scope) {
            queue.check_memory(&origin);
        }
        queue.finish();
        if let Some(open) = open {
            // A lane's jobs run in order, so this one follows the launch's dumps and findings.
            worker::after(queue.lane(), None, move |_| drop(open));
        }
        // Other threads need not wait for the device.
        drop(self.claim);
        if settings().sync {
            sync::wait(queue, number, call, inputs.as_deref());
        }
    }

    fn publish_inputs(&mut self, queue: &impl Queue, number: u64) -> Vec<Receipt> {
        let skip = |operand| Snapshot::skipped(queue.lane(), queue.buffer(operand, When::Before), self.missed);
        let inputs = self.inputs.take().unwrap_or_else(|| (0..queue.operands().count()).map(skip).collect());
        inputs.into_iter().map(|input| input.publish(number, queue.kernel())).collect()
    }
}
