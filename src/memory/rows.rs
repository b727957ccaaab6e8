//! The rows of `gputap memory --json`. Those of one process and device add up to what it held.

use super::view::{At, Held, View};
use crate::run::Process;
use gputap_format::memory::{Growth, Holder, Site};
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

pub fn rows(process: &Process, held: &Held, at: Option<At>) -> Vec<Value> {
    match held {
        Held::Accounts(accounts) => {
            accounts.iter().filter_map(|account| View::of(process, account, at)).flat_map(|view| of(&view)).collect()
        }
        Held::Peak(bytes) if at.is_none_or(|at| at == At::Peak) => {
            vec![row([json!({"process": process.number, "rank": process.info.rank, "at": At::Peak, "bytes": bytes})])]
        }
        Held::Peak(_) | Held::Nothing => Vec::new(),
    }
}

/// Every row has all fields. Later parts have the last word.
fn row<const N: usize>(parts: [Value; N]) -> Value {
    let mut row = json!({
        "process": null, "rank": null, "api": null, "device": null, "at": null, "kind": "unknown", "owner": null,
        "source": null, "bytes": 0, "count": null, "growth": null,
    });
    for part in parts {
        for (name, value) in part.as_object().into_iter().flatten() {
            row[name] = value.clone();
        }
    }
    row
}

fn of(view: &View) -> Vec<Value> {
    let View { process, account, snapshot, .. } = view;
    let place = json!({"api": account.device.api, "device": account.device.index, "at": view.at});
    let own = json!({"process": process.number, "rank": process.info.rank});
    let growth: HashMap<&Site, &Growth> = account.growth.iter().map(|growth| (&growth.site, growth)).collect();
    // What grows may have held nothing at this moment.
    let listed: HashSet<_> = snapshot.holders.iter().map(|holder| &holder.site).collect();
    let unlisted = account.growth.iter().filter(|growth| !listed.contains(&growth.site));
    let empty: Vec<_> = unlisted.map(|growth| Holder { site: growth.site.clone(), bytes: 0, count: 0 }).collect();
    let holder_row = |Holder { site, bytes, count }: &Holder| {
        let amount = json!({"bytes": bytes, "count": count, "growth": growth.get(site).map(|it| growth_fields(it))});
        row([place.clone(), own.clone(), json!(site), amount])
    };
    let mut rows: Vec<_> = snapshot.holders.iter().chain(&empty).map(holder_row).collect();
    // These are not the process's, so they have no `process` and stay out of its sum.
    let beside = json!({"failed_process": process.number});
    for neighbour in view.failure.iter().flat_map(|failure| &failure.neighbours) {
        let fields = json!({"kind": "other_process", "pid": neighbour.pid, "bytes": neighbour.bytes});
        rows.push(row([place.clone(), beside.clone(), fields]));
    }
    if let Some(bytes) = view.unaccounted() {
        rows.push(row([place, beside, json!({"kind": "unaccounted", "bytes": bytes})]));
    }
    rows
}

fn growth_fields(Growth { from, to, from_bytes, to_bytes, .. }: &Growth) -> Value {
    json!({
        "bytes": to_bytes.saturating_sub(*from_bytes),
        "launches": to.launches.saturating_sub(from.launches),
        "steps": to.step.map(|step| step.saturating_sub(from.step.unwrap_or(0))),
        "seconds": to.time_ns.saturating_sub(from.time_ns) as f64 / 1e9,
    })
}
