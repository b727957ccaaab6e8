//! The marks on the parties of a race.

use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch};
use crate::timeline::Trace;
use crate::{cuda_case, opencl_case};
use gputap_format::index::{Event, Finding, FindingKind};

/// Either party may run first.
#[track_caller]
fn assert_race(scratch: &Scratch, name: &str, [one, other]: [&str; 2]) {
    let trace = Trace::of(scratch);
    let arrows = trace.links("race");
    assert!(arrows == [format!("{one} > {other}")] || arrows == [format!("{other} > {one}")], "{arrows:?}");
    let findings = scratch.gputap(&["findings", "r", "--json"]).exits(i32::from(name == "race")).json();
    let message = findings.iter().find(|finding| finding["kind"] == "order").unwrap()["message"].as_str().unwrap();
    assert_eq!(trace.race_marks(), [[one, name, message], [other, name, message]]);
}

#[test]
fn a_copy_is_marked_on_its_bar_or_else_on_its_call() {
    assert_race(&opencl_case("race", &["--check", "order"]), "race", ["2", "clEnqueueWriteBuffer"]);
    assert_race(&opencl_case("race", &["--check", "order", "--time"]), "race", ["2", "copy"]);
}

/// The kernel might use atomics, for all that the check can tell.
#[test]
fn launches_on_two_streams_are_marked() {
    assert_race(&cuda_case("race", &["--check", "order"]), "race (likely)", ["1", "2"]);
    assert_race(&cuda_case("race", &["--check", "order", "--time"]), "race (likely)", ["1", "2"]);
}

#[test]
fn a_likely_race_says_so_and_a_scope_keeps_its_party() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.timed_launch("slow", queue(1), 9000);
    process.timed_launch("quick", queue(2), 100);
    let (kind, message, proven) = (FindingKind::Order, "they race".into(), Some(false));
    let finding = Finding { kind, message, proven, launch: Some(2), other_launch: Some(1), ..Finding::default() };
    process.event(Event::Finding(finding.into()));
    process.exit();
    let [first, second] = ["1", "2"].map(|launch| [launch, "race (likely)", "they race"]);
    let trace = Trace::of(&scratch);
    assert_eq!(trace.race_marks(), [first, second]);
    assert_eq!(trace.links("race"), ["2 > 1"]);
    let trace = Trace::with(&scratch, &["--kernels", "slow"]);
    assert_eq!(trace.race_marks(), [first]);
    assert_eq!(trace.links("race"), [""; 0]);
}
