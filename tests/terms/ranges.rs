//! NVTX ranges as steps and modules.

use crate::support::{Finish, Scratch, compile};
use crate::{column, rows};
use serde_json::{Value, json};

/// The steps and the modules of the launches.
fn labels(flags: &[&str], arguments: &[&str]) -> [Value; 2] {
    let (scratch, program) = (Scratch::new(), compile("tests/terms/programs/ranges.c", &["-lOpenCL"]));
    scratch.run(&[&["-o", "run"], flags].concat(), program).args(arguments).succeeds();
    let launches: Vec<_> = rows(&scratch, "log run --launches 1-").iter().map(|it| it["launches"][0].clone()).collect();
    ["step", "module"].map(|label| column(&launches, label))
}

#[test]
fn a_range_is_no_module_only_if_its_number_counts_the_steps() {
    for (glob, names, module) in [
        ("frame*", ["frame 9", "frame 10"], "solve"),
        ("layer1", ["layer1"; 2], "layer1.solve"),
        ("conv*", ["conv2d"; 2], "conv2d.solve"),
    ] {
        let found = labels(&["--step-at", glob], &["push", names[0], names[1]]);
        assert_eq!(found, [json!([0, 1]), json!([module, module])], "{glob}");
    }
}

#[test]
fn a_started_range_begins_a_step_and_is_no_module() {
    assert_eq!(labels(&["--step-at", "frame"], &["start"]), [json!([0, 1, 2, 3, 3]), json!(vec![Value::Null; 5])]);
}
