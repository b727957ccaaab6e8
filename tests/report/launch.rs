//! The view of one launch, and what a call tells of itself.

use crate::support::model::Model;
use crate::support::written::{Written, queue, write_signal};
use crate::support::{Finish, Scratch, compile, opencl_program, stand_in_driver};
use crate::{browse, dumped, fits_a_phone, is_in_sight, pond, ramp};

#[test]
fn a_finding_leads_to_its_launch_with_arguments_dumps_and_bar() {
    let scratch = Scratch::new();
    let flags = ["-o", "r", "--dump", "*", "--check", "nan", "--time"];
    scratch.run(&flags, opencl_program("examples/nan_hunt.c")).succeeds();
    let mut browser = browse(&scratch, &[], "");
    browser.click(".finding [href^='#launch']");
    browser.sees("h1", "launch 8 (wave_speed)");
    browser.sees("dl", "Global size [64, 48]");
    browser.sees(".arguments", "1 speed float* mem2, 12 KiB");
    browser.sees(".arguments", "2 gravity float 9.81");
    browser.sees(".finding", "NaN");
    browser.sees(".readout", "wave_speed launch 8");
    browser.click(".dumped tr:last-child a");
    browser.sees(".details h2", "launch 8 (wave_speed), argument 1 \"speed\"");
    browser.click(".details [href^='#launch']");
    browser.click(".neighbours :last-child");
    browser.sees("h1", "launch 9 (ripple)");
    browser.eval("location.hash = 'launch/1/19'");
    browser.sees("main", "That launch is not in this page");
}

#[test]
fn the_list_of_calls_leads_to_a_launch() {
    let scratch = pond();
    let mut browser = browse(&scratch, &[], "calls");
    browser.press("/ # 8 Enter");
    browser.sees(".chosen", "gravity=9.81");
    browser.click(".chosen h2 a");
    browser.sees(".launch-view .finding", "launch 8 (wave_speed)");
}

#[test]
fn without_dumps_a_launch_has_the_arguments_that_were_set() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r"], opencl_program("tests/report/programs/cloned.c")).succeeds();
    let mut browser = browse(&scratch, &[], "launch/1/1");
    browser.sees(".arguments", "0 mem1 1 0x3fc00000 (probably the f32 1.5)");
    browser.click(".neighbours a");
    browser.sees(".arguments", "0 mem1 1 0x40200000 (probably the f32 2.5)");
}

#[test]
fn a_cuda_launch_has_its_grid_and_the_types_of_its_signature() {
    let (scratch, driver) = (Scratch::new(), stand_in_driver());
    let program = compile("tests/both/programs/steps.c", &["-DCUDA", &format!("-L{}", driver.display()), "-lcuda"]);
    let mut run = scratch.run(&["-o", "r", "--dump", "*"], program);
    run.env("LD_LIBRARY_PATH", driver).env("KERNELS", driver.join("kernels.image"));
    run.args(["ramp a 1 64", "scale a b 0.5 64", "wait"]).succeeds();
    let mut browser = browse(&scratch, &[], "launch/1/2");
    browser.sees("h1", "launch 2 (scale)");
    browser.sees("dl", "Grid [2, 1, 1] Block [32, 1, 1]");
    browser.sees("dl", "cuLaunchKernel");
    browser.sees(".arguments", "2 float 0.5 3 int 64");
    browser.sees(".dumped", "argument 1 after 0.5 32");
}

#[test]
fn a_launch_of_a_model_has_its_labels_and_tensors_on_each_rank() {
    let scratch = Scratch::new();
    for rank in 0..2 {
        let mut model = Model::new(&scratch.join("r"), Some(rank), false);
        let weight = model.upload(Some("head.weight".into()), &[2, 3], ramp(6));
        model.module = format!("head{rank}");
        for step in 0..3 {
            model.written.tag.step = step;
            model.launch("mm", &[&weight], &[6], ramp(6));
        }
        model.written.exit();
    }
    let mut browser = browse(&scratch, &[], "launch/2/3");
    browser.sees("dl", "Step 2 Phase forward Module head1 Operator aten::mm");
    browser.sees(".arguments", "head.weight f32[2, 3]");
    browser.press("4");
    browser.sees("[role=status]", "12 rows");
    browser.enter("[type=search]", "step 1 head0");
    assert_eq!(browser.text("[role=status]"), "1 row");
    browser.sees(".list", "#2 mm_kernel");
}

#[test]
fn a_launch_has_the_figures_that_values_recorded() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r", "--values"], opencl_program("examples/heat.c")).succeeds();
    let mut browser = browse(&scratch, &[], "launch/1/1");
    // One hot cell of 256 leaves 3, -5 and 3, whose mean square is 43 / 256.
    browser.sees(".values tbody", "argument 1 \"next\" f32 256 -5 3 0.003906 0.4098 253 0 0");
    browser.click(".neighbours a");
    browser.sees(".values tbody", "f32 256 -30 43");
    fits_a_phone(&mut browser);
}

#[test]
fn a_skipped_dump_says_why_in_its_launch_and_in_the_list() {
    let scratch = dumped(2, &[ramp(4)], |buffer| (buffer.parts, buffer.skipped) = (vec![], Some("too large".into())));
    let mut browser = browse(&scratch, &[], "launch/1/1");
    browser.sees(".dumped", "too large");
    browser.click(".dumped a");
    browser.sees(".details", "Skipped too large");
}

#[test]
fn a_failed_call_has_its_reason_and_line_and_so_has_its_repeat() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r"], opencl_program("tests/report/programs/twice.c")).succeeds();
    let mut browser = browse(&scratch, &[], "calls?show=failed");
    for is_repeat in [false, true] {
        browser.press("ArrowDown");
        browser.wait(&format!("document.querySelector('.chosen').innerText.includes('It repeats') === {is_repeat}"));
        browser.sees(".chosen .finding", "twice.c:7");
        browser.sees(".chosen .finding pre", "size");
        assert!(is_in_sight(&mut browser, ".chosen .finding dd"));
    }
}

#[test]
fn an_unfinished_call_is_found_and_its_finding_leads_to_it_and_not_to_another_thread() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.launch("step", queue(1), None);
    process.call("clFlush", 9000, 0);
    (process.thread, process.now) = (2, 5000);
    process.enter("clFinish");
    drop(process);
    write_signal(&scratch.join("r"), libc::SIGKILL);
    let mut browser = browse(&scratch, &[], "");
    browser.click(".finding [href^='#calls']");
    browser.sees(".chosen", "Result never returned");
    browser.sees(".chosen .finding", "never returned on thread 2");
    browser.enter("[type=search]", "unfinished");
    assert_eq!(browser.text("[role=status]"), "1 row");
}
