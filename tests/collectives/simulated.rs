//! Written runs, for more ranks and hosts than a test can start.

use crate::collectives;
use crate::support::job::HungJob;
use crate::support::{Finish, Scratch};

const JOB: HungJob = HungJob { ranks: 16, steps: 40, absent: 7, missing: None, clock_error_ns: 0 };
const ANSWER: &str = "collective: ranks 0 to 6 wait in all-reduce 40; rank 7 never reached it, and is at train.py:97\n";

fn written(job: HungJob) -> Scratch {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.join("r")).unwrap();
    job.write(&scratch.join("r"));
    scratch
}

#[test]
fn a_thousand_ranks_get_a_short_answer_that_starts_with_the_cause() {
    let scratch = written(HungJob { ranks: 1024, ..JOB });
    let limit = format!("ulimit -d {}; exec \"$0\" findings r", 256 << 10);
    let output = scratch.bare("sh").args(["-c", &limit, crate::support::GPUTAP]).exits(1);
    assert!(output.stdout.starts_with(ANSWER) && output.stdout.lines().count() < 30, "{output}");
    output.prints("cuCtxSynchronize has not returned on thread 1; likewise on ranks 1 to 6, 8 to 1023");
    // Each of the seven ranks that wait for rank 7 holds up the 127 that have its place on other hosts.
    output.prints("(889 in all), in 7 other calls").prints("processes 1 to 1024: the process has not exited");
    assert!(!output.stdout.contains("clock"), "{output}");
}

#[test]
fn a_missing_folder_gets_a_line_beside_the_answer() {
    let output = written(HungJob { missing: Some(3), ..JOB }).gputap(&["findings", "r"]).exits(1);
    output.prints(
        "ranks 0 to 2, 4 to 6 wait in all-reduce 40; rank 7 never reached it, and is at train.py:97; rank 3 has no",
    );
    output.prints("the run has no record of rank 3 in communicator 00000001 of 8 ranks");
}

#[test]
fn nobody_is_blamed_if_the_absent_rank_has_no_folder() {
    let rows = collectives(&written(HungJob { missing: Some(7), ..JOB }));
    assert_eq!(rows[0]["message"], "ranks 0 to 6 wait in all-reduce 40; rank 7 has no record of it in this run");
    assert!(rows.iter().all(|row| row["proven"] == false && row["rank"].is_null()), "{rows:#?}");
}

#[test]
fn clocks_that_disagree_get_a_line_and_change_nothing() {
    let scratch = written(HungJob { clock_error_ns: 600_000_000_000, ..JOB });
    let output = scratch.gputap(&["findings", "r"]).exits(1);
    output.prints(ANSWER).prints("the clock of node0 is at least 600 s ahead of that of node1");
}
