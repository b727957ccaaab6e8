//! Kernel faults. A GPU reports one from some later call; with `GPUTAP_SYNC` we wait for each launch to find it at once.

use super::arguments::Arguments;
use super::command;
use super::driver::{self, ask};
use super::kernel::{Kernel, Value};
use super::queue::Queue;
use super::table::is_live;
use super::watch::Watched;
use crate::call::{Call, Explanation};
use crate::launch::progress;
use crate::pipeline::Ending;
use crate::session::{session, settings};
use crate::system::{Lock, PerProcess};
use crate::track::{allocations, names};
use gputap_format::index::{Arg, ArgValue};
use gputap_format::journal::Name;
use gputap_format::line::code_name;
use gputap_format::scalar;
use gputap_format::text::printable;
use gputap_specs::{Api, Kind};
use opencl_sys::*;
use std::collections::{HashMap, HashSet};

/// How a kernel's fault comes out. The last is NVIDIA's own code for an illegal access.
const FAULTS: [i32; 3] = [CL_INVALID_COMMAND_QUEUE, CL_OUT_OF_RESOURCES, -9999];

/// The launch that `GPUTAP_SYNC` caught, by context. Later ones only fail in its wake.
static CULPRITS: PerProcess<Lock<HashMap<Name, String>>> = PerProcess::new();
static WARNED: PerProcess<Lock<HashSet<(u32, String)>>> = PerProcess::new();

pub fn explain(call: &Call) -> Explanation {
    let row = call.row();
    let waits = command::blocks(call) || matches!(row.name, "clFinish" | "clWaitForEvents");
    if !waits && row.name != "clFlush" && !row.name.starts_with("clEnqueue") {
        return Explanation::default();
    }
    let (mut reasons, mut has_faulted) = (Vec::new(), FAULTS.contains(&call.code));
    let mut context = call.named("command_queue").and_then(Queue::live).map(|queue| queue.context);
    if has_faulted || call.code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST {
        for event in awaited(call) {
            context = context.or_else(|| ask!(answer, clGetEventInfo(event, CL_EVENT_CONTEXT)));
            let status = ask!(answer, clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS)).unwrap_or(0);
            let is_users = ask!(answer, clGetEventInfo(event, CL_EVENT_COMMAND_TYPE)) == Some(CL_COMMAND_USER);
            if status < 0 {
                let how = if is_users { "is a user event that was set to" } else { "ended with status" };
                reasons.push(format!("{} {how} {status}", names::show(Kind::Event, event)));
                has_faulted |= !is_users && FAULTS.contains(&status);
            }
        }
    }
    let Some(context) = context.filter(|_| has_faulted) else { return Explanation::of(reasons) };
    if let Some(culprit) = CULPRITS.lock().get(&names::name(Kind::Context, context)) {
        reasons.push(format!("{culprit} has faulted in this context"));
        return Explanation::of(reasons);
    }
    let suspects = suspects(context);
    // A launch that is refused for its own size gives -5 too, but a queue that the program holds is never invalid.
    let is_fault = !suspects.is_empty() && (waits || call.code != CL_OUT_OF_RESOURCES);
    if call.code == CL_INVALID_COMMAND_QUEUE && is_fault && row.name != "clWaitForEvents" {
        reasons.push(format!("{} has not been released", names::show(Kind::Queue, call.first())));
    }
    let mut explanation = Explanation { reasons, is_fault, culprit: None };
    match super::progress::suspects(context) {
        running if running.is_empty() || !is_fault => explanation.reasons.extend(suspects),
        running => explanation.blame(running, "running"),
    }
    explanation
}

/// The live events in the call's wait list.
fn awaited(call: &Call) -> Vec<u64> {
    let Some(list) = command::wait_list(call) else { return Vec::new() };
    call.items(list).take(64).filter(|&event| is_live(Kind::Event, event)).collect()
}

fn suspects(context: u64) -> Vec<String> {
    progress::suspects(&Queue::names_in(context))
}

