//! Dump files on their own, whoever wrote them.

use crate::support::{Finish, GPUTAP, ROOT, Scratch};
use crate::{answers, bytes_of, gputap, write_dump};
use serde_json::json;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;

pub fn read_png(path: &Path, size: (u32, u32)) -> Vec<[u8; 3]> {
    let mut reader = png::Decoder::new(std::fs::File::open(path).unwrap()).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size()];
    let frame = reader.next_frame(&mut bytes).unwrap();
    assert_eq!((frame.width, frame.height), size);
    bytes.as_chunks().0.to_vec()
}

#[test]
fn statistics_exports_and_comparisons_agree_with_numpy() {
    Scratch::new()
        .bare("/usr/bin/python3")
        .arg(format!("{ROOT}/tests/analysis/against_numpy.py"))
        .arg(GPUTAP)
        .succeeds();
}

#[test]
fn any_name_will_do_and_a_guess_is_shown_as_one() {
    let (scratch, name) = (Scratch::new(), "größe 图 1.bin");
    write_dump(&scratch, name, [2, 2, 4], &bytes_of(&[1.5, -2.5, f32::NAN, 7.0]));
    scratch.gputap(&["show", name]).succeeds().prints(name).prints("f32, a guess").prints("element 2 (x 0, y 1)");
    scratch.gputap(&["export", name, "-o", "ü ß.csv"]).succeeds().says("a guess");
    assert_eq!(std::fs::read_to_string(scratch.join("ü ß.csv")).unwrap(), "1.5,-2.5\nNaN,7.0\n");
    write_dump(&scratch, "ints", [3, 1, 4], [-1, 5, -2].map(i32::to_ne_bytes).as_flattened());
    answers(&scratch, "show ints", 0, json!({"type": "i32", "guessed": true, "min": -2, "nan": 0}));
}

#[test]
fn without_finite_values_the_statistics_are_null() {
    let scratch = Scratch::new();
    write_dump(&scratch, "bad", [2, 1, 4], &bytes_of(&[f32::NAN, f32::INFINITY]));
    write_dump(&scratch, "none", [0, 1, 4], &[]);
    answers(&scratch, "show bad --type f32", 0, json!({"min": null, "max": null, "mean": null, "nan": 1, "inf": 1}));
    answers(&scratch, "show none --type f32", 0, json!({"width": 0, "mean": null, "values": []}));
}

#[test]
fn raw_bytes_take_a_type_a_shape_and_a_slice() {
    let scratch = Scratch::new();
    std::fs::write(scratch.join("raw"), bytes_of(&Vec::from_iter((0..12u8).map(f32::from)))).unwrap();
    answers(
        &scratch,
        "show raw --raw --type f32 --slice 10:",
        0,
        json!({"width": 12, "mean": 5.5, "values": [10, 11]}),
    );
    answers(
        &scratch,
        "show raw --raw --type f32 --shape 4x3 --slice 1:3,2",
        0,
        json!({"height": 3, "values": [6, 10]}),
    );
    answers(&scratch, "diff raw raw --raw --type f32", 0, json!({"same": true, "elements": 12}));
    gputap(&scratch, "show raw --raw --type f32 --slice 12").exits(2).says("outside");
    gputap(&scratch, "show raw --raw --type f32 --shape 5x3").exits(2).says("does not fit 12 elements");
}

#[test]
fn pictures_map_values_to_colours_and_mark_nans() {
    let scratch = Scratch::new();
    write_dump(&scratch, "grid", [2, 2, 4], &bytes_of(&[0.0, 10.0, f32::NAN, f32::INFINITY]));
    write_dump(&scratch, "rgba", [2, 1, 4], &[1, 2, 3, 255, 200, 100, 50, 0]);
    let paint = |flags: &str, size| {
        gputap(&scratch, &format!("export {flags} -o out.png")).succeeds();
        read_png(&scratch.join("out.png"), size)
    };
    // The ends of viridis are #440154 and #fde725.
    assert_eq!(paint("grid --type f32", (2, 2)), [[0x44, 1, 0x54], [0xfd, 0xe7, 0x25], [255, 0, 255], [255, 0, 0]]);
    assert_eq!(paint("grid --type f32 --gray --range -10:40", (2, 2))[..2], [[51; 3], [102; 3]]);
    assert_eq!(paint("rgba --type u8", (2, 1)), [[1, 2, 3], [200, 100, 50]]);
    assert_eq!(paint("rgba --type u8 --channel 1 --gray", (2, 1)), [[2; 3], [100; 3]]);
    assert!(!gputap(&scratch, "show grid").succeeds().stdout.contains('\x1b'));
    gputap(&scratch, "show grid --picture").succeeds().prints("38;2;68;1;84").prints("48;2;255;0;255");
}

