//! What frameworks' memory pools do to a run, in runs that are written by hand.

use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch};
use crate::{answers, bytes_of, gputap};
use gputap_format::element::Number;
use gputap_format::hash::Hash;
use gputap_format::index::{Api, Arg, ArgValue, Buffer, Event, Field, LastWrite, Launch, Structure, TypeSource, When};
use serde_json::json;
use std::path::PathBuf;

const NAN: f32 = f32::NAN;

/// A process whose buffers all lie in one allocation at `base`.
struct Pool {
    written: Written,
    folder: PathBuf,
    base: u64,
    files: u32,
    hashes_only: bool,
}

/// A buffer's contents before and after a launch; an empty list is not dumped.
struct Block<'a>(Buffer, &'a [f32], &'a [f32]);

fn at(offset: u64, last_write: LastWrite) -> Buffer {
    Buffer {
        offset,
        last_write,
        element: "f32".parse().ok(),
        type_source: Some(TypeSource::Signature),
        ..Buffer::default()
    }
}

fn fresh(offset: u64) -> Buffer {
    at(offset, LastWrite::Nothing)
}

fn estimated(offset: u64) -> Buffer {
    Buffer { inexact: true, ..at(offset, LastWrite::Unknown) }
}

fn integers(buffer: Buffer) -> Buffer {
    Buffer { element: "i32".parse().ok(), ..buffer }
}

impl Pool {
    fn new(scratch: &Scratch, run: &str, base: u64) -> Self {
        let written = Written::new(&scratch.join(run));
        let mut entries = std::fs::read_dir(scratch.join(run)).unwrap().map(|entry| entry.unwrap().path());
        Self { written, folder: entries.find(|path| path.is_dir()).unwrap(), base, files: 0, hashes_only: false }
    }

    fn launch<const N: usize>(&mut self, kernel: &str, blocks: [Block; N]) -> &mut Self {
        self.launch_with(kernel, &[], blocks)
    }

    /// The last argument is a struct of a pointer and `words`.
    fn launch_with<const N: usize>(&mut self, kernel: &str, words: &[u64], blocks: [Block; N]) -> &mut Self {
        let launched = self.written.launch(kernel, queue(1), None);
        let arg = |(Block(buffer, ..), position): (&Block, usize)| {
            let fields = [self.base + buffer.offset].into_iter().chain(words.iter().copied().filter(|_| position == N));
            Arg {
                value: ArgValue::Bytes { hex: fields.flat_map(u64::to_ne_bytes).collect(), pointers: vec![0] },
                ..Arg::default()
            }
        };
        let (number, kernel, args) = (launched.number, launched.kernel, blocks.iter().zip(1..).map(arg).collect());
        self.written.event(Event::Launch(Launch { number, kernel, api: Api::Cuda, args, ..Launch::default() }));
        for (Block(buffer, before, after), arg) in blocks.into_iter().zip(0..) {
            for (when, values) in
                [(When::Before, before), (When::After, after)].into_iter().filter(|it| !it.1.is_empty())
            {
                self.record(Buffer { launch: number, arg, when, ..buffer.clone() }, &bytes_of(values));
            }
        }
        self
    }

    fn record(&mut self, buffer: Buffer, bytes: &[u8]) {
        self.files += 1;
        let (part, width) = (format!("dumps/{}", self.files), bytes.len() as u32 / 4);
        std::fs::write(self.folder.join(&part), [[width, 1, 4].map(u32::to_ne_bytes).as_flattened(), bytes].concat())
            .unwrap();
        self.written.event(Event::Buffer(Buffer {
            memory: "mem1".into(),
            address: Some(self.base + buffer.offset),
            bytes: bytes.len() as u64,
            width: width.into(),
            height: 1,
            elemsize: 4,
            hash: Some(Hash::of(bytes)),
            parts: if self.hashes_only { Vec::new() } else { vec![part] },
            ..buffer
        }));
    }
}

const BASES: [(&str, u64); 2] = [("a", 0x7f12_0000_0000), ("b", 0x7e99_4000_0000)];

