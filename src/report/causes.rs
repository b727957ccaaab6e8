//! What the verdict draws: a chain from its cause to its symptom, the ranks of a hang, and who holds the memory.

use super::overview::within;
use super::{LONGEST_NAME, Secrets, short};
use crate::analysis::nan::Hunt;
use crate::findings::Findings;
use crate::memory::{self, At, Held};
use crate::run::{Item, Process, Run};
use gputap_format::index::FindingKind;
use serde_json::{Value, json};
use std::collections::HashMap;

const MOST_HOLDERS: usize = 12;
const MOST_SHORTAGES: usize = 8;

#[derive(Default)]
pub struct Causes {
    /// By process.
    last_launches: HashMap<u32, u64>,
}

impl Causes {
    pub fn see(&mut self, process: &Process, item: &Item) {
        if let Item::Call(call) = item
            && let Some(launch) = call.launches.iter().map(|launch| launch.number).max()
        {
            let last = self.last_launches.entry(process.number).or_default();
            *last = launch.max(*last);
        }
    }

    /// As `causes.js` reads it. Each list takes at most `room`.
    pub fn finish(self, run: &Run, findings: &Findings, hunt: &Hunt, secrets: &Secrets, room: u64) -> Value {
        let has_hang = findings.found.iter().any(|found| found.finding.kind == FindingKind::Collective);
        let seat = |process: &Process| {
            Some(json!([process.info.rank?, process.number, self.last_launches.get(&process.number)?]))
        };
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

/// For each device on which the process ran out of memory, the largest holders and the rest.
fn shortages(process: &Process) -> Vec<Value> {
    let Some(Ok(recorded)) = process.memory() else { return Vec::new() };
    let shortage = |account| {
        let mut rows = memory::rows(process, &Held::Accounts(vec![account]), Some(At::Failure));
        let bytes = |row: &Value| row["bytes"].as_u64().unwrap_or(0);
        rows.sort_by_key(|row| std::cmp::Reverse(bytes(row)));
        let rest = rows.split_off(rows.len().min(MOST_HOLDERS)).iter().map(bytes).fold(0, u64::saturating_add);
        Some(json!({ "process": process.number, "device": rows.first()?["device"], "holders": rows, "rest": rest }))
    };
    recorded.accounts.into_iter().filter_map(shortage).collect()
}
