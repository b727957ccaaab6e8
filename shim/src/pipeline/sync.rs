//! `GPUTAP_SYNC`: waits for each launch, and names the one that faults. The program meets the error where it would have.

use super::queue::{Ending, Queue};
use crate::gaps;
use crate::observe::waits::{self, Patience};
use crate::observe::{Receipt, ahead, worker};
use crate::origin::{CallSite, Origin};
use gputap_format::index::{Finding, FindingKind};

/// `inputs` are the dumps that were taken before the launch, if any were asked for.
pub fn wait(queue: &impl Queue, number: u64, call: &impl CallSite, inputs: Option<&[Receipt]>) {
    let Some((end, waits)) = queue.end() else { return };
    let (kernel, note_finished) = (queue.kernel(), queue.note_finished());
    if !waits.wait(queue.lane(), end.clone(), Patience::with(kernel, waits::FAULT)).is_over() {
        worker::whenever(queue.lane(), Box::new(move || end().min_hope()), |ended| _ = ended.map(|()| note_finished()));
        return gaps::remark(|| {
            format!(
                "--sync went on without launch {number} ({}), which may be waiting for the program or a peer; a fault \
                 in such a launch is named with the later ones",
                kernel.name
            )
        });
    }
    match queue.ending() {
        Ending::Finished => note_finished(),
        Ending::Failed => {}
        Ending::Fault { result, facts: mut reasons, open, follows_open } => {
            // One line heads the list, and one is this launch.
            if open.len() > 2 {
                reasons.push("other launches were not waited for, so the fault may be theirs:".into());
                reasons.extend(open);
            }
            reasons.push(describe_inputs(number, inputs));
            let title = queue.position().title(number, kernel);
            let or_earlier = if follows_open { ", or an earlier launch that was not waited for," } else { "" };
            let mut finding = Finding {
                kind: FindingKind::Fault,
                message: format!("{title}{or_earlier} faulted with {result}"),
                reasons,
                function: Some(call.function().into()),
                result: Some(result),
                launch: (!follows_open).then_some(number),
                kernel: (!follows_open).then(|| kernel.name.clone()),
                ..Finding::default()
            };
            Origin::of_launch(call, queue.stacks(), queue.position()).describe(&mut finding);
            ahead::raise(None, finding);
        }
    }
    // As after any wait, the launch's dumps and findings are there before the next one can bring the process down.
    worker::settle();
}

/// Only what is on disk is called saved.
fn describe_inputs(number: u64, inputs: Option<&[Receipt]>) -> String {
    let Some(inputs) = inputs else { return format!("to save its inputs, add --dump '*' --launches {number}") };
    worker::wait_until(|| inputs.iter().all(|input| input.outcome().is_some()));
    let (saved, all) = (inputs.iter().filter(|input| input.is_saved()).count(), inputs.len());
    let lost = inputs.iter().find_map(|input| input.outcome()?.as_ref().err());
    let why = lost.map_or("the copy has not arrived", String::as_str);
    let command = format!("gputap dumps --launches {number} {}", crate::session::session().as_arguments());
    match saved {
        _ if all == 0 => "it had no live memory to save".into(),
        _ if saved == all => format!("its inputs are saved: {command}"),
        0 => format!("its inputs could not be saved: {why}"),
        _ => format!("only {saved} of its {all} inputs could be saved ({why}): {command}"),
    }
}
