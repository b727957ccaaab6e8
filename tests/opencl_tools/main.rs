//! OpenCL's reasons, faults, checks, times and kept programs. Each mistake has a correct twin that gives no finding.

#[path = "../support/mod.rs"]
mod support;

mod bounds;
mod clients;
mod faults;
mod programs;
mod reasons;
mod timing;
mod uninit;

use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use support::{Finish, Output, Scratch};

fn program(name: &str) -> PathBuf {
    support::opencl_program(&format!("tests/opencl_tools/programs/{name}.c"))
}

/// Puts a stand-in for a GPU between gputap and the driver.
fn as_gpu(command: &mut Command) {
    command.env("LD_PRELOAD", support::compile("tests/opencl_tools/programs/as_gpu.c", &["-shared", "-fPIC"]));
}

/// Runs a case's twin, which must give no finding, and then its bug. Returns the latter's output and findings.
fn bug_and_twin(name: &str, case: &str, flags: &[&str], prepare: fn(&mut Command)) -> (Scratch, Output, Vec<Value>) {
    let scratch = Scratch::new();
    let run = |variant| {
        let mut command = scratch.run(flags, program(name));
        prepare(command.args([case, variant]));
        (command.succeeds(), scratch.json(&["findings"]))
    };
    let (output, findings) = run("ok");
    assert!(findings.is_empty(), "the twin of {case} has findings: {findings:?}\n{output}");
    let (output, findings) = run("bug");
    (scratch, output, findings)
}

/// The case's only finding.
fn only_finding(name: &str, case: &str, flags: &[&str]) -> (Output, Value) {
    let (_, output, mut findings) = bug_and_twin(name, case, flags, |_| {});
    assert_eq!(findings.len(), 1, "{case}: {findings:?}\n{output}");
    (output, findings.remove(0))
}

/// The events of one kind in the index of a run's only process, and that process's folder.
fn events(scratch: &Scratch, run: &str, kind: &str) -> (Vec<Value>, PathBuf) {
    let mut folders = std::fs::read_dir(scratch.join(run)).unwrap().map(|entry| entry.unwrap().path());
    let folder = folders.find(|folder| folder.join("index.jsonl").exists()).unwrap();
    let events = support::json_lines(&std::fs::read_to_string(folder.join("index.jsonl")).unwrap());
    (events.into_iter().filter(|event| event["event"] == kind).collect(), folder)
}
