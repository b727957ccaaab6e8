//! `--programs` and `--source-dir`.

use crate::support::{Finish, Scratch};
use crate::{events, program};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const SOURCE: &str = "#warning the answer may be wrong\nkernel void answer(global int *out) { out[0] = SIX * 7; }\n";

fn keep(scratch: &Scratch, flags: &[&str], case: &str) -> (Vec<Value>, PathBuf) {
    scratch.run(&[flags, &["-o", case]].concat(), program("builds")).args([case, "ok"]).succeeds().prints("42\n");
    events(scratch, case, "program")
}

fn text(folder: &Path, path: &Value) -> String {
    fs::read_to_string(folder.join(path.as_str().unwrap())).unwrap()
}

#[test]
fn source_options_log_and_a_working_binary_are_kept_once() {
    let scratch = Scratch::new();
    let (programs, folder) = keep(&scratch, &["--programs"], "twice");
    assert!(programs.len() == 2 && programs[0]["source"] == programs[1]["source"], "{programs:?}");
    let build = &programs[0]["builds"][0];
    assert_eq!((&*text(&folder, &programs[0]["source"]), &programs[0]["options"]), (SOURCE, &"-DSIX=6".into()));
    assert!(text(&folder, &build["log"]).contains("the answer may be wrong"));
    let binary = build["binary"].as_str().unwrap();
    let first_word = build["device"].as_str().unwrap().split([' ', '(']).next().unwrap();
    assert!(binary.contains(first_word) && !binary.contains(' '), "{build}");

    fs::copy(folder.join(binary), scratch.join("binary")).unwrap();
    let (programs, _) = keep(&scratch, &["--programs"], "from_binary");
    assert!(programs[0]["source"].is_null() && programs[0]["builds"][0]["binary"].is_string(), "{programs:?}");
}

#[test]
fn a_failed_build_keeps_its_source_and_log() {
    let scratch = Scratch::new();
    scratch.run(&["--programs", "-o", "run"], program("builds")).args(["once", "bug"]).exits(99);
    let (programs, folder) = events(&scratch, "run", "program");
    assert_eq!(text(&folder, &programs[0]["source"]), SOURCE);
    assert!(text(&folder, &programs[0]["builds"][0]["log"]).contains("undeclared identifier 'SIX'"));
    assert!(programs[0]["builds"][0]["binary"].is_null());
}

#[test]
fn a_linked_program_is_kept_beside_its_parts() {
    let (programs, _) = keep(&Scratch::new(), &["--programs"], "linked");
    assert!(programs.len() == 2 && programs[0]["source"].is_string(), "{programs:?}");
    assert!(programs[1]["builds"][0]["binary"].is_string(), "{programs:?}");
}

#[test]
fn a_capture_keeps_only_its_own_program_though_that_was_released() {
    let scratch = Scratch::new();
    let (programs, folder) = keep(&scratch, &["--capture", "answer", "--launches", "2"], "twice");
    assert!(programs.len() == 1 && programs[0]["object"] == "program2", "{programs:?}");
    assert_eq!(text(&folder, &programs[0]["source"]), SOURCE);
    assert_eq!(events(&scratch, "twice", "launch").0[0]["capture"]["program"], programs[0]["id"]);
}

#[test]
fn an_edited_copy_is_built_in_place_of_the_original() {
    let scratch = Scratch::new();
    let (programs, folder) = keep(&scratch, &["--programs"], "once");
    let run = |edits| scratch.run(&["--source-dir", edits], program("builds")).args(["once", "ok"]).succeeds();
    let mut preloaded = scratch.preloaded(program("builds"));
    preloaded.args(["once", "ok"]).env("GPUTAP_SOURCE_DIR", "edits");
    preloaded.succeeds().prints("42\n").says("GPUTAP_SOURCE_DIR: edits: No such file or directory");

    let kept = folder.join(programs[0]["source"].as_str().unwrap());
    let copy = scratch.join("edits").join(kept.file_name().unwrap());
    fs::create_dir(scratch.join("edits")).unwrap();
    fs::write(&copy, SOURCE).unwrap();
    assert!(!run("edits").prints("42\n").stderr.contains("in place of"));
    fs::write(&copy, SOURCE.replace("* 7", "* 8")).unwrap();
    run("edits").prints("48\n").says(&format!("program1 is made from {} in place of", copy.display()));
}

/// Puts a changed copy of each source of a case in the folder `edits`, and returns the last one's path.
fn edit(scratch: &Scratch, case: &str, from: &str, to: &str) -> PathBuf {
    let (_, folder) = keep(scratch, &["--programs"], case);
    let _ = fs::remove_file(scratch.join("binary"));
    fs::create_dir(scratch.join("edits")).unwrap();
    let mut edited = PathBuf::new();
    for kept in fs::read_dir(folder.join("programs")).unwrap().map(|entry| entry.unwrap().path()) {
        let (copy, content) = (scratch.join("edits").join(kept.file_name().unwrap()), fs::read(&kept).unwrap());
        match String::from_utf8(content.clone()) {
            Ok(text) if kept.extension().unwrap() == "cl" && text.contains(from) => {
                fs::write(&copy, text.replace(from, to)).unwrap();
                edited = copy;
            }
            _ => fs::write(copy, content).unwrap(),
        }
    }
    edited
}

