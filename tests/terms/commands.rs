//! Labels in the text and the JSON of each command.

use crate::support::Scratch;
use crate::support::written::{Written, queue, write_signal};
use crate::{assert_has, column, gputap, model, rows};
use gputap_format::index::{Event, Finding, FindingKind, Labels, Phase, Place};
use serde_json::{Value, json};

const FIFTH: &str = "step 1, forward, decoder.ffn, aten::mm (launch 5), at model.py:88";

fn fifth() -> Value {
    json!({"launch": 5, "step": 1, "phase": "forward", "module": "decoder.ffn", "operator": "aten::mm",
           "source": "/home/ada/model.py:88"})
}

fn traced_launch(scratch: &Scratch, flags: &str) -> Value {
    gputap(scratch, &format!("timeline run -o trace.json {flags}"), 0);
    let trace: Value = serde_json::from_slice(&std::fs::read(scratch.join("trace.json")).unwrap()).unwrap();
    let launches = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["args"]["launch"].is_u64());
    let [only] = Vec::from_iter(launches)[..] else { panic!("{trace}") };
    only["args"].clone()
}

#[test]
fn every_command_leads_with_the_programs_terms() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "good", |_| {});
    model::dumped(&scratch, "run", |output| output[model::LAST] = f32::NAN);
    for line in ["dumps run --launch 5", "show run --launch 5", "nan run --launches 1-5", "diff good run"] {
        assert_has(&rows(&scratch, line)[0], fifth());
    }
    assert_has(&rows(&scratch, "log run --launch 5")[0]["launches"][0], fifth());
    assert_has(&traced_launch(&scratch, "--steps 1 --modules decoder.ffn"), fifth());
    assert_has(&rows(&scratch, "nan run")[0]["chain"][0], json!({"launch": 9, "operator": "SqrtBackward0"}));

    gputap(&scratch, "log run --launch 5", 0).prints(&format!("\n    {FIFTH}\n"));
    gputap(&scratch, "show run --launch 5 --arg 1", 0).prints(&format!("f32[1, 2, 3] (argument 1) after {FIFTH}\n"));
    gputap(&scratch, "diff good run", 1).prints(&format!("The first difference is in {FIFTH}:\n"));
    let nan = gputap(&scratch, "nan run --launches 1-5", 1);
    nan.prints(&format!("began in {FIFTH}:\n"));
    nan.prints("  its kernel is gemm\n  it fuses aten::relu from /home/ada/model.py:7\n");
    gputap(&scratch, "show run --launch 6 --arg 1", 0).prints("it ran aten::div");
}

#[test]
fn a_run_without_labels_has_the_fields_as_nulls() {
    let scratch = Scratch::new();
    let mut run = Written::new(&scratch.join("run"));
    let launched = run.launch("blur", queue(1), None);
    run.dump(launched, 2, &[&[1.0, 2.0]]);
    run.exit();
    let nulls = json!({"step": null, "phase": null, "module": null, "operator": null, "source": null});
    for line in ["dumps run", "show run --launch 1", "nan run", "diff run run"] {
        let row = &rows(&scratch, line)[0];
        assert_has(row, nulls.clone());
        assert_has(row, json!({"shape": null, "tensor": null}));
    }
    assert_has(&rows(&scratch, "log run")[0]["launches"][0], nulls.clone());
    assert_has(&traced_launch(&scratch, "--launch 1"), nulls);
    gputap(&scratch, "show run --launch 1", 0).prints("argument 0 (mem1) after launch 1 (blur)\n");
    gputap(&scratch, "dumps run", 0).prints("launch  kernel  arg  when   memory  elements  size  file\n");
}

#[test]
fn findings_have_their_labels_and_a_first_step_that_was_not_known_yet() {
    let scratch = Scratch::new();
    let mut run = model::process(&scratch, "run", &[("CHECK", "nan")]);
    model::train(&mut run, |_, _| {});
    let (operator, source) = (Some("SqrtBackward0".into()), Some("/home/ada/model.py:52".into()));
    run.event(Event::Finding(
        Finding {
            kind: FindingKind::Nan,
            message: "backward, SqrtBackward0 (launch 3) wrote 1 NaN".into(),
            labels: Labels {
                step: None,
                place: Place { phase: Some(Phase::Backward), operator, source, ..Place::default() },
            },
            launch: Some(3),
            kernel: Some("divide".into()),
            arg: Some(1),
            element: Some(5),
            index: Some(vec![1, 2]),
            shape: Some(vec![2, 3]),
            ..Finding::default()
        }
        .into(),
    ));
    run.exit();
    let expected = json!({"launch": 3, "step": 0, "phase": "backward", "module": null, "operator": "SqrtBackward0",
                          "shape": [2, 3], "index": [1, 2], "tensor": null, "role": "unknown"});
    assert_has(&rows(&scratch, "findings run")[0], expected.clone());
    assert_has(&rows(&scratch, "nan run")[0], expected);
    let text = "nan: step 0, backward, SqrtBackward0 (launch 3) wrote 1 NaN\n    its forward operator is at /home/ada/model.py:52\n";
    gputap(&scratch, "findings run", 1).prints(text);

    gputap(&scratch, "findings run --steps 0", 1);
    gputap(&scratch, "findings run --launches 1-2", 0).prints("left out: 1 finding outside --launches 1-2");
    gputap(&scratch, "findings run --steps 2", 2).says("the nan check ended with its finding at launch 3");
}

