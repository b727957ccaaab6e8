//! What this process holds on one device, and its failures there.

use super::sites::KnownSite;
use super::totals::{self, Totals};
use crate::system::{BriefLock, Lock, this_thread};
use foldhash::HashMap;
use gputap_format::memory::{self, Device, Failure, Kind, Neighbour, Site};

/// A retry can undo a failure, which brings back the one before. Threads can retry at the same time.
const KEPT_FAILURES: usize = 8;
const SMALLEST_LEAP: u64 = 1 << 20;

pub struct Account {
    pub device: Device,
    state: BriefLock<State>,
    /// The latest last.
    failures: Lock<Vec<Failed>>,
}

#[derive(Default)]
struct State {
    totals: Totals,
    /// By address: the number of its total, and its bytes.
    blocks: HashMap<u64, (u32, u64)>,
    /// What it held at the last leap.
    leapt_to: Option<u64>,
}

struct Failed {
    thread: libc::pthread_t,
    failure: Failure,
    /// A pool has given up and told the program so.
    is_final: bool,
    has_neighbours: bool,
}

impl Account {
    pub fn new(device: Device) -> Self {
        let state = BriefLock::<State>::default();
        state.with(|state| state.totals = Totals::new());
        Self { device, state, failures: Lock::default() }
    }

    /// Returns the number of the site's total, and whether the peak has leapt: risen by an eighth since it last did.
    pub fn add(&self, site: &'static KnownSite, bytes: u64) -> (u32, bool) {
        self.state.with(|State { totals, leapt_to, .. }| {
            let total = totals.find(std::ptr::from_ref(site) as usize, || site.0.clone());
            totals.change(total, bytes, 1);
            let is_leap = leapt_to.is_none_or(|last| totals.held() >= last + (last / 8).max(SMALLEST_LEAP));
            if is_leap {
                *leapt_to = Some(totals.held());
            }
            (total, is_leap)
        })
    }

    pub fn remove(&self, total: u32, bytes: u64) {
        self.state.with(|state| state.totals.change(total, bytes, -1));
    }

    #[inline]
    pub fn hand_out(&self, base: u64, bytes: u64, key: usize, site: impl FnOnce() -> Site) {
        self.state.with(|State { totals, blocks, .. }| {
            let total = totals.find(key, site);
            // Restoring a graph's pool to a checkpoint frees blocks without a report.
            if let Some((stale, stale_bytes)) = blocks.insert(base, (total, bytes)) {
                totals.change(stale, stale_bytes, -1);
            }
            totals.change(total, bytes, 1);
        });
    }

    #[inline]
    pub fn take_back(&self, base: u64) {
        self.state.with(|State { totals, blocks, .. }| {
            if let Some((total, bytes)) = blocks.remove(&base) {
                totals.change(total, bytes, -1);
            }
        });
    }

    pub fn fail(&self, mut failure: Failure, is_retry: bool) {
        failure.held = self.state.with(|state| state.totals.latest());
        let (mut failures, is_final) = (self.failures.lock(), failure.function.is_none());
        if let Some(at) = own_open(&failures) {
            let last = &failures[at].failure;
            let is_pools_try = last.site.kind == Kind::Pool && last.held.moment.launches == totals::now().launches;
            if is_retry || (is_final && is_pools_try) {
                let last = failures.remove(at).failure;
                (failure.function, failure.result) =
                    (failure.function.or(last.function), failure.result.or(last.result));
            }
        }
        if failures.len() == KEPT_FAILURES {
            failures.remove(0);
        }
        failures.push(Failed { thread: this_thread(), failure, is_final, has_neighbours: false });
    }

    /// Says whether there was such a failure.
    pub fn recover(&self, function: &str) -> bool {
        let mut failures = self.failures.lock();
        let found = own_open(&failures).filter(|&at| failures[at].failure.function.as_deref() == Some(function));
        found.map(|at| failures.remove(at)).is_some()
    }

    /// This thread's latest.
    pub fn own_failure(&self) -> Option<Failure> {
        let failures = self.failures.lock();
        own_open(&failures).map(|at| failures[at].failure.clone())
    }

    /// It differs once there is something new to write.
    pub fn version(&self) -> u64 {
        self.state.with(|state| state.totals.changes)
    }

    /// `neighbours` is asked once for each failure.
    pub fn describe(&self, neighbours: impl FnOnce(&Device) -> Vec<Neighbour>) -> memory::Account {
        let (peak, latest, growth) = self.state.with(|State { totals, .. }| {
            totals.catch_up();
            (totals.at_peak(), totals.latest(), totals.growth())
        });
        let mut failures = self.failures.lock();
        if let Some(last) = failures.last_mut().filter(|last| !last.has_neighbours) {
            (last.failure.neighbours, last.has_neighbours) = (neighbours(&self.device), true);
        }
        let (failure, is_growth_judged) = (failures.last().map(|last| last.failure.clone()), growth.is_some());
        let (device, growth) = (self.device.clone(), growth.unwrap_or_default());
        memory::Account { device, peak, latest, failure, growth, is_growth_judged }
    }
}

/// The place of this thread's latest failure, if a retry may still follow it.
fn own_open(failures: &[Failed]) -> Option<usize> {
    failures.iter().rposition(|failed| failed.thread == this_thread()).filter(|&at| !failures[at].is_final)
}
