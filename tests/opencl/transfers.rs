//! Each upload and read-back is listed with the bytes that the program moved, and nothing else is.

use crate::support::{Finish, Scratch};
use crate::{can_run, expectations, record};
use gputap_format::hash::Hash;

fn check(situation: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let output = record(&scratch, flags, "transfers", situation);
    assert_eq!(output.code(), Some(0), "{output}");
    let (expected, found) = (expectations(&output), scratch.json(&["dumps", "run", "--transfers"]));
    assert!(!expected.is_empty() && expected.len() == found.len(), "{found:#?}");
    for (expected, found) in expected.iter().zip(&found) {
        for field in ["transfer", "direction", "function", "after_launch", "offset", "bytes"] {
            assert_eq!(found[field], expected[field], "{found}");
        }
        let file = expected["file"].as_str().unwrap();
        assert_eq!(found["skipped"].is_string(), file.is_empty(), "{found}");
        if !file.is_empty() {
            let moved = std::fs::read(scratch.join(file)).unwrap();
            assert_eq!(found["hash"], Hash::of(&moved).to_string(), "{found}");
            assert_eq!(found["path"].is_string(), flags.contains(&"--transfers"), "{found}");
            assert!(found["path"].is_null() || scratch.dump("run", found).bytes == moved, "{found}");
        }
    }
    scratch
}

#[test]
fn they_are_dumped() {
    for situation in
        ["linear", "gated", "rectangles", "mappings", "refused_unmap", "svm"].into_iter().filter(|it| can_run(it))
    {
        check(situation, &["--transfers"]);
    }
}

#[test]
fn they_are_hashed_with_the_launches_and_beside_the_checks() {
    for situation in ["linear", "rectangles", "mappings", "refused_unmap", "svm"].into_iter().filter(|it| can_run(it)) {
        let scratch = check(situation, &["--hash", "--check", "nan,bounds,uninit"]);
        assert!(scratch.json(&["dumps", "run", "--hashes"]).iter().all(|row| row["kernel"] == "bump"));
    }
}

#[test]
fn a_hash_alone_is_no_reason_to_wait_for_a_user_event() {
    let scratch = Scratch::new();
    record(&scratch, &["--hash"], "transfers", "gated");
    let rows = scratch.json(&["dumps", "run", "--transfers"]);
    assert!(rows.len() == 1 && rows[0]["skipped"].as_str().unwrap().contains("user event"), "{rows:?}");
}

#[test]
fn launches_choose_among_them_and_show_opens_one() {
    let scratch = Scratch::new();
    record(&scratch, &["--transfers", "--launches", "2"], "transfers", "linear").says("1 dump (40 B)");
    let rows = scratch.json(&["dumps", "run"]);
    assert!(rows.len() == 1 && rows[0]["transfer"] == 4 && rows[0]["type"] == "u32", "{rows:?}");
    // Element 0 is (0 * 3 + 5) * 3 + 5, and element 4 was set to 102 first.
    let shown = &scratch.json(&["show", "run", "--transfer", "4"])[0];
    assert!(shown["min"] == 20 && shown["max"] == (102 * 3 + 5) * 3 + 5, "{shown}");
    scratch.gputap(&["show", "run", "--transfer", "3"]).finish().says("has no transfer 3");
}
