//! Notices NaNs that reach the host although no launch was seen to write them. Kernels also write memory that is no
//! argument: through pointers that are stored on the device, and a module's variables.

use super::access;
use super::copies::Transfer;
use super::driver::OwnCalls;
use super::probe::{Probe, Region};
use super::streams::Stream;
use super::targets;
use crate::frameworks::torch;
use crate::observe::{coverage, worker};
use crate::track::allocations::{self, Space};
use crate::track::ledger;
use crate::{gaps, launch};
use gputap_format::guess::guess;
use gputap_format::index::{Concern, LastWrite};
use std::sync::Arc;

/// Enqueues a look at what a copy to the host is about to take.
pub fn check_read_back(copy: &Transfer, function: &'static str, stream: &Arc<Stream>) {
    let Some(allocation) = allocations::at(copy.from).filter(|found| found.space != Space::Host) else { return };
    let (latest, block) = (launch::next_number() - 1, torch::block_at(copy.from));
    let (life, bytes) =
        (targets::life(&allocation, block.as_deref()), copy.spans()[1].1.min(allocation.end() - copy.from));
    let (last_write, written_as) =
        (life.last_write(), ledger::read().writes.number(life.0, &(copy.from..copy.from + bytes)));
    let element = block.as_ref().and_then(|block| block.tensor?.element).or(written_as.map(Into::into));
    let is_scanned = latest == 0 || last_write == LastWrite::Launch(latest);
    if is_scanned
        || element.is_some_and(|element| !element.number.is_float())
        || !access::is_within_reach(&allocation, stream)
    {
        return;
    }
    let _own = OwnCalls::enter(stream.context.handle);
    let probe = Probe::new(stream, &[Some(Region::new(copy.from, bytes, element))]);
    let (lane, memory) = (stream.lane(), allocation.name);
    let Some(seen) = probe.and_then(Probe::look) else { return };
    worker::after(lane, Some(seen.fence()), move |arrival| {
        let Some(view) = arrival.ok().and_then(|()| seen.view(0)).filter(|view| view.fresh_made_blocks > 0) else {
            return;
        };
        if element.is_some() || guess(&view.sample, &[]).is_some_and(|(guessed, _)| guessed.is_float()) {
            // One pass later, other streams' finished launches have been judged too.
            worker::after(lane, None, move |_| report(function, memory));
        }
    });
}

fn report(function: &str, memory: gputap_format::journal::Name) {
    if coverage::has_met_no_nan() {
        gaps::report(&[Concern::Values], "pass that memory to the kernel as an argument", || {
            format!(
                "{function} read NaNs from {memory} that no launch was seen to write: a kernel may reach it through \
                 pointers in device memory, or as a module's variable"
            )
        });
    }
}
