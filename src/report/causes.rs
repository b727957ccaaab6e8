//! What the verdict draws: a chain from its cause to its symptom, the ranks of a hang, and who holds the memory.

use super::overview::within;
use super::{LONGEST_NAME, Secrets, short};
use crate::analysis::nan::Hunt;
use crate::findings::Findings;
use crate::memory::{self, At, Held};
use crate::run::{Item, Process, Run};
use gputap_format::index::FindingKind;
use gputap_format::memory::Account;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::HashMap;

/// For each owner.
const MOST_HOLDERS: usize = 6;
const MOST_SHORTAGES: usize = 8;

#[derive(Default)]
pub struct Causes {
    /// By process: its first launch that has not finished, or else its last.
    launches: HashMap<u32, u64>,
}

impl Causes {
    pub fn see(&mut self, process: &Process, item: &Item) {
        if let Item::Call(call) = item
            && let Some(launch) = call.launches.iter().map(|launch| launch.number).max()
        {
            let last = self.launches.entry(process.number).or_default();
            *last = launch.max(*last);
        }
    }

    /// To be called after all journals, and before the ranks' like findings are merged.
    pub fn see_unfinished(&mut self, findings: &Findings) {
        let unfinished = findings.found.iter().filter(|found| found.finding.kind == FindingKind::Unfinished);
        for (process, launch) in unfinished.filter_map(|found| found.process.zip(found.finding.launch)) {
            self.launches.entry(process).and_modify(|first| *first = launch.min(*first));
        }
    }

    /// As `causes.js` reads it. Each list takes at most `room`.
    pub fn finish(self, run: &Run, findings: &Findings, hunt: &Hunt, secrets: &Secrets, room: u64) -> Value {
        let has_hang = findings.found.iter().any(|found| found.finding.kind == FindingKind::Collective);
        let seat =
            |process: &Process| Some(json!([process.info.rank?, process.number, self.launches.get(&process.number)?]));
        let ranks = run.processes.iter().filter(|_| has_hang).filter_map(seat).collect();
        let shortages = run.processes.iter().flat_map(shortages).take(MOST_SHORTAGES).collect();
        json!({ "chain": chain(hunt), "ranks": within(ranks, secrets, room).0, "shortages": within(shortages, secrets, room).0 })
    }
}

fn chain(hunt: &Hunt) -> Value {
    let mut answer = json!(hunt.answer());
    let link = |row: &Value| {
        let name = |field| row[field].as_str().map(|text| short(text, LONGEST_NAME));
        let place =
            [name("phase"), name("module")].into_iter().flatten().filter(|it| !it.is_empty()).collect::<Vec<_>>();
        json!({
            "process": row["process"], "launch": row["launch"], "kind": row["kind"], "step": row["step"],
            "count": row["count"], "elements": row["elements"], "place": place.join(", "),
            "name": name("operator").or_else(|| name("kernel")), "buffer": name("tensor").or_else(|| name("arg_name")),
        })
    };
    let links: Vec<_> = answer["chain"].as_array().into_iter().flatten().map(link).collect();
    json!({
        "links": links, "has_cause": !answer["cause"].is_null(), "omitted": answer["omitted_links"].take(),
        "fate": answer["fate"].take(), "read_back": answer["read_back"]["function"].take(),
    })
}

/// One for each device on which the process ran out of memory.
fn shortages(process: &Process) -> Vec<Value> {
    let Some(Ok(recorded)) = process.memory() else { return Vec::new() };
    let shortage = |account: Account| {
        let failure = account.failure.as_ref()?;
        let mut shortage = json!({
            "process": process.number, "device": account.device.index, "request": memory::request(failure),
            "function": failure.function, "result": failure.result, "after_launch": failure.held.moment.launches,
        });
        shortage["owners"] = owners(memory::rows(process, &Held::Accounts(vec![account]), Some(At::Failure))).into();
        Some(shortage)
    };
    recorded.accounts.into_iter().filter_map(shortage).collect()
}

/// The largest first, each with all its bytes and its largest holders. `rows` are those of `gputap memory --json`.
fn owners(mut rows: Vec<Value>) -> Vec<Value> {
    let bytes = |row: &Value| row["bytes"].as_u64().unwrap_or(0);
    let owner = |row: &Value| (row["owner"].as_str().map(String::from), row["pid"].as_u64());
    rows.sort_by_cached_key(|row| (owner(row), Reverse(bytes(row))));
    let total = |rows: &[Value]| {
        let bytes = rows.iter().map(bytes).fold(0, u64::saturating_add);
        json!({ "bytes": bytes, "holders": rows[..rows.len().min(MOST_HOLDERS)] })
    };
    let mut owners: Vec<_> = rows.chunk_by(|a, b| owner(a) == owner(b)).map(total).collect();
    owners.sort_by_key(|owner| Reverse(bytes(owner)));
    owners
}