#[test]
fn nans_left_in_a_recycled_block_are_not_the_first() {
    let scratch = Scratch::new();
    Pool::new(&scratch, "run", BASES[0].1)
        .launch("overwrites", [Block(fresh(0), &[NAN, NAN], &[1.0, 2.0])])
        .launch("leaves_the_end", [Block(fresh(512), &[NAN, NAN, NAN], &[1.0, 2.0, NAN])])
        .launch("reads_the_start", [Block(at(512, LastWrite::Launch(2)), &[1.0, 2.0, NAN], &[1.0, 2.0, NAN])])
        .launch("guilty", [Block(at(512, LastWrite::Launch(3)), &[1.0, 2.0, NAN], &[1.0, -NAN, NAN])]);
    answers(&scratch, "nan run", 1, json!({"launch": 4, "element": 1, "count": 1, "origin": "born", "stale": 2}));
}

#[test]
fn a_leftover_nan_that_the_launch_could_have_made_again_leaves_doubt() {
    let minus_one = f32::from_bits(u32::MAX);
    for (run, leftover, status) in [("same", NAN, 2), ("integer", minus_one, 0)] {
        let scratch = Scratch::new();
        Pool::new(&scratch, run, BASES[0].1).launch("root", [Block(fresh(0), &[0.0, leftover], &[1.0, leftover])]);
        answers(&scratch, &format!("nan {run}"), status, json!({"found": false, "stale": 1}));
    }
}

#[test]
fn a_payload_counts_among_floats_but_not_in_garbage_or_among_integers() {
    let floats = Vec::from_iter((1..65u8).map(|at| f32::from(at).sqrt()));
    let garbage =
        Vec::from_iter((1..300u32).map(|at| f32::from_bits(at.wrapping_mul(at).wrapping_mul(0x9E37_79B9) | 1 << 30)));
    let integers = Vec::from_iter((0..64).map(|at| f32::from_bits((at * 37 % 90 - 45) as u32)));
    assert!([&garbage, &integers].iter().all(|values| values.iter().any(|value| value.is_nan())));
    let uploaded = || at(0, LastWrite::Call("cuMemcpyHtoD_v2".into()));
    let [marked, ones] = [0x7FC0_1234, u32::MAX].map(|bits| [&floats[..], &[f32::from_bits(bits)], &floats].concat());
    for (buffer, values, status) in [
        (fresh(0), [&floats[..], &garbage].concat(), 0),
        (fresh(0), [&floats[..], &[NAN], &garbage].concat(), 1),
        (fresh(0), marked, 1),
        (uploaded(), ones, 1),
        (uploaded(), integers, 0),
    ] {
        let scratch = Scratch::new();
        Pool::new(&scratch, "run", BASES[0].1).launch("step", [Block(buffer, &[], &values)]);
        answers(&scratch, "nan run", status, if status == 1 { json!({"element": 64, "count": 1}) } else { json!({}) });
    }
}

#[test]
fn a_struct_is_searched_by_its_float_fields() {
    let field = |name: &str, offset, count| Field { name: name.into(), offset, element: Number::F32.into(), count };
    let structure = Structure { bytes: 16, floats: vec![field("mass", 4, 1), field("speed", 8, 2)] };
    let bodies = Buffer { element: None, type_source: None, structure: Some(structure), ..at(0, LastWrite::Unknown) };
    let before = [NAN, 1.0, 2.0, 3.0, NAN, 4.0, 5.0, 6.0];
    let after = [NAN, 1.0, 2.0, 3.0, NAN, 4.0, 5.0, NAN];
    let scratch = Scratch::new();
    Pool::new(&scratch, "run", BASES[0].1).launch("step", [Block(bodies, &before, &after)]);
    let expected = json!({"element": 1, "field": "speed[1]", "count": 1, "origin": "born"});
    answers(&scratch, "nan run", 1, expected);
}

#[test]
fn without_before_dumps_earlier_tensors_tell_what_is_left_over() {
    let scratch = Scratch::new();
    let uploaded = at(8, LastWrite::Call("cuMemcpyHtoD_v2".into()));
    Pool::new(&scratch, "run", BASES[0].1)
        .launch("indices", [Block(integers(fresh(0)), &[], &[NAN; 6])])
        .launch("short", [Block(fresh(0), &[], &[1.0, NAN])])
        .launch("upload", [Block(uploaded, &[], &[1.0, 2.0, NAN])])
        .launch("guilty", [Block(fresh(0), &[], &[NAN, NAN])]);
    answers(&scratch, "nan run", 1, json!({"launch": 4, "element": 0, "count": 1, "stale": 2}));
}

