//! What the run says about launches, besides their bytes.

use crate::support::{Feature, Finish, Scratch, has, opencl_program};
use crate::{events, record};
use serde_json::{Value, json};

#[test]
fn a_launch_lists_its_arguments() {
    let scratch = Scratch::new();
    record(&scratch, &["--capture", "spread"], "memory", "buffers");
    let launch = events(&scratch, "launch").pop().unwrap();
    let args = launch["args"].as_array().unwrap();
    let column = |key: &str| args.iter().map(|arg| arg[key].clone()).collect::<Value>();
    assert_eq!(column("name"), json!(["in", "out", "vectors", "pairs", "absent", "room", "number"]));
    assert_eq!([&args[1]["value"], &args[4]["value"]], [&json!({"memory": "mem2"}), &json!("null")]);
    assert_eq!(args[5]["value"], json!({"local": 64}));
    assert_eq!(args[6]["value"]["bytes"]["hex"].as_str().unwrap().len(), 16);
    assert_eq!(launch["global"], json!([4, 3]));
    assert!(launch["capture"]["device"].as_str().is_some_and(|name| !name.is_empty()));
    let read_only = events(&scratch, "buffer").into_iter().filter(|buffer| buffer["when"] == "after");
    assert_eq!(read_only.map(|buffer| buffer["read_only"] == true).collect::<Vec<_>>(), [true, false, true, false]);
}

#[test]
fn a_sub_buffer_knows_the_last_write_to_its_own_bytes() {
    let scratch = Scratch::new();
    record(&scratch, &["--dump", "*"], "memory", "sub_buffers");
    let buffers = events(&scratch, "buffer");
    let expected = json!([
        {"call": "clCreateBuffer"}, {"call": "clCreateBuffer"}, {"launch": 2}, {"launch": 3},
        {"call": "clEnqueueWriteBuffer"}, {"launch": 4},
    ]);
    assert_eq!(buffers.iter().map(|buffer| buffer["last_write"].clone()).collect::<Value>(), expected);
    assert_eq!([&buffers[1]["parent"], &buffers[1]["offset"]], [&json!("mem1"), &json!(2048)]);
}

#[test]
fn memory_that_the_host_can_write_unseen_has_no_last_write() {
    let scratch = Scratch::new();
    record(&scratch, &["--dump", "*"], "memory", "host_flags");
    let known: Vec<_> = events(&scratch, "buffer").iter().map(|buffer| !buffer["last_write"].is_null()).collect();
    assert_eq!(known, [true, true, true, false]);
}

#[test]
fn a_launch_that_is_held_names_its_user_event() {
    let scratch = Scratch::new();
    record(&scratch, &[], "order", "killed_while_held");
    let mut findings = scratch.json(&["findings", "run"]);
    findings.retain(|finding| finding["launch"].is_u64());
    assert_eq!(findings.iter().map(|finding| finding["launch"].clone()).collect::<Value>(), json!([2, 3]));
    assert!(findings.iter().all(|finding| finding.to_string().contains("event2")), "{findings:?}");
}

#[test]
fn our_own_calls_stay_out_of_the_log() {
    let log = |settings: &[(&str, &str)]| {
        let scratch = Scratch::new();
        let mut command = scratch.preloaded(opencl_program("tests/opencl/programs/memory.c"));
        let output = command.arg("programs").envs(settings.iter().copied()).succeeds();
        output.stderr.lines().filter(|line| line.starts_with("[OpenCL]")).collect::<Vec<_>>().join("\n")
    };
    let plain = log(&[]);
    assert_eq!(plain.matches("clEnqueueNDRangeKernel SUCCESS.").count(), 4);
    assert_eq!(log(&[("GPUTAP_DUMP", "*"), ("GPUTAP_HASH", "1"), ("GPUTAP_CHECK", "nan")]), plain);
}

#[test]
fn an_extension_is_logged_through_its_pointer() {
    if !has(Feature::PoclExtensions) {
        return;
    }
    let scratch = Scratch::new();
    let output = scratch.preloaded(opencl_program("tests/opencl/programs/extension.c")).succeeds();
    assert_eq!(output.says("[OpenCL] clSetContentSizeBufferPoCL CL error: CL_INVALID_MEM_OBJECT").stdout, "-38 1\n");
}

#[test]
fn the_times_of_a_driver_with_no_clock_are_left_out() {
    let Some(driver) = crate::support::driver("rusticl") else { return };
    let scratch = Scratch::new();
    let mut run = crate::command(&scratch, &["--time", "--capture", "*"], "memory", "host_flags");
    run.envs(driver.clone()).succeeds().says("times are impossible");
    let mut replay = scratch.gputap(&["replay", "run", "--launch", "1"]);
    replay.envs(driver).succeeds().prints("it was not timed");
    let answer = replay.arg("--json").succeeds().json().remove(0);
    assert_eq!(json!([answer["repeats"], answer["min_ns"]]), json!([1, null]));
}
