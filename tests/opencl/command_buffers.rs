//! The kernels of `cl_khr_command_buffer`, in the versions of PoCL 3.1 and 7.1.

use crate::dumps::{BOTH, compare};
use crate::support::{Driver, driver, pocl7};
use crate::support::{Finish, Output, Scratch};

fn drivers() -> impl Iterator<Item = Driver> {
    ["pocl3", "pocl7"].into_iter().filter_map(driver)
}

fn record(driver: &Driver, flags: &[&str], situation: &str) -> (Scratch, Output) {
    let scratch = Scratch::new();
    let output = crate::command(&scratch, flags, "command_buffers", situation).envs(driver.clone()).finish();
    (scratch, output)
}

#[test]
fn each_kernel_is_dumped_between_the_copies_and_fills() {
    for driver in drivers() {
        for situation in ["in_order", "out_of_order"] {
            let (scratch, output) = record(&driver, &BOTH, situation);
            assert_eq!(output.code(), Some(0), "{output}");
            // `CL_COMMAND_COMMAND_BUFFER_KHR`
            compare(&scratch, output.prints("type 0x12a8"), |_| true);
        }
    }
}

#[test]
fn a_healthy_buffer_passes_every_check() {
    for driver in drivers() {
        for situation in ["in_order", "out_of_order"] {
            let flags = ["--check", "nan,inf,bounds,uninit,order,usage", "--time"];
            let (scratch, output) = record(&driver, &flags, situation);
            assert_eq!(output.code(), Some(0), "{output}");
            scratch.gputap(&["findings", "run"]).succeeds();
        }
    }
}

#[test]
fn a_kernel_keeps_the_arguments_that_it_was_recorded_with() {
    let Some(driver) = pocl7() else { return };
    let (scratch, output) = record(&driver, &[&BOTH[..], &["--capture", "*"]].concat(), "one_kernel_twice");
    assert_eq!(output.code(), Some(0), "{output}");
    compare(&scratch, &output, |_| true);
    scratch.gputap(&["replay", "run", "--launch", "2"]).envs(driver).succeeds().prints("bit for bit");
}

#[test]
fn a_drivers_fault_is_not_hidden() {
    let Some(driver) = driver("pocl3") else { return };
    let (_, output) = record(&driver, &BOTH, "one_kernel_twice");
    assert_eq!(output.says("this driver may use the later ones").code(), Some(99));
}

#[test]
fn commands_without_a_sync_point_race() {
    for driver in drivers() {
        let (scratch, output) = record(&driver, &["--check", "order"], "racing");
        output.says("no sync point of commands1 orders them");
        let findings = scratch.gputap(&["findings", "run", "--json"]).finish().json();
        assert!(findings.len() == 1 && findings[0]["kind"] == "order" && findings[0]["launch"] == 2, "{findings:?}");
        let mut browser = crate::support::browser::Browser::of_report(&scratch, "run");
        browser.sees(".lanes", "queue2 bump launch 1 both have mem1 queue2 bump launch 2");
    }
}

#[test]
fn a_plain_run_numbers_the_kernels() {
    for driver in drivers() {
        record(&driver, &[], "in_order").1.says("4 launches");
    }
}

#[test]
fn a_buffer_that_runs_whole_makes_the_verdict_incomplete() {
    for driver in drivers() {
        let (scratch, output) = record(&driver, &["--check", "nan"], "released_memory");
        assert_eq!(output.says("it uses mem1, which the program has released").code(), Some(0));
        scratch.gputap(&["nan", "run"]).exits(2);
    }
}
