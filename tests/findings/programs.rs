//! Real hangs and crashes on a real driver.

use crate::support::{Finish, Scratch, opencl_program};
use serde_json::Value;
use std::process::Command;
use std::time::{Duration, Instant};

fn stuck(scratch: &Scratch, how: &str) -> Command {
    let mut command = scratch.run(&["-o", "r"], opencl_program("tests/findings/programs/stuck.c"));
    command.arg(how);
    command
}

fn texts<'a>(rows: &'a [Value], field: &str) -> Vec<&'a str> {
    rows.iter().filter_map(|row| row[field].as_str()).collect()
}

#[test]
fn a_hang_is_explained_while_it_lasts_and_after_the_kill() {
    let scratch = Scratch::new();
    let mut running = stuck(&scratch, "hang").start();
    running.wait_for("waiting");
    let deadline = Instant::now() + Duration::from_secs(60);
    while texts(&scratch.json(&["findings", "r"]), "function") != ["clFinish", "clWaitForEvents"] {
        assert!(Instant::now() < deadline, "{:?}", scratch.json(&["findings", "r"]));
        std::thread::sleep(Duration::from_millis(20));
    }
    let output = scratch.gputap(&["findings", "r"]).exits(1);
    output.prints("clFinish has not returned on thread 1").prints("user events that nothing has set: event1");
    output.prints("arguments: command_queue=queue1");
    output.prints("launch 2 (second) on queue1 waits for user event event1");

    running.signal(libc::SIGTERM);
    assert_eq!(running.finish().signal(), Some(libc::SIGTERM));
    let rows = scratch.json(&["findings", "r"]);
    assert_eq!(texts(&rows, "kind"), ["unfinished"; 4]);
    assert_eq!(texts(&rows, "kernel"), ["second"]);
    assert_eq!(rows[1]["message"], "clWaitForEvents never returned on thread 2");
}

#[test]
fn a_crash_shows_its_signal_and_the_launch_in_flight() {
    let scratch = Scratch::new();
    assert_eq!(stuck(&scratch, "crash").finish().signal(), Some(libc::SIGSEGV));
    scratch.gputap(&["findings", "r"]).exits(1).prints("signal 11");
    assert_eq!(texts(&scratch.json(&["findings", "r"]), "kernel"), ["second"]);
}

#[test]
fn the_correct_twin_has_no_finding() {
    let scratch = Scratch::new();
    stuck(&scratch, "fine").succeeds();
    scratch.gputap(&["findings", "r"]).succeeds().prints("and 2 launches");
}
