//! Arguments that a forgiving driver lets pass.

use crate::support::{Finish, Scratch, skip};
use crate::{CHECKS, assert_says, command, fields, findings, is_steady, only_finding};
use serde_json::json;

#[test]
fn twins_are_silent_and_other_options_change_no_answer() {
    is_steady("usage", 10, 10);
}

#[test]
fn each_misuse_names_its_argument() {
    let cases = [
        ("read_only", true, 0, "CL_MEM_READ_ONLY"),
        ("cast_away_const", false, 0, "declares const"),
        ("int_for_float", true, 1, "its bits are the integer 3"),
        ("float_for_int", false, 1, "its bits are the float 3.0"),
        ("vector", true, 1, "its bits are the integer 3"),
        ("packed_struct", true, 0, "80 bytes hold 2.5 elements of the device's sizeof(Body) = 32"),
        ("packed_vectors", true, 0, "768 bytes hold 48 elements"),
        ("image_function", true, 0, "CL_UNSIGNED_INT8, and the kernel calls read_imagef"),
        ("freed_pointer", true, 0, "which clSVMFree has freed"),
    ];
    for (case, is_proven, arg, text) in cases {
        let finding = only_finding("usage", case);
        let found = fields(&finding, &["kind", "proven", "launch", "arg"]);
        assert_eq!(found, json!(["usage", is_proven, 1, arg]), "{case}");
        assert_says(&finding, text);
    }
}

#[test]
fn a_struct_must_not_point_to_the_hosts_memory() {
    let scratch = Scratch::new();
    let twin = command(&scratch, "usage", &CHECKS).args(["pointer_in_struct", "ok"]).finish();
    if twin.code() == Some(77) {
        return skip("this driver's compiler allows no pointer in a struct parameter");
    }
    assert!(twin.status.success() && findings(&scratch).is_empty(), "{twin}");
    let finding = only_finding("usage", "pointer_in_struct");
    assert_eq!(fields(&finding, &["proven", "arg", "arg_offset"]), json!([false, 0, 0]));
    assert_says(&finding, "the host's own memory");
}
