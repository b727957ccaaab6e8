//! Damaged files and runs get a clear refusal, and never a crash.

use crate::support::{Finish, Scratch};
use crate::{answers, gputap, story, write_dump};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        max_shrink_iters: 30,
        ..Default::default()
    })
}

/// Records a run with a NaN, and returns the folder of its process.
fn record(scratch: &Scratch, run: &str, first: i32) -> PathBuf {
    story(scratch, run, "--dump * --dump-when both", &format!("a={first} divide:aab:0 loose:bc:1")).succeeds();
    let entries = fs::read_dir(scratch.join(run)).unwrap().map(|entry| entry.unwrap().path());
    entries.into_iter().find(|path| path.join("index.jsonl").exists()).unwrap()
}

#[test]
fn each_kind_of_bad_file_is_named() {
    let scratch = Scratch::new();
    write_dump(&scratch, "good", [4, 1, 4], &[0; 16]);
    write_dump(&scratch, "cut", [4, 1, 4], &[0; 15]);
    write_dump(&scratch, "long", [4, 1, 4], &[0; 17]);
    write_dump(&scratch, "huge", [u32::MAX; 3], &[0; 4]);
    write_dump(&scratch, "sizeless", [4, 1, 0], &[]);
    for (name, bytes) in [
        ("empty", &b""[..]),
        ("stub", b"1234"),
        ("text", b"width,height\n4,1\n"),
        ("numpy", b"\x93NUMPY\x01\0v\0{'descr'"),
    ] {
        fs::write(scratch.join(name), bytes).unwrap();
    }
    let causes = [
        ("cut", "cut short: its header says 4 x 1 x 4 = 16 bytes, but 15 follow"),
        ("long", "too long"),
        ("huge", "not a dump"),
        ("sizeless", "element size of 0"),
        ("empty", "is empty"),
        ("stub", "4 of the 12 bytes"),
        ("text", "not a dump"),
        ("numpy", "a NumPy file"),
        ("absent", "No such file"),
        ("/dev/null", "not a regular file"),
        ("good --type f64", "does not fit"),
        ("good --type flaot", "the nearest is float"),
    ];
    for (file, cause) in causes {
        for command in ["show", "export -o out.npy", "diff good"] {
            gputap(&scratch, &format!("{command} {file}")).exits(2).says(cause);
        }
    }
    gputap(&scratch, "export good -o out.txt").exits(2).says(".npy, .png or .csv");
    gputap(&scratch, "export good -o good --format csv").exits(2).says("the dump itself");
    gputap(&scratch, "diff good .").exits(2).says("a run with a file");
    gputap(&scratch, "nan good").exits(2).says("good");
    assert!(!scratch.join("out.npy").exists());
}

