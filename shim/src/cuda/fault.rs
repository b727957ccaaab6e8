//! Kernels' faults. The driver reports one from some later call, and from then on from every call in that context.

use super::driver::{cuda_functions, current_context};
use super::functions::Param;
use super::launch::Job;
use super::marker::Marker;
use super::streams::Stream;
use super::targets;
use crate::call::{Call, Explanation};
use crate::launch::progress;
use crate::pipeline::Ending;
use crate::system::{Lock, PerProcess};
use crate::track::{allocations, names};
use gputap_format::line::code_name;
use gputap_format::scalar;
use gputap_specs::Api;
use std::collections::HashMap;

cuda_functions! {
    fn cuEventSynchronize(event: u64);
    fn cuStreamQuery(stream: u64);
}

/// A struct can hold hundreds of pointers.
const MOST_POINTERS: usize = 8;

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
        return Explanation {
            reasons: vec![format!("the context is unusable since the fault {place}")],
            is_fault: false,
        };
    }
    let mut reasons = vec!["the error comes from earlier work on the device, which this call only reports".into()];
    reasons.extend(suspects(context));
    Explanation { reasons, is_fault: true }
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
    let mut facts = vec![format!("it had {}", job.invocation.shape)];
    facts.extend((0..).zip(job.invocation.args()).map(|(index, (_, bytes))| argument(job, index, bytes)));
    facts.extend(strays(job));
    Ending::Fault { result: code_name(Api::Cuda, code).into(), facts, open: suspects(context) }
}

fn is_pointer(param: &Param) -> bool {
    param.declared.as_ref().is_some_and(|declared| declared.text.contains('*')) && param.place.len() == 8
}

/// The pointers that lead nowhere. A word that is not declared as a pointer counts only if it lies in freed memory.
fn strays(job: &Job) -> Vec<String> {
    let whole = (0..).zip(job.invocation.args()).filter(|(_, (param, _))| is_pointer(param));
    let declared =
        whole.filter_map(|(arg, (_, bytes))| Some((format!("{arg}"), u64::from_ne_bytes(*bytes.first_chunk()?))));
    let words = targets::words(&job.invocation);
    let freed =
        words.filter(|word| !is_pointer(word.param) && allocations::freed_at(word.value).is_some()).map(|word| {
            let place = if word.param.place.len() == 8 { String::new() } else { format!("+{}", word.offset) };
            (format!("{}{place}", word.arg), word.value)
        });
    let strays = declared.chain(freed).filter(|(_, address)| allocations::at(*address).is_none());
    strays
        .take(MOST_POINTERS)
        .map(|(arg, address)| format!("argument {arg}: {}", allocations::explain_stray(address)))
        .collect()
}

/// `argument 2 float = 1.5`.
fn argument(job: &Job, index: u32, bytes: &[u8]) -> String {
    let (declared, name) = job.declaration(index as usize);
    let place = |address: u64| {
        let target = job.targets.iter().find(|target| target.address == address && target.buffer.arg == index);
        if let Some((tensor_type, buffer)) =
            target.map(|target| target.named_buffer()).and_then(|it| Some((it.tensor_type()?, it)))
        {
            let own_name = buffer
                .tensor
                .filter(|tensor| Some(tensor.as_str()) != name)
                .map_or_else(String::new, |name| name + " ");
            return Some(format!("{own_name}{tensor_type}, {}", gputap_format::text::size(buffer.bytes)));
        }
        let allocation = allocations::at(address)?;
        let (name, offset) = (names::labelled(allocation.name), address - allocation.base);
        Some(format!("{name} + {offset} of {} bytes", allocation.size))
    };
    format!("{} = {}", scalar::declaration(index as usize, declared, name), scalar::value_text(declared, bytes, place))
}
