//! The checks. With the bug, the input's element 37 is negative, so its root is a NaN.

use crate::support::{Feature, Finish, GPUTAP, ROOT, has, opencl_program};
use crate::{Bench, KINDS, program};
use serde_json::json;

const ALL: &str = "--check all --fail-on any";

#[test]
fn a_nan_is_found_however_the_kernel_gets_its_pointer() {
    let Some(bench) = Bench::new() else { return };
    // What is no argument is numbered after them.
    let ways =
        [("as_argument", "root", 1), ("in_struct", "lambda", 0), ("listed", "through", 2), ("indirect", "through", 2)];
    for (way, kernel, arg) in ways.into_iter().filter(|(way, ..)| *way != "listed" || has(Feature::ListedUsm)) {
        for kind in KINDS {
            let (bug, twin) = (format!("{way}-{kind}"), format!("{way}-{kind}-twin"));
            bench.run(&bug, ALL, &format!("{way} {kind} bug")).exits(1).prints("roots 36 nan");
            let found = bench.findings(&bug, &["kind", "origin", "launch", "kernel", "arg", "element"]);
            assert_eq!(found, json!([["nan", "born", 1, kernel, arg, 37]]), "{bug}");
            bench.run(&twin, ALL, &format!("{way} {kind}")).succeeds().prints("roots 36 37");
        }
    }
}

#[test]
fn a_nan_behind_a_pointer_that_a_kernel_stored_makes_the_verdict_incomplete() {
    let Some(bench) = Bench::new() else { return };
    bench
        .run("bug", ALL, "stored_by_kernel device bug")
        .exits(2)
        .says("read NaNs from mem2 that no launch was seen to write");
    bench.run("twin", ALL, "stored_by_kernel device").succeeds();
}

#[test]
fn the_largest_integers_are_no_nans() {
    let Some(bench) = Bench::new() else { return };
    bench.run("run", ALL, "largest_integers device").succeeds();
    assert_eq!(bench.findings("run", &["kind"]), json!([]));
}

#[test]
fn no_launch_is_blamed_for_a_nan_that_the_host_wrote_with_no_call() {
    let Some(bench) = Bench::new() else { return };
    bench.run("run", ALL, "written_by_host shared bug").exits(1);
    assert_eq!(bench.findings("run", &["origin", "launch", "element"]), json!([["inherited", 2, 37]]));
}

#[test]
fn a_chain_goes_through_copies_to_the_host() {
    let Some(bench) = Bench::new() else { return };
    for (run, flags) in [("checked", "--check nan"), ("dumped", "--dump * --dump-when both")] {
        bench.run(run, flags, "moved device bug").succeeds();
        bench.gputap(&format!("nan {run}")).exits(1).prints("launch 1 (root)").prints("clEnqueueMemcpyINTEL brought");
    }
}

#[test]
fn a_free_or_a_fill_that_overtakes_a_launch_is_a_race() {
    let Some(bench) = Bench::new() else { return };
    for (situation, function) in [("freed_without_wait", "clMemFreeINTEL"), ("two_queues", "clEnqueueMemFillINTEL")] {
        let flags = "--check order --fail-on any";
        bench.run(situation, flags, &format!("{situation} shared bug")).exits(1).says(&format!("order: {function} on"));
        assert_eq!(bench.findings(situation, &["kind"]), json!([["order"]]));
        bench.run(&format!("{situation}-twin"), flags, &format!("{situation} shared")).succeeds();
    }
}

#[test]
fn a_write_through_a_const_pointer_is_wrong_usage() {
    let Some(bench) = Bench::new() else { return };
    bench.run("bug", "--check usage", "const_cast_away device bug").succeeds().says("usage (likely)");
    assert_eq!(bench.findings("bug", &["kind", "kernel", "arg"]), json!([["usage", "scribble", 0]]));
    bench.run("twin", "--check usage", "const_cast_away device").succeeds();
    assert_eq!(bench.findings("twin", &["kind"]), json!([]));
}

#[test]
fn a_blocking_free_still_waits_for_the_launch() {
    let Some(bench) = Bench::new() else { return };
    bench.run("run", &format!("{ALL} --dump *"), "freed_behind_launch shared").succeeds().prints("after the free 9\n");
}

#[test]
fn guards_change_no_answer_and_no_code() {
    let Some(bench) = Bench::new() else { return };
    for kind in KINDS {
        let bare = bench.scratch.bare(program()).args(["queries", kind]).envs(bench.driver.clone()).succeeds();
        bare.prints("at 255: code 0, 256 bytes").prints("at 256: outside");
        assert_eq!(bench.run(kind, "--check bounds", &format!("queries {kind}")).succeeds().stdout, bare.stdout);
    }
}

#[test]
fn no_launch_is_blamed_for_a_copy_past_the_end() {
    let Some(bench) = Bench::new() else { return };
    let output = bench.run("run", "--check bounds --fail-on any", "copied_past_end device").exits(2);
    output.says("clEnqueueMemcpyINTEL wrote 256 bytes at offset 4 of mem2, which has only 256");
    assert_eq!(bench.gputap("findings run --all --json").exits(2).stdout, "");
}

#[test]
fn rows_of_the_table_hold() {
    let rows = [
        ("device", "all_checks_at_once"),
        ("device", "uninit_input"),
        ("shared", "uninit_input"),
        ("host", "bounds_before"),
    ];
    for (kind, row) in rows {
        let Some(Bench { scratch, driver }) = Bench::new() else { return };
        let mut checker = scratch.bare("/usr/bin/python3");
        checker.args(["-S", &format!("{ROOT}/tests/both/check.py"), GPUTAP]);
        checker
            .arg(opencl_program("tests/both/programs/steps.c"))
            .arg(row)
            .envs(driver)
            .env("TEST_USM", kind)
            .succeeds();
    }
}
