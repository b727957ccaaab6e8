//! Routine probes and what the user ignores change no status, and hide nothing else.

use crate::roots;
use crate::support::{Finish, Scratch, compile, stand_in_driver};
use std::path::PathBuf;
use std::process::Command;

fn with_cuda(name: &str, flags: &[&str]) -> PathBuf {
    let folder = stand_in_driver().display();
    let (search, path) = (format!("-L{folder}"), format!("-Wl,-rpath,{folder}"));
    compile(&format!("tests/findings/programs/{name}"), &[flags, &[&search, &path, "-lcuda", "-ldl"]].concat())
}

fn cuda_probes(scratch: &Scratch, steps: &str) -> Command {
    let mut command = scratch.run(&["--fail-on", "error"], with_cuda("cuda_probes.c", &[]));
    command.args(steps.split(' '));
    command
}

#[test]
fn probes_are_counted_in_one_line_and_listed_on_request() {
    let scratch = Scratch::new();
    let output = roots(&scratch, &["--fail-on", "any", "--on-error", "exit"], &["probes", "probes"]).succeeds();
    assert!(!output.says(" 0 errors").says("3 expected findings").stderr.contains("CL error"), "{output}");
    let output = scratch.gputap(&["findings", "r"]).succeeds();
    assert!(!output.prints("3 expected findings").prints("No findings").stdout.contains("clGetDeviceIDs"));
    assert_eq!(scratch.gputap(&["findings", "r", "--json"]).succeeds().stdout, "");
    let rows = scratch.gputap(&["findings", "r", "--all", "--json"]).succeeds().json();
    let listed: Vec<_> =
        rows.iter().map(|row| format!("{} {} {}", row["function"], row["expected"], row["count"])).collect();
    assert_eq!(listed, ["\"clGetDeviceIDs\" true 2", "\"clReleaseMemObject\" true 2", "\"clGetDeviceInfo\" true 2"]);

    let scratch = Scratch::new();
    roots(&scratch, &["--fail-on", "error"], &["probes", "error"]).exits(1).says(" 1 error,").says("clCreateBuffer");
    let rows = scratch.json(&["findings", "r"]);
    assert!(rows.len() == 1 && rows[0]["expected"] == false, "{rows:?}");
    roots(&Scratch::new(), &["--fail-on", "error"], &["short"]).exits(1);
}

#[test]
fn a_missing_kernel_is_routine_only_for_nccl() {
    let scratch = Scratch::new();
    for name in ["libnccl.so.2", "libmine.so"] {
        std::fs::copy(with_cuda("lookup.c", &["-shared", "-fPIC"]), scratch.join(name)).unwrap();
    }
    let output = cuda_probes(&scratch, "lookup=./libnccl.so.2").succeeds();
    assert!(!output.says("1 expected finding").stderr.contains("absent"), "{output}");
    scratch.gputap(&["findings", "--all"]).succeeds().prints("NCCL looks up");
    cuda_probes(&scratch, "lookup=./libmine.so").exits(1).says("has no kernel \"absent\"");
}

#[test]
fn a_failed_allocation_is_expected_only_if_a_retry_succeeds() {
    let cases = [
        ("60 60 free 60", "0 2 0 ", 0),
        ("115 104 94", "2 2 0 ", 0),
        ("60 60", "0 2 ", 1),
        ("60 60 60 1", "0 2 2 0 ", 1),
        ("60 60 1 free", "0 2 0 ", 1),
        // All come from one line of source, so they are one finding.
        ("60 60 free 60 60 free 60 200", "0 2 0 2 0 2 ", 1),
    ];
    for (steps, results, status) in cases {
        let scratch = Scratch::new();
        assert_eq!(cuda_probes(&scratch, steps).exits(status).stdout, results);
        assert_eq!(scratch.json(&["findings", "--all"])[0]["expected"], status == 0, "{steps}");
    }
}

#[test]
fn a_time_that_is_asked_for_too_early_is_expected_only_in_a_poll() {
    let scratch = Scratch::new();
    roots(&scratch, &["--fail-on", "error"], &["poll"]).succeeds().says("1 expected finding");
    scratch.gputap(&["findings", "r", "--all"]).succeeds().prints("the program asked again");
    roots(&Scratch::new(), &["--fail-on", "error"], &["early"]).exits(1).says("event2 has not finished");
    roots(&Scratch::new(), &["--on-finding", "exit"], &["early"]).exits(1).says("--on-finding exit ended");
}

#[test]
fn a_rule_matches_a_function_result_or_source_file_at_run_time_and_when_reading() {
    let scratch = Scratch::new();
    roots(&scratch, &["--fail-on", "error"], &["error"]).exits(1);
    let matching = ["error:clCreate*", "Errors:CL_INVALID_BUFFER_SIZE", "any:roots.c", "error:programs/roots.c:*"];
    for rule in matching {
        scratch.gputap(&["findings", "r", "--ignore", rule]).succeeds().prints("1 expected finding");
    }
    scratch.gputap(&["findings", "r"]).env("GPUTAP_IGNORE", "leak:*; 'error:*'").succeeds();
    for rule in ["nan:*", "error:clCreate", "error:oots.c"] {
        scratch
            .gputap(&["findings", "r", "--ignore", rule])
            .exits(1)
            .prints("matched no finding; the nearest is error:");
    }
    scratch.gputap(&["findings", "r", "--ignore", "eror:x"]).exits(2).says("the nearest is error");

    let scratch = Scratch::new();
    let flags = ["-q", "--fail-on", "error", "--ignore", matching[0], "--ignore", matching[2]];
    assert_eq!(roots(&scratch, &flags, &["error"]).succeeds().stderr, "");
    scratch.gputap(&["findings", "r", "--all"]).succeeds().prints("it matches --ignore 'error:clCreate*'");
}

#[test]
fn the_search_goes_on_behind_an_ignored_nan() {
    let flags = ["--fail-on", "nan", "--ignore", "nan:root"];
    let scratch = Scratch::new();
    roots(&scratch, &flags, &["bad", "bad"]).succeeds().says("1 expected finding");
    let scratch = Scratch::new();
    roots(&scratch, &flags, &["bad", "other"]).exits(1).says("launch 2 (other_root)");
}

#[test]
fn a_nan_that_is_ignored_only_when_reading_hides_no_other() {
    let scratch = Scratch::new();
    roots(&scratch, &["--check", "nan"], &["bad", "other"]).succeeds();
    scratch.gputap(&["findings", "r", "--ignore", "nan:root"]).exits(1).prints("launch 2 (other_root)");
    scratch.gputap(&["findings", "r", "--ignore", "nan:*"]).succeeds();
}

#[test]
fn the_search_in_dumps_passes_over_an_ignored_kernel() {
    for (last, status) in [("good=1", 0), ("bad", 1)] {
        let scratch = Scratch::new();
        roots(&scratch, &["--check", "nan", "--dump", "*", "--ignore", "nan:other_root"], &["other", last]).succeeds();
        scratch.gputap(&["nan", "r"]).exits(status).prints(if status == 0 {
            "Left out or ignored"
        } else {
            "launch 2"
        });
    }
}
