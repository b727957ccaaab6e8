use crate::support::{Finish, Scratch, library};
use crate::{build, findings, place};
use std::path::PathBuf;

fn program() -> PathBuf {
    build("errors.c", &["-O0"])
}

fn message() -> String {
    format!("\n{} error: CL_INVALID_BUFFER_SIZE\n", place("errors.c", "allocate"))
}

#[test]
fn exit_names_the_line_and_keeps_the_programs_output() {
    let scratch = Scratch::new();
    let output = scratch.run(&["--on-error", "exit"], program()).arg("plain").exits(1);
    assert_eq!(output.says(&message()).stdout, "before\n");
    assert_eq!(findings(&scratch, "error").len(), 1);
    let mut quiet = scratch.preloaded(program());
    quiet.env("GPUTAP_ON_ERROR", "exit").env("GPUTAP_LOG", "off").arg("plain");
    assert_eq!(quiet.exits(1).stderr, message()[1..]);
}

#[test]
fn abort_and_trap_end_by_their_signals() {
    for (action, signal) in [("abort", libc::SIGABRT), ("trap", libc::SIGTRAP)] {
        let output = Scratch::new().run(&["--on-error", action], program()).arg("plain").finish();
        assert_eq!(output.says(&message()).signal(), Some(signal), "{output}");
    }
}

#[test]
fn a_correct_program_runs_to_its_end() {
    for action in ["exit", "abort", "trap"] {
        Scratch::new().run(&["--on-error", action, "--fail-on", "error"], program()).succeeds().prints("after");
    }
}

#[test]
fn trap_stops_a_debugger_in_the_failing_call_and_lets_it_go_on() {
    let scratch = Scratch::new();
    let mut gdb = scratch.bare("gdb");
    gdb.env("GPUTAP_ON_ERROR", "trap").args(["-nx", "-batch"]);
    gdb.args(["-ex", &format!("set environment LD_PRELOAD {}", library().display())]);
    // gdb 13 can lose track of a program that exits with threads, so the program does not get that far.
    gdb.args(["run plain", "backtrace", "break exit", "continue"].iter().flat_map(|command| ["-ex", command]));
    let output = gdb.arg(program()).succeeds();
    output.prints("SIGTRAP").prints(" in allocate (").prints(" in main (").prints("hit Breakpoint 1");
}