#[test]
fn in_an_estimated_extent_only_what_the_launch_changed_counts() {
    let scratch = Scratch::new();
    Pool::new(&scratch, "run", BASES[0].1)
        .launch("innocent", [Block(estimated(0), &[0.0, NAN], &[1.0, NAN])])
        .launch("guilty", [Block(estimated(0), &[1.0, NAN], &[1.0, NAN]), Block(estimated(64), &[0.0], &[NAN])]);
    answers(&scratch, "nan run", 1, json!({"launch": 2, "arg": 1, "exact": false, "origin": "born"}));
}

#[test]
fn a_guess_and_a_dump_after_a_graph_are_shown_as_such() {
    let scratch = Scratch::new();
    let guessed = Buffer { type_source: Some(TypeSource::Content), after_graph: true, ..fresh(0) };
    Pool::new(&scratch, "run", BASES[0].1).launch("node", [Block(guessed, &[], &[1.0, NAN])]);
    answers(&scratch, "nan run", 1, json!({"guessed": true, "after_graph": true, "origin": "unknown"}));
    gputap(&scratch, "nan run").exits(1).prints("f32 by a guess").prints("after its whole graph");
    answers(&scratch, "nan run --type i32", 0, json!({"examined": 1}));
}

#[test]
fn addresses_leftovers_and_padding_do_not_part_two_runs() {
    let scratch = Scratch::new();
    for ((run, base), junk) in BASES.into_iter().zip([7.0, 8.0]) {
        let pointer = [base as u32 + 512, (base >> 32) as u32].map(f32::from_bits);
        let extent: &[f32] = if run == "a" { &[1.0, 2.0] } else { &[1.0, 2.0, 3.0] };
        Pool::new(&scratch, run, base)
            .launch_with("partial", &[junk as u64], [Block(fresh(0), &[junk, junk], &[1.0, junk])])
            .launch("reads", [Block(at(0, LastWrite::Launch(1)), &[1.0, junk], &[1.0, junk])])
            .launch("table", [Block(integers(fresh(512)), &[0.0, 0.0], &pointer)])
            .launch("estimate", [Block(estimated(1024), &[], extent)]);
    }
    answers(&scratch, "diff a b", 0, json!({"same": true, "examined": 4, "passed_over": 0, "stale": 2}));
}

#[test]
fn a_pointer_to_another_place_is_a_difference() {
    let scratch = Scratch::new();
    for ((run, base), target) in BASES.into_iter().zip([512, 1024]) {
        let pointer = [base as u32 + target, (base >> 32) as u32].map(f32::from_bits);
        Pool::new(&scratch, run, base).launch("table", [Block(integers(fresh(0)), &[], &pointer)]);
    }
    answers(&scratch, "diff a b", 1, json!({"launch": 1, "element": 0}));
}

#[test]
fn of_a_struct_only_the_field_that_matters_is_named() {
    let scratch = Scratch::new();
    for ((run, base), side) in BASES.into_iter().zip([0, 1]) {
        let (padding, host) = (0xdead + side, 0x7ffc_1000_0000 + 4096 * side);
        Pool::new(&scratch, run, base)
            .launch_with("step", &[padding, host, 5], [Block(fresh(0), &[], &[1.0])])
            .launch_with("step", &[padding, host, 5 + side], [Block(fresh(512), &[], &[side as f32])]);
    }
    let changes = json!([{"what": "argument 0+24", "a": "5 (probably i32)", "b": "6 (probably i32)"}]);
    answers(&scratch, "diff a b", 1, json!({"launch": 2, "changes": [], "struct_changes": changes}));
}

#[test]
fn hashes_of_estimates_of_different_lengths_are_not_compared() {
    let scratch = Scratch::new();
    for ((run, base), length) in BASES.into_iter().zip([1, 2]) {
        let mut pool = Pool::new(&scratch, run, base);
        pool.hashes_only = true;
        pool.launch("step", [Block(fresh(0), &[], &[1.0]), Block(estimated(512), &[], &[1.0, 2.0][..length])]);
    }
    answers(&scratch, "diff a b", 0, json!({"examined": 1, "passed_over": 1}));
}

