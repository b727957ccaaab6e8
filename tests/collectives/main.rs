//! Hangs across ranks, with a stand-in NCCL on the stand-in driver. `tests/gpu/test_collectives.py` has the real ones.

mod linking;
mod ranks;
mod simulated;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use support::{ROOT, Scratch, compile, stand_in_driver};

fn driver() -> String {
    stand_in_driver().join("libcuda.so.1").display().to_string()
}

/// Like the real one, it has no line tables.
fn nccl(copy: u32) -> String {
    let flags = ["-g0", "-shared", "-fPIC", &format!("-DCOPY={copy}"), &driver()];
    compile("tests/collectives/programs/nccl.c", &flags).display().to_string()
}

fn source(name: &str) -> PathBuf {
    PathBuf::from(ROOT).join("tests/collectives/programs").join(name)
}

/// `FILE:LINE` of the line that has this comment.
fn line(name: &str, comment: &str) -> String {
    let text = std::fs::read_to_string(source(name)).unwrap();
    format!("{}:{}", source(name).display(), 1 + text.lines().position(|line| line.contains(comment)).unwrap())
}

fn on_stand_in(command: &mut Command) -> &mut Command {
    command.env("LD_LIBRARY_PATH", stand_in_driver()).env("KERNELS", stand_in_driver().join("kernels.image"))
}

/// The findings about collectives in the run `r`, which may not have begun yet.
fn collectives(scratch: &Scratch) -> Vec<Value> {
    let rows = support::Finish::finish(&mut scratch.gputap(&["findings", "r", "--json"])).json();
    rows.into_iter().filter(|row| row["kind"] == "collective").collect()
}

#[track_caller]
fn await_rows(scratch: &Scratch, are_expected: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let rows = collectives(scratch);
        if are_expected(&rows) {
            return rows;
        }
        assert!(Instant::now() < deadline, "{rows:#?}");
        std::thread::sleep(Duration::from_millis(300));
    }
}

/// Waits until the running job has this one finding about collectives.
#[track_caller]
fn await_answer(scratch: &Scratch, message: &str) -> Value {
    await_rows(scratch, |rows| rows.len() == 1 && rows[0]["message"] == message).remove(0)
}
