//! `--check order` and `--check usage` on OpenCL. Each bug has a twin that gives no finding.

#[path = "../support/mod.rs"]
mod support;

mod clients;
mod host;
mod parts;
mod races;
mod sizes;
mod usage;
mod verdicts;

use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::Command;
use support::{Finish, Output, Scratch};

const CHECKS: [&str; 2] = ["--check", "order,usage"];

fn program(name: &str) -> PathBuf {
    support::opencl_program(&format!("tests/order/programs/{name}.c"))
}

/// What the two checks found in the latest run.
fn findings(scratch: &Scratch) -> Vec<Value> {
    let all = scratch.json(&["findings", "--allow-gaps"]);
    all.into_iter().filter(|finding| finding["kind"] == "order" || finding["kind"] == "usage").collect()
}

fn command(scratch: &Scratch, name: &str, flags: &[&str]) -> Command {
    let mut command = scratch.run(flags, program(name));
    command.env("LD_PRELOAD", support::compile("tests/order/programs/no_system_svm.c", &["-shared", "-fPIC"]));
    command
}

fn run(name: &str, arguments: [&str; 2], flags: &[&str]) -> (Scratch, Output) {
    let scratch = Scratch::new();
    let output = command(&scratch, name, flags).args(arguments).succeeds();
    (scratch, output)
}

/// The only finding of a case's bug.
fn only_finding(name: &str, case: &str) -> Value {
    let (scratch, output) = run(name, [case, "bug"], &CHECKS);
    let mut found = findings(&scratch);
    assert_eq!(found.len(), 1, "{case}: {output}");
    found.remove(0)
}

fn fields(finding: &Value, names: &[&str]) -> Value {
    names.iter().map(|&name| finding[name].clone()).collect()
}

fn assert_says(finding: &Value, text: &str) {
    assert!(finding["message"].as_str().unwrap().contains(text), "no {text:?} in {finding}");
}

/// With all of a program's cases in one run, the twins are silent and the bugs are found `times` times, whatever else
/// waits for the device or reads its memory.
fn is_steady(name: &str, cases: usize, times: u64) {
    let beside = |flag: &[&'static str]| [&CHECKS[..], flag].concat();
    let mut answers = Vec::new();
    for flags in
        [beside(&[]), beside(&["--sync"]), beside(&["--dump", "*"]), beside(&["--hash"]), vec!["--check", "all"]]
    {
        let (scratch, output) = run(name, ["all", "ok"], &flags);
        output.prints(&format!("{cases} cases"));
        assert!(findings(&scratch).is_empty(), "{flags:?}: {output}");

        let (scratch, output) = run(name, ["all", "bug"], &flags);
        let found = findings(&scratch);
        assert_eq!(found.iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), times, "{flags:?}: {output}");
        let mut answer: Vec<_> = found.iter().map(|it| json!([it["message"], it["proven"]]).to_string()).collect();
        answer.sort();
        answers.push(answer);
        assert_eq!(answers.last(), answers.first(), "{flags:?}");
    }
}
