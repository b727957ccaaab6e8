//! What a later version writes is listed, and not taken for damage.

use crate::support::{Finish, Scratch};
use crate::{process_folder, roots};
use serde_json::json;
use std::fs;

/// A run with a NaN and a failed call, whose index has these replacements.
fn rewritten(replacements: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    roots(&scratch, &["--check", "nan", "--dump", "*"], &["bad", "error"]).succeeds();
    let index = process_folder(&scratch, "r").join("index.jsonl");
    let mut text = fs::read_to_string(&index).unwrap();
    for (old, new) in replacements {
        assert!(text.contains(old), "no {old} in {text}");
        text = text.replace(old, new);
    }
    fs::write(index, text).unwrap();
    scratch
}

#[test]
fn the_calls_and_dumps_of_another_api_are_listed() {
    let scratch =
        rewritten(&[(r#""api":"OpenCL""#, r#""api":"HIP""#), (r#""raw":"pointer""#, r#""raw":{"handle":8}"#)]);
    let output = scratch.gputap(&["log", "r", "--no-args"]).succeeds();
    output.prints("[HIP] clFinish SUCCESS.\n").prints("[HIP] clCreateBuffer error: -61\n");
    assert_eq!(output.stderr, "");
    assert_eq!(scratch.json(&["dumps", "r"])[0]["api"], "HIP");
    assert_eq!(scratch.json(&["findings", "r"]).len(), 2);
}

#[test]
fn kinds_fields_and_events_are_listed() {
    let scratch = rewritten(&[
        (r#""kind":"nan""#, r#""kind":"race\u001b","third_launch":7"#),
        (r#""type":"f32""#, r#""type":"posit32""#),
        (r#"{"event":"exited"}"#, "{\"event\":\"weather\"}\n{\"event\":\"exited\"}"),
    ]);
    let output = scratch.gputap(&["findings", "r"]).exits(1);
    output.prints("race\\u{1b}: launch 1 (root)").prints("third_launch: 7").prints("weather (1)");
    assert!(!output.stdout.contains("damaged"), "{output}");
    let rows = scratch.json(&["findings", "r", "--ignore", "error:*"]);
    assert_eq!(json!([rows.len(), rows[0]["third_launch"], rows[0]["launch"]]), json!([1, 7, 1]));
    assert_eq!(scratch.json(&["dumps", "r"]).iter().filter(|row| row["transfer"].is_null()).count(), 1);
}
