use super::{Api, counting, dumps, findings};
use crate::support::{Finish, Output, Running, Scratch};
use std::fs;

on_both! {
    dumps_begin_and_end_at_the_launches_that_it_names
    a_check_finds_what_comes_after_it_and_stops_the_program
    a_healthy_program_stays_clean
    what_was_written_before_is_not_taken_for_fresh_memory
    neither_is_what_was_written_under_the_order_check
    a_scope_that_matches_nothing_makes_the_verdict_incomplete
    a_check_that_is_switched_off_leaves_the_others_on
    threads_that_launch_meanwhile_lose_no_dump
}

fn index(scratch: &Scratch) -> Vec<serde_json::Value> {
    let files = fs::read_dir(scratch.join("run")).unwrap().map(|entry| entry.unwrap().path().join("index.jsonl"));
    crate::support::json_lines(&files.flat_map(fs::read_to_string).collect::<String>())
}

/// Starts a program that adds 1 to zeros until it is told to go on with `steps`.
fn start(api: Api, scratch: &Scratch, flags: &str, first: &str, steps: &str) -> Running {
    let steps = format!("fill a 0; {first}; add a 1 64; wait; say going; until go add a 1 64; {steps}");
    let mut running = api.run(scratch, &format!("-o run {flags}"), &steps).start();
    running.wait_for("going");
    running
}

fn go_on(scratch: &Scratch, running: Running) -> Output {
    fs::write(scratch.join("go"), "").unwrap();
    running.finish()
}

/// The launch from which the flags hold in each process.
fn set_all(scratch: &Scratch, flags: &str) -> Vec<u64> {
    let output = scratch.gputap(&["set", "run", "--json", "--wait", "100"]).args(flags.split(' ')).succeeds();
    output.json().iter().map(|row| row["launch"].as_u64().unwrap()).collect()
}

fn set(scratch: &Scratch, flags: &str) -> u64 {
    set_all(scratch, flags)[0]
}

fn dumps_begin_and_end_at_the_launches_that_it_names(api: Api) {
    let scratch = Scratch::new();
    let running = start(api, &scratch, "", "wait", "wait");
    let [on, off, on_again, off_again] =
        ["--dump *", "--dump off", "--dump add --keep-last 2", "--dump off"].map(|flags| set(&scratch, flags));
    go_on(&scratch, running).says(&format!("from launch {on} on: --dump '*'"));
    let last_two = on_again.max(off_again - 2)..off_again;
    assert!(1 < on && on < off && off < on_again && on_again < off_again);
    assert_eq!(dumps(&scratch, "run"), counting((on..off).chain(last_two)));
    for command in [&["findings", "run"][..], &["nan", "run"], &["diff", "run", "run"]] {
        scratch.gputap(command).succeeds();
    }
}

fn a_check_finds_what_comes_after_it_and_stops_the_program(api: Api) {
    let scratch = Scratch::new();
    let running = start(api, &scratch, "", "fill b 0", "divide b b c 64; read c 64; say end");
    set(&scratch, "--check nan --on-finding exit --dump * --keep-last 1");
    let output = go_on(&scratch, running);
    assert_eq!((output.code(), &*output.stdout), (Some(1), "going\n"), "{output}");
    let found = scratch.json(&["findings"]);
    assert_eq!((found.len(), &found[0]["kind"], &found[0]["kernel"]), (1, &"nan".into(), &"divide".into()));
    assert_eq!(scratch.json(&["nan"])[0]["launch"], found[0]["launch"]);
    assert_eq!(dumps(&scratch, "run"), [(found[0]["launch"].as_u64().unwrap(), 0.0)]);
}

/// The NaNs from before the check are gone by then.
fn a_healthy_program_stays_clean(api: Api) {
    let scratch = Scratch::new();
    let first = "fill b 0; divide b b c 64; fill c 1";
    let running = start(api, &scratch, "-q --fail-on any", first, "scale c b 2 64; read b 64");
    let from = set(&scratch, "--check nan,inf");
    let output = go_on(&scratch, running);
    assert_eq!(output.says(&format!("the checks were narrowed to launches {from}- (nan,inf)")).code(), Some(0));
    scratch.gputap(&["nan"]).succeeds().prints("left out when the run was recorded");
    scratch.gputap(&["findings", "--launches", "1"]).exits(2).says("no launch of --launches 1 was checked");
}

/// Launch 1 makes the NaNs, and the last launch only leaves them where they are.
fn what_was_written_before_is_not_taken_for_fresh_memory(api: Api) {
    let scratch = Scratch::new();
    let running = start(api, &scratch, "", "fill b 0; divide b b c 64", "scale c d 2 64");
    set(&scratch, "--dump scale");
    go_on(&scratch, running);
    assert_eq!(scratch.gputap(&["nan", "--json"]).exits(1).json()[0]["origin"], "inherited");
    let events = index(&scratch);
    let buffers = events.iter().filter(|event| event["event"] == "buffer");
    // Only the result was allocated after the change.
    assert_eq!(Vec::from_iter(buffers.map(|buffer| buffer["last_write"].as_str())), [None, Some("nothing")]);
}

