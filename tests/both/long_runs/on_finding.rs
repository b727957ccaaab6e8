use super::{Api, counting, dumps, findings};
use crate::support::{Finish, Scratch};

on_both! {
    each_action_ends_the_program_and_leaves_only_the_finding
    a_nan_ends_it_with_its_evidence_saved
    a_finding_on_the_programs_thread_waits_for_the_dumps
    healthy_and_ignored_programs_run_to_their_end
    a_leak_changes_the_status
}

/// Launch 4 writes past the end of its buffer, and launches follow that nothing waits for.
const OVERRUN: &str = "fill a 0; times 3 add a 1 64; poke a 64 1; times 50 add a 1 64; wait; say end";

fn each_action_ends_the_program_and_leaves_only_the_finding(api: Api) {
    let endings = [("exit", Some(1), None), ("abort", None, Some(libc::SIGABRT)), ("trap", None, Some(libc::SIGTRAP))];
    for (action, code, signal) in endings {
        let scratch = Scratch::new();
        let output = api.run(&scratch, &format!("--check bounds --on-finding {action}"), OVERRUN).finish();
        assert_eq!((output.code(), output.signal(), &*output.stdout), (code, signal, ""), "{output}");
        assert_eq!(findings(&scratch), [("bounds".into(), Some(4))]);
        output.says(&format!("--on-finding {action} ended the program: launch 4 (poke) wrote past the end"));
        // An emulator names the signal itself.
        let ours: String = output.stderr.lines().filter(|line| !line.starts_with("qemu: ")).collect();
        assert!(["gap", "not checked", "signal"].iter().all(|word| !ours.contains(word)), "{output}");
    }
}

fn a_nan_ends_it_with_its_evidence_saved(api: Api) {
    let scratch = Scratch::new();
    let steps = "fill a 0; fill b 0; times 3 add b 1 64; divide a a c 64; read c 64; say end";
    assert_eq!(api.run(&scratch, "--check nan --on-finding exit", steps).exits(1).stdout, "");
    assert_eq!(findings(&scratch), [("nan".into(), Some(4))]);
    assert_eq!(scratch.json(&["show", "--launch", "4", "--arg", "2"])[0]["nan"], 64);
}

fn a_finding_on_the_programs_thread_waits_for_the_dumps(api: Api) {
    let scratch = Scratch::new();
    let steps = "fill a 0; times 20 add a 1 64; scale b c 2 64; wait; say end";
    assert_eq!(api.run(&scratch, "-o run --check uninit --dump add --on-finding exit", steps).exits(1).stdout, "");
    assert_eq!(findings(&scratch), [("uninit".into(), Some(21))]);
    assert_eq!(dumps(&scratch, "run"), counting(1..=20));
}

fn healthy_and_ignored_programs_run_to_their_end(api: Api) {
    let (scratch, flags) = (Scratch::new(), "--check nan,inf,bounds,uninit,leaks --on-finding abort --fail-on any");
    api.run(&scratch, flags, &OVERRUN.replace("poke a 64", "poke a 63")).succeeds().prints("end");
    api.run(&scratch, &format!("{flags} --ignore bounds:poke"), OVERRUN).succeeds().prints("end");
}

fn a_leak_changes_the_status(api: Api) {
    let scratch = Scratch::new();
    api.run(&scratch, "--check leaks --on-finding exit", "fill a 0; leak a; say end").exits(1).prints("end");
    assert_eq!(findings(&scratch), [("leak".into(), None)]);
}
