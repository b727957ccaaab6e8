//! Notices NaNs that are read back although no launch was seen to write any. A kernel can follow a pointer that another
//! kernel has stored, and on a CPU the host's code computes in the device's memory.

use crate::call::Call;
use crate::gaps;
use crate::observe::reserve::Triggers;
use crate::observe::{coverage, worker};
use crate::opencl::command::Command;
use crate::opencl::crossings::Crossing;
use crate::opencl::probe;
use crate::opencl::readings::{Meaning, Reading};
use crate::opencl::task::Question;
use crate::track::ledger;
use gputap_format::element::Number;
use gputap_format::guess::may_be_largest_integers;
use gputap_format::index::{Buffer, Concern};

pub fn is_to_check(crossing: &Crossing, command: &Command) -> bool {
    let (memory, queue) = (&crossing.region.memory, &command.queue);
    crossing.only_reads()
        && memory.usm().is_some()
        && coverage::has_met_no_nan()
        && memory.context == queue.context
        && memory.is_within_reach_of(queue.device)
}

/// For an accepted command that has its event.
pub fn check(crossing: &Crossing, call: &Call, command: &mut Command) {
    let (region, function) = (&crossing.region, call.row().name);
    let reading = match ledger::read().writes.number(region.memory.contents.life.0, &region.range()) {
        Some(number) if !number.is_float() => return,
        Some(number @ Number::F16) => Reading::whole(number, true),
        _ => Reading::whole(Number::F32, true),
    };
    let question = Question { scan: Some(reading.clone()), ..Question::about(region, region.bytes) };
    let memory = region.memory.name;
    crossing.read_behind(command, |reader| {
        let Some(answers) = probe::ask(reader.chain, &[question], None, Triggers::default()) else { return };
        let lane = reader.chain.lane;
        worker::after(lane, Some(reader.chain.fence()), move |_| {
            let Some(answer) = answers.get().and_then(|mut answers| answers.pop()) else { return };
            let are_integers = (reading.number == Number::F32 && may_be_largest_integers(&answer.sample))
                || reading.meaning(&Buffer::default(), &answer.sample) == Meaning::Integers;
            if answer.found[0].count > 0 && !are_integers {
                // One pass later, the finished launches of other lanes have been judged too.
                worker::after(lane, None, move |_| report(function, memory));
            }
        });
    });
}

fn report(function: &str, memory: gputap_format::journal::Name) {
    if coverage::has_met_no_nan() {
        gaps::report(&[Concern::Values], gaps::NO_REMEDY, || {
            format!(
                "{function} read NaNs from {memory} that no launch was seen to write: the host's code may have put them \
                 there, or a kernel through a pointer in device memory"
            )
        });
    }
}
