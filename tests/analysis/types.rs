//! NaNs in memory that is not declared as floats.

use crate::support::{Finish, ROOT, Scratch, opencl_program};
use crate::{answers, gputap};
use serde_json::json;

fn record(scratch: &Scratch, run: &str, kernel: &str, x: &str) {
    let program = opencl_program("tests/analysis/programs/kinds.c");
    scratch.run(&["-o", run, "--dump", "*"], program).args([kernel, x]).succeeds();
}

/// The same kernel with and without a negative number under its root.
fn twins(kernel: &str) -> Scratch {
    let scratch = Scratch::new();
    record(&scratch, "bad", kernel, "-1");
    record(&scratch, "good", kernel, "2");
    answers(&scratch, "nan good", 0, json!({"verdict": "clean", "examined": 1, "passed_over": 0}));
    scratch
}

#[test]
fn floats_behind_pointers_to_bytes_or_to_nothing_are_found_by_a_guess() {
    let cases =
        [("bytes", "f32", 300), ("doubles", "f64", 300), ("sparse", "f32", 300), ("records", "f32", 4 * 300 + 3)];
    for (kernel, number, element) in cases {
        let expected = json!({"verdict": "found", "element": element, "count": 1, "type": number, "guessed": true});
        answers(&twins(kernel), "nan bad", 1, expected);
    }
}

#[test]
fn where_a_guess_cannot_tell_it_asks_for_the_type() {
    for (kernel, rule, element) in [("halves", "halves:0=f16", 300), ("lone", "lone:0=f32", 300)] {
        let scratch = twins(kernel);
        answers(&scratch, "nan bad", 2, json!({"verdict": "incomplete", "found": false}));
        gputap(&scratch, "nan bad").exits(2).says("launch 1").says("--types").says(rule);
        answers(&scratch, &format!("nan bad --types {rule}"), 1, json!({"element": element, "count": 1}));
    }
}

#[test]
fn a_fill_with_the_largest_integer_is_neither_a_nan_nor_clean_until_it_has_a_type() {
    for (kernel, rule) in [("largest", "*:0=i32"), ("largest_longs", "*:0=i64")] {
        let (scratch, program) = (Scratch::new(), opencl_program("tests/analysis/programs/kinds.c"));
        record(&scratch, "dumped", kernel, "0");
        scratch.run(&["-o", "checked", "--check", "nan"], &program).args([kernel, "0"]).succeeds();
        scratch.run(&["-o", "typed", "--check", "nan", "--types", rule], &program).args([kernel, "0"]).succeeds();
        for run in ["dumped", "checked"] {
            answers(&scratch, &format!("nan {run}"), 2, json!({"verdict": "incomplete", "found": false}));
        }
        answers(&scratch, "nan typed", 0, json!({"verdict": "clean"}));
    }
}

#[test]
fn pictures_and_integers_with_the_bits_of_nans_are_clean() {
    let scratch = Scratch::new();
    for kernel in ["integers", "grey", "colour"] {
        record(&scratch, kernel, kernel, "0");
        answers(&scratch, &format!("nan {kernel}"), 0, json!({"verdict": "clean", "examined": 1}));
        answers(&scratch, &format!("nan {kernel} --types *:0=f32"), 1, json!({}));
    }
}

#[test]
fn the_floats_of_structs_are_searched_and_their_integers_are_not() {
    answers(&twins("points"), "nan bad", 1, json!({"element": 300, "count": 1, "guessed": false}));
    let scratch = twins("bodies");
    answers(&scratch, "nan bad", 1, json!({"element": 300, "count": 1, "field": "mass", "width": 1024}));
    gputap(&scratch, "nan bad").exits(1).prints("element 300, in field mass");
}

#[test]
fn healthy_opencv_and_pyopencl_are_clean() {
    let scratch = Scratch::new();
    for script in ["pictures", "arrays"] {
        let mut python = scratch.run(&["-o", script, "--dump", "*"], "/usr/bin/python3");
        python.arg(format!("{ROOT}/tests/opencl/programs/{script}.py")).env("OPENCV_OPENCL_DEVICE", ":CPU:").succeeds();
        let answer = answers(&scratch, &format!("nan {script}"), 0, json!({"verdict": "clean", "passed_over": 0}));
        assert!(answer["examined"].as_u64() >= Some(8), "{answer}");
    }
}

#[test]
fn no_tolerance_applies_to_the_bytes_of_an_unknown_type() {
    let scratch = Scratch::new();
    record(&scratch, "a", "records", "1");
    record(&scratch, "b", "records", "16");
    // 1 and 4 are 0x3f800000 and 0x40800000: one byte is off by one.
    answers(&scratch, "diff a b --atol 1", 1, json!({"count": 1}));
}
