//! `--on-finding`, `--keep-last` and `gputap set`, each on PoCL and on the stand-in CUDA driver.

mod keep_last;
mod on_finding;
mod set;

use crate::api::Api;
use crate::support::Scratch;

/// The kind and the launch of each finding in the latest run.
fn findings(scratch: &Scratch) -> Vec<(String, Option<u64>)> {
    let rows = scratch.json(&["findings"]);
    rows.iter().map(|row| (row["kind"].as_str().unwrap().into(), row["launch"].as_u64())).collect()
}

/// The launch of each dump of argument 0, and its first float.
fn dumps(scratch: &Scratch, run: &str) -> Vec<(u64, f32)> {
    let rows = scratch.json(&["dumps", run]).into_iter().filter(|row| row["arg"] == 0);
    rows.map(|row| (row["launch"].as_u64().unwrap(), scratch.dump(run, &row).f32s()[0])).collect()
}

/// What [`dumps`] gives for these launches if each has added 1 to zeros.
fn counting(launches: impl IntoIterator<Item = u64>) -> Vec<(u64, f32)> {
    launches.into_iter().map(|launch| (launch, launch as f32)).collect()
}
