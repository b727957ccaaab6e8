//! Enters a launch.

use super::seat::{GATE, PLAIN, Seat};
use super::{operands, stale, usage};
use crate::call::Call;
use crate::cuda::launch::Job;
use crate::cuda::neighbours::{self, Window};
use crate::cuda::probe::Region;
use crate::labels::scope;
use crate::launch;
use crate::observe::guards;
use crate::order::{self, Caller, Deed, Entered, LARGEST_FLAG, Operand, Point, host};
use crate::origin::Origin;
use crate::track::allocations::Space;
use gputap_format::element::Number;

/// The starts of the names of libraries whose kernels get pointers that they never follow.
const VENDORS: [&str; 11] = [
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libnpp",
    "libnv",
    "libtorch",
    "xla_",
];

/// A launch that is looked at, until the driver has taken it.
pub struct Launch {
    pub entered: Entered,
    /// How to hash each of its own operands.
    pub regions: Vec<Region>,
    /// The operands behind those.
    pub windows: Vec<Window>,
    is_vendors: bool,
}

/// Whether the kernel is a library's, and not the program's own.
pub fn is_vendors(job: &Job, origin: &Origin) -> bool {
    let kernel = job.invocation.function.kernel;
    let is_from_vendor = || origin.library().is_some_and(|name| VENDORS.iter().any(|start| name.starts_with(start)));
    let is_triton = !job.known.parameters().is_empty();
    job.known.operator_call.is_some()
        || job.invocation.function.always_waits
        || ["cutlass", "xmma", "nvjet", "cublas", "cudnn"].iter().any(|part| kernel.name.contains(part))
        || (!is_triton && job.graph.is_none() && is_from_vendor())
}

/// The launch's point, and the launch itself unless it is out of scope.
pub fn enter(call: &Call, job: &Job, seat: &Seat) -> (Point, Option<Launch>) {
    let kernel = job.invocation.function.kernel;
    let is_in_scope = scope::includes(launch::next_number(), kernel, job.position);
    if !is_in_scope || job.hold.is_none() || job.invocation.bytes.is_none() {
        let point = seat.pass_unseen();
        host::will_be_written_anywhere(point);
        return (point, None);
    }
    let origin = Origin::of_launch(call, &job.known.stacks, job.position);
    let is_vendors = is_vendors(job, &origin);
    let targets: Vec<_> = job.targets.iter().filter(|target| operands::is_certain(target, is_vendors)).collect();
    let mut operands = operands::of(job, &targets, is_vendors);
    let as_bytes =
        |bytes: &std::ops::Range<u64>| Region::new(bytes.start, bytes.end - bytes.start, Some(Number::U8.into()));
    let regions = operands.iter().map(|operand| as_bytes(&operand.bytes)).collect();
    let windows = if guards::is_on() && !is_vendors { neighbours::windows(job) } else { Vec::new() };
    operands.extend(windows.iter().map(Window::operand));
    let is_volatile = |arg| job.declaration(arg).0.is_some_and(|declared| declared.contains("volatile"));
    let signals = !is_vendors && (0..job.invocation.args().count()).any(is_volatile);
    let caller = Caller {
        kernel: Some(kernel),
        operator_call: job.known.operator_call,
        may_signal: signals.then_some(true),
        has_unseen_writes: job.invocation.function.always_waits || (!is_vendors && job.may_follow_tables()),
        ..seat.caller(call.row().name, origin)
    };
    let with_host = |space| targets.iter().zip(&operands).filter(move |(target, _)| target.allocation.space == space);
    let on_host: Vec<_> =
        with_host(Space::Host).filter(|it| it.1.deed != Deed::Reads).map(|it| it.1.bytes.clone()).collect();
    // The host can poll such memory, and answer through it.
    let may_be_flag =
        |it: &Operand| signals || (it.deed != Deed::Reads && it.bytes.end - it.bytes.start <= LARGEST_FLAG);
    let signals_host = !on_host.is_empty() || with_host(Space::Shared).any(|it| may_be_flag(it.1));
    let follows_tables = !is_vendors && caller.has_unseen_writes;
    let entered = seat.enter(if signals && signals_host { GATE } else { PLAIN }, caller, operands);
    on_host.into_iter().for_each(|bytes| host::will_be_written(bytes, entered.point, None));
    if follows_tables {
        host::will_be_written_anywhere(entered.point);
    }
    if signals_host {
        order::doubt();
    }
    (entered.point, Some(Launch { entered, regions, windows, is_vendors }))
}

impl Launch {
    pub fn accepted(&self, job: &Job) {
        self.entered.accepted(Some(job.number));
        if self.is_vendors {
            return;
        }
        // A graph's pointers have been judged by what they led to when it was made.
        if order::checks_order() && job.graph.is_none() {
            stale::check_launch(job, &self.entered.party);
        }
        if order::checks_usage() {
            usage::check(job, &self.entered.party);
        }
    }
}
