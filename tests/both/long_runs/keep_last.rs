use super::{Api, counting, dumps, findings};
use crate::support::{Finish, Scratch};
use std::fs;

on_both! {
    the_latest_launches_stay_and_the_others_are_left_out
    those_up_to_the_first_finding_stay_too
    a_stop_leaves_just_those_up_to_the_finding
    shared_content_outlives_its_first_dump
    hashes_outlive_their_dumps
    transfers_go_with_their_launches
    a_run_that_is_read_or_killed_at_any_moment_is_whole
}

/// How many files the run's one process has in its folder of dumps.
fn files(scratch: &Scratch, run: &str) -> usize {
    let folders = fs::read_dir(scratch.join(run)).unwrap().map(|entry| entry.unwrap().path().join("dumps"));
    folders.flat_map(fs::read_dir).flatten().count()
}

/// A dump takes 268 bytes, so the limit has room for 7 of the 200.
fn the_latest_launches_stay_and_the_others_are_left_out(api: Api) {
    let (scratch, steps) = (Scratch::new(), "fill a 0; times 200 add a 1 64");
    let output = api.run(&scratch, "-o few --dump * --keep-last 3 --dump-limit 2000", steps).succeeds();
    output.says("3 dumps (768 B)\n").says("--keep-last dropped the dumps of 197 launches");
    assert_eq!((dumps(&scratch, "few"), files(&scratch, "few")), (counting(198..=200), 3));
    scratch.gputap(&["show", "few", "--launch", "7"]).exits(2).says("--keep-last dropped the dumps of --launches 7");
    scratch.gputap(&["nan", "few"]).succeeds().prints("--keep-last dropped");
    scratch.gputap(&["findings", "few"]).succeeds();
    scratch.gputap(&["report", "few", "-o", "few.html"]).succeeds();

    api.run(&scratch, "-o all --dump *", steps).succeeds();
    scratch.gputap(&["diff", "all", "few"]).succeeds().prints("Compared 3 buffers").prints("--keep-last dropped");
    api.run(&scratch, "-o other --dump *", "fill a 0; times 198 add a 1 64; times 2 add a 2 64").succeeds();
    scratch.gputap(&["diff", "few", "other"]).exits(1).prints("launch 199");
}

/// Launches 31 and 62 write outside the buffer, and add nothing.
const OVERRUNS: &str =
    "fill a 0; times 30 add a 1 64; poke a 64 1; times 30 add a 1 64; poke a -1 1; times 30 add a 1 64";

fn those_up_to_the_first_finding_stay_too(api: Api) {
    let scratch = Scratch::new();
    api.run(&scratch, "-o run --dump * --keep-last 3 --check bounds", OVERRUNS).succeeds();
    assert_eq!(dumps(&scratch, "run"), [(29, 29.0), (30, 30.0), (31, 30.0), (90, 88.0), (91, 89.0), (92, 90.0)]);
    assert_eq!(files(&scratch, "run"), 6);
    api.run(&scratch, "-o ignored --dump * --keep-last 3 --check bounds --ignore bounds:*", OVERRUNS).succeeds();
    assert_eq!(dumps(&scratch, "ignored"), [(90, 88.0), (91, 89.0), (92, 90.0)]);
}

fn a_stop_leaves_just_those_up_to_the_finding(api: Api) {
    let scratch = Scratch::new();
    api.run(&scratch, "-o run --dump * --keep-last 3 --check bounds --on-finding exit", OVERRUNS).exits(1);
    assert_eq!(dumps(&scratch, "run"), [(29, 29.0), (30, 30.0), (31, 30.0)]);
    assert_eq!(findings(&scratch), [("bounds".into(), Some(31))]);
}

fn shared_content_outlives_its_first_dump(api: Api) {
    let scratch = Scratch::new();
    let steps = "fill a 5; times 100 scale a b 2 64; times 5 add b 1 64; times 100 scale a b 2 64";
    api.run(&scratch, "-o run --dump * --keep-last 1 --dump-limit 1100", steps).succeeds();
    let rows = scratch.json(&["dumps", "run"]);
    let values: Vec<_> = rows.iter().map(|row| scratch.dump("run", row).f32s()).collect();
    assert_eq!((values, files(&scratch, "run")), (vec![vec![5.0; 64], vec![10.0; 64]], 2));
}

fn hashes_outlive_their_dumps(api: Api) {
    let scratch = Scratch::new();
    for (run, second) in [("a", "add a 1 64"), ("same", "add a 1 64"), ("b", "add a 2 64")] {
        let steps = format!("fill a 0; add a 1 64; {second}; fill a 0; times 9 add a 1 64");
        let flags = format!("-o {run} --dump * --dump-when both --hash --keep-last 2");
        api.run(&scratch, &flags, &steps).succeeds().says("4 dumps (1 KiB), 9 hashed");
    }
    scratch.gputap(&["diff", "a", "same"]).succeeds().prints("Compared 11 buffers");
    scratch.gputap(&["diff", "a", "b"]).exits(1).prints("launch 2");
    scratch.gputap(&["nan", "a"]).succeeds();
    scratch.gputap(&["show", "a", "--launch", "2"]).exits(2).says("--keep-last dropped");
}

fn transfers_go_with_their_launches(api: Api) {
    let scratch = Scratch::new();
    let steps = format!("fill a 0{}", "; add a 1 64; read a 64".repeat(10));
    api.run(&scratch, "-o run --transfers --keep-last 2", &steps).succeeds().says("dropped the dumps of 8 transfers");
    let rows = scratch.json(&["dumps", "run"]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| scratch.dump("run", row).f32s()[0])), [9.0, 10.0]);
    assert_eq!(files(&scratch, "run"), 2);
    scratch.gputap(&["show", "run", "--transfer", "1"]).exits(2).says("--keep-last dropped");
}

fn a_run_that_is_read_or_killed_at_any_moment_is_whole(api: Api) {
    let scratch = Scratch::new();
    let steps = "fill a 0; times 9 add a 1 64; wait; say going; until stop add a 1 64; times 300 add a 1 64; kill";
    let mut running = api.run(&scratch, "-o run --dump * --keep-last 4", steps).start();
    running.wait_for("going");
    (0..5).for_each(|_| drop(scratch.gputap(&["nan", "run"]).succeeds()));
    fs::write(scratch.join("stop"), "").unwrap();
    assert_eq!(running.finish().signal(), Some(libc::SIGKILL));
    let kept = dumps(&scratch, "run");
    // The kill may come between a launch's dump and the deletion of the oldest.
    assert!(matches!(kept.len(), 4 | 5), "{kept:?}");
    assert_eq!(kept, counting(kept[0].0..kept[0].0 + kept.len() as u64));
}

#[test]
fn a_bad_count_is_refused() {
    for count in ["0", "-1", "many"] {
        Scratch::new().run(&["--keep-last", count], "true").exits(2).says("is not a number of launches");
    }
}
