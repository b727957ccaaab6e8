//! `gputap stats` and `gputap timeline`.

mod programs;
mod races;
mod stats;
#[path = "../support/mod.rs"]
mod support;
mod timeline;
mod waits;

use serde_json::Value;
use support::{Finish, Scratch, compile, opencl_program, stand_in_driver};

/// Records one case of `programs/events.c` as the run `r`.
fn opencl_case(case: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let program = opencl_program("tests/timing/programs/events.c");
    scratch.run(&[&["-o", "r"], flags].concat(), program).arg(case).succeeds();
    scratch
}

/// The same for `programs/streams.c`.
fn cuda_case(case: &str, flags: &[&str]) -> Scratch {
    let (scratch, driver) = (Scratch::new(), stand_in_driver());
    let program = compile("tests/timing/programs/streams.c", &[driver.join("libcuda.so.1").to_str().unwrap()]);
    let mut run = scratch.run(&[&["-o", "r"], flags].concat(), program);
    run.arg(case).arg(driver.join("kernels.image")).env("LD_LIBRARY_PATH", driver).succeeds();
    scratch
}

#[track_caller]
fn row<'a>(rows: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = rows.iter().find(|row| row["kind"] == kind && row["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name} in {rows:#?}"))
}
