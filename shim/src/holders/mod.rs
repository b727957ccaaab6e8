//! Who holds each device's memory: totals by library and line, at the peak, at a failure and over time.
//!
//! PyTorch reports hundreds of blocks in each step, so a change only adds to a total. The run gets snapshots.

mod account;
mod accounts;
mod file;
mod growth;
mod neighbours;
mod sites;
mod totals;

pub use accounts::{DeviceId, Devices};
pub use file::conclude;
pub use sites::{KnownSite, site};

use crate::session;
use crate::system::{Lock, PerProcess};
use account::Account;
use gputap_format::journal::Name;
use gputap_format::memory::{Failure, Kind, Site};
use std::collections::HashMap;
use std::sync::Arc;

/// Bytes that count for a site until this is dropped.
pub struct Holding {
    account: &'static Account,
    total: u32,
    bytes: u64,
}

static NAMED: PerProcess<Lock<HashMap<Name, Arc<Holding>>>> = PerProcess::new();

/// Only a run can keep the answer.
#[inline]
pub fn is_on() -> bool {
    session::existing().is_some_and(|session| session.recording.is_some())
}

fn open(devices: &Devices, device: u64) -> &'static Account {
    file::keep_current();
    accounts::open(devices, device)
}

/// The driver has allocated this.
pub fn hold(devices: &Devices, device: u64, site: &'static KnownSite, bytes: u64) -> Holding {
    let account = open(devices, device);
    let (total, is_leap) = account.add(site, bytes);
    if is_leap {
        file::write();
    }
    Holding { account, total, bytes }
}

impl Holding {
    /// It lasts until [`release`] gets this name.
    pub fn keep_as(self, name: Name) {
        NAMED.lock().insert(name, self.into());
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.account.remove(self.total, self.bytes);
    }
}

/// The bytes of `owner` also last until [`release`] gets `part`.
pub fn share(owner: Name, part: Name) {
    let mut named = NAMED.lock();
    let holding = named.get(&owner).cloned();
    named.extend(holding.map(|holding| (part, holding)));
}

pub fn release(name: Name) {
    if let Some(named) = NAMED.existing() {
        named.lock().remove(&name);
    }
}

/// A pool has handed out a block. `source` is told from others by its address.
#[inline]
pub fn hand_out(device: DeviceId, base: u64, bytes: u64, owner: &'static str, source: Option<&'static str>) {
    if let Some(account) = accounts::find(device) {
        let site = || Site { kind: Kind::Block, owner: owner.into(), source: source.map(String::from) };
        account.hand_out(base, bytes, source.map_or(0, |source| source.as_ptr() as usize), site);
    }
}

#[inline]
pub fn take_back(device: DeviceId, base: u64) {
    if let Some(account) = accounts::find(device) {
        account.take_back(base);
    }
}

/// A request for memory that was not met.
pub struct Request {
    pub site: Site,
    pub bytes: Option<u64>,
    /// The function and its result. `None` where a pool has given up, for which no call need have failed.
    pub call: Option<(&'static str, String)>,
    /// It repeats this thread's last one.
    pub is_retry: bool,
}

/// Notes who holds the device, and writes that at once: the process may be about to die.
pub fn fail(devices: &Devices, device: u64, request: Request) {
    let account = open(devices, device);
    let (function, result) = request.call.map(|(function, result)| (function.into(), result)).unzip();
    let (site, wanted_bytes, room) = (request.site, request.bytes, (devices.room)(device));
    account.fail(Failure { site, wanted_bytes, function, result, room, ..Failure::default() }, request.is_retry);
    file::write_failure();
}

/// This thread's last failed call of `function` was tried again, with success.
pub fn recover(function: &str) {
    if accounts::all().into_iter().any(|account| account.recover(function)) {
        file::write_failure();
    }
}

/// For the finding of a call that has just failed: the largest holders of its device.
pub fn reasons() -> Vec<String> {
    const SHOWN: usize = 3;
    let failures = accounts::all().into_iter().filter_map(Account::own_failure);
    let Some(failure) = failures.max_by_key(|failure| failure.held.moment.time_ns) else { return Vec::new() };
    failure.held.holders.iter().take(SHOWN).map(|holder| format!("held: {}", holder.text())).collect()
}
