//! What a check keeps beside a guilty launch's buffers: the uploads before it, and enough for a replay.

use crate::api::Api;
use crate::support::{Finish, Scratch, stand_in_driver};
use serde_json::Value;
use std::process::Command;

on_both! {
    the_uploads_before_a_birth_are_kept_under_their_usual_numbers
    only_the_uploads_of_its_step_are_kept
    without_steps_the_latest_eight_are_kept
    uploads_whose_bytes_are_in_doubt_or_too_many_are_skipped
    a_healthy_run_keeps_nothing
    lone_uploads_change_no_verdict
    the_guilty_launch_replays_and_makes_its_nan_again
    infinities_and_large_values_replay_too
    work_in_place_is_incomplete_and_never_found
    a_buffer_that_is_also_an_input_is_refused
}

/// Transfer 2 is a read-back, and 4 comes too late. Launch 2 divides -3 + i by 0 + i, and then 0 by 0 in element 0.
const BATCH: &str = "send a -3; read a 4; ramp b 0 64; put a 0 0; divide a b c 64; put a 1 9; send a 50";

fn record(api: Api, flags: &str, steps: &str) -> Scratch {
    let scratch = Scratch::new();
    api.run(&scratch, &format!("-o run {flags}"), steps).succeeds();
    scratch
}

fn ramp(start: f32) -> Vec<f32> {
    (0..64).map(|i| start + i as f32).collect()
}

fn transfers(scratch: &Scratch, flags: &[&str]) -> Vec<Value> {
    scratch.json(&[&["dumps", "run"], flags].concat()).into_iter().filter(|row| row["transfer"].is_u64()).collect()
}

fn numbers(rows: &[Value]) -> Vec<u64> {
    rows.iter().map(|row| row["transfer"].as_u64().unwrap()).collect()
}

fn replay(scratch: &Scratch, flags: &[&str]) -> Command {
    let mut command = scratch.gputap(&["replay", "run"]);
    command.args(flags).env("LD_LIBRARY_PATH", stand_in_driver());
    command
}

fn the_uploads_before_a_birth_are_kept_under_their_usual_numbers(api: Api) {
    let (evidence, all) = (&[1, 3][..], &[1, 2, 3, 4, 5][..]);
    let cases = [
        ("", evidence, evidence),
        ("--hash", evidence, all),
        ("--transfers", all, all),
        ("--dump *", evidence, evidence),
    ];
    for (flags, dumped, listed) in cases {
        let scratch = record(api, &format!("--check nan {flags}"), BATCH);
        let rows = transfers(&scratch, &[]);
        assert_eq!((&*numbers(&rows), &*numbers(&transfers(&scratch, &["--transfers"]))), (dumped, listed), "{flags}");
        assert_eq!(scratch.dump("run", &rows[0]).f32s(), ramp(-3.0));
        let shown = &scratch.json(&["show", "run", "--transfer", "3", "--type", "f32"])[0];
        assert!(shown["width"] == 1 && shown["zero"] == 1, "{shown}");
        let told = scratch.gputap(&["nan", "run"]).exits(1);
        told.prints("The last 2 uploads before it are kept; the latest: gputap show run --transfer 3");
    }
}

fn only_the_uploads_of_its_step_are_kept(api: Api) {
    let step = |start| format!("send a {start}; ramp b {start} 64; put b 63 1; divide a b c 64");
    let scratch = record(api, "--check nan --step-at ramp", &[step(2), step(1), step(0), step(3)].join("; "));
    let rows = transfers(&scratch, &[]);
    assert_eq!(numbers(&rows), [5, 6]);
    assert_eq!(scratch.dump("run", &rows[0]).f32s(), ramp(0.0));
    scratch.gputap(&["nan", "run"]).exits(1).prints("2 uploads before it in that step are kept");
}

fn without_steps_the_latest_eight_are_kept(api: Api) {
    let scratch = record(api, "--check nan", "fill a 1; times 5000 put a 3 0; divide a a c 64");
    assert_eq!(numbers(&transfers(&scratch, &[])), Vec::from_iter(4993..=5000));
}

fn uploads_whose_bytes_are_in_doubt_or_too_many_are_skipped(api: Api) {
    let outcomes = |steps: &str| {
        let scratch = record(api, "--check nan", &format!("fill a 0; {steps}; divide a a c 64"));
        let outcome = |row: &Value| row["skipped"].as_str().unwrap_or("kept").to_owned();
        (transfers(&scratch, &[]).iter().map(outcome).collect::<Vec<_>>(), scratch.gputap(&["nan", "run"]).exits(1))
    };
    let check = |steps: &str, wanted: &[&str], line: &str| {
        let (outcomes, told) = outcomes(steps);
        let agree = outcomes.len() == wanted.len() && outcomes.iter().zip(wanted).all(|(it, part)| it.contains(part));
        assert!(agree, "{steps}: {outcomes:?}");
        told.prints(line);
    };
    check("bounce a b", &["it did not block"], "could not be kept");
    check("load 17; put a 0 0", &["over 16 MiB", "kept"], "Kept are 1 of the last 2 uploads");
    let wanted = ["later uploads took its place", "kept", "kept", "kept", "in a row", "kept"];
    check("times 5 load 16; put a 0 0", &wanted, "gputap show run --transfer 6");
}

