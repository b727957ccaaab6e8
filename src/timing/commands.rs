//! Reads what a call means for the order of its queue, in the same terms for both APIs.

use crate::run::{Call, Process};
use gputap_format::journal::{Fields, Name, Value};
use std::collections::HashMap;

/// `CU_STREAM_PER_THREAD`.
const PER_THREAD: u64 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Queue {
    Named(Name),
    /// A call's arguments have no name for CUDA's default streams. The legacy stream has no thread.
    Default {
        context: Option<Name>,
        thread: Option<u32>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Work,
    /// It only waits. In an out-of-order queue, it does not hold back what follows.
    Marker,
    Barrier,
}

pub enum Command {
    Enqueue {
        queue: Queue,
        role: Role,
        awaited: Vec<Name>,
        event: Option<Name>,
    },
    HostWait(Vec<Name>),
    /// The event is gone, or stands for something that we do not follow.
    ForgetEvent(Name),
    ForgetQueue(Queue),
    MakeOutOfOrder(Queue),
    BeginCapture(Queue),
    EndCapture(Queue),
}

#[derive(Default)]
pub struct Commands {
    /// Each thread's stack of CUDA contexts.
    contexts: HashMap<u32, Vec<Name>>,
}

impl Commands {
    /// `None` for a call that has no bearing on waits.
    pub fn read(&mut self, call: &Call, process: &Process) -> Option<Command> {
        let function = &call.function.name;
        // A capture that has failed ends too.
        if call.end_ns.is_none() || call.is_error() && !function.starts_with("cuStreamEndCapture") {
            return None;
        }
        let args = || call.args(process);
        if function.starts_with("cl") { of_opencl(function, args) } else { self.of_cuda(call, args) }
    }

    fn of_cuda(&mut self, call: &Call, args: impl Fn() -> Fields) -> Option<Command> {
        let function = call.function.name.split('_').next()?;
        let starts = |starts: &[&str]| starts.iter().any(|start| function.starts_with(start));
        let enqueue = |role| {
            let args = args();
            let (queue, event) = (self.stream(call, &args), name(&args, "hEvent"));
            let (awaited, event) =
                if role == Role::Barrier { (Vec::from_iter(event), None) } else { (Vec::new(), event) };
            Command::Enqueue { queue, role, awaited, event }
        };
        Some(match function {
            "cuEventRecord" | "cuEventRecordWithFlags" => enqueue(Role::Marker),
            "cuStreamWaitEvent" => enqueue(Role::Barrier),
            "cuEventSynchronize" => Command::HostWait(vec![name(&args(), "hEvent")?]),
            "cuEventDestroy" | "cuCtxRecordEvent" | "cuGreenCtxRecordEvent" => {
                Command::ForgetEvent(name(&args(), "hEvent")?)
            }
            "cuStreamDestroy" => Command::ForgetQueue(Queue::Named(name(&args(), "hStream")?)),
            _ if starts(&["cuStreamBeginCapture"]) => Command::BeginCapture(self.stream(call, &args())),
            _ if starts(&["cuStreamEndCapture"]) => Command::EndCapture(self.stream(call, &args())),
            _ if starts(&["cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"]) => enqueue(Role::Work),
            _ => {
                self.follow_context(call.thread, function, args);
                return None;
            }
        })
    }

    fn follow_context(&mut self, thread: u32, function: &str, args: impl Fn() -> Fields) {
        let (pops, pushed) = match function {
            "cuCtxSetCurrent" => (true, name(&args(), "ctx")),
            "cuCtxPushCurrent" => (false, name(&args(), "ctx")),
            "cuCtxCreate" => (false, name(&args(), "pctx")),
            "cuCtxPopCurrent" => (true, None),
            _ => return,
        };
        let stack = self.contexts.entry(thread).or_default();
        stack.pop_if(|_| pops);
        stack.extend(pushed);
    }

    fn stream(&self, call: &Call, args: &Fields) -> Queue {
        let holder = if let Some(Value::Fields(config)) = args.get("config") { config } else { args };
        let is_per_thread = match holder.get("hStream") {
            Some(&Value::Name(name)) => return Queue::Named(name),
            Some(&Value::Pointer(handle @ 1..)) => handle == PER_THREAD,
            _ => ["_ptsz", "_ptds"].iter().any(|form| call.function.name.ends_with(form)),
        };
        let context = self.contexts.get(&call.thread).and_then(|stack| stack.last().copied());
        Queue::Default { context, thread: is_per_thread.then_some(call.thread) }
    }
}

fn of_opencl(function: &str, args: impl Fn() -> Fields) -> Option<Command> {
    let role = match function {
        "clWaitForEvents" => return Some(Command::HostWait(wait_list(&args()))),
        "clEnqueueMarker" | "clEnqueueMarkerWithWaitList" => Role::Marker,
        "clEnqueueBarrier" | "clEnqueueBarrierWithWaitList" | "clEnqueueWaitForEvents" => Role::Barrier,
        _ if function.starts_with("clEnqueue") => Role::Work,
        _ if function.starts_with("clCreateCommandQueue") => {
            let args = args();
            let is_out_of_order = args.get("properties")?.to_string().contains("OUT_OF_ORDER");
            return is_out_of_order.then_some(Command::MakeOutOfOrder(Queue::Named(name(&args, "returns")?)));
        }
        _ => return None,
    };
    let args = args();
    let queue = Queue::Named(name(&args, "command_queue")?);
    Some(Command::Enqueue { queue, role, awaited: wait_list(&args), event: name(&args, "event") })
}

fn as_name(value: &Value) -> Option<Name> {
    if let Value::Name(name) = *value { Some(name) } else { None }
}

fn name(args: &Fields, parameter: &str) -> Option<Name> {
    as_name(args.get(parameter)?)
}

fn wait_list(args: &Fields) -> Vec<Name> {
    match args.get("event_wait_list").or_else(|| args.get("event_list")) {
        Some(Value::List(events)) => events.iter().filter_map(as_name).collect(),
        _ => Vec::new(),
    }
}
