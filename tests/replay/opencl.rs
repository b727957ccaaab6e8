//! Each kind of OpenCL launch, and the ways to change one.

use crate::support::{Dump, Finish, GPUTAP, Scratch};
use crate::{EDITED_SCALE, Replay, assert_holds, assert_identical, captured, launches, verdict};
use serde_json::json;
use std::fs;

#[test]
fn a_launch_in_the_middle_starts_from_its_own_inputs() {
    let scratch = captured("scale");
    let row = assert_identical(&mut scratch.replay(2, &["--save", "saved"]), 2);
    assert_eq!((&row["launch"], &row["kernel"]), (&json!(2), &json!("scale")));
    let expected: Vec<_> = (0..256).map(|i| 5.0 * i as f32 + 1.0).collect();
    assert_eq!(Dump::read(scratch.join("saved/000002-scale-arg1-replay.dump")).f32s(), expected);
    assert_holds(&scratch.replay(2, &[]).succeeds().stdout, &["Launch 2 (scale) on ", "bit for bit in 2 buffers"]);
}

#[test]
fn every_kind_of_argument_matches() {
    let cases = [
        ("arguments", 1),
        ("aliased", 4),
        ("images", 5),
        ("svm", 2),
        ("halo", 2),
        ("list", 1),
        ("indirect", 2),
        ("binary", 2),
    ];
    for (case, buffers) in cases {
        eprintln!("{case}");
        assert_identical(&mut captured(case).replay(1, &[]), buffers);
    }
}

#[test]
fn a_type_rule_that_cuts_a_dump_short_does_not_cut_the_replay() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "run", "--capture", "*", "--types", "scale:out=f32[4x4]"], launches()).arg("scale").succeeds();
    assert_identical(&mut scratch.replay(1, &[]), 3);
    crate::reproducer(&scratch, 1, &[]).succeeds();
    fs::write(scratch.join("edit.cl"), EDITED_SCALE).unwrap();
    assert_holds(&scratch.replay(1, &["--source", "edit.cl"]).exits(1).stdout, &["memory mem2 differs"]);
}

#[test]
fn an_edited_source_does_not_match() {
    let scratch = captured("scale");
    fs::write(scratch.join("edit.cl"), EDITED_SCALE).unwrap();
    let row = verdict(&mut scratch.replay(1, &["--source", "edit.cl"]), 1);
    let found = ["matches", "arg", "element", "count", "max_abs"].map(|field| &row[field]);
    assert_eq!(json!(found), json!([false, 1, 100, 1, 1.0]));
    let text = scratch.replay(1, &["--source", "edit.cl"]).exits(1).stdout;
    assert_holds(&text, &["argument 1 (out) differs in 1 of 256", "element 100: recorded 300.5, replayed 301.5"]);

    let row = verdict(&mut scratch.replay(1, &["--source", "edit.cl", "--atol", "1"]), 0);
    assert!(row["matches"] == true && row["identical"] == false, "{row}");
}

#[test]
fn what_a_kernel_prints_stays_out_of_the_json() {
    let scratch = captured("poke");
    let source =
        r#"kernel void poke(global float *data, long index) { printf("at %d\n", (int)index); data[index] = 1; }"#;
    fs::write(scratch.join("edit.cl"), source).unwrap();
    assert_holds(&scratch.replay(1, &["--source", "edit.cl"]).succeeds().stdout, &["at 255\n"]);
    let output = scratch.replay(1, &["--source", "edit.cl", "--json"]).succeeds();
    assert!(output.json()[0]["matches"] == true && output.stderr.contains("at 255\n"), "{output}");
}

#[test]
fn options_add_to_the_recorded_ones_or_replace_them() {
    let scratch = captured("scale");
    assert_identical(&mut scratch.replay(1, &["--options", "-cl-opt-disable"]), 2);
    let row = verdict(&mut scratch.replay(1, &["--options", "-DFACTOR=3"]), 1);
    assert_eq!(json!([row["element"], row["count"], row["max_abs"]]), json!([1, 255, 255.0]));
    let failed = scratch.replay(1, &["--no-recorded-options"]).exits(2);
    assert_holds(&failed.stderr, &["undeclared identifier 'FACTOR'", "does not build", "CL_BUILD_PROGRAM_FAILURE"]);
}

