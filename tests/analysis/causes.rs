//! The cause that `diff` names, on a real driver. What both APIs can show is in `tests/both/causes.rs`.

use crate::support::{Finish, Scratch, opencl_program};
use crate::{answers, gputap, story};
use serde_json::json;
use std::process::Command;

const BOTH: &str = "--dump * --dump-when both";

fn coded(scratch: &Scratch, run: &str, flags: &str, args: &[&str]) -> Command {
    let flags: Vec<_> = ["-o", run].into_iter().chain(flags.split_whitespace()).collect();
    let mut command = scratch.run(&flags, opencl_program("tests/analysis/programs/coded.c"));
    command.args(args);
    command
}

fn two(flags: &str, a: &[&str], b: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    coded(&scratch, "a", flags, a).succeeds();
    coded(&scratch, "b", flags, b).succeeds();
    scratch
}

#[test]
fn a_constant_in_the_source_is_the_cause_and_its_line_shows_where_it_is_kept() {
    let scratch = two("--hash", &["1.0f"], &["2.0f"]);
    let code = json!({"equal": false, "changes": [{"what": "source"}], "lines": []});
    answers(&scratch, "diff a b", 1, json!({"cause": "code", "causes": ["code"], "code": code}));
    gputap(&scratch, "diff a b").exits(1).prints("The cause is the kernel's code.").prints("with --programs");

    let scratch = two("--dump * --programs", &["1.0f"], &["2.0f"]);
    let line = |side, term| format!("{side} source:4: y[get_global_id(0)] = x[get_global_id(0)] + {term};");
    answers(
        &scratch,
        "diff a b",
        1,
        json!({"cause": "code", "code": {"lines": [line("A", "1.0f"), line("B", "2.0f")]}}),
    );
}

#[test]
fn build_options_are_named_also_where_the_program_is_linked() {
    for parts in [None, Some(("PARTS", "1"))] {
        let scratch = Scratch::new();
        coded(&scratch, "a", "--hash", &["K", "-DK=1 -I /here"]).envs(parts).succeeds();
        coded(&scratch, "b", "--hash", &["K", "-DK=2 -I/there"]).envs(parts).succeeds();
        let changes = json!([{"what": "build options", "a": "-DK=1", "b": "-DK=2"}]);
        answers(&scratch, "diff a b", 1, json!({"causes": ["code"], "code": {"changes": changes}}));
    }
}

#[test]
fn an_edited_header_is_the_cause() {
    let scratch = Scratch::new();
    for (run, term) in [("a", 1), ("b", 2)] {
        std::fs::write(scratch.join("term.h"), format!("// A term.\n#define header {term}\n")).unwrap();
        coded(&scratch, run, "--hash --programs", &["header", "-I ."]).succeeds();
    }
    let lines = ["A term.h:2: #define header 1", "B term.h:2: #define header 2"];
    answers(
        &scratch,
        "diff a b",
        1,
        json!({"cause": "code", "code": {"changes": [{"what": "headers"}], "lines": lines}}),
    );
}

#[test]
fn other_code_with_equal_results_is_only_a_note() {
    let scratch = two("--hash", &["2.0f"], &["1.0f + 1.0f"]);
    answers(&scratch, "diff a b", 0, json!({"cause": null, "earlier_code": {"launch": 1}}));
    gputap(&scratch, "diff a b").succeeds().prints("launch 1 (add) had other code");
}

#[test]
fn nondeterminism_is_named_only_where_all_else_is_known_to_be_equal() {
    for flags in [BOTH, "--hash"] {
        let scratch = two(flags, &["chance"], &["chance"]);
        answers(&scratch, "diff a b", 1, json!({"cause": "nondeterminism", "code": {"equal": true}}));
    }
    // Nothing shows what the output held, and the kernel may read it.
    let scratch = two("--dump *", &["chance"], &["chance"]);
    answers(&scratch, "diff a b", 1, json!({"cause": null, "causes": []}));
    gputap(&scratch, "diff a b").exits(1).prints("The cause is not known").prints("--dump-when both");

    let scratch = two(BOTH, &["chance"], &["chance", "-DUNUSED"]);
    answers(&scratch, "diff a b", 1, json!({"causes": ["code"]}));
}

#[test]
fn an_error_that_was_within_the_tolerance_is_no_nondeterminism() {
    let scratch = Scratch::new();
    story(&scratch, "a", BOTH, "a=0 add:ab:1 scale:bc:1000").succeeds();
    story(&scratch, "b", BOTH, "a=0 add:ab:1.001 scale:bc:1000").succeeds();
    answers(&scratch, "diff a b --atol 0.1", 1, json!({"launch": 2, "causes": ["input"]}));
    gputap(&scratch, "diff a b --atol 0.1").exits(1).prints("differed within the tolerance; last written by launch 1");
}

#[test]
fn fewer_work_items_are_the_cause() {
    let scratch = Scratch::new();
    story(&scratch, "a", "--hash", "a=0 b=0 add:ab:1").succeeds();
    story(&scratch, "b", "--hash", "a=0 b=0 add:ab:1:50").succeeds();
    answers(&scratch, "diff a b", 1, json!({"causes": ["geometry"]}));
}

#[test]
fn a_program_that_is_made_anew_from_its_binary_goes_by_its_source() {
    let scratch = Scratch::new();
    for (run, term) in [("a", "1.0f"), ("b", "2.0f")] {
        coded(&scratch, run, "--hash", &[term]).env("RELOAD", "1").succeeds();
    }
    answers(
        &scratch,
        "diff a b",
        1,
        json!({"cause": "code", "code": {"equal": false, "changes": [{"what": "source"}]}}),
    );
}

#[test]
fn an_input_that_differs_unseen_is_no_nondeterminism() {
    let drained = ["0", "-DDRAIN"];
    let signed = ["copysign(1.0f, x[0])", ""];
    for (flags, args, firsts, cause) in [
        ("--hash", drained, ["1", "2"], json!("upload")),
        ("--dump *", drained, ["1", "2"], json!(null)),
        (BOTH, signed, ["0.0", "-0.0"], json!(null)),
    ] {
        let scratch = Scratch::new();
        coded(&scratch, "a", flags, &args).env("FIRST", firsts[0]).succeeds();
        coded(&scratch, "b", flags, &args).env("FIRST", firsts[1]).succeeds();
        answers(&scratch, "diff a b", 1, json!({"cause": cause}));
    }
}

#[test]
fn runs_of_unrelated_programs_have_nothing_to_compare() {
    let scratch = Scratch::new();
    coded(&scratch, "a", "--hash", &["1.0f"]).succeeds();
    scratch.run(&["-o", "b", "--hash"], opencl_program("examples/nan_hunt.c")).succeeds();
    gputap(&scratch, "diff a b").exits(2).says("the runs have no kernel in common");
}
