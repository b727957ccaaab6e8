//! A transposed view with gaps has its shape, its indexes and only its own elements.

use crate::support::{Finish, GPUTAP, ROOT, Scratch};
use crate::{assert_has, column, gputap, model, rows};
use serde_json::json;
use std::path::Path;

#[test]
fn show_counts_and_lists_only_the_tensors_elements() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "run", |output| output[model::LAST] = f32::NAN);
    let show = |flags: &str| rows(&scratch, format!("show run --launch 1 --arg 1 {flags}").trim_end()).remove(0);
    let expected = json!({"shape": model::SHAPE, "role": "written", "tensor": null, "nan": 0, "finite": 6, "max": 6.0,
                          "mean": 3.5, "values": [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]});
    assert_has(&show(""), expected);
    for (slice, values) in [
        ("0,1,2", json!([6.0])),
        ("[0,:,1:]", json!([3.0, 5.0, 4.0, 6.0])),
        ("0,-1", json!([2.0, 4.0, 6.0])),
        ("1:4", json!([2.0, 3.0])),
    ] {
        assert_eq!(show(&format!("--slice {slice}"))["values"], values, "{slice}");
    }
    let shown = gputap(&scratch, "show run --launch 5 --arg 1", 0);
    shown.prints("1, the first at element [0, 1, 2]\n").prints("[0, 1, 0]:  2.0  4.0  NaN\n");
    shown.prints("5.0 at element [0, 0, 2]\n").prints("bad elements: 1\n  element [0, 1, 2]  NaN\n");
    assert_has(&show("")["max_at"], json!({"index": [0, 1, 2], "element": model::LAST, "x": null}));
    gputap(&scratch, "show run --launch 1 --arg 1 --slice 0,2", 2).says("outside the [1, 2, 3] elements");
    gputap(&scratch, "show run --launch 1 --arg 1 --slice 0,0,0,0", 2).says("4 axes, but the shape");

    let file = format!("run/{}", rows(&scratch, "dumps run")[1]["path"].as_str().unwrap());
    assert_has(&rows(&scratch, &format!("show {file}"))[0], json!({"shape": model::SHAPE, "nan": 0, "max": 6.0}));
}

#[test]
fn a_tensor_is_chosen_by_its_name() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "run", |_| {});
    let shown = rows(&scratch, "show run --tensor *.weight --step 2");
    assert_eq!(column(&shown, "launch"), json!([7, 8, 9]));
    assert_has(&shown[0], json!({"tensor": "0.weight", "shape": [3], "role": "read", "values": [10.0, 20.0, 30.0]}));
    gputap(&scratch, "show run --tensor 0.wieght", 2).says("matched no tensor; the nearest is 0.weight");
}

#[test]
fn nan_and_diff_name_an_index_and_look_past_the_gaps() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "good", |_| {});
    model::dumped(&scratch, "neighbour", |output| output[5] = f32::NAN);
    model::dumped(&scratch, "bad", |output| output[model::LAST] = f32::NAN);
    gputap(&scratch, "nan neighbour", 0);
    gputap(&scratch, "diff good neighbour", 0);
    let expected = json!({"launch": 5, "element": model::LAST, "index": [0, 1, 2], "count": 1, "elements": 6,
                          "shape": model::SHAPE, "role": "written"});
    let (nan, diff) = (&rows(&scratch, "nan bad --launches 1-5")[0], &rows(&scratch, "diff good bad")[0]);
    assert_has(nan, expected.clone());
    assert_has(diff, expected);
    assert_eq!(nan["origin"], "born");
    // Nothing shows which of the weights went into that element.
    assert_eq!(nan["inputs"], json!([]));
    assert_eq!(column(diff["inputs"].as_array().unwrap(), "tensor"), json!(["0.weight"]));
    gputap(&scratch, "nan bad", 1).prints("made 1 NaN in f32[1, 2, 3], the first at [0, 1, 2]\n");
    gputap(&scratch, "diff good bad", 1).prints("the first is element [0, 1, 2]: 6.0 in A, NaN in B");
}

#[test]
fn export_and_python_give_the_true_shape() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "run", |_| {});
    gputap(&scratch, "export run --launch 5 --arg 1 -o out.csv", 0);
    assert_eq!(std::fs::read_to_string(scratch.join("out.csv")).unwrap(), "1.0,3.0,5.0\n2.0,4.0,6.0\n");
    gputap(&scratch, "export run --step 1 --kernel gemm -o all", 0);
    let mut python = scratch.bare("/usr/bin/python3");
    python.env("PYTHONPATH", format!("{ROOT}/python")).env("PATH", Path::new(GPUTAP).parent().unwrap());
    python.args(["-B", &format!("{ROOT}/tests/terms/programs/loads.py")]).succeeds();
}

#[test]
fn the_rust_library_has_labels_and_strides() {
    let scratch = Scratch::new();
    model::dumped(&scratch, "run", |_| {});
    let run = ::gputap::Run::open(scratch.join("run")).unwrap();
    let entry = run.dumps().find(|entry| (entry.launch(), entry.arg()) == (5, 1)).unwrap();
    assert_eq!((entry.step(), entry.module(), entry.operator()), (Some(1), Some("decoder.ffn"), Some("aten::mm")));
    assert_eq!(
        (entry.shape(), entry.strides(), entry.role()),
        (Some(&model::SHAPE[..]), Some(vec![9, 1, 3]), "written")
    );
}
