//! dpnp on Intel's runtime.

use crate::pick;
use crate::support::{Finish, ROOT, Scratch, driver, driver_prefix};
use serde_json::json;
use std::process::Command;

/// Runs a program of programs/, under `gputap run` if there are flags. `None` once the test has been said to be skipped.
fn python(scratch: &Scratch, flags: &str, program: &str, word: &str) -> Option<Command> {
    let (variables, python) = (driver("dpnp")?, driver_prefix("dpnp").join("bin/python"));
    let flags: Vec<_> = flags.split_whitespace().collect();
    let mut command = if flags.is_empty() { scratch.bare(python) } else { scratch.run(&flags, python) };
    command.arg(format!("{ROOT}/tests/usm/programs/{program}")).arg(word).envs(variables);
    Some(command)
}

#[test]
#[ignore = "needs `scripts/drivers install dpnp`"]
fn the_launch_of_the_square_root_is_named_and_replays() {
    let scratch = Scratch::new();
    let Some(mut command) = python(&scratch, "-o run --check nan --capture *", "root.py", "strided") else { return };
    command.succeeds().prints("nan");
    let found = pick(&scratch.json(&["findings", "run"]), &["origin", "launch", "kernel", "element"]);
    assert_eq!(found, json!([["born", 1, "sqrt_strided_kernel<float>", 37]]));
    scratch.gputap(&["replay", "run", "--launch", "1"]).envs(driver("dpnp").unwrap()).succeeds().prints("bit for bit");
}

#[test]
#[ignore = "needs `scripts/drivers install dpnp`"]
fn a_square_root_that_onemkl_takes_on_the_host_is_blamed_on_no_launch() {
    let scratch = Scratch::new();
    let Some(mut command) = python(&scratch, "-o run --check nan", "root.py", "contiguous") else { return };
    command.succeeds();
    let found = pick(&scratch.json(&["findings", "run"]), &["origin", "kernel", "element"]);
    assert_eq!(found, json!([["inherited", "add_strided_kernel<float>", 37]]));
}

#[test]
#[ignore = "needs `scripts/drivers install dpnp`"]
fn a_healthy_program_is_clean_and_has_the_same_results_with_everything_on() {
    for kind in ["device", "shared"] {
        let scratch = Scratch::new();
        let Some(mut bare) = python(&scratch, "", "solver.py", kind) else { return };
        let flags = "--check all --fail-on any --values --hash --transfers --capture * --time";
        let watched = python(&scratch, flags, "solver.py", kind).unwrap().succeeds();
        assert_eq!(watched.says("check coverage: 100 %").stdout, bare.succeeds().stdout);
    }
}