#[test]
fn a_file_is_read_exactly_if_its_header_tells_its_size() {
    let scratch = Scratch::new();
    let side = || prop_oneof![4 => 0..6u32, 1 => 250..300u32, 1 => Just(u32::MAX), 1 => Just(1 << 31)];
    let cases = ([side(), side(), side()], prop_oneof![3 => Just(0), 1 => -2..3i64], any::<u8>());
    let outcome = runner(80).run(&cases, |(header, slack, seed)| {
        let promised = header.iter().map(|&side| u128::from(side)).product::<u128>();
        let length = (promised.min(4000) as i64 + slack).max(0) as usize;
        write_dump(&scratch, "file", header, &Vec::from_iter((0..length).map(|at| (at as u8).wrapping_mul(seed))));
        let is_whole = promised == length as u128 && header[2] > 0;
        prop_assert_eq!(gputap(&scratch, "show file --picture").finish().code(), Some(if is_whole { 0 } else { 2 }));
        let has_data = is_whole && length > 0;
        prop_assert_eq!(gputap(&scratch, "diff file file").finish().code(), Some(if has_data { 0 } else { 2 }));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn damaged_dumps_are_passed_over_and_a_newer_run_is_refused() {
    let scratch = Scratch::new();
    let process = record(&scratch, "run", -3);
    record(&scratch, "twin", -3);
    let dumps: Vec<_> = fs::read_dir(process.join("dumps")).unwrap().map(|entry| entry.unwrap().path()).collect();
    for dump in &dumps {
        fs::File::options().write(true).open(dump).unwrap().set_len(100).unwrap();
    }
    answers(&scratch, "nan run", 2, json!({"examined": 0, "passed_over": 5}));
    gputap(&scratch, "diff run twin").exits(2).prints("is cut short");
    gputap(&scratch, "export run -o out").exits(2).says("is cut short");
    for dump in &dumps {
        fs::remove_file(dump).unwrap();
        write_dump(&scratch, "outside", [100, 1, 4], &[0; 400]);
        std::os::unix::fs::symlink(scratch.join("outside"), dump).unwrap();
    }
    gputap(&scratch, "show run --launch 1 --arg 2").exits(2).says("outside");

    let manifest = fs::read_to_string(scratch.join("twin/run.json")).unwrap();
    fs::write(scratch.join("twin/run.json"), manifest.replace("\"format\":1", "\"format\":99")).unwrap();
    for command in ["nan twin", "diff run twin", "show twin --launch 1", "export twin -o out"] {
        gputap(&scratch, command).exits(2).says("newer version");
    }
}

#[test]
fn a_dump_in_several_files_reads_as_one() {
    let scratch = Scratch::new();
    let process = record(&scratch, "run", 1);
    // Long enough to be mapped, with a border in the middle of a window.
    let mut values = vec![1.0; 2_500_000];
    values[2_400_000] = f32::NAN;
    for (name, part) in [("first", &values[..1_200_000]), ("second", &values[1_200_000..])] {
        write_dump(&scratch, process.join(name).to_str().unwrap(), [part.len() as u32, 1, 4], &crate::bytes_of(part));
    }
    let launch = json!({"event": "launch", "number": 3});
    let buffer = json!({
        "event": "buffer", "launch": 3, "bytes": 10_000_000, "type": "f32", "type_source": "rule", "parts": ["first", "second"],
    });
    let index = process.join("index.jsonl");
    fs::write(&index, format!("{}{launch}\n{buffer}\n", fs::read_to_string(&index).unwrap())).unwrap();
    answers(
        &scratch,
        "show run --launch 3",
        0,
        json!({"width": 2_500_000, "first_nan": 2_400_000, "nan": 1, "mean": 1}),
    );
}

fn leaves<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| leaves(field, found)),
        Value::Array(items) => items.iter_mut().for_each(|item| leaves(item, found)),
        leaf => found.push(leaf),
    }
}

#[test]
fn no_value_in_an_index_causes_a_crash_an_escape_code_or_a_stray_file() {
    let scratch = Scratch::new();
    let index = record(&scratch, "run", -3).join("index.jsonl");
    record(&scratch, "other", -4);
    let mut events = crate::support::json_lines(&fs::read_to_string(&index).unwrap());
    events.retain(|event| event["event"] != "function");
    for event in events.iter_mut().filter(|event| event["event"] == "buffer") {
        (event["offset"], event["address"], event["inexact"], event["label"]) =
            (json!(0), json!(4096), json!(false), json!("x"));
    }
    let numbers = [0, 1, 3, 400, u32::MAX.into(), u64::MAX - 1, u64::MAX];
    let texts = ["", "../../\x1b[31m\n", "f64x255", "u8", "f32x3p", "before"];
    let changes = prop::collection::vec((any::<prop::sample::Index>(), 0..42usize), 1..40);
    let outcome = runner(40).run(&changes, |changes| {
        let (mut events, mut found) = (events.clone(), Vec::new());
        events.iter_mut().for_each(|event| leaves(event, &mut found));
        for (place, choice) in changes {
            let leaf = &mut **place.get_mut(&mut found);
            *leaf = match leaf {
                Value::Number(_) => json!(numbers[choice % numbers.len()]),
                Value::Bool(flag) => json!(!*flag),
                _ => json!(texts[choice % texts.len()]),
            };
        }
        fs::write(&index, events.iter().map(|event| format!("{event}\n")).collect::<String>()).unwrap();
        for command in ["nan run", "diff run other", "diff other run", "show run --launch 0-", "export run -o out/in"] {
            let output = gputap(&scratch, command).finish();
            prop_assert!(
                matches!(output.code(), Some(0..=2)) && !output.to_string().contains('\x1b'),
                "{command}: {output}"
            );
        }
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(fs::read_dir(scratch.join("out")).unwrap().count(), 1);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 3);
}
