//! Launches that were not captured, from what `--check nan` kept. tests/both has what the two APIs share.

use crate::support::{Finish, Scratch, compile, opencl_program, stand_in_driver};
use crate::{Replay, assert_identical, verdict};
use std::fs;

fn checked(way: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&["-o", "run", "--check", "nan"], opencl_program("tests/replay/programs/guilty.c")).arg(way).succeeds();
    scratch
}

#[test]
fn a_released_program_runs_with_its_options_or_from_its_binary() {
    // The roots of -2 and -1. A struct's -1 has the bits of a NaN, and is an integer.
    for way in ["root", "binary", "weigh"] {
        let row = assert_identical(&mut checked(way).replay(1, &[]), 2);
        let assumed = ["argument 1 (out) starts as the launch left it, with 0 in place of 2 NaNs"];
        assert_eq!(row["assumed"], serde_json::json!(assumed), "{way}");
    }
}

#[test]
fn a_cuda_module_is_kept_if_it_is_small_or_preserved() {
    let driver = stand_in_driver();
    let flags = [&format!("-L{}", driver.display()), "-lcuda", "-Wno-unused-function"];
    let program = compile("tests/replay/programs/guilty_module.c", &flags);
    for (way, status, words) in [
        ("small", 0, "0 in place of 5 NaNs"),
        ("preserved", 0, "0 in place of 5 NaNs"),
        ("large", 2, "too large to hold"),
    ] {
        let scratch = Scratch::new();
        let mut run = scratch.run(&["-o", "run", "--check", "nan"], &program);
        run.arg(way).env("LD_LIBRARY_PATH", driver).env("KERNELS", driver.join("kernels.image")).succeeds();
        let output = scratch.replay(1, &[]).env("LD_LIBRARY_PATH", driver).exits(status);
        assert!(output.to_string().contains(words), "{way}: {output}");
    }
}

#[test]
fn other_code_gets_no_verdict() {
    let (scratch, head) = (checked("root"), "kernel void root(global const float *in, global float *out)");
    // This one leaves the recorded output as it is, and so seems to match.
    fs::write(scratch.join("lazy.cl"), format!("{head} {{ if (get_global_id(0) < 2) out[get_global_id(0)] = NAN; }}"))
        .unwrap();
    assert_eq!(verdict(&mut scratch.replay(1, &["--source", "lazy.cl"]), 2)["count"], 0);
    fs::write(scratch.join("idle.cl"), format!("{head} {{}}")).unwrap();
    assert_eq!(verdict(&mut scratch.replay(1, &["--source", "idle.cl"]), 2)["count"], 2);
}

#[test]
fn a_fault_from_the_assumed_start_is_incomplete() {
    assert_eq!(verdict(&mut checked("hop").replay(1, &[]), 2)["fault"], "SIGSEGV");
}

#[test]
fn a_buffer_that_is_kept_in_part_is_refused() {
    let scratch = checked("large");
    scratch.replay(1, &[]).exits(2).says("argument 1 was not kept whole").says("--capture root --launches 1");
    assert!(!scratch.gputap(&["nan", "run"]).exits(1).stdout.contains("gputap replay"));
}

#[test]
fn each_form_of_upload_is_kept_with_the_bytes_that_crossed() {
    let scratch = checked("uploads");
    let rows: Vec<_> = scratch.json(&["dumps", "run", "--transfers"]);
    let values: Vec<_> = rows[..3].iter().map(|row| scratch.dump("run", row).f32s()).collect();
    assert_eq!(values, [(0..64).map(|i| i as f32).collect(), vec![9.0, 10.0, 17.0, 18.0], vec![-7.0, 70.0]]);
    assert!(rows.len() == 4 && rows[3]["skipped"].as_str().unwrap().contains("did not block"), "{rows:?}");
}