#[test]
fn buffers_keep_their_flags() {
    let scratch = captured("flagged");
    let log = |mut program: std::process::Command| {
        let output = program.env("LD_PRELOAD", crate::support::library()).env("GPUTAP_LOG", "args").succeeds();
        let created: Vec<_> = output.stderr.lines().filter(|line| line.contains("clCreateBuffer")).collect();
        assert_eq!(created.len(), 2, "{output}");
        assert_holds(created[0], &["CL_MEM_READ_ONLY", "CL_MEM_USE_HOST_PTR"]);
        assert_holds(created[1], &["CL_MEM_WRITE_ONLY", "CL_MEM_ALLOC_HOST_PTR"]);
    };
    log(scratch.replay(1, &[]));
    log(crate::reproducer(&scratch, 1, &[]));

    let stray = "kernel void copy(global float *in, global float *out) { out[0] = in[7]; in[0] = 0; }";
    fs::write(scratch.join("stray.cl"), stray).unwrap();
    let output = scratch.bare("oclgrind").args([GPUTAP, "replay", "run", "--source", "stray.cl"]).finish();
    assert_holds(&output.stderr, &["Invalid write to read-only buffer"]);
}

#[test]
fn repeats_start_from_the_same_inputs_and_are_timed() {
    let row = assert_identical(&mut captured("scale").replay(3, &["--repeat", "5"]), 2);
    assert!(row["repeats"] == 5 && row["varies"] == false, "{row}");
    let times = ["min_ns", "median_ns", "max_ns"].map(|field| row[field].as_u64().unwrap());
    assert!(times[0] > 0 && times.is_sorted(), "{row}");
}

#[test]
fn an_output_that_varies_is_reported() {
    let scratch = captured("unsteady");
    let row = verdict(&mut scratch.replay(1, &["--repeat", "4"]), 1);
    let buffer = &row["buffers"][0];
    assert_eq!(json!([row["varies"], buffer["varied_in"], buffer["variation"]["element"]]), json!([true, 3, 3]));
    assert_holds(&scratch.replay(1, &["--repeat", "4"]).exits(1).stdout, &["argument 0 (out) varies: 3 of 3"]);
}

#[test]
fn a_launch_that_killed_the_program_faults_again_until_it_is_fixed() {
    let scratch = Scratch::new();
    let ended = scratch.run(&["-o", "run", "--capture", "*"], launches()).arg("fault").finish();
    assert_eq!(ended.signal(), Some(libc::SIGSEGV), "{ended}");
    let row = verdict(&mut scratch.replay(1, &[]), 1);
    assert!(row["matches"] == false && row["fault"] == "SIGSEGV", "{row}");

    let fix = "kernel void poke(global float *data, long index) { data[index % 256] = -1; }";
    fs::write(scratch.join("fix.cl"), fix).unwrap();
    let row = verdict(&mut scratch.replay(1, &["--source", "fix.cl", "--save", "."]), 0);
    assert!(row["matches"].is_null() && row["fault"].is_null() && row["examined"] == 0, "{row}");
    assert_eq!(Dump::read(scratch.join("000001-poke-arg0-replay.dump")).f32s()[..3], [-1.0, 1.0, 2.0]);
}

#[test]
fn under_oclgrind_it_matches_and_a_stray_write_is_found() {
    let under_oclgrind = |scratch: &Scratch| {
        let mut command = scratch.bare("oclgrind");
        command.args([GPUTAP, "replay", "run", "--launch", "1"]);
        command
    };
    for (case, buffers) in [("arguments", 1), ("aliased", 4), ("svm", 2)] {
        assert_eq!(assert_identical(&mut under_oclgrind(&captured(case)), buffers)["device"], "Oclgrind Simulator");
    }
    assert_holds(&under_oclgrind(&captured("list")).exits(2).stderr, &["no SVM", "hold SVM pointers"]);
    assert_identical(&mut under_oclgrind(&captured("binary")), 2);
    assert_holds(
        &under_oclgrind(&captured("binary")).arg("--binary").exits(2).stderr,
        &["the binary is for", "--source"],
    );

    let scratch = captured("poke");
    let stray = "kernel void poke(global float *data, long index) { data[index + 1] = 1; }";
    fs::write(scratch.join("stray.cl"), stray).unwrap();
    let output = under_oclgrind(&scratch).args(["--source", "stray.cl"]).exits(1);
    assert_holds(&output.stderr, &["Invalid write of size 4"]);
}

#[test]
fn another_vendors_device_is_chosen_by_name() {
    let scratch = captured("scale");
    let vendors = scratch.join("vendors");
    fs::create_dir(&vendors).unwrap();
    fs::copy("/etc/OpenCL/vendors/pocl.icd", vendors.join("pocl.icd")).unwrap();
    fs::write(vendors.join("oclgrind.icd"), "/usr/lib/oclgrind/liboclgrind-rt-icd.so\n").unwrap();
    let device =
        |flags| assert_identical(scratch.replay(1, flags).env("OCL_ICD_VENDORS", &vendors), 2)["device"].clone();
    assert_eq!(device(&["--device", "oclgrind"]), "Oclgrind Simulator");
    assert_ne!(device(&[]), "Oclgrind Simulator");
    assert_holds(&scratch.replay(1, &["--device", "abacus"]).exits(2).stderr, &["no device matches", "there are: 0 ("]);
}
