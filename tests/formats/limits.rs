//! What readers refuse, and what they read in part.

use crate::support::{Finish, Scratch};
use crate::{file, files, with_fixture};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;

fn append(path: &Path, text: &str) {
    File::options().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

fn resize(path: &Path, bytes: u64) {
    File::options().write(true).open(path).unwrap().set_len(bytes).unwrap();
}

fn calls(scratch: &Scratch) -> usize {
    scratch.json(&["log", "r"]).len()
}

#[test]
fn a_newer_format_is_refused_and_newer_events_are_skipped() {
    let scratch = with_fixture();
    let before = calls(&scratch);
    append(
        &file(&scratch, "index.jsonl"),
        "{\"event\":\"new\",\"x\":[1]}\n{\"event\":\"exited\",\"new\":1}\n{\"event\":\"ga",
    );
    let output = scratch.gputap(&["log", "r", "--json"]).succeeds();
    assert_eq!((output.json().len(), output.stderr.as_str()), (before, ""));
    fs::write(scratch.join("r/run.json"), r#"{"format": 4000000000}"#).unwrap();
    scratch.gputap(&["log", "r"]).exits(2).says("made by a newer version");
}

#[test]
fn damage_is_named_and_the_rest_is_read() {
    let scratch = with_fixture();
    let before = calls(&scratch);
    append(&file(&scratch, "index.jsonl"), "{]\n");
    resize(&file(&scratch, "/journal/"), 1001);
    scratch.gputap(&["log", "r"]).succeeds().says("damaged line").says("the journal has 1 cut or damaged file");
    assert!((before / 2..before).contains(&calls(&scratch)));
}

#[test]
fn huge_files_are_not_read_whole() {
    let scratch = with_fixture();
    let before = calls(&scratch);
    resize(&file(&scratch, "/journal/"), 1 << 40);
    assert_eq!(calls(&scratch), before);
    resize(&file(&scratch, "index.jsonl"), 1 << 40);
    scratch.gputap(&["log", "r"]).exits(2).says("a line of over 64 MiB");
    resize(&scratch.join("r/run.json"), 1 << 40);
    scratch.gputap(&["log", "r"]).exits(2).says("run.json is damaged");
}

#[test]
fn deep_nesting_is_refused() {
    let scratch = with_fixture();
    append(&file(&scratch, "index.jsonl"), &format!("{{\"event\":\"gap\",\"x\":{}\n", "[".repeat(100_000)));
    scratch.gputap(&["log", "r"]).succeeds().says("damaged line");
}

#[test]
fn links_and_pipes_in_a_run_are_not_followed() {
    for part in ["run.json", "index.jsonl", "/journal/", ".dump"] {
        for is_pipe in [false, true] {
            let scratch = with_fixture();
            let whole = (calls(&scratch), scratch.json(&["nan", "r"]));
            let chosen = files(&scratch.join("r")).into_iter().filter(|path| path.to_str().unwrap().contains(part));
            for (number, path) in chosen.enumerate() {
                let outside = scratch.join(number.to_string());
                fs::rename(&path, &outside).unwrap();
                if is_pipe {
                    scratch.bare("mkfifo").arg(&path).succeeds();
                } else {
                    symlink(&outside, &path).unwrap();
                }
            }
            match part {
                "/journal/" => assert!(whole.0 > 0 && calls(&scratch) == 0),
                ".dump" => assert_ne!(scratch.gputap(&["nan", "r", "--json"]).finish().json(), whole.1),
                _ => {
                    scratch.gputap(&["log", "r"]).exits(2).says(if is_pipe { "regular file" } else { "outside" });
                }
            }
        }
    }
}
