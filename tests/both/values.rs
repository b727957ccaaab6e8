//! `--values`: its figures, and what `diff` and `nan` make of them.

use crate::api::Api;
use crate::support::{Feature, Finish, GPUTAP, ROOT, Scratch};
use serde_json::{Value, json};

on_both! {
    the_statistics_are_those_of_numpy
    the_estimates_are_near_the_true_distances
    the_status_follows_the_distance_that_is_accepted
    figures_compare_with_dumps
    a_nan_has_its_chain_and_is_no_finding
    another_kernel_is_compared_by_its_result
    the_odd_rank_is_named
}

fn against_numpy(api: Api, part: &str) {
    let scratch = Scratch::new();
    let mut python = scratch.bare("/usr/bin/python3");
    python.arg(format!("{ROOT}/tests/both/figures.py")).arg(GPUTAP).arg(api.program("tests/both/programs/copies.c"));
    api.with_driver(python.arg(part)).succeeds();
}

fn the_statistics_are_those_of_numpy(api: Api) {
    against_numpy(api, if api.has(Feature::Doubles) { "statistics" } else { "statistics_in_floats" });
}

fn the_estimates_are_near_the_true_distances(api: Api) {
    against_numpy(api, "distances");
}

fn recorded(api: Api, runs: [(&str, &str); 2]) -> Scratch {
    let scratch = Scratch::new();
    for (name, (flags, steps)) in ["a", "b"].into_iter().zip(runs) {
        api.run(&scratch, &format!("-o {name} {flags}"), steps).succeeds();
    }
    scratch
}

#[track_caller]
fn diff(scratch: &Scratch, flags: &str, status: i32) -> Value {
    scratch.gputap(&["diff", "a", "b", "--json"]).args(flags.split_whitespace()).exits(status).json().remove(0)
}

/// The second result is 1 % larger.
const SCALED: [&str; 2] = ["ramp a 1 64; scale a b 1 64", "ramp a 1 64; scale a b 1.01 64"];

fn the_status_follows_the_distance_that_is_accepted(api: Api) {
    let scratch = recorded(api, SCALED.map(|steps| ("--values", steps)));
    let answer = diff(&scratch, "", 1);
    assert_eq!(
        [&answer["launch"], &answer["cause"], &answer["jump"]["launch"]],
        [&json!(2), &json!("scalar"), &json!(2)]
    );
    let estimate = answer["relative"].as_f64().unwrap();
    assert!((0.005..0.02).contains(&estimate), "{estimate}");
    for (factor, status) in [(0.45, 1), (0.55, 2), (1.9, 2), (2.1, 0)] {
        diff(&scratch, &format!("--distance {}", estimate * factor), status);
    }
    diff(&recorded(api, [("--values", SCALED[0]); 2]), "", 0);
}

fn figures_compare_with_dumps(api: Api) {
    let estimate = |flags: [&str; 2]| {
        diff(&recorded(api, [0, 1].map(|at| (flags[at], SCALED[at]))), "", 1)["relative"].as_f64().unwrap()
    };
    let (measured, mixed) = (estimate(["--values"; 2]), estimate(["--dump *", "--values"]));
    assert!((mixed / measured - 1.0).abs() < 1e-3, "{mixed} and {measured}");
    assert!((estimate(["--dump * --values"; 2]) - 0.01).abs() < 1e-6);
}

fn a_nan_has_its_chain_and_is_no_finding(api: Api) {
    let scratch = Scratch::new();
    api.run(&scratch, "-o run --values --fail-on any", "ramp a 0 64; divide a a b 64; scale b c 2 64").succeeds();
    let answer = scratch.json(&["nan", "run"]).remove(0);
    assert_eq!((&answer["launch"], &answer["fate"]), (&json!(2), &json!("lasted")));
    let counts = scratch.json(&["values", "run"]).into_iter().map(|row| row["nan"].clone());
    assert_eq!(Vec::from_iter(counts), [0, 1, 1]);
}

fn another_kernel_is_compared_by_its_result(api: Api) {
    let product = ("--values", "send a 1; fill c 4; scale a b 0.25 64; read b 64");
    diff(&recorded(api, [product, ("--values", "send a 1; fill c 4; divide a c b 64; read b 64")]), "", 0);
    let answer = diff(&recorded(api, [product, ("--values", "send a 1; fill c 2; divide a c b 64; read b 64")]), "", 1);
    assert_eq!((&answer["launch"], &answer["cause"]), (&json!(1), &json!("code")));
}

fn the_odd_rank_is_named(api: Api) {
    let scratch = Scratch::new();
    for (run, odd) in [("good", "2"), ("bad", "2.5")] {
        for rank in 0..3 {
            // Each has data of its own in `a`, and a replica in `c`.
            let factor = if rank == 1 { odd } else { "2" };
            let steps = format!("ramp a {rank} 64; send b 1; scale b c 2 64; scale b c {factor} 64");
            let mut command = api.run(&scratch, &format!("-o {run} --values"), &steps);
            command.env("SLURM_PROCID", rank.to_string()).env("SLURM_JOB_ID", run).succeeds();
        }
    }
    scratch.gputap(&["diff", "good", "--between-ranks"]).succeeds();
    let answer = scratch.gputap(&["diff", "bad", "--between-ranks", "--json"]).exits(1).json().remove(0);
    assert_eq!([&answer["launch"], &answer["arg"], &answer["odd_rank"]], [3, 1, 1]);
}

/// `poke_double` writes one element of 32, and the C library fills new memory with another byte in each run.
#[test]
fn new_memory_is_doubted_only_until_it_turns_equal() {
    if ![Feature::Doubles, Feature::GarbageInNewMemory].into_iter().all(|it| Api::OpenCl.has(it)) {
        return;
    }
    let record = |steps: [&str; 2]| {
        let scratch = Scratch::new();
        for ((name, byte), steps) in [("a", "191"), ("b", "190")].into_iter().zip(steps) {
            Api::OpenCl.run(&scratch, &format!("-o {name} --values"), steps).env("MALLOC_PERTURB_", byte).succeeds();
        }
        scratch
    };
    diff(&record(["poke_double a 0 1"; 2]), "", 2);
    let steps = [1, 2].map(|value| format!("poke_double a 0 1; ramp a 1 64; fill a {value}; scale a b 1 64"));
    assert_eq!(diff(&record([&steps[0], &steps[1]]), "", 1)["launch"], 3);
}
