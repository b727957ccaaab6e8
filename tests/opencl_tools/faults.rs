//! Late faults and `--sync`. tests/gpu/test_opencl_faults.py runs the same program on a driver that needs no stand-in.

use crate::support::{Driver, Finish, Scratch, driver};
use crate::{as_gpu, bug_and_twin, only_finding, program};
use serde_json::json;

#[test]
fn a_late_fault_lists_the_launches_since_the_last_good_wait() {
    for (case, function) in
        [("finish", "clFinish"), ("read_back", "clEnqueueReadBuffer"), ("wait_for_event", "clWaitForEvents")]
    {
        let (_, output, findings) = bug_and_twin("faults", case, &[], as_gpu);
        assert_eq!(
            json!([findings.len(), findings[0]["kind"], findings[0]["function"]]),
            json!([1, "fault", function])
        );
        output.says(
            "3 launches since the last good wait:\n      launch 2: tame on queue1\n      launch 3: wild on queue1\n      \
             launch 4: tame on queue1\n    to name the one kernel, run again with --sync",
        );
    }
}

#[test]
fn sync_names_the_kernel_with_its_arguments_and_saves_its_inputs() {
    let (scratch, output, findings) = bug_and_twin("faults", "finish", &["--sync", "--dump", "wild"], as_gpu);
    let faults: Vec<_> = findings.iter().filter(|finding| finding["kind"] == "fault").collect();
    assert_eq!(json!([faults.len(), faults[0]["launch"], faults[0]["kernel"]]), json!([1, 3, "wild"]));
    output.says(
        "argument 0 float* out = mem1 (16 bytes)\n    argument 1 long index = 3\n    argument 2 float value = 2.5\n",
    );
    output.says("launch 3 (wild) has faulted in this context").prints("-36");
    let dumps = scratch.json(&["dumps"]);
    let input = dumps.iter().find(|dump| dump["when"] == "before").unwrap();
    let bytes = std::fs::read(scratch.join("gputap-runs/0002-faults").join(input["path"].as_str().unwrap())).unwrap();
    assert_eq!(bytes[12..], *[2.5f32, 2.0, 3.0, 4.0].map(f32::to_ne_bytes).as_flattened());
}

#[test]
fn sync_does_not_blame_a_launch_for_one_that_it_could_not_wait_for() {
    let (_, output, findings) = bug_and_twin("faults", "behind_held", &["--sync"], as_gpu);
    output.says("launch 2 (tame), or an earlier launch that was not waited for, faulted").says("launch 1: wild");
    assert_eq!(json!([findings[0]["kind"], findings[0]["launch"]]), json!(["fault", null]));
}

#[test]
fn sync_names_a_freed_pointer() {
    let (_, output, findings) = bug_and_twin("faults", "freed_pointer", &["--sync"], as_gpu);
    output.says("[gputap] about to launch wild: argument 0: 0x");
    assert!(findings[0]["reasons"].to_string().contains("is in mem1, which clSVMFree has freed"), "{findings:?}");
}

#[test]
fn sync_does_not_wait_behind_a_user_event_and_its_error_is_no_fault() {
    let (output, finding) = only_finding("faults", "user_event", &["--sync"]);
    assert_eq!(finding["kind"], "error");
    output.says("event2 is a user event that was set to -5");
}

#[test]
fn a_kernel_that_crashes_a_cpu_is_always_named_with_its_arguments() {
    for flags in [&[][..], &["--sync"]].repeat(5) {
        let scratch = Scratch::new();
        let output = scratch.run(flags, program("faults")).args(["finish", "bug"]).finish();
        assert_eq!(output.signal(), Some(libc::SIGSEGV), "{output}");
        output.says("unfinished: launch 3 (wild)");
        let findings = scratch.gputap(&["findings"]).exits(1);
        findings.prints("argument 0 float* out = mem1 (16 bytes)\n    argument 1 long index = 3\n");
        assert!(
            !findings.stdout.lines().any(|line| line.starts_with("unfinished") && line.contains("tame")),
            "{findings}"
        );
    }
}

/// Some drivers call back long after a launch has ended.
#[test]
fn a_crash_among_thousands_of_launches_is_named() {
    for driver in [Some(Driver::new()), driver("pocl7"), driver("rusticl")].into_iter().flatten() {
        for case in ["many", "many_in_two_queues"] {
            let scratch = Scratch::new();
            let output = scratch.run(&[], program("faults")).args([case, "bug"]).envs(driver.clone()).finish();
            assert_eq!(output.signal(), Some(libc::SIGSEGV), "{output}");
            // Each queue leaves at most one suspect.
            let named: Vec<_> = output.stderr.lines().filter(|line| line.contains("unfinished: launch")).collect();
            assert!(named.len() <= if case == "many" { 1 } else { 2 }, "{output}");
            output.says("unfinished: launch 1777 (wild)");
        }
    }
}
