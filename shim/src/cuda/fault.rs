//! Kernels' faults. The driver reports one from some later call, and from then on from every call in that context.

use super::driver::{cuda_functions, current_context};
use super::facts::Facts;
use super::launch::Job;
use super::marker::Marker;
use super::streams::Stream;
use super::{asserts, counter};
use crate::call::{Call, Explanation};
use crate::launch::progress::{self, Suspect};
use crate::pipeline::Ending;
use crate::system::{Lock, PerProcess};
use crate::track::allocations;
use gputap_format::line::code_name;
use gputap_specs::Api;
use std::collections::HashMap;

cuda_functions! {
    fn cuEventSynchronize(event: u64);
    fn cuStreamQuery(stream: u64);
}

/// By context: where its fault first showed.
static FAULTS: PerProcess<Lock<HashMap<u64, String>>> = PerProcess::new();

/// The errors that come from earlier work on the device: the hardware's own, a timeout, a failed assertion, a leak of
/// tensor memory, the illegal addresses and instructions, and the failure of an external device.
pub fn is_fault(code: i32) -> bool {
    matches!(code, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 911)
}

/// Whether a call has reported a fault in this context.
pub fn has_faulted(context: u64) -> bool {
    FAULTS.lock().contains_key(&context)
}

pub fn forget(context: u64) {
    FAULTS.lock().remove(&context);
}

/// Notes a context's fault, or returns what is known of an earlier one.
fn earlier(context: u64, place: String) -> Option<String> {
    let mut faults = FAULTS.lock();
    let known = faults.get(&context).cloned();
    faults.entry(context).or_insert(place);
    known
}

fn suspects(context: u64) -> Vec<String> {
    let streams = Stream::all().filter(|stream| context == 0 || stream.context.handle == context);
    progress::suspects(&streams.map(|stream| stream.name).collect::<Vec<_>>())
}

pub fn explain(call: &Call) -> Explanation {
    let context = current_context();
    if let Some(place) = earlier(context, format!("that {} reported", call.row().name)) {
        return Explanation::of(vec![format!("the context is unusable since the fault {place}")]);
    }
    let reasons = vec!["the error comes from earlier work on the device, which this call only reports".into()];
    let mut explanation = Explanation { reasons, is_fault: true, culprit: None };
    let assertion = asserts::failed(call.code);
    // An assertion is the cause, so a NULL among the arguments is none.
    let running = counter::suspects(context, assertion.is_none());
    let holds_it = |suspect: &&Suspect| assertion.as_ref().is_some_and(|it| it.is_in(&suspect.kernel.name));
    match Vec::from_iter(running.iter().filter(holds_it).cloned()) {
        _ if running.is_empty() => explanation.reasons.extend(suspects(context)),
        holders if holders.is_empty() || holders.len() == running.len() => explanation.blame(running, "running"),
        holders => explanation.blame(holders, "running the assertion's kernel"),
    }
    explanation.reasons.extend(assertion.map(|it| it.text));
    explanation
}

/// Fetches the error of a launch that is over. `end` is missing where the launch had faulted too soon for that.
pub fn ending(job: &Job, end: Option<&Marker>) -> Ending {
    let (context, kernel) = (job.stream.context.handle, job.invocation.function.kernel);
    // SAFETY: the marker keeps its event, and the stream has just taken a launch. The wait prints the kernel's `printf`.
    let code = unsafe { end.map_or_else(|| cuStreamQuery(job.stream.handle), |end| cuEventSynchronize(end.event)) };
    if code == 0 {
        return Ending::Finished;
    } else if !is_fault(code) || earlier(context, format!("in launch {} ({})", job.number, kernel.name)).is_some() {
        return Ending::Failed;
    }
    let (parameters, frees) = (job.known.parameters(), allocations::frees());
    let facts = Facts { invocation: &job.invocation, parameters, targets: &job.targets, frees };
    let facts = match asserts::failed(code) {
        Some(assertion) => [facts.lines(), vec![assertion.text]].concat(),
        None => facts.with_oddities(),
    };
    let follows_open = progress::earliest(job.stream.name).is_some_and(|earliest| earliest < job.number);
    Ending::Fault { result: code_name(Api::Cuda, code).into(), facts, open: suspects(context), follows_open }
}
