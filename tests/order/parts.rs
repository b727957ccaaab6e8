//! Launches on a part of a buffer, and copies that meet in the host's memory.

use crate::{assert_says, fields, is_steady, only_finding};
use serde_json::json;

#[test]
fn each_bug_is_found_and_no_twin() {
    is_steady("parts", 11, 11);
}

#[test]
fn a_race_on_a_part_is_proven_with_its_bytes() {
    // 64 ints. Offsets count from the start of the buffer.
    for (case, offset, bytes) in [
        ("oversized_buffer", 0, 128),
        ("work_offset", 128, 128),
        ("macro_bound", 0, 128),
        ("strides", 128, 4),
        ("double_buffer", 128, 128),
    ] {
        let finding = only_finding("parts", case);
        assert_eq!(fields(&finding, &["proven", "offset", "bytes"]), json!([true, offset, bytes]), "{case}");
    }
}

#[test]
fn two_copies_race_in_the_hosts_memory() {
    let finding = only_finding("parts", "staging");
    assert_eq!(
        fields(&finding, &["proven", "function", "other_function", "bytes"]),
        json!([true, "clEnqueueWriteBuffer", "clEnqueueReadBuffer", 256])
    );
    assert_says(&finding, "reads the host's memory, which");
    assert_eq!(only_finding("parts", "two_read_backs")["bytes"], 4);
}
