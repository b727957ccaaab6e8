//! Damages the fixture at random and has every reader read it. `FUZZ_SEEDS=100..5000` runs more than CI does. Settings and
//! module images are fuzzed in the format crate.

use crate::support::{Finish, GPUTAP, Output, ROOT, Scratch};
use crate::{PACKED, PLAIN, file, files, with_copy_of};
use fastrand::Rng;
use gputap_format::index::Event;
use serde_json::{Value, json};
use std::fs;
use std::ops::Range;

/// `GOOD` is the undamaged run, and `DUMP` a file of the damaged one.
const READERS: [&str; 19] = [
    "log r --times",
    "log r --json",
    "dumps r --hashes",
    "findings r",
    "stats r",
    "stats r --loop add --skip 1",
    "values r",
    "values r --by step -o out/values.parquet",
    "nan r",
    "memory r",
    "diff r GOOD",
    "diff GOOD r",
    "timeline r -o out/trace.json",
    "report r -o out/report.html",
    "replay r --process 1 --launch 2 --emit out/replay",
    "replay r --process 2 --launch 2 --emit out/replay-cuda",
    "show DUMP",
    "export DUMP -o out/dump.png",
    "export DUMP -o out/dump.npy",
];

/// What the file `outside`, beside the run, holds. No output may show it.
const SECRET: &str = "not-part-of-the-run";

fn seeds() -> Range<u64> {
    let wanted = std::env::var("FUZZ_SEEDS").unwrap_or("0..30".into());
    let (first, end) = wanted.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

fn read_all(fixture: &str, damage: impl Fn(&Scratch, &mut Rng)) {
    let good = format!("{ROOT}/tests/formats/{PLAIN}");
    let (mut faults, mut always_refused) = (Vec::new(), READERS.to_vec());
    for seed in seeds() {
        let scratch = with_copy_of(fixture);
        fs::write(
            scratch.join("outside"),
            [&[SECRET.len() as u32, 1, 1].map(u32::to_ne_bytes).concat(), SECRET.as_bytes()].concat(),
        )
        .unwrap();
        fs::create_dir(scratch.join("out")).unwrap();
        let dump = file(&scratch, "ratio-arg1-after");
        damage(&scratch, &mut Rng::with_seed(seed));
        for reader in READERS {
            let words = reader.split(' ').map(|word| match word {
                "GOOD" => &good,
                "DUMP" => dump.to_str().unwrap(),
                word => word,
            });
            // The limits turn a huge allocation, an endless loop or an endless file into a signal.
            let limits = ["--data=500000000", "--cpu=20", "--fsize=100000000", GPUTAP];
            let output = scratch.bare("prlimit").args(limits).args(words).env("RAYON_NUM_THREADS", "2").finish();
            always_refused.retain(|other| *other != reader || output.code() == Some(2));
            faults.extend(fault(&output).map(|fault| format!("seed {seed}, gputap {reader}: {fault}")));
        }
        for written in files(&scratch.join("out")) {
            assert!(
                !String::from_utf8_lossy(&fs::read(&written).unwrap()).contains(SECRET),
                "seed {seed}: {written:?}"
            );
        }
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 3, "seed {seed}");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(always_refused.is_empty(), "no case got past the first check of {always_refused:?}");
}

fn fault(output: &Output) -> Option<String> {
    let is_harmful = |line: &&str| line.contains(char::is_control) || line.contains(SECRET);
    let ended_well = match output.code() {
        Some(0 | 1) => true,
        Some(2) => output.stderr.contains("[gputap] "),
        _ => false,
    };
    if !ended_well {
        return Some(format!("{}: {:?}", output.status, output.stderr));
    }
    [&output.stdout, &output.stderr]
        .iter()
        .flat_map(|text| text.split('\n'))
        .find(is_harmful)
        .map(|line| format!("{line:?}"))
}

fn damage_bytes(bytes: &mut Vec<u8>, random: &mut Rng) {
    for _ in 0..random.usize(1..12) {
        // Most of a journal's file is unused.
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let Some(at) = random.choice(0..used) else { return };
        let run = at / 4 * 4..(at / 4 * 4 + random.choice([4, 8]).unwrap()).min(bytes.len());
        match random.u8(..20) {
            0 => bytes.truncate(at),
            1 => drop(bytes.splice(at..at, bytes[random.usize(..=at)..at].to_vec())),
            2..6 => bytes[run].fill(0xff),
            6..8 => bytes[run].fill(0),
            8..10 => bytes[at] = 0x1b,
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
}

/// Keeps each value's type, so that the line still parses and the value reaches the code behind the parser.
fn damage_values(value: &mut Value, one_in: u32, random: &mut Rng) {
    const NUMBERS: [u64; 9] = [0, 1, 3, 255, 1 << 31, u32::MAX as u64, 1 << 40, i64::MAX as u64, u64::MAX];
    const TEXTS: [&str; 9] =
        ["", "\x1b[2J\u{9b}0m\r\n", "../../outside", "../../escaped", "/dev/zero", "é😀", "f64x16", "u8", "</script>"];
    let chosen = random.u32(..one_in) == 0;
    match value {
        Value::Number(_) if chosen => *value = json!(random.choice(NUMBERS)),
        Value::String(_) if chosen => *value = json!(random.choice(TEXTS)),
        Value::Bool(on) if chosen => *on = !*on,
        Value::Array(items) if chosen && random.bool() => items.clear(),
        Value::Array(items) if chosen => items.extend(items.clone()),
        Value::Array(items) => items.iter_mut().for_each(|item| damage_values(item, one_in, random)),
        Value::Object(fields) => {
            let others = fields.iter_mut().filter(|field| field.0 != "event");
            others.for_each(|field| damage_values(field.1, one_in, random));
        }
        _ => {}
    }
}

fn damage_files(scratch: &Scratch, random: &mut Rng, wanted: impl Fn(&str) -> bool) {
    for path in files(&scratch.join("r")).into_iter().filter(|path| wanted(path.to_str().unwrap())) {
        let mut bytes = fs::read(&path).unwrap();
        if random.bool() {
            damage_bytes(&mut bytes, random);
        }
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn damaged_journals() {
    read_all(PLAIN, |scratch, random| damage_files(scratch, random, |path| path.contains("/journal/")));
}

#[test]
fn damaged_indexes_dumps_and_programs() {
    read_all(PLAIN, |scratch, random| {
        damage_files(scratch, random, |path| !path.contains("/journal/") && !path.ends_with("/run.json"))
    });
}

#[test]
fn damaged_packed_runs() {
    let is_record = |path: &str| ["/journal/", "/index.jsonl.gz", "/status."].iter().any(|part| path.contains(part));
    read_all(PACKED, |scratch, random| damage_files(scratch, random, is_record));
}

#[test]
fn hostile_values_in_indexes() {
    read_all(PLAIN, |scratch, random| {
        let one_in = random.choice([8, 20, 50]).unwrap();
        for path in files(&scratch.join("r")).into_iter().filter(|path| path.to_str().unwrap().contains(".json")) {
            let mut lines = crate::support::json_lines(&fs::read_to_string(&path).unwrap());
            // A run whose first lines do not parse is refused whole, which would end most cases early.
            for line in &mut lines {
                let original = line.clone();
                damage_values(line, one_in, random);
                if line["format"] != original["format"]
                    || serde_json::from_value::<Event>(line.clone()).is_err() && line["event"] == "process"
                {
                    *line = original;
                }
            }
            fs::write(path, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        }
    });
}
