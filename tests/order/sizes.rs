//! Programs with more queues and events than the check's tables hold.

use crate::{CHECKS, findings, run};

#[test]
fn a_long_chain_of_waits_gives_no_finding() {
    for (shape, count) in [("queues", 10_000), ("events", 40_000)] {
        let (scratch, output) = run("sizes", [shape, &count.to_string()], &CHECKS);
        output.prints(&(count - 1).to_string());
        assert!(findings(&scratch).is_empty(), "{output}");
    }
}

#[test]
fn a_race_between_many_queues_is_one_finding() {
    let (scratch, output) = run("sizes", ["unordered", "3000"], &CHECKS);
    let fills = findings(&scratch).into_iter().filter(|finding| finding["function"] == "clEnqueueFillBuffer");
    assert_eq!(fills.count(), 1, "{output}");
}
