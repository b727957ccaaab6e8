//! Two commands that use the same bytes, with nothing to order them.

use crate::{assert_says, fields, is_steady, only_finding};
use serde_json::{Value, json};

/// The later party and the earlier, each by its kernel or else its function.
fn parties(finding: &Value) -> Value {
    let name = |kernel: &str, function: &str| finding[kernel].as_str().or(finding[function].as_str());
    json!([name("kernel", "function"), name("other_kernel", "other_function")])
}

#[test]
fn twins_are_silent_and_other_options_change_no_answer() {
    // One of the cases races in each of ten rounds.
    is_steady("races", 29, 28 + 10);
}

#[test]
fn each_kind_of_missing_wait_is_proven() {
    let cases = [
        "sub_buffers",
        "unused_pointer",
        "barrier",
        "marker",
        "third_queue",
        "polling",
        "profiling",
        "callback",
        "thread",
        "blocking_map",
        "released_queue",
    ];
    for case in cases {
        let finding = only_finding("races", case);
        assert_eq!(json!([finding["proven"], parties(&finding)]), json!([true, ["copy", "fill"]]), "{case}");
    }
}

#[test]
fn each_kind_of_party_is_named() {
    let read = "clEnqueueReadBuffer";
    let cases = [
        ("two_readers", ["fill", "copy"]),
        ("user_event", ["fill", "copy"]),
        ("hidden_write", [read, "loose_copy"]),
        ("same_values", [read, "clear"]),
        ("ranges", [read, "range"]),
        ("parities", [read, "parity"]),
        ("members", [read, "set_x"]),
        ("halo", [read, "inner"]),
        ("atomics", [read, "count"]),
        ("signal_in_memory", ["copy", "send"]),
        ("svm", ["clEnqueueSVMMemcpy", "fill"]),
        ("svm_free", ["clSVMFree", "point_to"]),
        ("image", ["clEnqueueReadImage", "paint"]),
        ("rectangles", ["clEnqueueWriteBufferRect", "clEnqueueCopyBufferRect"]),
    ];
    for (case, expected) in cases {
        let finding = only_finding("races", case);
        assert_eq!(json!([finding["proven"], parties(&finding)]), json!([true, expected]), "{case}");
    }
}

#[test]
fn a_finding_has_both_launches_with_their_queues_and_the_remedy() {
    let finding = only_finding("races", "wait_list");
    let names =
        ["kind", "proven", "launch", "queue", "other_launch", "other_queue", "memory", "arg", "offset", "bytes"];
    assert_eq!(fields(&finding, &names), json!(["order", true, 2, "queue3", 1, "queue2", "mem1", 0, 0, 256]));
    assert_says(&finding, "launch 2 (copy) on queue3 reads mem1, which launch 1 (fill) on queue2 writes");
    let line = |field: &str| {
        let place = finding[field].as_str().unwrap().split_once("races.c:").unwrap().1;
        place.split(' ').next().unwrap().parse::<u32>().unwrap()
    };
    assert_eq!(line("site"), line("other_site") + 1);
    assert!(finding["reasons"].to_string().contains("put the event of launch 1 in the wait list of launch 2"));
}

#[test]
fn copies_race_only_in_the_bytes_that_they_share() {
    let finding = only_finding("races", "slices");
    let found = fields(&finding, &["function", "other_function", "other_launch", "offset", "bytes"]);
    assert_eq!(found, json!(["clEnqueueCopyBuffer", "clEnqueueFillBuffer", null, 128, 4]));
}

#[test]
fn one_site_is_one_finding() {
    assert_eq!(fields(&only_finding("races", "loop"), &["other_launch", "count"]), json!([1, 10]));
}
