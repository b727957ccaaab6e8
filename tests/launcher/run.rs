//! `gputap run`: settings, folders and the closing lines.

use crate::scale;
use crate::support::{Finish, Scratch, compile};
use gputap_format::settings::TABLE;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

#[test]
fn it_logs_only_errors_and_closes_with_the_counts() {
    let scratch = Scratch::new();
    let output = scratch.run(&["--dump", "*"], scale()).arg("error").succeeds();
    assert_eq!(output.stdout, "28\n");
    assert!(!output.stderr.contains("SUCCESS"), "{output}");
    output
        .says("[OpenCL] clCreateBuffer CL error: CL_INVALID_BUFFER_SIZE\n")
        .says("[gputap] 15 calls, 1 error, 2 launches, 2 dumps (64 B)\n")
        .says("[gputap] 1 finding: 1 error\n")
        .says("[gputap] recorded in gputap-runs/0001-scale\n")
        .says("[gputap] next: `gputap findings gputap-runs/0001-scale`, `gputap dumps gputap-runs/0001-scale`");
    assert_eq!(scratch.run(&["--quiet"], scale()).succeeds().stderr, "");
}

#[test]
fn the_closing_lines_count_processes_and_skipped_dumps() {
    let scratch = Scratch::new();
    // Each process has room for one dump of 32 bytes and its header.
    let mut twice = scratch.run(&["--dump", "*", "--dump-limit", "50"], "sh");
    let output = twice.args(["-c", "$0; $0"]).arg(scale()).succeeds();
    output.says("28 calls, 0 errors, 4 launches, 2 dumps (64 B) in 2 processes; 2 skipped (the first: ");
}

#[test]
fn the_closing_lines_name_the_kernels_when_none_was_selected() {
    let scratch = Scratch::new();
    let closing = |flags: &[&str]| scratch.run(flags, scale()).succeeds();
    closing(&["--dump", "scael"]).says("no launch was selected by scael; the kernels are scale\n");
    closing(&["--capture", "scale", "--launches", "9-"]).says("no launch among 9- was selected by scale");
    for flags in [&["--dump", "scale"][..], &["--dump", "scale", "--ranks", "1"], &[]] {
        assert!(!closing(flags).stderr.contains("selected"), "{flags:?}");
    }
}

#[test]
fn every_flag_sets_its_variable_in_place_of_an_inherited_one() {
    let scratch = Scratch::new();
    let mut command = scratch.gputap(&["run", "-q"]);
    let mut expected = Vec::new();
    for setting in TABLE {
        let value = match setting.value_name {
            None | Some("on|off") => "on",
            Some("LEVEL") => "args",
            Some("WHEN") => "both",
            Some("RULES") => "k:0=f32",
            Some("KIND:GLOB") => "error:k",
            Some("CHECKS") => "leaks",
            Some("ACTION") => "exit",
            Some("FILTER") => "off",
            Some("DIR") => scratch.path().to_str().unwrap(),
            Some("PATH") => "/dev/null",
            Some(_) => "7",
        };
        command.env(setting.variable, "!").arg(format!("--{}", setting.flag)).args(setting.value_name.map(|_| value));
        expected.push(format!("{}={value}", setting.variable));
    }
    let output = command.arg("env").succeeds();
    let mut set: Vec<_> = output.stdout.lines().filter(|line| line.starts_with("GPUTAP_")).collect();
    set.sort();
    expected.sort();
    assert_eq!(set, expected);
}

#[test]
fn repeated_flags_add_up_and_paths_outlast_a_change_of_directory() {
    let scratch = Scratch::new();
    let flags = ["--dump", "a", "--dump", "!b", "--log", "off", "--log", "calls", "--log-file", "%p.log", "-o", "r"];
    let variables = ["GPUTAP_DUMP", "GPUTAP_LOG", "GPUTAP_LOG_FILE", "GPUTAP_DIR"];
    let here = scratch.path().canonicalize().unwrap().display().to_string();
    let output = scratch.run(&flags, "printenv").args(variables).succeeds();
    assert_eq!(output.stdout, format!("a,!b\ncalls\n{here}/%p.log\n{here}/r\n"));
    for (inherited, used) in [(" ", "errors\n"), ("args", "args\n")] {
        assert_eq!(scratch.run(&[], "printenv").arg("GPUTAP_LOG").env("GPUTAP_LOG", inherited).succeeds().stdout, used);
    }
}

