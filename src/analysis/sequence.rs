//! All of a process's launches, recorded in the index or not.

use crate::run::{Item, Process};
use anyhow::Result;

/// The number and the kernel's id of each launch, in order. Launches that left the journal at its size limit are missing
/// unless the index has them.
pub fn launches(process: &Process) -> Result<Vec<(u64, u32)>> {
    let mut all: Vec<_> = process.launches.iter().map(|(&number, launch)| (number, launch.info.kernel)).collect();
    for item in process.journal()? {
        if let Item::Call(call) = item {
            let others = call.launches.iter().filter(|launch| !process.launches.contains_key(&launch.number));
            all.extend(others.map(|launch| (launch.number, launch.kernel)));
        }
    }
    all.sort_unstable();
    all.dedup_by_key(|launch| launch.0);
    Ok(all)
}

/// How many launches are missing from that list: they count from 1.
pub fn forgotten(launches: &[(u64, u32)]) -> u64 {
    launches.last().map_or(0, |last| last.0.saturating_sub(launches.len() as u64))
}
