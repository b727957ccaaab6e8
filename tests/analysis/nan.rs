//! The first NaN, in runs of a real driver.

use crate::support::{Finish, Scratch};
use crate::{answers, gputap, job, story};
use serde_json::{Value, json};

const DUMP: &str = "--dump *";
const BOTH: &str = "--dump * --dump-when both";
/// Element 37 of `a` is 0, so launch 2 divides 0 by 0 there.
const BORN: &str = "a=-37 scale:ab:2 divide:abc:0 add:cd:1 add:ae:1 scale:df:2";

#[track_caller]
fn hunt(flags: &str, steps: &str, status: i32, expected: Value) -> Scratch {
    let scratch = Scratch::new();
    story(&scratch, "run", flags, steps).finish();
    answers(&scratch, "nan run", status, expected);
    scratch
}

#[test]
fn it_is_born_where_the_inputs_had_none_and_spreads_to_those_that_read_it() {
    let inputs = json!([{"arg_name": "top", "value": 0}, {"arg_name": "bottom", "value": 0}]);
    let spread = json!([{"launch": 3, "kernel": "add", "count": 1}, {"launch": 5, "kernel": "scale", "count": 1}]);
    let expected = json!({
        "found": true, "launch": 2, "kernel": "divide", "arg": 2, "element": 37, "origin": "born",
        "inputs": inputs, "spread": spread, "examined": 11, "passed_over": 0,
    });
    for flags in [DUMP, BOTH] {
        hunt(flags, BORN, 1, expected.clone());
    }
}

#[test]
fn a_closed_pipe_does_not_turn_a_verdict_into_an_all_clear() {
    let scratch = hunt(DUMP, BORN, 1, json!({"found": true}));
    story(&scratch, "other", DUMP, &BORN.replace("a=-37", "a=1")).succeeds();
    story(&scratch, "undumped", "", BORN).succeeds();
    std::fs::write(scratch.join("run/ending.json"), r#"{"exit_code": null, "signal": 9}"#).unwrap();
    for (command, status) in [("nan run", 1), ("diff run other", 1), ("findings run", 1), ("nan undumped --json", 2)] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = gputap(&scratch, command).stdout(closed).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{command}: {output:?}");
        assert!(!String::from_utf8_lossy(&output.stderr).contains("pipe"), "{command}: {output:?}");
    }
}

#[test]
fn an_upload_is_inherited_and_the_written_buffer_is_named() {
    let from = json!([{"arg": 0, "element": 9, "function": "clEnqueueWriteBuffer"}]);
    let expected = json!({"launch": 1, "arg": 1, "element": 9, "origin": "inherited", "inherited_from": from});
    hunt(DUMP, "a=0 a[9]=nan add:ab:1", 1, expected.clone());
    hunt(BOTH, "a=0 a[9]=nan b=0 loose:ab:1", 1, expected);
}

#[test]
fn an_uploaded_one_that_no_launch_passes_on_is_no_finding_of_the_check_or_in_dumps() {
    for flags in [BOTH, "--check nan"] {
        hunt(flags, "a=0 a[90]=nan b=0 add:ab:1:50", 0, json!({"found": false}));
        hunt(flags, "a=0 a[4]=nan fill:a:1", 0, json!({"found": false}));
    }
}

#[test]
fn work_in_place_needs_an_earlier_dump_that_still_holds() {
    hunt(BOTH, "a=-1 root:a:0", 1, json!({"origin": "born", "inputs": [{"value": -1, "when": "before"}]}));
    hunt(DUMP, "b=0 add:ba:-1 root:a:0", 1, json!({"launch": 2, "origin": "born", "inputs": [{"value": -1}]}));
    hunt(DUMP, "b=0 add:ba:1 a[3]=nan root:a:0", 1, json!({"launch": 2, "origin": "unknown"}));
    let scratch = hunt(DUMP, "a=-1 root:a:0", 1, json!({"origin": "unknown", "unknown_before": [{"arg": 0}]}));
    gputap(&scratch, "nan run").exits(1).prints("gputap run --dump '*' --dump-when both --launches 1 -- ");
}

#[test]
fn a_read_only_argument_that_is_also_the_output_shows_nothing_of_before() {
    hunt(DUMP, "a=-3 divide:aaa:0", 1, json!({"arg": 2, "element": 3, "origin": "unknown"}));
}

