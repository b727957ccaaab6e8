//! Disks that are full, limited or plain, and descriptors that run out or are taken away.

use crate::api::{Api, check_dumps, files_in, process_folders};
use crate::support::{Finish, GPUTAP, Output, Scratch, compile, library};
use std::fs;

on_both_apis!(
    a_full_disk_costs_only_the_record,
    a_file_size_limit_does_not_kill_the_program,
    a_log_that_cannot_be_written_costs_one_line,
    the_record_goes_on_after_a_shortage_of_descriptors,
    a_few_descriptors_are_enough,
    closed_descriptors_are_not_written_to_once_they_are_the_programs,
    a_filesystem_without_mappings_or_links_works,
    a_folder_that_cannot_be_written_costs_one_line,
);

/// Each cause is named once, and no call that returned is taken for one that hangs.
fn assert_honest(scratch: &Scratch, output: &Output, cause: &str) {
    let mut lines: Vec<_> = output.says(cause).stderr.lines().collect();
    lines.sort();
    assert!(lines.is_sorted_by(|a, b| a < b) && lines.len() <= 4, "{output}");
    let log = scratch.gputap(&["log", "r"]).succeeds();
    assert!(log.says("gap in process 1").stdout.lines().all(|line| line.ends_with("SUCCESS.")), "{log}");
}

fn a_full_disk_costs_only_the_record(api: Api) {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("disk")).unwrap();
    let on_small_disk = |size: &str, script: &str| {
        let mut command = scratch.bare("unshare");
        command.args(["-rm", "sh", "-c", &format!("mount -t tmpfs -o size={size} small disk && {script}")]);
        command
    };
    if !on_small_disk("1m", "true").finish().status.success() {
        return crate::support::skip("this user cannot mount a small disk in a namespace");
    }
    let script = "$0 run -q -o disk/r --dump '*' -- $1 open=20000 rounds=10 errno=50000 rounds=1 && cp -r disk/r .";
    for size in ["100k", "400k", "1m"] {
        let output = on_small_disk(size, script).arg(GPUTAP).arg(api.steps()).succeeds();
        assert_honest(&scratch, output.prints("30\n33\n"), "No space left on device");
        let (dumps, skipped) = check_dumps(&scratch);
        assert!(dumps < 33 && skipped[0].contains("No space"), "{skipped:?}");
        fs::remove_dir_all(scratch.join("r")).unwrap();
    }
}

fn a_file_size_limit_does_not_kill_the_program(api: Api) {
    // On tmpfs even a reserve beyond the limit raises the signal.
    let in_memory = tempfile::tempdir_in("/dev/shm").unwrap();
    for on_tmpfs in [false, true] {
        let scratch = Scratch::new();
        if on_tmpfs {
            std::os::unix::fs::symlink(in_memory.path(), scratch.join("r")).unwrap();
        }
        let steps = "open=20000 rounds=1 query=1 file-limit=50000 rounds=1 launch=297 errno=5000 print";
        let output = api.run(&scratch, "-q --dump *", steps).succeeds();
        assert_honest(&scratch, output.prints("303\n"), "File too large");
        let (dumps, skipped) = check_dumps(&scratch);
        assert!(dumps == 3 && skipped[0].contains("too large"), "{skipped:?}");
        scratch.gputap(&["dumps", "r"]).succeeds().says("its index could not be written in full");
        assert_eq!(api.queries(&scratch), 5002);
    }
}

fn a_log_that_cannot_be_written_costs_one_line(api: Api) {
    for (file, steps) in [("/dev/full", "errno=500"), ("log", "file-limit=1000 errno=500")] {
        let output =
            Scratch::new().preloaded(api.steps()).args(steps.split(' ')).env("GPUTAP_LOG_FILE", file).succeeds();
        assert_eq!(output.says("cannot write the log file").stderr.lines().count(), 1);
    }
    let script = "set -o pipefail; LD_PRELOAD=$0 $1 errno=50000 2>&1 | head -n 1";
    Scratch::new().bare("bash").args(["-c", script]).arg(library()).arg(api.steps()).succeeds().prints("SUCCESS");
}

fn the_record_goes_on_after_a_shortage_of_descriptors(api: Api) {
    let scratch = Scratch::new();
    let steps = "open=8 rounds=1 descriptor-limit=64 take-descriptors rounds=1 errno=999 free-descriptors rounds=1";
    let output = api.run(&scratch, "-q --dump *", steps).succeeds();
    assert_honest(&scratch, output.prints("9\n"), "Too many open files");
    let (dumps, skipped) = check_dumps(&scratch);
    assert_eq!((dumps, skipped.len()), (6, 3));
    let log = scratch.gputap(&["log", "r"]).succeeds();
    log.says("calls in its middle");
    assert!(!log.stderr.contains("index"), "{log}");
}

fn a_few_descriptors_are_enough(api: Api) {
    let scratch = Scratch::new();
    api.run(&scratch, "--dump *", "open=8 rounds=1 descriptor-limit=8 rounds=30 short-threads=50").succeeds();
    assert_eq!((check_dumps(&scratch), api.queries(&scratch)), ((93, vec![]), 100));
}

fn closed_descriptors_are_not_written_to_once_they_are_the_programs(api: Api) {
    let scratch = Scratch::new();
    let steps = "descriptor-limit=1000 open=8 rounds=1 close-from=3 query=1 close-from=3 take-descriptors query=1 \
                 free-descriptors rounds=1 close-from=0 rounds=1";
    api.run(&scratch, "--dump * --log calls --log-file log", steps).succeeds();
    assert_eq!(fs::read_to_string(scratch.join("own")).unwrap(), "");
    assert_eq!(check_dumps(&scratch), (9, vec![]));
    // With no descriptor left, one line had nowhere to go.
    let log = fs::read_to_string(scratch.join("log")).unwrap();
    assert_eq!(log.matches("SUCCESS").count(), scratch.json(&["log", "r"]).len() - 1);
}

fn a_filesystem_without_mappings_or_links_works(api: Api) {
    let scratch = Scratch::new();
    let plain = compile("tests/stress/programs/plain_filesystem.c", &["-shared", "-fPIC"]);
    let mut command = api.run(&scratch, "--dump * --dump-when both", "open=8 rounds=1 query=500 _exit=3");
    command.env("LD_PRELOAD", plain).env("SLURM_PROCID", "0").exits(3).says("3 launches, 6 dumps");
    let firsts: Vec<_> = scratch.json(&["dumps", "r"]).iter().map(|row| scratch.dump("r", row).f32s()[0]).collect();
    assert_eq!((firsts, api.queries(&scratch)), (vec![0.0, 1.0, 1.0, 2.0, 2.0, 3.0], 500));
    assert_eq!(files_in(process_folders(&scratch)[0].join("dumps")).len(), 4);
}

fn a_folder_that_cannot_be_written_costs_one_line(api: Api) {
    let settings = [("GPUTAP_DIR", "/dev/null/r"), ("GPUTAP_DUMP", "*"), ("GPUTAP_LOG", "errors")];
    let output = Scratch::new().preloaded(api.steps()).args(["open=8", "rounds=1"]).envs(settings).succeeds();
    assert_eq!(output.prints("3\n").says("cannot record in /dev/null/r").stderr.lines().count(), 1, "{output}");
}