#[test]
fn two_files_differ_in_values_or_in_shape() {
    let scratch = Scratch::new();
    write_dump(&scratch, "a", [4, 1, 4], &bytes_of(&[0.0, f32::NAN, f32::from_bits(1), 1.0]));
    write_dump(&scratch, "twin", [4, 1, 4], &bytes_of(&[-0.0, f32::from_bits(u32::MAX), f32::from_bits(1), 1.0]));
    write_dump(&scratch, "b", [4, 1, 4], &bytes_of(&[0.0, f32::NAN, -f32::from_bits(2), f32::NAN]));
    write_dump(&scratch, "short", [1, 1, 4], &bytes_of(&[0.0]));
    answers(&scratch, "diff a twin --type f32", 0, json!({"same": true, "count": 0, "element": null}));
    answers(&scratch, "diff a b --type f32", 1, json!({"count": 2, "element": 2, "max_ulp": 3, "not_finite": 1}));
    answers(&scratch, "diff a b --type f32 --atol 1e30", 1, json!({"count": 1, "element": 3}));
    gputap(&scratch, "diff a short --type f32").exits(1).prints("A has 4 x 1 elements of 4 B, B has 1 x 1");
    gputap(&scratch, "diff short a --type f32").exits(1);
}

#[test]
fn a_wrong_guess_hides_no_difference() {
    let scratch = Scratch::new();
    // Read as floats, the marks are two NaNs, and the two zeros.
    for (name, mark) in [("a", -1), ("b", -2), ("zero", 0), ("least", i32::MIN)] {
        let values = (0..100_000).map(|at| if at == 70_001 { mark } else { 0 });
        write_dump(&scratch, name, [100_000, 1, 4], &Vec::from_iter(values.flat_map(i32::to_ne_bytes)));
    }
    answers(&scratch, "diff a b", 1, json!({"element": 70_001, "guessed": true}));
    answers(&scratch, "diff zero least", 1, json!({"element": 70_001, "guessed": true}));
}

#[test]
fn a_missing_folder_is_named_in_the_systems_words() {
    let scratch = Scratch::new();
    write_dump(&scratch, "one", [1, 1, 4], &bytes_of(&[1.0]));
    let output = gputap(&scratch, "export one --type f32 -o gone/one.npy").exits(2);
    assert_eq!(output.stderr, "[gputap] cannot write gone/one.npy: No such file or directory (os error 2)\n");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let scratch = Scratch::new();
    write_dump(&scratch, "long", [60_000, 1, 4], &bytes_of(&[1.234_567; 60_000]));
    for command in
        ["show long --slice :", "show long --slice : --json", "export long --type f32 --format csv -o /dev/stdout"]
    {
        let mut child = gputap(&scratch, command).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    }
}

#[test]
fn show_places_the_extremes_and_lists_the_bad_elements() {
    let scratch = Scratch::new();
    let values = [f32::INFINITY, 7.0, -2.0, f32::NAN, 7.0, f32::NEG_INFINITY];
    write_dump(&scratch, "rows", [3, 2, 4], &bytes_of(&values));
    let bad = json!([{"element": 0, "value": "inf"}, {"element": 3, "x": 0, "y": 1, "value": "NaN"}]);
    let expected = json!({"min_at": {"x": 2, "y": 0}, "max_at": {"element": 1}, "bad_count": 3, "bad": bad});
    answers(&scratch, "show rows --type f32 --bad 2", 0, expected);
    let shown = gputap(&scratch, "show rows --type f32 --bad 2").succeeds();
    shown.prints("-2.0 at element 2 (x 2, y 0)\n").prints("bad elements: 3; the first 2");
    // These are the same as doubles.
    write_dump(&scratch, "longs", [2, 1, 8], [i64::MAX - 1, i64::MAX].map(i64::to_ne_bytes).as_flattened());
    answers(&scratch, "show longs --type i64", 0, json!({"min_at": {"element": 0}, "max_at": {"element": 1}}));
}
