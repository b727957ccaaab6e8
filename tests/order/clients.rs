//! Real programs give the same results, and no finding, with both checks on.

use crate::support::{Finish, ROOT, Scratch};
use crate::{CHECKS, findings};
use std::process::Command;

fn is_clean(program: &str, prepare: impl Fn(&mut Command) -> &mut Command) {
    let scratch = Scratch::new();
    let bare = prepare(&mut scratch.bare(program)).succeeds();
    let checked = prepare(&mut scratch.run(&CHECKS, program)).succeeds();
    assert!(!bare.stdout.is_empty() && checked.stdout == bare.stdout, "{bare}\n{checked}");
    assert!(findings(&scratch).is_empty(), "{checked}");
    assert!(!checked.to_string().contains(" 0 launches"), "{checked}");
}

#[test]
fn pyopencl() {
    is_clean("/usr/bin/python3", |command| command.arg(format!("{ROOT}/tests/opencl/programs/arrays.py")));
}

#[test]
fn opencv() {
    let script = format!("{ROOT}/tests/opencl/programs/pictures.py");
    is_clean("/usr/bin/python3", |command| command.arg(&script).env("OPENCV_OPENCL_DEVICE", ":CPU:"));
}

/// Its `pad` filter passes a vector of which it has set only one lane.
#[test]
fn ffmpeg() {
    let arguments = "-v error -init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc2=s=160x120:r=5:d=1 \
        -vf format=yuv420p,hwupload,avgblur_opencl=3,pad_opencl=200:200,hwdownload,format=yuv420p -f md5 -";
    is_clean("ffmpeg", |command| command.args(arguments.split_whitespace()));
}