/// That check has no use for the last writes.
fn neither_is_what_was_written_under_the_order_check(api: Api) {
    let scratch = Scratch::new();
    let running = start(api, &scratch, "--check order", "fill b 0; divide b b c 64", "add c 1 32");
    set(&scratch, "--dump add");
    go_on(&scratch, running);
    let events = index(&scratch);
    let last = events.iter().rfind(|event| event["event"] == "buffer").unwrap();
    // Launch 1 has written it. That may be unknown, but nothing else is true.
    assert!([serde_json::json!(null), serde_json::json!({"launch": 1})].contains(&last["last_write"]), "{last}");
}

fn a_scope_that_matches_nothing_makes_the_verdict_incomplete(api: Api) {
    let scratch = Scratch::new();
    let running = start(api, &scratch, "", "wait", "wait");
    let mut set = scratch.gputap(&["set", "--wait", "100", "--check", "nan", "--kernels", "adb", "--launches", "1"]);
    set.succeeds().prints(", from launch ").says("matched no kernel; the nearest is add").says("--launches ends at 1");
    go_on(&scratch, running);
    scratch.gputap(&["findings"]).exits(2).says("no launch matched --launches 1 --kernels adb while the checks");
    scratch.gputap(&["nan"]).exits(2);
}

fn a_check_that_is_switched_off_leaves_the_others_on(api: Api) {
    let scratch = Scratch::new();
    let running = start(api, &scratch, "--check nan,bounds", "fill b 0", "divide b b c 64; poke a 64 1");
    set(&scratch, "--check off");
    go_on(&scratch, running);
    assert_eq!(Vec::from_iter(findings(&scratch).into_iter().map(|found| found.0)), ["bounds"]);
}

fn threads_that_launch_meanwhile_lose_no_dump(api: Api) {
    let scratch = Scratch::new();
    let steps = "fill a 0; fill b 0; say going; until go threads 50 add a 1 64 | add b 1 64";
    let mut running = api.run(&scratch, "-o run", steps).start();
    running.wait_for("going");
    let (on, off) = (set(&scratch, "--hash --check nan"), set(&scratch, "--hash=off --check off"));
    assert_eq!(go_on(&scratch, running).code(), Some(0));
    let hashed = scratch.json(&["dumps", "--hashes"]).into_iter().filter(|row| row["hash"].is_string());
    assert!(hashed.map(|row| row["launch"].as_u64().unwrap()).eq(on..off));
    scratch.gputap(&["findings"]).succeeds();
}

#[test]
fn it_reaches_every_process_and_those_that_start_later() {
    let (scratch, program) = (Scratch::new(), crate::support::opencl_program(crate::PROGRAM));
    let script = r#"for name in one two; do "$0" 'fill a 0' "say $name" 'until go add a 1 64' & done; wait
        "$0" 'fill a 0' 'times 2 add a 1 64'"#;
    let mut running = scratch.run(&["-o", "run"], "sh").args(["-c", script]).arg(program).start();
    ["one", "two"].iter().for_each(|name| drop(running.wait_for(name)));
    let mut firsts = set_all(&scratch, "--hash");
    go_on(&scratch, running);
    firsts.push(1);
    let first_hashed = |process| scratch.json(&["dumps", "--hashes", "--process", process])[0]["launch"].as_u64();
    assert_eq!(Vec::from_iter(["1", "2", "3"].into_iter().flat_map(first_hashed)), firsts);
}

#[test]
fn a_program_that_rests_gets_it_at_its_next_launch() {
    let scratch = Scratch::new();
    let steps = "fill a 0; times 3 add a 1 64; say going; until go wait; times 2 add a 1 64";
    let mut running = Api::Cuda.run(&scratch, "-o run", steps).start();
    running.wait_for("going");
    scratch.gputap(&["set", "--wait", "1", "--dump", "*"]).succeeds().prints("from its next launch on: --dump '*'");
    go_on(&scratch, running);
    assert_eq!(dumps(&scratch, "run"), counting(4..=5));
}

#[test]
fn what_cannot_be_done_changes_nothing_and_says_why() {
    let scratch = Scratch::new();
    let running = start(Api::Cuda, &scratch, "", "wait", "wait");
    let refusals = [
        ("--dump * --check nann", "--check: \"nann\" is not one of"),
        ("--dump * --keep-last 0", "--keep-last: \"0\" is not a number of launches"),
        ("--dump * --check bounds", "--check bounds cannot begin while a program runs"),
        ("--dump * --time", "--time cannot change while a program runs"),
        ("run", "nothing to set"),
        ("nowhere --dump *", "cannot open the run nowhere"),
    ];
    for (flags, why) in refusals {
        scratch.gputap(&["set"]).args(flags.split(' ')).exits(2).says(why);
    }
    go_on(&scratch, running);
    scratch.gputap(&["set", "--dump", "*"]).exits(2).says("has ended, so there is nothing to change");
    assert!(!scratch.join("run/changes.jsonl").exists() && dumps(&scratch, "run").is_empty());
}
