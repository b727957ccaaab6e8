//! Every dump has the bytes, the shape and the type that the program expects, and there are no others.

use crate::support::{Dump, Finish, Output, Scratch, opencl_program};
use crate::{can_run, expectations, record, record_on_oclgrind};
use gputap_format::hash::Hash;
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;

pub const BOTH: [&str; 4] = ["--dump", "*", "--dump-when", "both"];

fn by_place(rows: Vec<Value>) -> BTreeMap<String, Value> {
    let (count, place) =
        (rows.len(), |row: &Value| ["process", "launch", "arg", "when"].map(|key| row[key].to_string()));
    let rows: BTreeMap<_, _> = rows.into_iter().map(|row| (place(&row).join(" "), row)).collect();
    assert_eq!(rows.len(), count, "a buffer is listed twice");
    rows
}

pub fn compare(scratch: &Scratch, output: &Output, wanted: impl Fn(&Value) -> bool) {
    let expected = by_place(expectations(output).into_iter().filter(wanted).collect());
    let found = by_place(scratch.json(&["dumps", "run", "--hashes"]));
    assert!(!expected.is_empty() && expected.keys().eq(found.keys()), "found {:?}\n{output}", found.keys());
    for (expected, found) in expected.values().zip(found.values()) {
        let file = Dump::read(scratch.join(expected["file"].as_str().unwrap()));
        assert_eq!(found["type"].as_str().unwrap_or(""), expected["type"], "{found}");
        assert_eq!(found["hash"], Hash::of(&file.bytes).to_string(), "{found}");
        assert!(found["path"].is_null() || scratch.dump("run", found) == file, "{found}");
    }
}

fn dumps_are_right(program: &str, situation: &str) -> (Scratch, Output) {
    let scratch = Scratch::new();
    let output = record(&scratch, &BOTH, program, situation);
    let ending = if situation.starts_with("killed") { (None, Some(libc::SIGKILL)) } else { (Some(0), None) };
    assert_eq!((output.code(), output.signal()), ending, "{output}");
    compare(&scratch, &output, |_| true);
    assert!(scratch.json(&["dumps", "run"]).iter().all(|row| row["path"].is_string()));
    (scratch, output)
}

macro_rules! situations {
    ($($program:ident: $($situation:ident)*;)*) => {$($(
        #[test]
        fn $situation() {
            if can_run(stringify!($situation)) {
                dumps_are_right(stringify!($program), stringify!($situation));
            }
        }
    )*)*};
}

situations! {
    memory: buffers sub_buffers host_flags larger_than_staging images svm;
    order: out_of_order two_queues user_event released callback threads exit_without_waiting fork_and_exec
        killed_after_finish killed_after_wait killed_after_poll killed_after_read;
}

#[test]
fn the_program_gets_the_answers_that_it_gets_alone() {
    for (program, situation) in [("memory", "programs"), ("order", "refused")] {
        let (scratch, output) = dumps_are_right(program, situation);
        let bare =
            scratch.bare(opencl_program(&format!("tests/opencl/programs/{program}.c"))).arg(situation).succeeds();
        assert_eq!(output.stdout, bare.stdout);
    }
}

#[test]
fn equal_dumps_share_their_file_and_a_written_const_argument_is_noticed() {
    let (scratch, _) = dumps_are_right("memory", "repeats");
    let file = |row: &Value| scratch.join("run").join(row["path"].as_str().unwrap()).metadata().unwrap().ino();
    // Two states of the input, the first of which the output starts in, and six results.
    assert_eq!(scratch.json(&["dumps", "run"]).iter().map(file).collect::<HashSet<_>>().len(), 8);
}

#[test]
fn the_device_computes_the_hosts_hash() {
    let memory =
        ["many_arguments", "sub_buffers", "host_flags", "svm", "images", "repeats"].map(|name| ("memory", name));
    let all = memory.into_iter().chain([("order", "out_of_order"), ("order", "two_queues")]);
    for (program, situation) in all.filter(|(_, situation)| can_run(situation)) {
        let scratch = Scratch::new();
        let output = record(&scratch, &["--hash"], program, situation);
        compare(&scratch, &output, |row| row["when"] == "after");
        assert!(scratch.json(&["dumps", "run", "--hashes"]).iter().all(|row| row["path"].is_null()));
        assert_eq!(crate::events(&scratch, "gap"), [] as [Value; 0], "the host had to step in");
    }
}

