//! Where an error or a leak came from, and what `GPUTAP_ON_ERROR` does about it.

#[path = "../support/mod.rs"]
mod support;

mod leaks;
mod native;
mod on_error;
mod python;

use serde_json::Value;
use std::path::{Path, PathBuf};
use support::Scratch;

fn source(name: &str) -> PathBuf {
    Path::new(support::ROOT).join("tests/sites/programs").join(name)
}

fn build(name: &str, flags: &[&str]) -> PathBuf {
    support::compile(&format!("tests/sites/programs/{name}"), &[flags, &["-lOpenCL"]].concat())
}

/// `file:line` of the line that holds `@mark`.
fn place(name: &str, mark: &str) -> String {
    let text = std::fs::read_to_string(source(name)).unwrap();
    let line =
        text.lines().position(|line| line.split(' ').any(|word| word.strip_prefix('@') == Some(mark))).expect(mark);
    format!("{}:{}", source(name).display(), line + 1)
}

fn findings(scratch: &Scratch, kind: &str) -> Vec<Value> {
    scratch.json(&["findings"]).into_iter().filter(|finding| finding["kind"] == kind).collect()
}

fn site(finding: &Value) -> &str {
    finding["site"].as_str().unwrap()
}