#[test]
fn a_bad_setting_stops_it_before_anything_starts() {
    let scratch = Scratch::new();
    let refuses = |flags: &[&str], variable: &[(&str, &str)], complaint: &str| {
        let output = scratch.run(flags, "touch").arg("started").envs(variable.iter().copied()).exits(2);
        output.says(complaint);
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
        output.stderr.lines().count()
    };
    assert_eq!(refuses(&["--dump-when", "befor"], &[], "--dump-when (GPUTAP_DUMP_WHEN): \"befor\" is not one of"), 1);
    assert_eq!(refuses(&["--launches", "-3"], &[], "GPUTAP_LAUNCHES"), 1);
    assert_eq!(refuses(&["--launches", "0"], &[], "launches count from 1"), 1);
    assert_eq!(refuses(&["--debug", "gputap=loud"], &[], "--debug (GPUTAP_DEBUG): \"gputap=loud\" is not a filter"), 1);
    assert_eq!(refuses(&["--source-dir", "missing"], &[], "\"missing\" is not a folder"), 1);
    assert_eq!(
        refuses(&[], &[("GPUTAP_DUMPS", "*")], "GPUTAP_DUMPS is not a setting; the nearest is GPUTAP_DUMP\n"),
        1
    );
    assert_eq!(refuses(&["--check", "nans"], &[("GPUTAP_SYNC", "maybe")], "the nearest is nan\n"), 2);
    refuses(&["--fail-on", "error,bonds"], &[], "the nearest is bounds");
    refuses(&["--dmup", "*"], &[], "--dump");
}

#[test]
fn the_programs_arguments_are_its_own() {
    let scratch = Scratch::new();
    let mut command = scratch.gputap(&["run", "-q", "printf", "%s|", "--dump", "--", "a b", ""]);
    let output = command.arg(OsStr::from_bytes(b"\xff")).succeeds();
    assert_eq!(output.stdout, "--dump|--|a b||\u{fffd}|");
}

