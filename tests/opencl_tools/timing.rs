//! `--time`, and the devices that a run records.

use crate::support::{Finish, Scratch};
use crate::{events, program};
use serde_json::Value;

fn row(scratch: &Scratch, kind: &str, name: &str) -> Value {
    let rows = scratch.json(&["stats"]);
    rows.iter()
        .find(|row| row["kind"] == kind && row["name"] == name)
        .unwrap_or_else(|| panic!("{name}: {rows:?}"))
        .clone()
}

#[test]
fn queues_and_events_look_unchanged() {
    let scratch = Scratch::new();
    let bare = scratch.bare(program("timing")).args(["view", "ok"]).succeeds().stdout;
    assert!(bare.contains("times -7") && bare.contains("times 0"), "{bare}");
    assert_eq!(scratch.run(&["--time"], program("timing")).args(["view", "ok"]).succeeds().stdout, bare);
    assert_eq!(row(&scratch, "copy", "clEnqueueReadBuffer")["count"], 8);
}

#[test]
fn kernel_times_are_those_that_the_program_sees() {
    let scratch = Scratch::new();
    let output = scratch.run(&["--time"], program("timing")).args(["own_times", "ok"]).succeeds();
    let (total, spin) = (output.stdout.trim().parse::<f64>().unwrap(), row(&scratch, "kernel", "spin"));
    assert_eq!(spin["count"], 5);
    assert!((spin["mean_ns"].as_f64().unwrap() - total / 5.0).abs() <= 1.0, "{total} {spin}");
}

#[test]
fn work_behind_a_user_event_is_timed_without_a_wait() {
    let scratch = Scratch::new();
    scratch.run(&["--time"], program("timing")).args(["held", "ok"]).succeeds();
    assert_eq!(row(&scratch, "kernel", "spin")["count"], 3);
    let upload = row(&scratch, "copy", "clEnqueueWriteBuffer");
    let bytes = upload["gb_per_s"].as_f64().unwrap() * upload["mean_ns"].as_f64().unwrap();
    assert!((bytes / f64::from(4 << 16) - 1.0).abs() < 0.01, "{upload}");
}

#[test]
fn the_device_in_use_is_marked_and_recorded() {
    let scratch = Scratch::new();
    let two_devices = ("POCL_DEVICES", "pthread basic");
    let listed = scratch.bare("clinfo").arg("-l").envs([two_devices]).succeeds().stdout;
    let names: Vec<_> =
        listed.lines().filter_map(|line| Some(line.split_once("Device #")?.1.split_once(": ")?.1)).collect();
    let mut command = scratch.run(&["--info", "-o", "run"], program("reasons"));
    let output = command.args(["read_range", "ok"]).envs([two_devices]).succeeds();
    output.says(&format!("[gputap]   0: CPU {} (in use)\n[gputap]   1: CPU {}\n", names[0], names[1]));
    let (devices, _) = events(&scratch, "run", "device");
    assert!(devices.len() == 1 && devices[0]["name"] == names[0], "{devices:?}");
}
