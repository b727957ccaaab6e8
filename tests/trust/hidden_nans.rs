//! `--fail-on nan` finds a NaN where that can be done, and exits with 2 where it cannot.

use crate::support::{self, Finish, Output, Scratch};
use crate::{program, rows};
use std::process::Command;

fn check(scratch: &Scratch, flags: &[&str], case: &str, variant: &str) -> Command {
    let mut command = scratch.run(&[&["--fail-on", "nan"], flags].concat(), program("nans.c"));
    command.args([case, variant]);
    command
}

/// The twin is clean, and the bug is found at element 37.
fn found(case: &str, prepare: fn(&mut Command) -> &mut Command) -> (Scratch, Output) {
    let scratch = Scratch::new();
    prepare(&mut check(&scratch, &[], case, "ok")).exits(0);
    let output = prepare(&mut check(&scratch, &[], case, "bug")).exits(1);
    output.says("launch 1 (").says("wrote 1 NaN to argument").says("the first at element 37");
    (scratch, output)
}

#[test]
fn a_structs_floats_are_checked_and_its_integers_are_not() {
    found("points", |run| run).1.says("(mem1, f32x2)");
    found("masses", |run| run).1.says("element 37, in field mass");
    found("charges", |run| run).1.says("element 37, in field charge");
}

#[test]
fn memory_of_unknown_type_is_checked_and_kept_as_what_it_seems_to_hold() {
    found("raw", |run| run).1.says("f32 by a guess");
    let (scratch, output) = found("bytes", |run| run);
    output.says("f64 by a guess").says("its buffers are kept");
    let kept = scratch.dump("gputap-runs/0002-nans", &rows(&scratch, &["dumps"])[0]).bytes;
    assert!(f64::from_ne_bytes(kept.as_chunks().0[37]).is_nan());
}

#[test]
fn memory_that_the_program_declared_is_checked() {
    found("declared", |run| run).1.says("clSetKernelExecInfo");
}

#[test]
fn a_buffer_that_kernels_may_not_read_is_checked_in_a_copy() {
    found("write_only", |run| {
        run.env("LD_PRELOAD", support::compile("tests/opencl_tools/programs/as_gpu.c", &["-shared", "-fPIC"]))
    });
}

#[test]
fn a_nan_over_an_older_one_is_found_by_its_bits_or_is_a_gap() {
    found("over_marked", |run| run);
    let scratch = Scratch::new();
    let bits = scratch.bare(program("nans.c")).args(["nan_bits", "bug"]).succeeds().stdout;
    check(&scratch, &[], "over_equal", "ok").env("NAN_BITS", &bits).exits(0);
    let output = check(&scratch, &["-q"], "over_equal", "bug").env("NAN_BITS", &bits).exits(2);
    output.says("held the same NaNs before and after launch 1 (floats)");
}

#[test]
fn pixels_integers_and_an_inputs_missing_values_are_clean() {
    for case in ["pixels", "integers", "missing_values"] {
        check(&Scratch::new(), &[], case, "ok").exits(0);
    }
}

#[test]
fn a_struct_that_cannot_be_laid_out_is_a_gap_only_with_a_nans_bits_and_the_remedy_works() {
    let scratch = Scratch::new();
    check(&scratch, &[], "opaque", "ok").exits(0);
    check(&scratch, &["-q"], "opaque", "bug").exits(2).says("--types opaque:0=f32");
    check(&scratch, &["--types", "opaque:0=f32"], "opaque", "bug").exits(1).says("element 149");
}

#[test]
fn memory_that_is_not_followed_is_a_gap() {
    let scratch = Scratch::new();
    check(&scratch, &["-q"], "host_pointer", "bug").exits(2).says("of launch 1 (floats) was not checked");
    check(&scratch, &["--allow-gaps"], "host_pointer", "bug").exits(0);
}

#[test]
fn the_launches_after_a_finding_are_checked_too() {
    // The first launch has 32 KiB and the second 16 KiB, after the NaN.
    check(&Scratch::new(), &[], "two_kernels", "ok").exits(1).says("check coverage: 100 % of the 48 KiB");
}

#[test]
fn the_search_goes_on_past_an_ignored_nan() {
    let scratch = Scratch::new();
    check(&scratch, &["--ignore", "nan:floats"], "two_kernels", "ok").exits(0);
    check(&scratch, &["--ignore", "nan:floats"], "two_kernels", "bug").exits(1).says("launch 2 (raw)");
}

#[test]
fn a_write_to_a_read_only_buffer_is_checked() {
    found("read_only", |run| run);
}

#[test]
fn a_packed_struct_is_a_gap_for_the_check_and_is_read_from_its_dump() {
    let scratch = Scratch::new();
    check(&scratch, &["--dump", "*"], "packed", "bug").exits(2).says("packed struct");
    scratch.gputap(&["nan"]).exits(1).prints("element 37");
}

/// The same bytes are a NaN among zeros, or two pixels among black ones.
#[test]
fn the_build_options_say_what_bytes_are() {
    for (options, status) in [("-D dstT=float", 1), ("-D dstT=uchar4", 0)] {
        let scratch = Scratch::new();
        check(&scratch, &["--dump", "*"], "sparse", "bug").env("OPTIONS", options).exits(status);
        scratch.gputap(&["nan"]).exits(status);
    }
}
