//! Finds a device's account, without a lock.

use super::account::Account;
use crate::system::{HandleMap, Lock, PerProcess};
use gputap_format::memory::{Device, Room};
use gputap_specs::Api;
use std::sync::OnceLock;

/// What a front end can tell of its devices, which it knows by handle or ordinal. Both may call the driver.
pub struct Devices {
    pub api: Api,
    pub describe: fn(u64) -> Device,
    pub room: fn(u64) -> Option<Room>,
}

#[derive(Clone, Copy)]
pub struct DeviceId(pub Api, pub u64);

static BY_DEVICE: PerProcess<HandleMap<OnceLock<Account>>> = PerProcess::new();
static ALL: PerProcess<Lock<Vec<&'static Account>>> = PerProcess::new();

impl DeviceId {
    /// Handles are addresses, and so leave the top bits free.
    #[inline]
    fn key(self) -> u64 {
        self.1 | if self.0 == Api::Cuda { 1 << 63 } else { 1 << 62 }
    }
}

#[inline]
pub fn find(device: DeviceId) -> Option<&'static Account> {
    BY_DEVICE.get(device.key())?.get()
}

pub fn open(devices: &Devices, device: u64) -> &'static Account {
    let id = DeviceId(devices.api, device);
    if let Some(account) = find(id) {
        return account;
    }
    let described = (devices.describe)(device);
    let (place, mut all) = (BY_DEVICE.get_or_default(id.key()), ALL.lock());
    let is_first = place.get().is_none();
    let account = place.get_or_init(|| Account::new(described));
    if is_first {
        all.push(account);
    }
    account
}

pub fn all() -> Vec<&'static Account> {
    ALL.existing().map(|all| all.lock().clone()).unwrap_or_default()
}