fn a_healthy_run_keeps_nothing(api: Api) {
    // The infinities at its end are not sought.
    let steps = BATCH.replace("ramp b 0", "ramp b 1") + "; fill b 0; divide a b c 64; read c 64";
    let scratch = record(api, "--check nan --fail-on any", &steps);
    assert!(scratch.json(&["dumps", "run", "--transfers"]).is_empty());
    for process in std::fs::read_dir(scratch.join("run")).unwrap().map(|entry| entry.unwrap().path()) {
        assert!(!process.join("programs").exists() && !process.join("dumps").exists(), "{process:?}");
    }
    replay(&scratch, &["--launch", "2"]).exits(2).says("launch 2 (divide) was not captured");
}

fn lone_uploads_change_no_verdict(api: Api) {
    let (scratch, steps) = (Scratch::new(), format!("load 17; {BATCH}"));
    api.run(&scratch, "-o checked --hash --check nan", &steps).succeeds();
    api.run(&scratch, "-o plain --hash", &steps).succeeds();
    scratch.gputap(&["diff", "checked", "plain"]).succeeds();
    // Nothing is sought but infinities here, of which the skipped upload must not make a gap.
    api.run(&scratch, "--check nan,inf --fail-on inf", &steps).succeeds();
}

fn the_guilty_launch_replays_and_makes_its_nan_again(api: Api) {
    for flags in ["", "--hash", "--dump *"] {
        let scratch = record(api, &format!("--check nan {flags}"), &format!("{BATCH}; ramp b 5 64; ramp c 0 64"));
        scratch.gputap(&["nan", "run"]).exits(1).prints("gputap replay run --launch 2");
        let output = replay(&scratch, &["--launch", "2", "--save", "saved"]).succeeds();
        output.prints("with 0 in place of 1 NaN").prints("matches bit for bit in 3 buffers");
        let values = crate::support::Dump::read(scratch.join("saved/000002-divide-arg2-replay.dump")).f32s();
        assert!(values[0].is_nan() && (1..64).all(|i| values[i] == (i as f32 - 3.0) / i as f32), "{values:?}");
        replay(&scratch, &["--launch", "1"]).exits(2).says("launch 1 (ramp) was not captured");
        replay(&scratch, &["--emit", "out"]).succeeds();
        reproducer(&scratch).succeeds().prints("this is assumed").prints("matches bit for bit");
    }
}

fn reproducer(scratch: &Scratch) -> Command {
    scratch.bare("make").args(["-C", "out", "CFLAGS=-Wall -Wextra -Werror"]).succeeds();
    let mut command = scratch.bare(scratch.join("out/reproduce"));
    command.env("LD_LIBRARY_PATH", stand_in_driver());
    command
}

fn infinities_and_large_values_replay_too(api: Api) {
    let scratch = record(api, "--check inf", "ramp a 1 64; ramp b -2 64; divide a b c 64");
    replay(&scratch, &[]).succeeds().prints("with 0 in place of 1 infinite value");
    let scratch = record(api, "--max-abs 100", "ramp a 0 64; scale a b 2 64");
    replay(&scratch, &[]).succeeds().prints("with 0 in place of 13 large values");
}

fn work_in_place_is_incomplete_and_never_found(api: Api) {
    let scratch = record(api, "--check nan", "fill a 1; put a 7 inf; add a -inf 64");
    let output = replay(&scratch, &["--json"]).exits(2);
    let row = &output.says("--capture add --launches 1").json()[0];
    assert!(row["verdict"] == "incomplete" && row["matches"].is_null() && row["element"] == 7, "{row}");
    replay(&scratch, &["--emit", "out"]).succeeds();
    reproducer(&scratch).exits(2).prints("differs");
    let scratch = record(api, "--check nan --capture add", "fill a 1; put a 7 inf; add a -inf 64");
    assert!(!replay(&scratch, &[]).succeeds().stdout.contains("assumed"));
}

fn a_buffer_that_is_also_an_input_is_refused(api: Api) {
    let scratch = record(api, "--check nan", "ramp a 0 64; divide a a a 64");
    assert!(!scratch.gputap(&["nan", "run"]).exits(1).stdout.contains("gputap replay"));
    replay(&scratch, &["--launch", "2"]).exits(2).says("shares its memory").says("--capture divide --launches 2");
}
