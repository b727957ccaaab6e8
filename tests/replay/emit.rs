//! The standalone reproducer.

use crate::support::{Finish, Scratch};
use crate::{EDITED_SCALE, Replay, assert_holds, captured, launches, reproducer};
use std::fs;

#[test]
fn it_builds_and_matches_for_every_kind_of_argument() {
    for case in ["arguments", "aliased", "images", "svm", "list", "indirect", "binary"] {
        let scratch = captured(case);
        let mut reproduce = reproducer(&scratch, 1, &[]);
        fs::remove_dir_all(scratch.join("run")).unwrap();
        assert_holds(&reproduce.succeeds().stdout, &["matches bit for bit"]);
    }
}

#[test]
fn it_checks_its_own_result() {
    let scratch = captured("scale");
    let mut reproduce = reproducer(&scratch, 2, &[]);
    scratch.bare("make").args(["-C", "out", "run"]).succeeds();
    assert_holds(&scratch.bare("oclgrind").arg("out/reproduce").succeeds().stdout, &["on Oclgrind", "bit for bit"]);
    fs::write(scratch.join("out/kernel.cl"), EDITED_SCALE).unwrap();
    assert_holds(&reproduce.exits(1).stdout, &["argument 1 (out) differs in 1 of 256 elements, first at element 100"]);
    fs::write(scratch.join("out/data/arg0-before.bin"), "short").unwrap();
    assert_holds(&reproduce.exits(2).stderr, &["has 5 bytes instead of 1024"]);
}

#[test]
fn it_takes_the_edits() {
    let scratch = captured("scale");
    assert_holds(&reproducer(&scratch, 1, &["--options", "-DFACTOR=3"]).exits(1).stdout, &["in 255 of 256"]);
}

#[test]
fn it_shows_a_fault() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "run", "--capture", "*"], launches()).arg("fault").finish();
    assert_holds(&reproducer(&scratch, 1, &[]).exits(1).stdout, &["The kernel faults"]);
}

#[test]
fn emitting_needs_no_driver_and_overwrites_nothing() {
    let scratch = captured("scale");
    scratch.replay(1, &["--emit", "out"]).env("OCL_ICD_VENDORS", scratch.path()).succeeds();
    fs::write(scratch.join("out/kernel.cl"), "an hour's work").unwrap();
    assert_holds(&scratch.replay(2, &["--emit", "out"]).exits(2).stderr, &["out is not empty"]);
    assert_eq!(fs::read_to_string(scratch.join("out/kernel.cl")).unwrap(), "an hour's work");
}

#[test]
fn hostile_names_and_paths_stay_text() {
    const NAME: &str = "*/ \"); int x = \\\n#error broken ??/ %n%s $(shell touch owned) `id` \x1b[31m7 é";
    const SHOWN: &str = "*/ \"); int x = \\\\n#error broken ??/ %n%s $(shell touch owned) `id` \\u{1b}[31m7 é";
    const FOLDER: &str = "a \"b' $(c) ;d";
    let scratch = captured("scale");
    scratch.edit_index(|event| match event["event"].as_str().unwrap() {
        "kernel" => event["name"] = NAME.into(),
        "launch" => {
            event["capture"]["device"] = NAME.into();
            event["args"][1]["name"] = NAME.into();
            event["args"][1]["type_name"] = NAME.into();
        }
        _ => {}
    });
    let emitted = scratch.replay(1, &["--emit", FOLDER, "--options", "-DFACTOR=3"]).succeeds().stdout;
    assert_holds(&emitted, &[SHOWN]);
    let make = emitted.split_once("Run it with: ").unwrap().1;
    let ran = scratch.bare("sh").args(["-c", make]).env("CFLAGS", "-Wall -Werror -trigraphs").finish();
    assert_holds(&ran.stdout, &[&format!("launch 1 ({SHOWN}) on "), &format!("argument 1 ({SHOWN}) differs in 255")]);
    assert!(!scratch.join(FOLDER).join("owned").exists());

    let replayed = scratch.replay(1, &["--options", "-DFACTOR=3", "--save", "saved"]).exits(1);
    assert!(replayed.stdout.contains(SHOWN) && !format!("{replayed}").contains('\x1b'), "{replayed}");
    assert_eq!(fs::read_dir(scratch.join("saved")).unwrap().count(), 2);
}