#[test]
fn only_the_chosen_launches_and_moments_are_dumped() {
    let scratch = Scratch::new();
    let output = record(&scratch, &["--dump", "bu*", "--launches", "2,5-"], "memory", "sub_buffers");
    compare(&scratch, &output, |row| row["when"] == "after" && [2, 5, 6].map(Value::from).contains(&row["launch"]));

    let (scratch, situation) = (Scratch::new(), if can_run("out_of_order") { "out_of_order" } else { "two_queues" });
    let output = record(&scratch, &["--dump", "*", "--dump-when", "before"], "order", situation);
    compare(&scratch, &output, |row| row["when"] == "before");

    let scratch = Scratch::new();
    record(&scratch, &["--dump", "*,!bump"], "memory", "sub_buffers").says("6 launches");
    assert_eq!(crate::events(&scratch, "buffer").len(), 0);
}

#[test]
fn a_captured_launch_that_crashes_leaves_its_inputs() {
    let scratch = Scratch::new();
    let output = record(&scratch, &["--capture", "stray"], "order", "fault");
    assert_eq!(output.signal(), Some(libc::SIGSEGV), "{output}");
    compare(&scratch, &output, |_| true);
}

#[test]
fn a_launch_that_never_runs_is_listed_as_skipped() {
    let scratch = Scratch::new();
    assert_eq!(record(&scratch, &["--dump", "*"], "order", "never_set").code(), Some(0));
    let skipped: Vec<_> = scratch.json(&["dumps", "run"]).iter().map(|row| row["skipped"].clone()).collect();
    assert_eq!(skipped, ["the process ended before the launch did"]);
}

#[test]
fn a_cancelled_launch_has_no_dump() {
    let scratch = Scratch::new();
    let alone = scratch.bare(opencl_program("tests/opencl/programs/order.c")).arg("cancelled").succeeds();
    assert_eq!(record(&scratch, &["--dump", "*"], "order", "cancelled").stdout, alone.stdout);
    let rows = scratch.json(&["dumps", "run"]);
    assert!(rows.len() == 1 && rows[0]["skipped"].is_string(), "{rows:?}");
}

#[test]
fn dumps_that_cannot_be_staged_are_skipped_rather_than_waited_for() {
    let scratch = Scratch::new();
    let output = record(&scratch, &["--dump", "*"], "order", "held_beyond_staging");
    let after = |launches| (3u32.pow(launches) - 1) / 2;
    assert_eq!(output.says("a dump was skipped").stdout, format!("{}\n", after(10)));
    let first = |row: &Value| row["skipped"].is_null().then(|| scratch.dump("run", row).u32s()[0]);
    let expected = (1..=10).map(|launch| (launch <= 8).then(|| after(launch)));
    assert!(scratch.json(&["dumps", "run"]).iter().map(first).eq(expected));
}

#[test]
fn a_layer_alone_dumps_too() {
    let scratch = Scratch::new();
    let mut command = scratch.bare(opencl_program("tests/opencl/programs/memory.c"));
    command.envs([("GPUTAP_DIR", "run"), ("GPUTAP_DUMP", "*"), ("GPUTAP_DUMP_WHEN", "both")]);
    let output = command.env("OPENCL_LAYERS", crate::support::library()).arg("buffers").succeeds();
    compare(&scratch, &output, |_| true);
    assert!(!output.stderr.contains("clEnqueueReadBuffer"), "{output}");
}

#[test]
fn past_the_limit_dumps_are_skipped_and_the_program_runs_on() {
    let scratch = Scratch::new();
    let output = record(&scratch, &["--dump", "*", "--dump-limit", "3K"], "memory", "sub_buffers");
    assert_eq!((output.code(), output.stderr.matches("over the dump limit").count() > 0), (Some(0), true), "{output}");
    let kept: Vec<_> = scratch.json(&["dumps", "run"]).iter().map(|row| row["skipped"].is_null()).collect();
    assert_eq!(kept, [true, true, false, false, false, false]);
}

/// This driver has no threads, and runs commands inside `clFlush`. It gets the form of our kernel that GPUs get.
#[test]
fn dumps_are_right_on_oclgrind() {
    for situation in ["buffer_image", "buffers", "sub_buffers", "host_flags"] {
        let scratch = Scratch::new();
        let output = record_on_oclgrind(&scratch, &BOTH, "memory", situation);
        compare(&scratch, &output, |_| true);
    }
    let scratch = Scratch::new();
    let output = record_on_oclgrind(&scratch, &["--hash"], "memory", "many_arguments");
    compare(&scratch, &output, |row| row["when"] == "after");
    assert!(crate::events(&scratch, "gap").is_empty(), "{output}");
}
