//! `--check uninit`. The `nan` check runs too, and must find nothing in the poison.

use crate::only_finding;
use serde_json::json;

const CHECKS: [&str; 2] = ["uninit,nan,inf", "uninit,bounds"];

#[test]
fn an_input_that_nothing_wrote_is_reported() {
    let cases = [
        ("forgotten_upload", "root"),
        ("forgotten_mapping", "root"),
        ("forgotten_kernel", "root"),
        ("forgotten_image", "pixel"),
    ];
    for (case, kernel) in cases {
        let (output, finding) = only_finding("uninit", case, &["--check", CHECKS[0]]);
        let found = json!(["kind", "launch", "kernel", "arg"].map(|field| &finding[field]));
        assert_eq!(found, json!(["uninit", 1, kernel, 0]), "{case}");
        output.says("can only read argument 0 \"in\" (mem1), which nothing has written");
    }
}

#[test]
fn poison_that_reaches_the_host_is_reported() {
    let cases = [
        ("blocking_read", "clEnqueueReadBuffer", 1000, 24),
        ("later_read", "clEnqueueReadBuffer", 1000, 24),
        ("mapped_read", "clEnqueueMapBuffer", 1000, 24),
        ("mapped_to_fill", "clEnqueueMapBuffer", 1000, 24),
        ("rectangle_read", "clEnqueueReadBufferRect", 1000, 24),
        ("later_rectangle_read", "clEnqueueReadBufferRect", 1000, 24),
        ("image_read", "clEnqueueReadImage", 7 * 128 + 32, 64),
        ("svm_map", "clEnqueueSVMMap", 1000, 24),
        ("svm_copy", "clEnqueueSVMMemcpy", 1000, 24),
        ("accumulator", "clEnqueueReadBuffer", 0, 1024),
    ];
    for (case, function, offset, bytes) in cases {
        for checks in CHECKS {
            let (_, finding) = only_finding("uninit", case, &["--check", checks]);
            let found = json!(["kind", "function", "offset", "bytes"].map(|field| &finding[field]));
            assert_eq!(found, json!(["uninit", function, offset, bytes]), "{case}");
        }
    }
}
