//! Owners, PyTorch's pool, failures and growth. The stand-in's device has 8 GiB.

use crate::support::{Finish, ROOT, Scratch, compile, library, stand_in_driver};
use crate::{GIB, MIB, fields, growing, marked};
use serde_json::json;
use std::process::Command;

/// `gputap run -o r -- python3 pool.py CASE`.
fn case(words: &[&str]) -> (Scratch, Command) {
    let (scratch, built) = (Scratch::new(), compile("tests/memory/programs/library.cpp", &["-shared", "-fPIC", "-g0"]));
    for name in ["libc10_cuda.so", "xla_cuda_plugin.so", "libnccl.so.2"] {
        std::fs::copy(&built, scratch.join(name)).unwrap();
    }
    let mut command = scratch.run(&["-o", "r"], "python3");
    command.arg(format!("{ROOT}/tests/memory/programs/pool.py")).args(words).env("LD_LIBRARY_PATH", stand_in_driver());
    (scratch, command)
}

fn line(mark: &str) -> String {
    marked("pool.py", mark)
}

#[test]
fn a_failure_names_each_library_and_line_though_the_process_is_killed_at_once() {
    let (scratch, mut run) = case(&["other_framework"]);
    let closing = format!("out of memory: PyTorch asked for 2 GiB at {}; JAX held 6 GiB (75%)\n", line("too much"));
    let output = run.finish();
    output.says(&closing).says("next: `gputap memory r`\n");
    output.says(&format!("held: 6 GiB in 1 allocation of JAX, at {}", line("jax")));
    let rows = scratch.json(&["memory"]);
    let expected = json!([
        ["JAX", "allocation", line("jax"), 6 * GIB, 1],
        ["PyTorch", "cached", null, GIB - 500 * MIB, 0],
        ["PyTorch", "block", line("weights"), 300 * MIB, 3],
        ["PyTorch", "block", line("batch"), 200 * MIB, 1],
        ["NCCL", "allocation", line("nccl"), 2 * MIB, 1],
    ]);
    assert_eq!(fields(&rows, &["owner", "kind", "source", "bytes", "count"]), expected);
    assert_eq!(fields(&rows, &["process", "device", "at"]), json!(vec![json!([1, 0, "failure"]); 5]));
    let told = scratch.gputap(&["memory"]).succeeds();
    told.prints("cuMemAlloc_v2 failed with CUDA_ERROR_OUT_OF_MEMORY").prints("had 1022 MiB free of 8 GiB");
    told.prints("cached but free").prints("XLA_PYTHON_CLIENT_PREALLOCATE=false");
}

#[test]
fn a_pool_can_refuse_with_no_failed_call() {
    let (scratch, mut run) = case(&["fraction"]);
    run.succeeds().says("out of memory: PyTorch asked for 1 MiB").says("it went on for 1 more launch\n");
    scratch.gputap(&["memory"]).succeeds().prints("no call of the driver failed").prints("had 7 GiB free");
}

#[test]
fn a_retry_that_succeeds_leaves_no_failure() {
    let (scratch, mut run) = case(&["retried"]);
    assert!(!run.succeeds().stderr.contains("out of memory:"));
    assert_eq!(fields(&scratch.json(&["memory"]), &["at", "owner", "bytes"]), json!([["peak", "JAX", 5 * GIB]]));
    scratch.gputap(&["memory", "--at", "failure"]).succeeds().prints("did not run out");
    // No block was ever reported, so nothing can be called cached.
    assert_eq!(fields(&scratch.json(&["memory", "--at", "end"]), &["kind", "bytes"]), json!([["pool", 4 * GIB]]));
}

#[test]
fn the_peak_is_the_moment_at_which_the_pool_was_fullest() {
    let (scratch, mut run) = case(&["peak"]);
    run.succeeds();
    let at = |moment| fields(&scratch.json(&["memory", "--at", moment]), &["source", "bytes"]);
    assert_eq!(at("peak"), json!([[line("fullest"), 400 * MIB], [null, 324 * MIB], [line("early"), 300 * MIB]]));
    assert_eq!(at("end"), json!([[null, 524 * MIB], [line("fullest"), 400 * MIB], [line("late"), 100 * MIB]]));
}

#[test]
fn virtual_memory_counts_once_until_its_last_mapping_goes() {
    let (scratch, mut run) = case(&["virtual"]);
    run.succeeds();
    let at = |moment| fields(&scratch.json(&["memory", "--at", moment]), &["bytes", "count"]);
    assert_eq!([at("peak"), at("end")], [json!([[8 * MIB, 2]]), json!([[4 * MIB, 1]])]);
}

#[test]
fn a_healthy_loop_shows_no_growth() {
    let (scratch, mut run) = case(&["train"]);
    run.succeeds();
    scratch.gputap(&["memory"]).succeeds().prints("nothing grows steadily");
}

#[test]
fn a_kept_loss_is_named_also_where_it_starts_late() {
    for first_step in ["0", "150"] {
        let (scratch, mut run) = case(&["train", first_step]);
        run.succeeds();
        let rows = growing(scratch.json(&["memory"]));
        assert_eq!(fields(&rows, &["source"]), json!([[line("loss")]]), "from step {first_step}");
        assert!(rows[0]["growth"]["steps"].is_null());
    }
}

#[test]
fn growth_is_told_by_step_where_steps_are_counted() {
    let (scratch, mut run) = case(&["train", "0", library().to_str().unwrap()]);
    run.succeeds();
    scratch.gputap(&["memory"]).succeeds().prints("about 512 B a step");
}

#[test]
fn only_live_processes_count_as_holders() {
    let (scratch, mut run) = case(&["neighbours"]);
    let pid: u32 = run.succeeds().stdout.trim().parse().unwrap();
    let rows = scratch.json(&["memory", "--at", "failure"]);
    let expected = json!([["allocation", 1, null, MIB], ["other_process", null, pid, 2 * GIB]]);
    assert_eq!(fields(&rows, &["kind", "process", "pid", "bytes"]), expected);
}

#[test]
fn what_no_call_accounts_for_is_nobodys() {
    let (scratch, mut run) = case(&["unseen"]);
    run.succeeds().says("3 GiB (38%) was used by no allocation of this run");
    let expected = json!([["allocation", 1, "NCCL", GIB], ["unaccounted", null, null, 3 * GIB]]);
    assert_eq!(fields(&scratch.json(&["memory"]), &["kind", "process", "owner", "bytes"]), expected);
}
