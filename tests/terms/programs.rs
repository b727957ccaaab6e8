//! A real program's steps and scope, from the flags of `gputap run` to the answers.

use crate::support::{Finish, Output, Scratch, compile};
use crate::{assert_has, column, gputap, rows};
use serde_json::json;

/// `gputap run -o run FLAGS -- stepped`, in a scratch folder of its own.
#[track_caller]
fn record(flags: &str, ends_steps: bool, status: i32) -> (Scratch, Output) {
    let scratch = Scratch::new();
    let [include, api] = ["--include", "--api"].map(|flag| gputap(&scratch, &format!("lib {flag}"), 0).stdout);
    let program = compile("tests/terms/programs/stepped.c", &["-I", include.trim_end(), api.trim_end(), "-lOpenCL"]);
    let flags: Vec<_> = ["-o", "run"].into_iter().chain(flags.split(' ')).collect();
    let output = scratch.run(&flags, program).args(ends_steps.then_some("steps")).exits(status);
    (scratch, output)
}

#[test]
fn steps_come_from_the_program_or_from_a_kernel() {
    for (flags, ends_steps) in [("--dump * --steps 1-", true), ("--dump * --step 1- --step-at lower", false)] {
        let (scratch, _) = record(flags, ends_steps, 0);
        assert_eq!(column(&rows(&scratch, "dumps run --kernel lower"), "step"), json!([1, 2, 3]));
        assert_has(&rows(&scratch, "nan run")[0], json!({"launch": 6, "step": 2, "module": null}));
        let nan = gputap(&scratch, "nan run", 1);
        nan.prints("began in step 2, root (launch 6), at ").prints("argument 2 long count = 3000000000\n");
        gputap(&scratch, "nan run --steps 1", 0);
        gputap(&scratch, "log run", 0).prints("arg_value=0x3f800000 (probably the f32 1.0)");
    }
}

#[test]
fn a_narrowed_check_looks_only_there_and_says_so_quietly_too() {
    let (scratch, output) = record("-q --fail-on nan --steps 0-1", true, 0);
    output.says("the checks were narrowed to the launches of --steps 0-1");
    assert_has(&rows(&scratch, "nan run")[0], json!({"verdict": "clean", "checked": 4}));
    record("-q --check nan --kernels lower", true, 0).1.says("narrowed to the launches of --kernels lower");
    record("--fail-on nan --steps 3", true, 2).1.says("a launch out of scope may have made them");
    let (scratch, _) = record("--fail-on nan --steps 2", true, 1);
    assert_has(&rows(&scratch, "findings run")[0], json!({"launch": 6, "step": 2, "kernel": "root"}));
}

#[test]
fn a_scope_that_matches_nothing_is_incomplete_and_says_what_there_was() {
    for (flags, ends_steps, words) in [
        ("--steps 9", true, "the run has steps 0 to 3"),
        ("--steps 1", false, "record with --step-at KERNEL, or call gputap_step()"),
        ("--steps 1 --step-at lwoer", false, "module class or XLA program; the nearest is lower"),
        ("--kernels roto", true, "--kernels roto matched no kernel; the nearest is root"),
        ("--modules encoder", true, "the run has no modules"),
    ] {
        record(&format!("-q --fail-on nan {flags}"), ends_steps, 2).1.says(words).says("incomplete: no launch matches");
    }
    record("-q --hash --kernels root,lowre", true, 0).1.says("--kernels lowre matched no kernel; the nearest is lower");
}

#[test]
fn a_launch_to_replay_is_chosen_by_its_step() {
    let (scratch, _) = record("--capture * --steps 0-1", true, 0);
    let replayed = &rows(&scratch, "replay run --step 1 --kernel root")[0];
    assert_has(replayed, json!({"verdict": "clean", "launch": 4, "step": 1, "operator": null}));
    gputap(&scratch, "replay run --step 1", 2).says("choose one with --launch: 3 (step 1, lower), 4 (step 1, root)");
    gputap(&scratch, "replay run --step 2", 2).says("no launch of --steps 2 was captured");
}
