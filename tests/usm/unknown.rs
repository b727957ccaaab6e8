//! Extension functions that have no row.

use crate::support::{Finish, Scratch, compile};

#[test]
fn one_is_forwarded_and_logged_and_is_a_gap_unless_it_only_asks() {
    let vendor = compile("tests/usm/programs/vendor.c", &["-shared", "-fPIC"]);
    let program = compile("tests/usm/programs/unknown.c", &[vendor.to_str().unwrap(), "-lOpenCL"]);
    let scratch = Scratch::new();
    for (function, status) in [("clEnqueueScrambleACME", 2), ("clScrambleACME", 2), ("clGetMoodACME", 0)] {
        let flags = ["-o", function, "--check", "nan", "--fail-on", "any"];
        let output = scratch.run(&flags, &program).arg(function).exits(status);
        assert_eq!(output.stdout, "36\n");
        assert_eq!(output.stderr.contains(&format!("gputap does not know {function}")), status == 2, "{output}");
        scratch.gputap(&["log", function]).succeeds().prints(&format!("] {function}"));
    }
}
