//! `--check bounds`.

use crate::support::{Finish, Scratch};
use crate::{only_finding, program};
use serde_json::json;

const FLAGS: &[&str] = &["--check", "bounds"];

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
    ];
    for (case, launch, kernel, arg, offset) in cases {
        let (_, finding) = only_finding("bounds", case, FLAGS);
        let found = json!(["kind", "launch", "kernel", "arg", "offset"].map(|field| &finding[field]));
        assert_eq!(found, json!(["bounds", launch, kernel, arg, offset]), "{case}");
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

#[test]
fn guards_and_poison_change_no_answer_and_no_error() {
    let scratch = Scratch::new();
    let bare = scratch.bare(program("bounds")).args(["queries", "ok"]).succeeds().stdout;
    assert!(bare.contains("part: size 512, offset 1024") && bare.contains("read 0 257"), "{bare}");
    for checks in ["bounds", "uninit", "bounds,uninit"] {
        let checked = scratch.run(&["--check", checks], program("bounds")).args(["queries", "ok"]).succeeds().stdout;
        bare.lines().zip(checked.lines()).for_each(|(bare, checked)| assert_eq!(bare, checked, "{checks}"));
        assert_eq!(bare.len(), checked.len());
    }
}

#[test]
fn memory_without_guards_is_named() {
    for (case, kind) in [("svm", "SVM allocations"), ("programs_memory", "CL_MEM_USE_HOST_PTR buffers")] {
        let output = Scratch::new().run(FLAGS, program("bounds")).args([case, "ok"]).succeeds();
        output.says(&format!("[gputap] bounds: {kind} cannot be guarded"));
    }
}