#[test]
fn a_workspace_among_tensors_is_passed_over_where_it_differs() {
    let scratch = Scratch::new();
    for ((run, base), junk) in BASES.into_iter().zip([7.0, 8.0]) {
        let tensor = Buffer { type_source: Some(TypeSource::Framework), ..fresh(0) };
        let workspace = Buffer { element: None, type_source: None, ..fresh(512) };
        Pool::new(&scratch, run, base).launch("gemm", [Block(tensor, &[], &[1.0]), Block(workspace, &[], &[junk])]);
    }
    answers(&scratch, "diff a b", 0, json!({"examined": 1, "passed_over": 1}));
}

#[test]
fn a_field_that_points_to_unrelated_buffers_counts_only_if_no_output_is_equal() {
    for (output, status, expected) in
        [(1.0, 0, json!({"examined": 1, "passed_over": 1})), (2.0, 1, json!({"launch": 1}))]
    {
        let scratch = Scratch::new();
        for (((run, base), stray), output) in BASES.into_iter().zip([&[5.0][..], &[6.0, 7.0]]).zip([1.0, output]) {
            let field = Buffer { arg_offset: Some(400), inexact: false, ..fresh(512) };
            Pool::new(&scratch, run, base).launch("apply", [Block(fresh(0), &[], &[output]), Block(field, &[], stray)]);
        }
        answers(&scratch, "diff a b", status, expected);
    }
}

#[test]
fn the_nans_that_pytorch_puts_in_new_tensors_are_left_over() {
    let scratch = Scratch::new();
    Pool::new(&scratch, "run", BASES[0].1)
        .launch("elementwise<FillFunctor<float>>", [Block(fresh(0), &[0.0, 0.0], &[NAN, NAN])])
        .launch("first_half", [Block(at(0, LastWrite::Launch(1)), &[NAN, NAN], &[1.0, NAN])])
        .launch(
            "reads_all",
            [Block(at(0, LastWrite::Launch(2)), &[1.0, NAN], &[1.0, NAN]), Block(fresh(512), &[], &[NAN])],
        );
    let from = json!([{"arg": 0, "element": 1, "certain": false}]);
    answers(&scratch, "nan run", 1, json!({"launch": 3, "arg": 1, "origin": "born", "inherited_from": from}));
}

#[test]
fn old_pointers_in_the_unused_fields_of_a_struct_do_not_part_two_runs() {
    let scratch = Scratch::new();
    let field = |offset, last_write| Buffer { arg_offset: Some(0), ..at(offset, last_write) };
    for (run, base) in BASES {
        // In A they lead to the tensor at 0, which launch 3 changes, and in B to the one at 512.
        let stray = |in_a: &'static [f32]| match run {
            "a" => Block(field(0, LastWrite::Launch(1)), &[], in_a),
            _ => Block(field(512, LastWrite::Launch(1)), &[], &[2.0]),
        };
        let result: &[f32] = if run == "a" { &[4.0] } else { &[5.0] };
        Pool::new(&scratch, run, base)
            .launch("makes", [Block(fresh(0), &[], &[1.0]), Block(fresh(512), &[], &[2.0])])
            .launch("other", [stray(&[1.0])])
            .launch("updates", [Block(field(0, LastWrite::Launch(1)), &[], &[3.0]), stray(&[3.0])])
            .launch("guilty", [Block(field(0, LastWrite::Launch(3)), &[], result)]);
    }
    answers(&scratch, "diff a b", 1, json!({"launch": 4, "earlier_input": null, "examined": 4, "passed_over": 2}));
}

#[test]
fn buffers_of_different_sizes_differ() {
    let scratch = Scratch::new();
    for ((run, base), length) in BASES.into_iter().zip([1, 2]) {
        Pool::new(&scratch, run, base).launch("step", [Block(fresh(0), &[], &[1.0, 2.0][..length])]);
    }
    answers(&scratch, "diff a b", 1, json!({"launch": 1, "bytes": 4, "bytes_b": 8, "count": 0}));
}
