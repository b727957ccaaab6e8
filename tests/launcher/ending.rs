//! `gputap run` starts, takes signals and ends as the program would.

use crate::scale;
use crate::support::{Finish, GPUTAP, ROOT, Scratch, compile};
use std::fs;
use std::path::PathBuf;

fn signals() -> PathBuf {
    compile("tests/launcher/programs/signals.c", &[])
}

fn ending(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.join("r/ending.json")).unwrap()
}

#[test]
fn the_exit_status_is_the_programs() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r"], "sh").args(["-c", "exit 42"]).exits(42);
    assert_eq!(ending(&scratch), r#"{"exit_code":42,"signal":null}"#);
}

#[test]
fn it_dies_of_the_programs_signal_after_its_closing_lines() {
    let scratch = Scratch::new();
    let output = scratch.run(&["-o", "r", "--fail-on", "any"], scale()).arg("crash").finish();
    assert_eq!(output.says("ended by signal 11").says("14 calls").signal(), Some(libc::SIGSEGV));
    assert_eq!(ending(&scratch), r#"{"exit_code":null,"signal":11}"#);
    for signal in [libc::SIGKILL, libc::SIGPIPE, libc::SIGTERM] {
        let output = scratch.run(&[], "sh").args(["-c", &format!("kill -{signal} $$")]).finish();
        assert_eq!(output.signal(), Some(signal));
    }
}

#[test]
fn a_program_that_cannot_start_gives_a_shells_status_and_leaves_no_run() {
    let scratch = Scratch::new();
    fs::write(scratch.join("text"), "#!/no/such/interpreter\n").unwrap();
    scratch.bare("install").args(["text", "local-script"]).succeeds();
    let cases = [
        ("no-such-program", 127, "no such program"),
        ("local-script", 127, "did you mean ./local-script?"),
        ("./local-script", 127, "its interpreter"),
        ("./text", 126, "Permission denied"),
    ];
    for (program, code, why) in cases {
        let output = scratch.run(&["-o", "r"], program).exits(code);
        assert_eq!(output.says(program).says(why).stderr.lines().count(), 1);
        assert!(!scratch.join("r").exists());
    }
}

#[test]
fn signals_reach_the_program() {
    let scratch = Scratch::new();
    let mut running = scratch.run(&[], signals()).start();
    running.wait_for("ready");
    for signal in [libc::SIGINT, libc::SIGHUP, libc::SIGUSR1, libc::SIGQUIT] {
        running.signal(signal);
        running.wait_for(&format!("got {signal}\n"));
    }
    running.signal(libc::SIGTERM);
    assert_eq!(running.finish().code(), Some(5));
}

#[test]
fn ctrl_c_reaches_the_program_once() {
    let scratch = Scratch::new();
    let mut terminal = scratch.bare("/usr/bin/python3");
    terminal.arg(format!("{ROOT}/tests/launcher/programs/terminal.py")).args([GPUTAP, "run"]).arg(signals());
    assert_eq!(terminal.exits(5).stdout.matches("got 2\r").count(), 1);
}

#[test]
fn killing_gputap_kills_the_program() {
    let scratch = Scratch::new();
    let mut running = scratch.run(&[], signals()).start();
    let status = format!("/proc/{}/status", running.wait_for("ready").split(' ').next().unwrap());
    running.signal(libc::SIGKILL);
    running.finish();
    let gone = (0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        fs::read_to_string(&status).ok().is_none_or(|status| status.contains("zombie"))
    });
    assert!(gone);
}

#[test]
fn the_program_inherits_input_and_ignored_and_blocked_signals() {
    let scratch = Scratch::new();
    let inherited = |before: &[&str]| {
        let mut command = scratch.bare("env");
        command.args(["--ignore-signal=HUP,CHLD,PIPE", "--block-signal=USR1"]).args(before).arg(signals()).arg("state");
        command.succeeds().prints("blocked 10\n").prints("ignored 17\n").stdout.clone()
    };
    assert_eq!(inherited(&[GPUTAP, "run"]), inherited(&[]));
    assert_eq!(scratch.bare("sh").args(["-c", "echo input | $0 run cat", GPUTAP]).succeeds().stdout, "input\n");
}
