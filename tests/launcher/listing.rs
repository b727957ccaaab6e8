//! `gputap log` and `gputap dumps`, and the help that packages ship.

use crate::scale;
use crate::support::{Finish, GPUTAP, ROOT, Scratch, opencl_program};
use serde_json::{Value, json};
use std::fs;

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn the_recorded_log_reads_as_the_live_one() {
    let scratch = Scratch::new();
    for (level, flags) in [("args", &["log"][..]), ("calls", &["log", "--no-args"])] {
        let live = scratch.run(&["-q", "--log", level], scale()).arg("error").succeeds().stderr;
        assert!(live.contains("CL_INVALID_BUFFER_SIZE\n    "), "{live}");
        assert_eq!(scratch.gputap(flags).succeeds().stdout, live);
    }
}

#[test]
fn calls_are_chosen_by_name_result_launch_thread_and_position() {
    let scratch = Scratch::new();
    scratch.run(&[], scale()).args(["error", "thread"]).succeeds();
    let functions = |flags: &[&str]| column(&scratch.json(&[&["log"], flags].concat()), "function");
    assert_eq!(functions(&["--filter", "clGet*,!*Device*"]), json!(["clGetPlatformIDs"]));
    assert_eq!(functions(&["--thread", "2"]), json!(["clFlush"]));
    assert_eq!(functions(&["--tail", "2", "--thread", "1"]), json!(["clEnqueueReadBuffer", "clCreateBuffer"]));
    let [error] = &scratch.json(&["log", "--errors"])[..] else { panic!() };
    assert_eq!([&error["process"], &error["thread"], &error["args"]["size"]], [1, 1, 0]);
    assert_eq!([&error["api"], &error["result"]], ["OpenCL", "CL_INVALID_BUFFER_SIZE"]);
    let second = column(&scratch.json(&["log", "--launches", "2-"]), "launches");
    let source = second[0][0]["source"].as_str().filter(|source| source.contains("tests/support/cl.h:")).unwrap();
    let launch = json!({"launch": 2, "kernel": "scale", "queue": "queue1",
                        "step": null, "phase": null, "module": null, "operator": null, "source": source,
                        "global_size": null, "local_size": null, "scalars": null});
    assert_eq!(second, json!([[launch]]));

    let flush = &scratch.json(&["log", "--thread", "2"])[0];
    let (start, duration) = (flush["start_ns"].as_f64().unwrap(), flush["duration_ns"].as_f64().unwrap());
    assert!(start > error["start_ns"].as_f64().unwrap());
    let output = scratch.gputap(&["log", "--times", "--thread", "2"]).succeeds();
    output
        .prints(&format!("{:.6} s", start / 1e9))
        .prints(&format!("{:.1} us  thread 2  [OpenCL] clFlush(", duration / 1e3));
}

#[test]
fn several_processes_are_told_apart() {
    let scratch = Scratch::new();
    scratch.run(&[], "sh").args(["-c", "$0; $0 error"]).arg(scale()).succeeds();
    let text = scratch.gputap(&["log"]).succeeds().stdout;
    let headings: Vec<_> = text.lines().enumerate().filter(|line| line.1.starts_with("[gputap] process")).collect();
    assert!(matches!(headings[..], [(0, _), (15, second)] if second.ends_with("scale error")), "{text}");
    assert_eq!(column(&scratch.json(&["log", "--process", "2"]), "process"), json!(vec![2; 15]));
    scratch.gputap(&["log", "--process", "3"]).exits(2).says("no process 3");
}

#[test]
fn dropped_calls_are_counted_and_a_closed_pipe_is_quiet() {
    let scratch = Scratch::new();
    let program = opencl_program("tests/launcher/programs/many_calls.c");
    scratch.run(&["--journal-limit", "1M"], program).succeeds().says("100000 calls");
    let output = scratch.gputap(&["log", "--no-args"]).succeeds();
    output.says(&format!("dropped its oldest {} calls", 100_000 - output.stdout.lines().count()));
    for format in ["", "--json"] {
        let script = format!("set -o pipefail; $0 log {format} | head -n 1");
        let output = scratch.bare("bash").args(["-c", &script, GPUTAP]).succeeds();
        assert!(output.stderr.lines().all(|line| line.contains("dropped")), "{output}");
    }
}

#[test]
fn dumps_are_listed_with_paths_that_hold_their_values() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r", "--dump", "*", "--dump-when", "both"], scale()).succeeds();
    fs::rename(scratch.join("r"), scratch.join("moved")).unwrap();
    let rows = scratch.json(&["dumps", "moved"]);
    assert_eq!(rows.len(), 4);
    for (row, (launch, when, factor)) in
        rows.iter().zip([(1, "before", 1), (1, "after", 2), (2, "before", 2), (2, "after", 4)])
    {
        let fields = ["process", "launch", "kernel", "arg", "when", "type", "skipped"].map(|name| &row[name]);
        assert_eq!(json!(fields), json!([1, launch, "scale", 0, when, "f32", null]));
        assert_eq!(scratch.dump("moved", row).f32s(), (0..8).map(|i| (i * factor) as f32).collect::<Vec<_>>());
    }
    assert_eq!(column(&scratch.json(&["dumps", "moved", "--launch", "2"]), "launch"), json!([2, 2]));
    assert!(scratch.json(&["dumps", "moved", "--kernel", "!sca*"]).is_empty());

    let path = format!("moved/{}", rows[3]["path"].as_str().unwrap());
    scratch.gputap(&["dumps", "moved"]).succeeds().prints(&path).prints("f32[8]").prints("4 dumps, 0 skipped");
    fs::remove_file(scratch.join(&path)).unwrap();
    std::os::unix::fs::symlink(scale(), scratch.join(&path)).unwrap();
    let replaced = &scratch.json(&["dumps", "moved"])[3];
    assert!(replaced["path"].is_null() && replaced["skipped"].as_str().unwrap().contains("outside"), "{replaced}");
}

#[test]
fn hashes_are_listed_only_on_request() {
    let scratch = Scratch::new();
    scratch.run(&["--hash"], scale()).succeeds().says("0 dumps, 2 hashed");
    assert_eq!(scratch.gputap(&["dumps"]).succeeds().says("no dumps").stdout, "");
    assert_eq!(column(&scratch.json(&["dumps", "--hashes"]), "path"), json!([null, null]));
}

#[test]
fn bash_completes_a_flag() {
    let script = "source <($0 completions bash); COMP_WORDS=(gputap run --dump-w); COMP_CWORD=2
        _gputap gputap --dump-w run; echo ${COMPREPLY[*]}";
    assert_eq!(Scratch::new().bare("bash").args(["-c", script, GPUTAP]).succeeds().stdout, "--dump-when\n");
}

#[test]
fn the_man_page_and_the_manual_name_every_setting() {
    let scratch = Scratch::new();
    scratch.gputap(&["man", "-o", "man1"]).succeeds();
    for page in [scratch.join("man1/gputap-run.1"), format!("{ROOT}/docs/settings.md").into()] {
        let text = fs::read_to_string(&page).unwrap().replace("\\-", "-");
        for setting in gputap_format::settings::TABLE {
            let named = text.contains(setting.variable) && text.contains(&format!("--{}", setting.flag));
            assert!(named, "{} lacks {}", page.display(), setting.variable);
        }
    }
}
