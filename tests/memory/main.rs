//! `gputap memory`, on the stand-in driver and on OpenCL. The expected sizes are those in the programs.

#[path = "../support/mod.rs"]
mod support;

mod cuda;
mod opencl;

use serde_json::Value;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// `file:line` of the line of a program that ends in this comment.
fn marked(program: &str, mark: &str) -> String {
    let path = format!("{}/tests/memory/programs/{program}", support::ROOT);
    let is_marked = |line: &str| ["# ", "// "].iter().any(|start| line.ends_with(&format!("{start}{mark}")));
    format!("{path}:{}", 1 + std::fs::read_to_string(&path).unwrap().lines().position(is_marked).unwrap())
}

/// Some fields of each row.
fn fields(rows: &[Value], names: &[&str]) -> Value {
    rows.iter().map(|row| names.iter().map(|name| row[name].clone()).collect::<Value>()).collect()
}

fn growing(rows: Vec<Value>) -> Vec<Value> {
    rows.into_iter().filter(|row| !row["growth"].is_null()).collect()
}