#[test]
fn it_is_traced_to_a_launch_that_was_not_dumped() {
    let from = json!([{"launch": 2, "kernel": "divide"}]);
    let expected = json!({"launch": 3, "origin": "inherited", "inherited_from": from, "passed_over": 3});
    let scratch = hunt("--dump add", BORN, 1, expected);
    gputap(&scratch, "nan run").exits(1).prints("they came from launch 2 (divide)").prints("--launches 2 --");
}

#[test]
fn infinities_count_only_when_asked() {
    let scratch = hunt(DUMP, "a=1 b=-8 divide:abc:0", 0, json!({"found": false, "launch": null, "examined": 3}));
    answers(&scratch, "nan run --inf", 1, json!({"element": 8, "value": "inf", "origin": "born"}));
}

#[test]
fn integers_are_never_nan() {
    let scratch = hunt(DUMP, "ints:a:0", 0, json!({"found": false, "examined": 1}));
    answers(&scratch, "nan run --type f32", 0, json!({"found": false}));
    answers(&scratch, "nan run --types ints:out=f32", 1, json!({"element": 0, "count": 100}));
}

#[test]
fn there_is_no_all_clear_without_a_look() {
    hunt("", BORN, 2, json!({"found": false, "examined": 0, "passed_over": 5}));
    hunt("--hash", BORN, 2, json!({"examined": 0, "passed_over": 11}));
    hunt("--dump * --dump-limit 100", BORN, 2, json!({"examined": 0, "passed_over": 11}));
}

#[test]
fn memory_of_unknown_type_is_read_by_a_guess_or_as_the_user_says() {
    let scratch = hunt(DUMP, "opaque:a:nan", 1, json!({"launch": 1, "count": 100, "guessed": true}));
    answers(&scratch, "nan run --type f32", 1, json!({"launch": 1, "origin": "born", "guessed": false}));
    answers(&scratch, "nan run --type i32", 0, json!({"examined": 1}));
}

#[test]
fn one_with_new_bits_is_not_blamed_on_the_one_that_it_replaces() {
    hunt(BOTH, "a=0 a[0]=-nan fill:a:nan:1", 1, json!({"launch": 1, "when": "after", "origin": "born"}));
}

#[test]
fn a_scope_leaves_launches_out_and_says_so() {
    let scratch = hunt(DUMP, BORN, 1, json!({"launch": 2}));
    answers(&scratch, "nan run --launch 4-", 1, json!({"launch": 5, "origin": "inherited", "passed_over": 7}));
    answers(&scratch, "nan run --kernel !divide,!scale", 1, json!({"launch": 3}));
}

#[test]
fn a_crashed_run_is_read_as_far_as_it_goes() {
    hunt(DUMP, "a=-37 divide:aab:0 crash", 1, json!({"launch": 1, "element": 37, "origin": "born"}));
}

#[test]
fn the_check_at_run_time_answers_without_dumps() {
    // The check cannot see a NaN that replaces one, and new buffers on PoCL often hold some.
    let steps = format!("c=0 {BORN}");
    hunt("--check nan", &steps, 1, json!({"launch": 2, "kernel": "divide", "arg": 2, "element": 37, "origin": "born"}));
}

#[test]
fn all_ranks_are_searched() {
    let scratch = Scratch::new();
    job(&scratch, "run", DUMP, &["a=1 add:ab:1", BORN, "a=0 a[5]=nan add:ab:1"]);
    let others = json!([{"rank": 2, "launch": 1, "origin": "inherited"}]);
    answers(&scratch, "nan run", 1, json!({"rank": 1, "process": 2, "launch": 2, "others": others, "examined": 15}));
    answers(&scratch, "nan run --process rank0", 0, json!({"examined": 2}));
    gputap(&scratch, "nan run").exits(1).prints("launch 2 (divide), on rank 1:");
}

#[test]
fn cuda_runs_read_alike_also_inside_a_graph() {
    let (scratch, driver) = (Scratch::new(), crate::support::stand_in_driver());
    for run in ["bug", "fixed"] {
        let mut command = scratch.run(&["--dump", "*", "-o", run], driver.join("scenarios"));
        command.args(["nan_in_graph", run]).env("LD_LIBRARY_PATH", driver).succeeds();
    }
    // The divisor reaches 0 in the graph's second round, and the next node overwrites the NaN.
    answers(&scratch, "nan bug", 1, json!({"launch": 4, "arg": 2, "element": 617, "origin": "born", "spread": []}));
    answers(&scratch, "nan fixed", 0, json!({"examined": 15}));
    answers(&scratch, "diff bug fixed", 1, json!({"launch": 1, "arg": 2, "inputs_equal": false, "changes": []}));
}
