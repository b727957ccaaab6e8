//! Numbers the launches, and decides what is to be done around each.

pub mod kernels;
pub mod progress;
mod sycl;

use crate::labels::{Position, scope, steps};
use crate::observe::uploads;
use crate::record::journal;
use crate::session::session;
use crate::system::PerProcess;
use crate::track::ledger;
use gputap_format::index::{Event, Kernel, Launch};
use gputap_format::journal::{Launched, Name, Record};
use gputap_format::settings::{DumpWhen, Globs};
use gputap_ledger::{Access, Command};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

static ACCEPTED: PerProcess<AtomicU64> = PerProcess::new();
static DUMPS_ENABLED: AtomicBool = AtomicBool::new(true);
static HAS_NOTED_DUMPS_OFF: PerProcess<AtomicBool> = PerProcess::new();

pub fn enable_dumps(on: bool) {
    DUMPS_ENABLED.store(on, Relaxed);
}

/// Whether any setting makes us look at memory around launches. If none does, writes need not be tracked.
#[inline]
pub fn watches_memory() -> bool {
    session().settings.watches_memory()
}

/// Numbers a launch that the driver has accepted.
pub fn accept(kernel: &Kernel, position: Position, queue: Name, held_by: Option<Name>, accesses: &[Access]) -> u64 {
    let number = ACCEPTED.fetch_add(1, Relaxed) + 1;
    let launch = Launched { number, kernel: kernel.id, queue, held_by, tag: position.tag() };
    steps::announce();
    uploads::note_launch(position.step);
    if scope::is_narrowed() {
        scope::note_launch(number, kernel, position);
    }
    ledger::enter(Command::Launch { launch, time_ns: 0 }, accesses);
    journal::record(&Record::Launched(launch));
    if !DUMPS_ENABLED.load(Relaxed) && !HAS_NOTED_DUMPS_OFF.swap(true, Relaxed) {
        session().index(&[Event::DumpsSwitchedOff]);
    }
    number
}

/// The number that the next launch will get, unless another thread is first.
pub fn next_number() -> u64 {
    ACCEPTED.load(Relaxed) + 1
}

/// Whether the run is to record the transfers that belong to this launch.
pub fn is_chosen(number: u64) -> bool {
    session().recording.is_some() && session().settings.launches.contains(number) && scope::is_open(steps::current())
}

/// Whether this process makes dumps at this moment.
pub fn may_dump() -> bool {
    DUMPS_ENABLED.load(Relaxed) && session().settings.ranks.contains(session().rank.unwrap_or(0).into())
}

/// What the settings ask for one launch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plan {
    pub dump_before: bool,
    pub dump_after: bool,
    /// Hash the buffers afterwards. Dumps have their hash anyway.
    pub hash: bool,
    /// Measure them in the scan.
    pub values: bool,
    pub capture: bool,
    /// Look for new NaNs or infinities.
    pub scan: bool,
    pub is_in_scope: bool,
}

impl Plan {
    /// The plan for the next launch. Another thread may take that number first, so ask [`Plan::of`] again once the driver
    /// has accepted the launch, and report a missing `before` dump as skipped.
    pub fn next(kernel: &Kernel, position: Position) -> Self {
        Self::of(kernel, position, next_number())
    }

    pub fn of(kernel: &Kernel, position: Position, number: u64) -> Self {
        let settings = &session().settings;
        let is_in_scope = scope::includes(number, kernel, position);
        let chosen = is_in_scope && session().recording.is_some();
        let dumps = chosen && may_dump();
        let selects =
            |globs: &Option<Globs>| dumps && globs.as_ref().is_some_and(|globs| globs.matches(&kernel.spellings()));
        let (dump, capture) = (selects(&settings.dump), selects(&settings.capture));
        Self {
            // After a fault nothing can be read back, so a hunt for one saves the inputs first.
            dump_before: capture || (dump && (settings.dump_when != DumpWhen::After || settings.sync)),
            dump_after: capture || (dump && settings.dump_when != DumpWhen::Before),
            hash: chosen && settings.hash,
            values: chosen && settings.values,
            capture,
            scan: is_in_scope && crate::observe::coverage::is_on(),
            is_in_scope,
        }
    }

    /// Whether the run is to list the launch's buffers.
    pub fn is_recorded(self) -> bool {
        self.dump_before || self.dump_after || self.hash
    }

    pub fn is_idle(self) -> bool {
        !self.is_recorded() && !self.scan
    }
}

/// Enters a launch in the index. Its buffers must follow, not precede.
pub fn record(launch: Launch) {
    session().index(&[Event::Launch(launch)]);
}
