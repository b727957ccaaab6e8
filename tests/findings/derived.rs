//! What follows from a run's records, on runs that are written to order.

use crate::support::written::{Written, queue, write_signal};
use crate::support::{Finish, Scratch};
use gputap_format::index::{Coverage, Event, Finding, Process};
use gputap_format::journal::{Name, Note};
use gputap_specs::Kind;
use serde_json::{Value, json};

const GATE: Name = Name { kind: Kind::Event, serial: 4 };

fn field(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn a_program_that_exits_may_leave_launches_behind() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.launch("step", queue(1), None);
    process.call("cuEventQuery", 5, 600);
    process.exit();
    scratch.gputap(&["findings", "r"]).succeeds().prints("No findings in 2 calls and 1 launch of 1 process.");
    assert_eq!(scratch.gputap(&["findings", "r", "--json"]).succeeds().stdout, "");
}

#[test]
fn only_launches_that_nothing_shows_to_be_done_are_unfinished() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.launch("waited_for", queue(1), None);
    process.launch("on_another_queue", queue(2), None);
    process.timed_launch("timed", queue(3), 10);
    let dumped = process.launch("dumped", queue(3), None);
    process.dump(dumped, 1, &[&[1.0]]);
    process.note(Note::Finished { queue: queue(1), first: 1, last: 4 });
    process.launch("after_the_wait", queue(1), None);
    drop(process);
    let rows = scratch.gputap(&["findings", "r", "--json"]).exits(1).says("running, or was killed").json();
    assert_eq!(field(&rows, "kernel"), json!(["after_the_wait", "on_another_queue"]));
    assert_eq!(rows[0]["message"], "launch 5 (after_the_wait) on queue1 is not known to have finished");
}

#[test]
fn a_user_event_is_blamed_only_while_it_is_not_set() {
    for is_set in [false, true] {
        let scratch = Scratch::new();
        let mut process = Written::new(&scratch.join("r"));
        process.launch("held", queue(1), Some(GATE));
        process.enter("clSetUserEventStatus");
        process.leave(1, if is_set { 0 } else { -30 }, |details| details.param(0).name(GATE));
        drop(process);
        let output = scratch.gputap(&["findings", "r"]).exits(1);
        assert_eq!(output.stdout.contains("waits for user event event4"), !is_set, "{output}");
    }
}

#[test]
fn a_long_queue_is_summed_up_with_its_newest_launches() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for number in 1..=10_000 {
        process.launch("step", queue(1), (number == 9500).then_some(GATE));
    }
    process.note(Note::Finished { queue: queue(1), first: 1, last: 9000 });
    drop(process);
    let output = scratch.gputap(&["findings", "r"]).exits(1);
    output.prints("launch 9001 ").prints("992 more launches").prints("launch 9500 ").prints("launch 10000 ");
    assert!(output.stdout.lines().count() < 30, "{output}");
}

#[test]
fn all_ranks_and_threads_are_shown_and_the_signal_comes_last() {
    let scratch = Scratch::new();
    for rank in 0..2 {
        let info = Process { host: format!("node{rank}"), rank: Some(rank), ..Process::default() };
        let mut process = Written::with(&scratch.join("r"), info);
        for thread in 1..=rank + 1 {
            process.thread = thread;
            process.enter("clFinish");
        }
    }
    write_signal(&scratch.join("r"), libc::SIGKILL);
    let rows = scratch.json(&["findings", "r"]);
    assert_eq!((field(&rows, "rank"), field(&rows, "thread")), (json!([0, 1, 1, null]), json!([1, 1, 2, null])));
    assert_eq!(rows[2]["message"], "clFinish never returned on thread 2");
    assert_eq!(rows[3]["message"], "the program was ended by signal 9 (Killed)");
    assert_eq!(field(&scratch.json(&["findings", "r", "--process", "rank0"]), "rank"), json!([0, null]));
}

#[test]
fn the_journal_makes_up_for_an_index_that_lags() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    let (function, result) = (Some("clFlush".into()), Some("CL_INVALID_COMMAND_QUEUE".into()));
    process.event(Event::Finding(
        Finding { id: 1, message: "indexed".into(), function, result, ..Finding::default() }.into(),
    ));
    process.event(Event::Repeated { finding: 1, count: 2 });
    (0..3).for_each(|_| process.call("clFlush", 5, -36));
    process.call("clFinish", 5, -5);
    process.exit();
    let rows = scratch.json(&["findings", "r"]);
    assert_eq!(field(&rows, "message"), json!(["indexed", "clFinish failed with CL_OUT_OF_RESOURCES"]));
    assert_eq!(field(&rows, "count"), json!([3, 1]));
}

#[test]
fn gaps_and_coverage_limit_the_verdict_and_no_text_drives_the_terminal() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.dropped_calls = 70;
    process.launch("evil\x1b[2J", queue(1), None);
    process.event(Event::Gap(gputap_format::index::Gap::remark("the disk is full\x07")));
    process.event(Event::Coverage(Coverage { checked_bytes: 256, unchecked_bytes: 768, ..Coverage::default() }));
    drop(process);
    let output = scratch.gputap(&["findings", "r"]).exits(1);
    output.prints("the disk is full").prints("oldest 70 calls").prints("25 % of the 1 KiB").prints("in 71 calls");
    assert!(!output.stdout.contains(['\x1b', '\x07']), "{output}");
}
