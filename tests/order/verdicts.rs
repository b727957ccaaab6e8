//! What the findings do to statuses and closing lines.

use crate::support::{Finish, Scratch};
use crate::{CHECKS, findings, program, run};

/// The statuses of `gputap run --fail-on order` and of `gputap findings` after it.
fn statuses(case: &str, flags: &[&str]) -> (Scratch, [bool; 2]) {
    let scratch = Scratch::new();
    let output = scratch.run(&[&["--fail-on", "order"], flags].concat(), program("races")).args([case, "bug"]).finish();
    output.prints("1 cases");
    let passes = [output.status.success(), scratch.gputap(&["findings"]).finish().status.success()];
    (scratch, passes)
}

#[test]
fn a_proven_finding_fails_the_job() {
    assert_eq!(statuses("wait_list", &[]).1, [false, false]);
}

#[test]
fn a_likely_finding_is_listed_and_fails_nothing() {
    let (scratch, passes) = statuses("equal_shares", &[]);
    assert_eq!(passes, [true, true]);
    assert_eq!(findings(&scratch).iter().map(|finding| &finding["proven"]).collect::<Vec<_>>(), [false]);
}

#[test]
fn only_a_rule_that_matches_ignores_a_finding() {
    let (scratch, passes) = statuses("wait_list", &["--ignore", "order:copy"]);
    assert_eq!(passes, [true, true]);
    assert_eq!(scratch.json(&["findings", "--all"]).iter().filter(|finding| finding["kind"] == "order").count(), 1);
    assert_eq!(statuses("wait_list", &["--ignore", "usage:copy"]).1, [false, false]);
}

#[test]
fn each_check_finds_only_its_own_kind() {
    for (name, case, check) in [("races", "wait_list", "usage"), ("usage", "int_for_float", "order")] {
        let (scratch, output) = run(name, [case, "bug"], &["--check", check]);
        assert!(findings(&scratch).is_empty(), "{output}");
    }
}

#[test]
fn undecided_pairs_are_counted_and_are_no_gap() {
    let line = "order: 1 pair of commands left undecided";
    let (scratch, output) = run("races", ["user_event", "ok"], &CHECKS);
    output.says(line);
    let listed = scratch.gputap(&["findings"]).succeeds();
    assert!(listed.to_string().contains(line), "{listed}");
    let (_, output) = run("races", ["wait_list", "ok"], &CHECKS);
    assert!(!output.to_string().contains("undecided"), "{output}");
}

#[test]
fn a_process_that_ends_abruptly_with_a_read_back_open_is_not_clean() {
    run("sizes", ["quit", "ok"], &CHECKS).0.gputap(&["findings"]).succeeds();
    let (scratch, output) = run("sizes", ["quit", "bug"], &CHECKS);
    output.says("the order of 1 command was not judged");
    assert!(!scratch.gputap(&["findings"]).finish().status.success());
    scratch.gputap(&["findings", "--allow-gaps"]).succeeds();
}
