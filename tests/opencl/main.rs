//! Dumps, hashes and the NaN check on a real OpenCL driver. The programs work out what is right from their kernels.

#[path = "../support/mod.rs"]
mod support;

mod clients;
mod command_buffers;
mod dumps;
mod invalid;
mod loaders;
mod modules;
mod records;
mod transfers;

use serde_json::Value;
use support::{Feature, Finish, Output, Scratch};

/// Whether the default driver has all that a situation needs. If not, that is said.
fn can_run(situation: &str) -> bool {
    support::has(match situation {
        "svm" | "unaligned" => Feature::Svm,
        "out_of_order" => Feature::OutOfOrderQueues,
        "among_garbage" => Feature::GarbageInNewMemory,
        "refused_unmap" => Feature::RefusedUnmaps,
        _ => return true,
    })
}

/// Runs one situation of a program in programs/ into the folder `run`.
fn record(scratch: &Scratch, flags: &[&str], program: &str, situation: &str) -> Output {
    command(scratch, flags, program, situation).finish()
}

fn record_on_oclgrind(scratch: &Scratch, flags: &[&str], program: &str, situation: &str) -> Output {
    std::fs::create_dir(scratch.join("vendors")).unwrap();
    std::fs::write(scratch.join("vendors/oclgrind.icd"), "/usr/lib/oclgrind/liboclgrind-rt-icd.so").unwrap();
    command(scratch, flags, program, situation).env("OCL_ICD_VENDORS", scratch.join("vendors")).succeeds()
}

fn command(scratch: &Scratch, flags: &[&str], program: &str, situation: &str) -> std::process::Command {
    let program = support::opencl_program(&format!("tests/opencl/programs/{program}.c"));
    let mut command = scratch.run(&[&["-o", "run"], flags].concat(), program);
    command.args(situation.split(' '));
    command
}

/// The program's lines that say what it expects.
fn expectations(output: &Output) -> Vec<Value> {
    let lines = output.stdout.lines().filter(|line| line.starts_with('{'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The events of one kind in the index of a run with one process.
fn events(scratch: &Scratch, kind: &str) -> Vec<Value> {
    let indexes =
        std::fs::read_dir(scratch.join("run")).unwrap().map(|entry| entry.unwrap().path().join("index.jsonl"));
    let text: String = indexes.filter_map(|index| std::fs::read_to_string(index).ok()).collect();
    support::json_lines(&text).into_iter().filter(|event| event["event"] == kind).collect()
}
