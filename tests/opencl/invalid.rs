//! `--check nan,inf`.

use crate::support::{Output, Scratch};
use crate::{can_run, events, expectations, record};
use serde_json::{Value, json};
use std::collections::HashSet;

fn finds_what_is_expected(flags: &[&str], situation: &str) -> (Scratch, Output) {
    let scratch = Scratch::new();
    let output = record(&scratch, &[&["--check", "nan,inf"], flags].concat(), "invalid", situation);
    let (found, expected) = (events(&scratch, "finding"), expectations(&output));
    assert_eq!((output.code(), found.len()), (Some(0), expected.len()), "{output}");
    for (found, expected) in found.iter().zip(expected) {
        for key in ["kind", "launch", "arg", "element", "origin"] {
            assert_eq!(found[key], expected[key], "{key}: {output}");
        }
        output.says(&format!("wrote {} NaN", expected["count"]));
    }
    (scratch, output)
}

#[test]
fn the_launch_that_makes_the_first_nan_is_named() {
    for situation in ["inherited", "among_stale", "image", "unaligned"].into_iter().filter(|it| can_run(it)) {
        finds_what_is_expected(&[], situation);
    }
}

/// Oclgrind gets the form of our kernel that GPUs get.
#[test]
fn the_kernel_for_gpus_finds_the_same() {
    let scratch = Scratch::new();
    let flags = ["--check", "nan,inf", "--types", "poke:0=f32[20003]"];
    crate::record_on_oclgrind(&scratch, &flags, "invalid", "poke 4 4099 ff800000 20002 7f800001");
    assert_eq!(summary(&scratch), json!([["inf", 1, 4099], ["nan", 2, 20002]]));
}

fn summary(scratch: &Scratch) -> Value {
    events(scratch, "finding").iter().map(|found| json!([found["kind"], found["launch"], found["element"]])).collect()
}

#[test]
fn garbage_in_fresh_memory_does_not_hide_it() {
    if !can_run("among_garbage") {
        return;
    }
    let (scratch, _) = finds_what_is_expected(&[], "among_garbage");
    let output = scratch.json(&["dumps", "run"]).into_iter().find(|row| row["arg"] == 1).unwrap();
    assert_eq!(scratch.dump("run", &output).i32s()[100..], [-1; 900], "there was no garbage");
}

#[test]
fn only_the_guilty_launchs_buffers_are_kept() {
    let (scratch, output) = finds_what_is_expected(&[], "born");
    output.says("its buffers are kept");
    let mut rows = scratch.json(&["dumps", "run"]);
    rows.retain(|row| row["transfer"].is_null());
    rows.sort_by_key(|row| row["arg"].as_u64());
    assert_eq!(rows.iter().map(|row| &row["launch"]).collect::<Vec<_>>(), [3, 3]);
    let (input, result) = (scratch.dump("run", &rows[0]).f32s(), scratch.dump("run", &rows[1]).f32s());
    assert_eq!((input[0], input[100_002]), (4.0, 1.0));
    assert!((result[0] - 2f32.sqrt()).abs() < 1e-6 && result[100_002].is_nan());
}

#[test]
fn a_buffer_that_was_overwritten_is_not_passed_off_as_the_guilty_one() {
    let (scratch, output) = finds_what_is_expected(&[], "overwritten");
    output.says("--dump-when both --launches 1 --");
    assert!(events(&scratch, "buffer").iter().all(|buffer| buffer["arg"] != 1));
}

#[test]
fn it_works_beside_dumps_and_hashes() {
    for flags in [&["--hash"][..], &["--dump", "*"]] {
        let (scratch, _) = finds_what_is_expected(flags, "born");
        let hashed = events(&scratch, "buffer").into_iter().filter(|buffer| buffer["hash"].is_string());
        // A dump of the guilty launch has the hash that it takes the place of.
        let distinct: HashSet<_> = hashed.map(|it| json!([it["launch"], it["arg"], it["hash"]]).to_string()).collect();
        assert_eq!(distinct.len(), 8);
    }
}

#[test]
fn a_large_buffer_is_scanned_and_hashed_to_its_end() {
    is_scanned_and_has_the_hosts_hash("large");
}

#[test]
#[ignore = "needs 3 GiB of memory"]
fn a_huge_buffer_is_scanned_and_hashed_in_parts() {
    is_scanned_and_has_the_hosts_hash("huge");
}

fn is_scanned_and_has_the_hosts_hash(situation: &str) {
    let hash = |flags| {
        let (scratch, _) = finds_what_is_expected(flags, situation);
        events(&scratch, "buffer").iter().find(|buffer| buffer["arg"] == 1).unwrap()["hash"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(hash(&["--hash"]), hash(&["--dump", "*"]));
}

#[test]
fn old_nans_masks_and_integers_are_no_finding() {
    let (scratch, _) = finds_what_is_expected(&[], "clean");
    let coverage = events(&scratch, "coverage").pop().unwrap();
    assert_eq!([&coverage["checked_bytes"], &coverage["integer_bytes"]], [3 * 400_012, 400_012]);
}

/// For each type: the largest finite magnitude, then infinity, then the NaN that is nearest to it.
#[test]
fn each_float_type_has_its_own_bad_values() {
    let cases = [
        (
            "f64",
            "8 1 ffefffffffffffff 3 fff0000000000000 20001 7ff0000000000001",
            json!([["inf", 2, 3], ["nan", 3, 20001]]),
        ),
        ("f32", "4 1 ff7fffff 3 ff800000 20002 7f800001", json!([["inf", 2, 3], ["nan", 3, 20002]])),
        ("f16", "2 1 fbff 6 fc00 20003 7c01", json!([["inf", 2, 6], ["nan", 3, 20003]])),
        ("bf16", "2 1 ff7f 7 7f80 7 ff81", json!([["inf", 2, 7], ["nan", 3, 7]])),
        ("e5m2", "1 1 fb 13 7c 20005 fd", json!([["inf", 2, 13], ["nan", 3, 20005]])),
        ("e4m3", "1 1 fe 13 78 20007 ff", json!([["nan", 3, 20007]])),
        // The fourth number of a `float3` is padding.
        ("f32x3p", "4 7 7fc00000 10 7fc00000", json!([["nan", 2, 2]])),
    ];
    for (element, pokes, expected) in cases {
        let scratch = Scratch::new();
        let flags = ["--check", "nan,inf", "--types", &format!("poke:0={element}")];
        let output = record(&scratch, &flags, "invalid", &format!("poke {pokes}"));
        assert_eq!(summary(&scratch), expected, "{element}: {output}");
    }
}
