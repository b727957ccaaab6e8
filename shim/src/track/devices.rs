//! Notes the devices that the program uses.

use crate::gaps;
use crate::linkage;
use crate::session::session;
use crate::system::{Lock, PerProcess};
use gputap_format::devices;
use gputap_format::index::{Api, Device, Event};
use std::collections::HashSet;

static USED: PerProcess<Lock<HashSet<(Api, u64)>>> = PerProcess::new();

/// In the order of their first use.
static NAMES: PerProcess<Lock<Vec<(Api, u64, Device)>>> = PerProcess::new();

/// Without a call of the driver. For a sub-device, which is not listed, it is that of the first device in use.
pub fn name(api: Api, device: u64) -> String {
    let names = NAMES.lock();
    let closest = names.iter().filter(|named| named.0 == api).min_by_key(|named| named.1 != device);
    closest.map(|named| named.2.name.clone()).unwrap_or_default()
}

/// A device that has been noted.
pub fn described(api: Api, device: u64) -> Option<Device> {
    NAMES.lock().iter().find(|named| (named.0, named.1) == (api, device)).map(|named| named.2.clone())
}

/// Whether anyone wants to know which devices are used.
pub fn is_wanted() -> bool {
    session().recording.is_some() || session().settings.info
}

/// At its first use, enters a device in the run and prints it for `GPUTAP_INFO`. It is known by handle or ordinal.
pub fn note(api: Api, device: u64) {
    if !is_wanted() || !USED.lock().insert((api, device)) {
        return;
    }
    let (session, Some(known_api)) = (session(), api.known()) else { return };
    // SAFETY: `real` finds the driver's function of that name.
    let queried = unsafe { devices::query(known_api, &|name| linkage::real(name).map(|real| real as _)) };
    let platforms = match queried {
        Ok(platforms) => platforms,
        Err(error) => return gaps::remark(|| format!("cannot list the {} devices: {error}", api.name())),
    };
    let Some(found) = platforms.iter().flat_map(|platform| &platform.devices).find(|found| found.handle == device)
    else {
        return gaps::remark(|| format!("{} does not list a device that is in use", api.name()));
    };
    NAMES.lock().push((api, device, found.device.clone()));
    session.index(&[Event::Device(found.device.clone())]);
    if !session.settings.info {
        return;
    }
    let report = match session.first_time(api.name()) {
        true => devices::report(&platforms, &[device]),
        false => format!("Device {} (in use too)\n{}", found.device.index, found.device.properties()),
    };
    let lines = report.lines().filter(|line| !line.is_empty());
    session.log.announce(&lines.map(|line| format!("[gputap] {line}\n")).collect::<String>());
}