#[test]
fn a_folder_is_private_and_holds_one_run() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("mine")).unwrap();
    scratch.preloaded(scale()).env("GPUTAP_DIR", "preloaded").succeeds();
    for folder in ["mine", "new/é run"] {
        scratch.run(&["-o", folder], scale()).succeeds();
        assert_eq!(scratch.join(folder).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    for folder in ["mine", "new/é run", "preloaded"] {
        for rank in [&[][..], &[("RANK", "1")]] {
            let output = scratch.run(&["-o", folder], scale()).envs(rank.iter().copied()).exits(2);
            assert_eq!(output.says(&format!("{folder} already holds a run")).stdout, "");
        }
        assert_eq!(scratch.json(&["log", folder]).len(), 14);
    }
}

#[test]
fn a_run_among_other_files_is_private_too() {
    let scratch = Scratch::new();
    let used = scratch.join("used");
    fs::create_dir(&used).unwrap();
    fs::write(used.join("notes"), "").unwrap();
    scratch.run(&["-o", "used"], scale()).succeeds();
    let made: Vec<_> = fs::read_dir(used).unwrap().flatten().filter(|entry| entry.file_name() != "notes").collect();
    assert!(made.iter().any(|entry| entry.file_name() == "run.json"));
    for entry in made {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
}

#[test]
fn a_missing_driver_is_named() {
    let scratch = Scratch::new();
    let mut command = scratch.run(&[], "clinfo");
    command.env("OCL_ICD_VENDORS", scratch.join("none")).succeeds().says("the loader found no OpenCL driver");
}

#[test]
fn of_launchers_that_race_for_a_folder_one_wins() {
    let scratch = Scratch::new();
    let racing = [(); 8].map(|()| scratch.run(&["-o", "r"], "true").start());
    let mut codes = racing.map(|running| running.finish().code().unwrap());
    codes.sort();
    assert_eq!(codes, [0, 2, 2, 2, 2, 2, 2, 2]);
}

#[test]
fn a_folder_that_cannot_be_written_costs_one_line() {
    let scratch = Scratch::new();
    fs::write(scratch.join("file"), "").unwrap();
    let output = scratch.run(&["-o", "file/r", "--dump", "*"], scale()).succeeds();
    output.says("cannot write to file/r").prints("28");
    assert_eq!(output.stderr.lines().count(), 1, "{output}");
    assert!(!scratch.join("gputap-runs").exists());
    scratch.run(&["-o", "file/r", "--fail-on", "error"], scale()).exits(2).says("cannot be judged");
}

#[test]
fn the_latest_run_is_the_last_one_made_from_this_directory() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    scratch.gputap(&["log"]).exits(2).says("no run");
    scratch.run(&[], scale()).succeeds();
    scratch.run(&["-o", elsewhere.join("r").to_str().unwrap()], scale()).arg("error").succeeds();
    assert_eq!(scratch.json(&["log"]).len(), 15);
    elsewhere.gputap(&["log"]).exits(2);
    scratch.run(&[], scale()).args(["error", "thread"]).succeeds();
    assert_eq!(scratch.json(&["log"]).len(), 16);
}

#[test]
fn an_exported_folder_counts_as_the_latest_run() {
    let scratch = Scratch::new();
    scratch.run(&[], "true").succeeds();
    scratch.preloaded(scale()).env("GPUTAP_DIR", "preloaded").succeeds();
    let calls = scratch.gputap(&["log", "--json"]).env("GPUTAP_DIR", "preloaded").succeeds().json();
    assert_eq!(calls.len(), 14);
}

#[test]
fn other_preloads_stay_and_a_second_gputap_goes() {
    let scratch = Scratch::new();
    let library = crate::support::library().display();
    let mut command = scratch.run(&[], "printenv");
    command.arg("LD_PRELOAD").env("LD_PRELOAD", format!("libm.so.6 {library}:libdl.so.2"));
    assert_eq!(command.succeeds().stdout, format!("{library}:libm.so.6:libdl.so.2\n"));
}

#[test]
fn a_program_built_with_asan_runs_with_its_own_options() {
    let program = compile("tests/launcher/programs/scale.c", &["-fsanitize=address", "-lOpenCL"]);
    // The program leaks, and would fail without that option.
    Scratch::new().run(&[], program).env("ASAN_OPTIONS", "detect_leaks=0").succeeds().says("14 calls").prints("28");
}

#[test]
fn it_says_why_it_may_have_seen_no_gpu_call() {
    let scratch = Scratch::new();
    scratch.run(&[], "true").succeeds().says("no GPU call was seen in true").says("RTLD_DEEPBIND");
    let linked_statically = compile("tests/launcher/programs/signals.c", &["-static"]);
    scratch.run(&[], linked_statically).arg("state").succeeds().says("no GPU call").says("it is statically linked");
    scratch.bare("install").args(["-m", "4700", "/bin/true", "setuid"]).succeeds();
    scratch.run(&[], "./setuid").succeeds().says("it is setuid or setgid");
}

#[test]
fn fail_on_turns_success_into_failure_for_its_kinds_alone() {
    let scratch = Scratch::new();
    scratch.run(&["--fail-on", "any"], scale()).succeeds();
    scratch.run(&["--fail-on", "fault,unfinished"], scale()).arg("error").succeeds();
    for flags in
        [&["--fail-on", " Errors , fault"][..], &["--fail-on=error", "--fail-on=fault"], &["-q", "--fail-on=any"]]
    {
        scratch.run(flags, scale()).arg("error").exits(1).says("--fail-on: failing for 1 finding, starting with error");
    }
    scratch.run(&["--fail-on", "error"], "sh").args(["-c", "$0 error; exit 7"]).arg(scale()).exits(7);
}

#[test]
fn fail_on_turns_on_the_check_that_it_needs() {
    let scratch = Scratch::new();
    scratch.run(&["--fail-on", "nan"], scale()).succeeds().says("check coverage: 100 %");
    scratch.run(&["--fail-on", "nan", "--check", "inf"], scale()).arg("nan").exits(1).says("1 finding: 1 nan");
    scratch.run(&["--fail-on", "leak"], scale()).exits(1);
}

#[test]
fn exact_extents_sets_the_frameworks_switches_and_says_so() {
    let scratch = Scratch::new();
    // It stands in for CuPy's one call, which shows only that the hook makes that call.
    fs::write(scratch.join("cupy.py"), "class cuda:\n    def set_allocator(to): print('allocator', to)\n").unwrap();
    fs::write(scratch.join("sitecustomize.py"), "print('own site')\n").unwrap();
    let python = |flags: &[&str]| {
        let script = "import os, cupy; print(*map(os.getenv, ['XLA_PYTHON_CLIENT_ALLOCATOR', 'PYTORCH_NO_CUDA_MEMORY_CACHING']))";
        let mut command = scratch.run(flags, "/usr/bin/python3");
        command.args(["-c", script]).env("PYTHONPATH", scratch.path());
        command
    };
    assert_eq!(python(&[]).succeeds().stdout, "own site\nNone None\n");
    let output = python(&["--exact-extents"]).succeeds();
    assert_eq!(output.stdout, "own site\nallocator None\ncuda_async 1\n");
    output.says("set XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async").says("set PYTORCH_NO_CUDA_MEMORY_CACHING=1").says("CuPy");
    python(&["--exact-extents"])
        .env("PYTORCH_NO_CUDA_MEMORY_CACHING", "0")
        .succeeds()
        .prints("cuda_async 0")
        .says("left");
}