/// On a CPU a fault ends the process, so arguments that are known to be stale are named before the launch.
pub fn warn_of_strays(kernel: &Kernel, arguments: &Arguments) {
    if !settings().sync {
        return;
    }
    for stray in strays(kernel, arguments, true) {
        if WARNED.lock().insert((kernel.names.id, stray.clone())) {
            session().log.say(&format!("about to launch {}: {}", printable(&kernel.names.name), printable(&stray)));
        }
    }
}

/// The arguments that lead to no live memory. Some devices can use any host address, so only a freed one is `surely` bad.
fn strays(kernel: &Kernel, arguments: &Arguments, surely: bool) -> Vec<String> {
    let stray = |(index, (value, arg)): (usize, (&Value, &Arg))| {
        let freed = |address| allocations::at(address).is_none() && allocations::freed_at(address).is_some();
        let why = match (value, &arg.value) {
            (_, ArgValue::Null) if !surely => "it is NULL".into(),
            (&Value::Address(address), _) if freed(address) || (!surely && allocations::at(address).is_none()) => {
                allocations::explain_stray(address)
            }
            (Value::Bytes(bytes), ArgValue::Memory(memory)) => {
                let handle = u64::from_ne_bytes(bytes[..].try_into().ok()?);
                format!("{memory} was released by {}", names::find(Kind::Mem, handle)?.released_by()?)
            }
            (Value::Bytes(bytes), ArgValue::Bytes { .. }) => {
                let mut words = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
                allocations::explain_stray(words.find(|&word| freed(word))?)
            }
            _ => return None,
        };
        Some(format!("argument {index}: {why}"))
    };
    kernel.values.iter().zip(&arguments.args).enumerate().filter_map(stray).collect()
}

/// Fetches the error of a launch that is over.
pub fn ending(watch: &Watched) -> Ending {
    let Watched { kernel, arguments, geometry, chain, number, .. } = watch;
    let Some(event) = &watch.command.event else { return Ending::Failed };
    // SAFETY: we hold the event.
    let code = unsafe { driver::clWaitForEvents(1, &event.handle()) };
    let Some(fault) = [code, event.status()].into_iter().find(|code| FAULTS.contains(code)) else {
        return if code == 0 { Ending::Finished } else { Ending::Failed };
    };
    let (context, culprit) =
        (names::name(Kind::Context, chain.queue.context), format!("launch {number} ({})", kernel.names.name));
    if *CULPRITS.lock().entry(context).or_insert_with(|| culprit.clone()) != culprit {
        return Ending::Failed;
    }
    let describe = |(index, arg): (usize, &Arg)| {
        let operand = arguments.operands.iter().find(|operand| operand.buffer.arg as usize == index);
        let value = show_value(arg, operand.map(|operand| operand.region.bytes));
        format!("{} = {value}", scalar::declaration(index, arg.type_name.as_deref(), arg.name.as_deref()))
    };
    let mut facts = vec![format!("it had {geometry}")];
    facts.extend(arguments.args.iter().enumerate().map(describe));
    facts.extend(strays(kernel, arguments, false));
    let follows_open = progress::earliest(chain.queue.name).is_some_and(|earliest| earliest < *number);
    let (result, open) = (code_name(Api::OpenCl, fault).into(), suspects(chain.queue.context));
    Ending::Fault { result, facts, open, follows_open }
}

fn show_value(arg: &Arg, bytes: Option<u64>) -> String {
    match &arg.value {
        ArgValue::Unset => "unset".into(),
        ArgValue::Null => "NULL".into(),
        ArgValue::Memory(name) => bytes.map_or_else(|| name.clone(), |bytes| format!("{name} ({bytes} bytes)")),
        ArgValue::Local(bytes) => format!("{bytes} bytes of local memory"),
        ArgValue::Sampler { .. } => "a sampler".into(),
        ArgValue::Omitted => "a struct".into(),
        ArgValue::Bytes { hex, .. } => {
            let memory_at = |address| Some(names::labelled(allocations::at(address)?.name).to_string());
            scalar::value_text(arg.type_name.as_deref(), hex, memory_at)
        }
    }
}
