//! `gputap stats` and `gputap timeline`.

mod programs;
mod stats;
#[path = "../support/mod.rs"]
mod support;
mod timeline;

use serde_json::Value;

#[track_caller]
fn row<'a>(rows: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = rows.iter().find(|row| row["kind"] == kind && row["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name} in {rows:#?}"))
}
