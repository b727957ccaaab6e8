//! Answers in the program's own terms: labels, tensors and scopes in every command that reads a run.

mod commands;
mod frameworks;
mod model;
mod programs;
mod python;
mod ranges;
mod scope;
#[path = "../support/mod.rs"]
mod support;
mod tensors;

use serde_json::Value;
use support::{Finish, Output, Scratch};

/// `gputap LINE`, whose words have no spaces.
#[track_caller]
fn gputap(scratch: &Scratch, line: &str, status: i32) -> Output {
    scratch.gputap(&Vec::from_iter(line.split(' '))).exits(status)
}

#[track_caller]
fn rows(scratch: &Scratch, line: &str) -> Vec<Value> {
    scratch.json(&Vec::from_iter(line.split(' ')))
}

/// One field of each row.
fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// A field that is expected to be null must be there too.
#[track_caller]
fn assert_has(row: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(row.get(name), Some(value), "{name} of {row}");
    }
}
