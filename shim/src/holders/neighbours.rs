//! What the run's other processes hold on a device, from their own files.

use gputap_format::layout;
use gputap_format::memory::{Device, Memory, Neighbour};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// When a process on this host started. `None` if it has ended.
pub fn start_ticks(pid: u32) -> Option<u64> {
    const START_AFTER_STATE: usize = 18;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before it may hold anything.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| !["Z", "X"].contains(state))?;
    fields.nth(START_AFTER_STATE)?.parse().ok()
}

/// The host and the pid in the name of a process's folder.
fn host_and_pid(folder: &str) -> Option<(&str, u32)> {
    let (host, pid) = folder.rsplit_once('-')?.0.rsplit_once('-')?;
    Some((host, pid.parse().ok()?))
}

/// `own` is this process's folder.
pub fn on(device: &Device, own: &Path) -> Option<Vec<Neighbour>> {
    let (uuid, run) = (device.uuid.as_ref()?, own.parent()?);
    let (own_host, own_pid) = host_and_pid(own.file_name()?.to_str()?)?;
    // An `exec` leaves an older folder with the same pid, whose memory is gone.
    let mut latest = BTreeMap::<u32, String>::new();
    for name in fs::read_dir(run).ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok()) {
        if let Some((_, pid)) = host_and_pid(&name).filter(|&(host, pid)| host == own_host && pid != own_pid) {
            let known = latest.entry(pid).or_default();
            *known = name.max(known.clone());
        }
    }
    let read = |(pid, folder): (u32, String)| {
        let started = start_ticks(pid)?;
        let memory: Memory = serde_json::from_slice(&fs::read(run.join(&folder).join(layout::MEMORY)).ok()?).ok()?;
        let account = memory.accounts.iter().find(|account| account.device.uuid.as_ref() == Some(uuid))?;
        let bytes = account.latest.bytes();
        (memory.start_ticks == started && bytes > 0).then_some(Neighbour { folder, pid, bytes })
    };
    Some(latest.into_iter().filter_map(read).collect())
}
