//! Choosing launches when a run is read, and reading a run whose scope was narrowed.

use crate::support::Scratch;
use crate::support::written::{Written, queue};
use crate::{column, gputap, model, rows};
use gputap_format::index::Event;
use gputap_format::settings::{MATCHED_SCOPE, MATCHED_WATCH};
use serde_json::{Value, json};

fn matched(setting: &str) -> Event {
    Event::Matched { setting: setting.into(), item: String::new() }
}

#[test]
fn the_four_flags_choose_together_in_either_spelling() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "run", |output| output[0] = f32::NAN);
    for (flags, launches) in [
        ("--steps 1", json!([4, 5, 6])),
        ("--step 0-:2 --module decoder", json!([2, 3, 8, 9])),
        ("--modules decoder,!*.ffn", json!([3, 6, 9])),
        ("--kernels g* --launches 3- --steps 0-1", json!([4, 5])),
    ] {
        let calls = rows(&scratch, &format!("log run {flags}"));
        assert_eq!(Value::from_iter(calls.iter().map(|call| call["launches"][0]["launch"].clone())), launches);
        assert_eq!(column(&rows(&scratch, &format!("show run --arg 0 {flags}")), "launch"), launches);
    }
    gputap(&scratch, "nan run --steps 0", 0);
    assert_eq!(rows(&scratch, "nan run --modules encoder")[0]["launch"], 7);
}

#[test]
fn a_choice_that_matches_nothing_says_what_the_run_has() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "run", |_| {});
    let mut plain = Written::new(&scratch.join("plain"));
    plain.launch("blur", queue(1), None);
    plain.exit();
    let listings = ["log", "dumps", "stats", "timeline -o trace.json"].map(|command| (command, 0));
    let others = ["nan", "findings", "diff run", "show", "export -o out", "replay"].map(|command| (command, 2));
    for (command, status) in listings.into_iter().chain(others) {
        gputap(&scratch, &format!("{command} run --steps 7"), status).says("the run has steps 0 to 2");
        gputap(&scratch, &format!("{command} run --modules decoder.fnn"), status).says("is decoder.ffn");
    }
    gputap(&scratch, "log run --kernel gemm --module encoder", 0).says("none matches all");
    gputap(&scratch, "log plain --steps 1", 0).says("counts no steps").says("--step-at").says("gputap_step");
    gputap(&scratch, "log plain --modules x", 0).says("--check or --time, which label the launches");
    gputap(&scratch, "stats plain --by module", 0).says("no launch is labelled with its module");
}

#[test]
fn what_the_recording_left_out_is_no_gap_but_what_it_lost_is() {
    let scratch = Scratch::new();
    let record = |name: &str, setting, is_watched: bool, dumped: &[u64]| {
        let mut run = model::process(&scratch, name, &[("DUMP", "*"), ("HASH", "on"), setting]);
        run.event(matched(MATCHED_SCOPE));
        if is_watched {
            run.event(matched(MATCHED_WATCH));
        }
        model::train_watching(&mut run, is_watched.then_some(1), |run, launched| {
            if dumped.contains(&launched.number) {
                model::dump(run, launched, |_| {});
            }
        });
        run.exit();
    };
    record("steps", ("STEPS", "1"), false, &[4, 5, 6]);
    record("modules", ("MODULES", "decoder.*"), false, &[2, 5, 8]);
    record("kernels", ("KERNELS", "!g*"), false, &[3, 6, 9]);
    record("watched", ("LOG", "off"), true, &[4, 5, 6]);
    record("watched-lossy", ("LOG", "off"), true, &[4, 6]);
    record("lossy", ("STEPS", "1"), false, &[4, 6]);
    for name in ["steps", "modules", "kernels", "watched"] {
        gputap(&scratch, &format!("nan {name}"), 0).prints("No NaN in what is in scope.");
        gputap(&scratch, &format!("diff steps {name}"), 0);
    }
    for line in ["nan lossy", "diff steps lossy", "nan watched-lossy", "diff steps watched-lossy"] {
        gputap(&scratch, line, 2).says("step 1, forward, decoder.ffn, aten::mm (launch 5)").says("missing from");
    }
}

#[test]
fn a_narrowed_check_says_so_and_an_empty_one_is_incomplete() {
    let scratch = Scratch::new();
    for (name, steps) in [("narrowed", "1"), ("empty", "5-")] {
        let mut run = model::process(&scratch, name, &[("CHECK", "nan"), ("STEPS", steps)]);
        if name == "narrowed" {
            run.event(matched(MATCHED_SCOPE));
        }
        model::train(&mut run, |_, _| {});
        run.exit();
    }
    for command in ["nan", "findings"] {
        gputap(&scratch, &format!("{command} narrowed"), 0).prints("narrowed to the launches of --steps 1");
        gputap(&scratch, &format!("{command} narrowed --steps 2"), 2).says("narrowed to the launches of --steps 1");
        gputap(&scratch, &format!("{command} empty"), 2).says("--steps 5-: the run has steps 0 to 2");
    }
    assert_eq!(rows(&scratch, "nan narrowed")[0]["checked"], 3);
}

#[test]
fn a_rule_ignores_a_module_with_those_inside_it_an_operator_or_a_line() {
    for (rule, first) in
        [("nan:encoder", 5), ("nan:decoder.ffn", 6), ("nan:aten::mm", 6), ("nan:model.py:88", 6), ("nan:decoder", 7)]
    {
        let scratch = Scratch::new();
        let mut run = model::process(&scratch, "run", &[("DUMP", "*"), ("IGNORE", rule)]);
        model::train(&mut run, |run, launched| {
            model::dump(run, launched, |output| output[0] = if launched.number >= 5 { f32::NAN } else { 0.0 });
        });
        run.exit();
        // Each launch makes a NaN of its own.
        let answer = &rows(&scratch, "nan run")[0];
        let births = answer["other_chains"].as_array().unwrap().iter().chain([answer]);
        assert_eq!(births.map(|row| row["launch"].as_u64()).min(), Some(Some(first)), "{rule}");
    }
}
