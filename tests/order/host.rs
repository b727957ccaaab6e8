//! The host touches what still belongs to a command.

use crate::{assert_says, fields, is_steady, only_finding};
use serde_json::json;

#[test]
fn twins_are_silent_and_other_options_change_no_answer() {
    is_steady("host", 14, 14);
}

#[test]
fn memory_that_changes_too_early_is_found_at_its_first_byte() {
    let (write, launch) = ("clEnqueueWriteBuffer", "clEnqueueNDRangeKernel");
    let cases = [
        ("source_changed", write, 20, "before the program had waited"),
        ("source_freed", write, 0, "before the program had waited"),
        ("destructor", write, 0, "before the program had waited"),
        ("lent_changed", launch, 12, "changed with no map"),
        ("lent_overwritten", launch, 12, "changed with no map"),
        ("lent_on_shared_queue", launch, 4, "changed with no map"),
        ("lent_to_native_kernel", launch, 0, "changed with no map"),
    ];
    for (case, function, offset, text) in cases {
        let finding = only_finding("host", case);
        assert_eq!(fields(&finding, &["proven", "function", "offset"]), json!([true, function, offset]), "{case}");
        assert_says(&finding, text);
    }
}

#[test]
fn a_read_back_needs_a_wait() {
    for (case, is_proven, text) in [("never_awaited", true, "never waited for"), ("late_wait", false, "a later wait")] {
        let finding = only_finding("host", case);
        assert_eq!(fields(&finding, &["proven", "function"]), json!([is_proven, "clEnqueueReadBuffer"]), "{case}");
        assert_says(&finding, text);
    }
}

#[test]
fn a_command_on_mapped_memory_names_the_map() {
    for (case, purpose) in
        [("still_mapped", "reading"), ("held_while_mapped", "reading"), ("mapped_for_writing", "writing")]
    {
        let finding = only_finding("host", case);
        assert_eq!(fields(&finding, &["proven", "other_function"]), json!([true, "clEnqueueMapBuffer"]), "{case}");
        assert_says(&finding, &format!("mapped for {purpose}"));
    }
}

#[test]
fn the_launch_that_lost_its_argument_is_named_whichever_thread_launches_first() {
    for (case, launch) in [("replaced_argument", 2), ("taking_turns", 1)] {
        let found = fields(&only_finding("host", case), &["proven", "launch", "arg", "other_function"]);
        assert_eq!(found, json!([true, launch, 0, "clSetKernelArg"]), "{case}");
    }
}
