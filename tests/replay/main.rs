//! `gputap replay`, on PoCL, on Oclgrind and on the stand-in CUDA driver.

#[path = "../support/mod.rs"]
mod support;

mod cuda;
mod emit;
mod evidence;
mod headers;
mod opencl;
mod real_programs;
mod refusals;

use serde_json::Value;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use support::{Finish, Scratch};

fn launches() -> PathBuf {
    support::opencl_program("tests/replay/programs/launches.c")
}

/// A folder whose latest run, `run`, has captured one case of launches.c.
fn captured(case: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&["-o", "run", "--capture", "*"], launches()).arg(case).succeeds();
    scratch
}

trait Replay {
    /// `gputap replay run --launch N FLAGS`.
    fn replay(&self, launch: u64, flags: &[&str]) -> Command;
    /// Changes each event in the index of `run`.
    fn edit_index(&self, edit: impl FnMut(&mut Value));
}

impl Replay for Scratch {
    fn replay(&self, launch: u64, flags: &[&str]) -> Command {
        let mut command = self.gputap(&["replay", "run", "--launch", &launch.to_string()]);
        command.args(flags);
        command
    }

    fn edit_index(&self, mut edit: impl FnMut(&mut Value)) {
        let indexes = fs::read_dir(self.join("run")).unwrap().map(|entry| entry.unwrap().path().join("index.jsonl"));
        for index in indexes.filter(|index| index.exists()) {
            let original = fs::read_to_string(&index).unwrap();
            let mut events = support::json_lines(&original);
            events.iter_mut().for_each(&mut edit);
            let edited = events.iter().map(Value::to_string).collect::<Vec<_>>().join("\n");
            // An index that is shorter than it was written counts as cut.
            let padding = " ".repeat(original.len().saturating_sub(edited.len() + 1));
            fs::write(index, format!("{edited}{padding}\n")).unwrap();
        }
    }
}

/// The one row of a replay that exits with `status`.
#[track_caller]
fn verdict(replay: &mut Command, status: i32) -> Value {
    let [row] = replay.arg("--json").exits(status).json().try_into().unwrap();
    assert_eq!(row["verdict"], ["clean", "found", "incomplete"][status as usize], "{row}");
    row
}

#[track_caller]
fn assert_identical(replay: &mut Command, buffers: u64) -> Value {
    let row = verdict(replay, 0);
    assert!(row["matches"] == true && row["identical"] == true, "{row}");
    assert!(row["examined"] == buffers && row["passed_over"] == 0, "{row}");
    row
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Emits a launch into the folder `out`, builds it without a warning, and gives the command that runs it.
fn reproducer(scratch: &Scratch, launch: u64, flags: &[&str]) -> Command {
    scratch.replay(launch, &["--emit", "out"]).args(flags).succeeds();
    scratch.bare("make").args(["-C", "out", "CFLAGS=-Wall -Wextra -Werror -trigraphs"]).succeeds();
    scratch.bare(scratch.join("out/reproduce"))
}

/// An edit of the kernel `scale` that adds 1 to element 100.
const EDITED_SCALE: &str = "kernel void scale(global const float *in, global float *out, float amount) {
    size_t i = get_global_id(0);
    out[i] += in[i] * FACTOR + amount + (i == 100);
}";