#[test]
fn an_edit_survives_a_trip_through_a_cache_and_does_not_stay_in_it() {
    // The later edits are to a header that the linked program's part was compiled with.
    for (case, from, to, answer) in [
        ("cached", "* 7", "* 8", "48\n"),
        ("cached_link", "SIX 6", "SIX 7", "49\n"),
        ("cached_in_callback", "SIX 6", "SIX 7", "49\n"),
    ] {
        let scratch = Scratch::new();
        edit(&scratch, case, from, to);
        // The second process finds the first one's binary in the cache.
        let mut twice = scratch.run(&["--source-dir", "edits"], "sh");
        let output = twice.args(["-c", "\"$0\" $1 ok && \"$0\" $1 ok"]).arg(program("builds")).arg(case).succeeds();
        assert!(output.stdout == answer.repeat(2) && !output.stderr.contains("matched nothing"), "{output}");
        assert_eq!(scratch.bare(program("builds")).args([case, "ok"]).succeeds().stdout, "42\n");

        let warm = scratch.run(&["--source-dir", "edits"], program("builds")).args([case, "ok"]).succeeds();
        warm.prints("42\n").says("matched nothing; the program gave the driver no source").says("kernel cache");
    }
}

#[test]
fn an_edit_that_mends_a_build_works_and_leaves_nothing_that_a_driver_takes() {
    let scratch = Scratch::new();
    edit(&scratch, "cached", "SIX * 7", "FIVE * 7");
    let mut mended = scratch.run(&["--source-dir", "edits"], program("builds"));
    mended.args(["cached", "bug"]).succeeds().prints("35\n").says("works only in this run");
    // CL_INVALID_BINARY.
    scratch.bare(program("builds")).args(["cached", "bug"]).exits(99).says("gave -42");
}

#[test]
fn a_program_that_asks_for_its_source_gets_its_own() {
    let scratch = Scratch::new();
    edit(&scratch, "own_source", "* 7", "* (7 + 1)");
    let output = scratch.run(&["--source-dir", "edits"], program("builds")).args(["own_source", "ok"]).succeeds();
    assert_eq!(output.stdout, format!("{SOURCE}48\n"));
}

#[test]
fn an_edit_that_matched_nothing_gets_one_line_with_the_nearest_source() {
    let scratch = Scratch::new();
    let mut file = edit(&scratch, "once", "* 7", "* 8");
    let name = file.file_name().unwrap().to_str().unwrap().to_owned();
    let lines = |answer| {
        let output = scratch.run(&["--source-dir", "edits"], program("builds")).args(["once", "ok"]).succeeds();
        let lines = output.prints(answer).stderr.lines().filter(|line| line.contains("--source-dir"));
        lines.map(String::from).collect::<Vec<_>>()
    };
    let backup = file.with_extension("cl~");
    fs::copy(&file, &backup).unwrap();
    assert_eq!(lines("48\n"), [""; 0]);
    fs::remove_file(backup).unwrap();

    let stem = name.trim_end_matches(".cl");
    let typed = [format!("{stem}.CL"), format!("{name}.txt"), format!("{stem} (1).cl"), "answer.cl".into()];
    for wrong in typed.into_iter().chain(["answer-0123456789abcdef.cl".into()]) {
        fs::rename(&file, file.with_file_name(&wrong)).unwrap();
        file.set_file_name(&wrong);
        let [line] = lines("42\n").try_into().unwrap();
        assert!(line.contains(&format!("{wrong} matched nothing; the nearest is {name}")), "{line}");
    }
    fs::remove_dir_all(scratch.join("edits")).unwrap();
    fs::create_dir(scratch.join("edits")).unwrap();
    assert!(lines("42\n")[0].ends_with(&format!("holds no file that is named like a kept source, such as {name}")));
}

#[test]
fn an_edit_reaches_pyopencl_and_stays_out_of_its_cache() {
    let scratch = Scratch::new();
    let script = "import numpy, pyopencl as cl, pyopencl.array as arrays
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
out = arrays.empty(queue, 1, numpy.int32)
cl.Program(queue.context, 'kernel void answer(global int *out) { out[0] = 42; }').build().answer(queue, (1,), None, out.data)
print(out.get())";
    let run = |flags: &[&str]| {
        let mut command = scratch.run(flags, "/usr/bin/python3");
        command.args(["-c", script]).env("XDG_CACHE_HOME", scratch.join("cache")).succeeds()
    };
    fs::create_dir(scratch.join("edits")).unwrap();
    run(&["--programs", "-o", "run"]).prints("[42]");
    let (programs, folder) = events(&scratch, "run", "program");
    let source = &programs[0]["source"];
    let copy = scratch.join("edits").join(Path::new(source.as_str().unwrap()).file_name().unwrap());
    fs::write(copy, text(&folder, source).replace("42", "43")).unwrap();
    run(&[]).prints("[42]");
    run(&["--source-dir", "edits"]).prints("[43]");
    run(&[]).prints("[42]");
}
