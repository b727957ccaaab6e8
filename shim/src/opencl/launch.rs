//! `clEnqueueNDRangeKernel` and `clEnqueueTask`.

use super::arguments::Arguments;
use super::command::Command;
use super::kernel::Kernel;
use super::queue::Queue;
use super::table::is_live;
use super::watch::Watched;
use super::{args, faults, progress, reasons};
use crate::call::Call;
use crate::changes;
use crate::frameworks::{self, Known, Launching};
use crate::gaps;
use crate::labels::Position;
use crate::launch::{self, Plan, watches_memory};
use crate::observe::coverage;
use crate::origin::Stacks;
use crate::pipeline::Watch;
use crate::system::peek_bytes;
use crate::track::ledger;
use gputap_format::index::{self, Concern};
use gputap_ledger::Access;
use gputap_specs::Kind;

/// A launch's sizes. Those that the program left out are empty.
#[derive(Clone, Default)]
pub struct Geometry {
    pub offset: Vec<u64>,
    pub global: Vec<u64>,
    pub local: Vec<u64>,
}

impl Geometry {
    /// Safe before the driver has seen the arguments. `None` if they cannot be read.
    pub fn of(call: &Call) -> Option<Self> {
        if call.row().name == "clEnqueueTask" {
            return Some(Self { offset: Vec::new(), global: vec![1], local: vec![1] });
        }
        let args::clEnqueueNDRangeKernel { work_dim, global_work_offset, global_work_size, local_work_size, .. } =
            call.args();
        let dimensions = Some(work_dim as usize).filter(|count| (1..=3).contains(count))?;
        let sizes = |given: *const u64| {
            let mut sizes = vec![[0; 8]; if given.is_null() { 0 } else { dimensions }];
            let is_read = sizes.is_empty() || peek_bytes(given as u64, sizes.as_flattened_mut());
            is_read.then(|| sizes.into_iter().map(u64::from_ne_bytes).collect())
        };
        Some(Self {
            offset: sizes(global_work_offset)?,
            global: sizes(global_work_size)?,
            local: sizes(local_work_size)?,
        })
    }
}

impl std::fmt::Display for Geometry {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let times = |sizes: &[u64]| sizes.iter().map(u64::to_string).collect::<Vec<_>>().join(" x ");
        write!(out, "global size {}", times(&self.global))?;
        for (name, sizes) in [("local size", &self.local), ("offset", &self.offset)] {
            if !sizes.is_empty() {
                write!(out, ", {name} {}", times(sizes))?;
            }
        }
        Ok(())
    }
}

pub fn enqueue(call: &mut Call) {
    let _settings = changes::before_launch();
    let names = Kernel::with(call.get(args::clEnqueueTask::kernel), |kernel| kernel.names);
    call.kernel = names.map(|names| names.id);
    let (Some(names), Some(mut command)) = (names, Command::begin(call)) else { return enqueue_unknown(call) };
    let (position, stacks) = label(call, names);
    if let Some((kernel, geometry, arguments)) = watches_memory().then(|| prepare(call, &command, position)).flatten() {
        let watched = &mut Watched::new(&mut command, kernel, geometry, arguments, position, stacks);
        watched.enter_in_order(call);
        let watch = Watch::before(watched);
        let Some(number) = submit(call, watched.command, names, position, &watched.arguments.accesses()) else {
            return;
        };
        watch.after(watched, number, call);
    } else if submit(call, &mut command, names, position, &[]).is_none() {
        return;
    } else if watches_memory() {
        unwatched();
    }
    command.conclude(call, false);
}

fn label(call: &Call, kernel: &index::Kernel) -> (Position, Stacks) {
    frameworks::arrive(kernel);
    let known = Known::of(call, &Launching { kernel, sizes: &[], pointers: &[], is_for_graph: false });
    (Position::now(known.place), known.stacks)
}

/// Returns the launch's number if the driver takes it.
fn submit(
    call: &mut Call,
    command: &mut Command,
    names: &'static index::Kernel,
    position: Position,
    accesses: &[Access],
) -> Option<u64> {
    let describe = || {
        let (kernel, sizes) = (call.get(args::clEnqueueTask::kernel), format!("it had {}", Geometry::of(call)?));
        progress::before(kernel, &command.queue, position, command.holds.first(), sizes)
    };
    let begun = progress::is_on(&command.queue).then(describe).flatten();
    if begun.is_some() {
        command.want_event();
    }
    let number = command
        .forward(call)
        .then(|| launch::accept(names, position, command.queue.name, command.holds.first(), accesses))?;
    call.launch = Some(number);
    if let Some((begun, event)) = begun.zip(command.event.as_ref()) {
        begun.after(&command.queue, number, event);
    }
    reasons::note_good_launch(call, names, number);
    Some(number)
}

/// `None` where the driver is going to refuse the launch.
fn prepare(call: &Call, command: &Command, position: Position) -> Option<(Kernel, Geometry, Arguments)> {
    let kernel = Kernel::find(call.get(args::clEnqueueTask::kernel))?;
    let geometry = Geometry::of(call)?;
    if !(kernel.is_twin || is_live(Kind::Kernel, kernel.handle)) || kernel.context != command.queue.context {
        return None;
    }
    let plan = Plan::next(kernel.names, position);
    let arguments = Arguments::of(&kernel, command.queue.device, &geometry.global, plan);
    faults::warn_of_strays(&kernel, &arguments);
    if plan.is_in_scope && kernel.open_reach.contains(&opencl_sys::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM) {
        coverage::add_unseen_launch();
        gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
            format!("{} may follow pointers to system memory, which is not dumped or checked", kernel.names.name)
        });
    }
    Some((kernel, geometry, arguments))
}

/// Numbers a launch that the driver has taken, and that we cannot look at.
pub fn number(call: &Call, kernel: &'static index::Kernel, queue: &Queue) -> u64 {
    launch::accept(kernel, label(call, kernel).0, queue.name, None, &[])
}

/// The arguments are bad, or the objects were made before a fork.
fn enqueue_unknown(call: &mut Call) {
    if call.forward() {
        let (queue, kernel) = (call.arg("command_queue"), call.arg("kernel"));
        let queue = Queue::find(queue).unwrap_or_else(|| Queue::learn(queue));
        let names = Kernel::with(kernel, |kernel| kernel.names).unwrap_or_else(|| Kernel::learn(kernel));
        (call.kernel, call.launch) = (Some(names.id), Some(number(call, names, &queue)));
        if watches_memory() {
            unwatched();
        }
    }
}

/// Notes launches whose memory we did not see. The caller reports the gap.
pub fn note_unseen() {
    crate::order::miss_command();
    ledger::enter(gputap_ledger::Command::Unseen, &[]);
    coverage::add_unseen_launch();
}

fn unwatched() {
    note_unseen();
    gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
        "a launch with a queue, kernel or event that this process does not hold was not dumped or checked".into()
    });
}
