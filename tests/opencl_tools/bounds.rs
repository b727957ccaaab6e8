//! `--check bounds`.

use crate::support::{Finish, Scratch};
use crate::{as_gpu, bug_and_twin, only_finding, program};
use serde_json::json;
use std::process::Command;

const FLAGS: &[&str] = &["--check", "bounds"];
/// A buffer is guarded in one way on a CPU, and in another on a GPU.
const DEVICES: [fn(&mut Command); 2] = [|_| {}, as_gpu];

#[test]
fn a_stray_write_names_its_launch_argument_and_offset() {
    let cases = [
        ("past_end", 2, "fill", 0, 4000),
        ("before_start", 1, "fill", 0, -8),
        ("copied_guard", 1, "copy", 1, 400),
        ("odd_size", 1, "bytes", 0, 13),
        ("sub_buffer", 1, "fill", 0, 2048),
        ("hidden_from_host", 1, "fill", 0, 256),
        ("behind_user_event", 1, "fill", 0, 256),
        ("out_of_order", 1, "fill", 0, 256),
        ("after_mapping", 2, "fill", 0, 256),
        ("after_migration", 1, "fill", 0, 256),
        ("svm", 1, "fill", 0, 256),
    ];
    for (case, launch, kernel, arg, offset) in cases {
        for device in DEVICES {
            let (_, output, findings) = bug_and_twin("bounds", case, FLAGS, device);
            let found =
                findings.iter().map(|row| ["kind", "launch", "kernel", "arg", "offset"].map(|field| &row[field]));
            assert_eq!(
                json!(Vec::from_iter(found)),
                json!([["bounds", launch, kernel, arg, offset]]),
                "{case}: {output}"
            );
        }
    }
}

#[test]
fn the_log_has_it_as_it_happens_also_among_the_other_checks() {
    let (output, _) = only_finding("bounds", "past_end", &["--check", "bounds,nan,inf,uninit", "--dump", "*"]);
    output.says(
        "[gputap] bounds: launch 2 (fill) wrote past the end of argument 0 \"out\" (mem1), at byte offset 4000\n",
    );
    output.says("mem1 has 4000 bytes; 96 guard bytes changed, at offsets 4000 to 4095").says(" in cl_launch");
}

fn is_unchanged(case: &str, device: fn(&mut Command), sample: &str) {
    let scratch = Scratch::new();
    let bare = scratch.bare(program("bounds")).args([case, "ok"]).succeeds().prints(sample).stdout.clone();
    for checks in ["bounds", "uninit", "bounds,uninit"] {
        let mut command = scratch.run(&["--check", checks], program("bounds"));
        device(command.args([case, "ok"]));
        let checked = command.succeeds().stdout;
        bare.lines().zip(checked.lines()).for_each(|(bare, checked)| assert_eq!(bare, checked, "{checks}"));
        assert_eq!(bare.len(), checked.len());
    }
}

#[test]
fn guards_and_poison_change_no_answer_and_no_error() {
    DEVICES.into_iter().for_each(|device| is_unchanged("queries", device, "part: size 512, offset 1024"));
}

#[test]
fn guards_and_poison_change_no_command() {
    is_unchanged("commands", |_| {}, "clEnqueueReadImage");
}

#[test]
fn a_cancelled_launch_ends_as_it_would_alone() {
    DEVICES.into_iter().for_each(|device| is_unchanged("cancelled", device, "waited -14"));
}

#[test]
fn a_driver_that_is_slow_to_cancel_keeps_the_events_that_it_still_uses() {
    for flags in [&["--check", "all"][..], &["--check", "bounds"], &["--dump", "*", "--time"]] {
        Scratch::new()
            .run(flags, program("cancelled"))
            .succeeds()
            .prints("waited -14")
            .says("which was set to an error");
    }
}

#[test]
fn memory_without_guards_is_named() {
    let output = Scratch::new().run(FLAGS, program("bounds")).args(["programs_memory", "ok"]).succeeds();
    output.says("[gputap] bounds: CL_MEM_USE_HOST_PTR buffers cannot be guarded");
}