#[test]
fn a_launch_that_never_finished_is_named_by_its_labels() {
    let scratch = Scratch::new();
    let mut run = model::process(&scratch, "run", &[]);
    model::train(&mut run, |_, _| {});
    run.launch("divide", queue(1), None);
    drop(run);
    write_signal(&scratch.join("run"), libc::SIGKILL);
    assert_has(&rows(&scratch, "findings run")[0], json!({"launch": 10, "step": 2, "module": "decoder"}));
    gputap(&scratch, "findings run", 1).prints("unfinished: step 2, backward, decoder, SqrtBackward0 (launch 10) on");
    assert_eq!(column(&rows(&scratch, "findings run --steps 0"), "launch"), json!([null]), "the signal stays");
}

#[test]
fn device_time_is_summed_by_any_label() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "run", |_| {});
    for (flags, label, names, microseconds) in [
        (
            "module",
            "module",
            json!(["decoder", "decoder.ffn", "encoder.埋め込み"]),
            vec![3 + 6 + 9, 2 + 5 + 8, 1 + 4 + 7],
        ),
        ("step", "step", json!([0, 1, 2]), vec![1 + 2 + 3, 4 + 5 + 6, 7 + 8 + 9]),
        ("phase", "phase", json!(["forward", "backward"]), vec![27, 18]),
        ("operators --steps 1- --modules decoder", "operator", json!(["SqrtBackward0", "aten::mm"]), vec![15, 13]),
    ] {
        let rows = rows(&scratch, &format!("stats run --by {flags}"));
        assert_eq!(column(&rows, label), names);
        assert_eq!(column(&rows, "total_ns"), Value::from_iter(microseconds.iter().map(|time| time * 1000)));
    }
}

#[test]
fn columns_line_up_behind_long_and_wide_names() {
    let scratch = Scratch::new();
    let mut run = model::process(&scratch, "run", &[("DUMP", "*")]);
    for (place, length) in [(1, 3), (2, 90), (3, 400)] {
        run.tag.place = place;
        let launched = run.timed_launch(&"k".repeat(length), queue(1), 1000);
        model::dump(&mut run, launched, |_| {});
    }
    run.exit();
    // Each of the model's Japanese characters takes two columns.
    let width = |text: &str| text.chars().map(|it| if it.is_ascii() { 1 } else { 2 }).sum::<usize>();
    for (line, head, cell, count) in
        [("dumps run", "when", "after", 6), ("stats run --by module", "  total", "1.00 us", 3)]
    {
        let text = gputap(&scratch, line, 0).stdout;
        let starts =
            |word: &str| Vec::from_iter(text.lines().filter_map(|line| Some(width(&line[..line.find(word)?]))));
        assert_eq!(starts(cell), vec![starts(head)[0]; count], "{text}");
    }
}

#[test]
fn values_are_summed_by_module_without_a_views_gaps() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "run", |_| {});
    // Each output holds 1 to 6, in each of three steps.
    let modules = rows(&scratch, "values run --by module");
    assert_eq!(column(&modules, "module"), json!(["encoder.埋め込み", "decoder.ffn", "decoder"]));
    assert_has(&modules[2], json!({"phase": "backward", "buffers": 3, "count": 18, "nan": 0, "min": 1.0, "max": 6.0}));
    assert_eq!(column(&rows(&scratch, "values run --by step --modules decoder"), "buffers"), json!([2, 2, 2]));
    assert_has(&rows(&scratch, "values run --launch 5")[0], fifth());
}

#[test]
fn a_name_that_looks_like_a_formula_stays_text_in_a_csv() {
    let scratch = Scratch::new();
    let mut run = model::process(&scratch, "run", &[]);
    let launched = run.launch("=SUM(1,\"2\")", queue(1), None);
    model::dump(&mut run, launched, |output| output[0] = -1.0);
    run.exit();
    gputap(&scratch, "values run -o table.csv", 0);
    let table = std::fs::read_to_string(scratch.join("table.csv")).unwrap();
    assert!(table.contains(r#","'=SUM(1,""2"")","#) && table.contains(",-1.0,6.0,"), "{table}");
}
