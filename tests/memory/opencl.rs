//! A native program's lines, a running program, and runs without snapshots.

use crate::support::{Feature, Finish, ROOT, Scratch, has, opencl_program};
use crate::{MIB, fields, growing, marked};
use serde_json::json;
use std::process::Command;
use std::time::{Duration, Instant};

fn frames(scratch: &Scratch, mode: &str) -> Command {
    let mut command = scratch.run(&["-o", "r"], opencl_program("tests/memory/programs/frames.c"));
    command.arg(mode);
    command
}

fn line(mark: &str) -> String {
    marked("frames.c", mark)
}

#[test]
fn a_healthy_program_has_its_peak_and_no_growth() {
    let scratch = Scratch::new();
    frames(&scratch, "").succeeds();
    let expected = json!([["frames", 0, line("table"), 3 * MIB, 1, null], ["frames", 0, line("frame"), 4096, 1, null]]);
    assert_eq!(
        fields(&scratch.json(&["memory"]), &["owner", "device", "source", "bytes", "count", "growth"]),
        expected
    );
    scratch.gputap(&["memory", "--at", "end"]).succeeds().prints("still held 0 B").prints("nothing grows steadily");
}

#[test]
fn a_failure_names_the_leak() {
    let scratch = Scratch::new();
    let output = frames(&scratch, "leak,fail").exits(1);
    output.says(&format!("out of memory: frames asked for 1 PiB at {}", line("too much")));
    output.says(&format!("holds at {} kept growing", line("frame"))).says("next: `gputap memory r`\n");
    crate::support::browser::Browser::of_report(&scratch, "r").sees(".holders", &format!("{} 400 KiB", line("frame")));
    let rows = growing(scratch.json(&["memory"]));
    assert_eq!(
        fields(&rows, &["at", "source", "bytes", "count"]),
        json!([["failure", line("frame"), 100 * 4096, 100]])
    );
    assert_eq!(rows[0]["growth"]["bytes"], 4096 * rows[0]["growth"]["launches"].as_u64().unwrap());
}

#[test]
fn a_sub_buffer_keeps_its_released_buffer() {
    let scratch = Scratch::new();
    frames(&scratch, "parts,fail").exits(1).says("in 101 allocations");
    let rows = growing(scratch.json(&["memory"]));
    assert_eq!(fields(&rows, &["source", "bytes", "count"]), json!([[line("frame"), 100 * 4096, 100]]));
}

#[test]
fn a_refused_svm_allocation_is_a_shortage() {
    if has(Feature::Svm) {
        let output = frames(&Scratch::new(), "leak,svm").exits(1);
        output.says("error: clSVMAlloc returned NULL for 1 PiB").says("CL_DEVICE_MAX_MEM_ALLOC_SIZE is");
        output.says(&format!("out of memory: frames asked for 1 PiB at {}", line("shared")));
    }
}

#[test]
fn a_running_program_can_be_asked() {
    let scratch = Scratch::new();
    let mut running = frames(&scratch, "leak,wait").start();
    running.wait_for("waiting");
    let deadline = Instant::now() + Duration::from_secs(30);
    while fields(&scratch.json(&["memory", "r", "--at", "now"]), &["count"]) != json!([[1], [100]]) {
        assert!(Instant::now() < deadline, "the snapshot never had all frames");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_damaged_snapshot_leaves_the_peak() {
    let scratch = Scratch::new();
    frames(&scratch, "").succeeds();
    let mut files = std::fs::read_dir(scratch.join("r")).unwrap().map(|it| it.unwrap().path().join("memory.json"));
    std::fs::write(files.find(|file| file.exists()).unwrap(), "{\"accounts\": [").unwrap();
    let output = scratch.gputap(&["memory", "--json"]).succeeds();
    assert_eq!(fields(&output.says("is damaged").json(), &["owner", "bytes"]), json!([[null, 3 * MIB + 4096]]));
}

#[test]
fn an_older_run_says_what_it_lacks() {
    let run = format!("{ROOT}/tests/formats/run-0.1.0");
    // Its second process allocates eight floats.
    let output = Scratch::new().gputap(&["memory", &run, "--process", "2"]).succeeds();
    output.prints("held 32 B at its peak").prints("an older gputap has recorded it");
}
