//! Runs that do not fit.

use crate::support::model::Model;
use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch};
use crate::{NAN_PIXELS, browse};

/// Numbers that do not compress.
fn noise() -> impl FnMut() -> u64 {
    let mut state = 1u64;
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        state >> 40
    }
}

#[test]
fn a_large_run_keeps_its_ends_its_errors_and_its_nan_and_says_what_went() {
    const CALLS: u64 = 90_000;
    let (scratch, mut noise) = (Scratch::new(), noise());
    let mut process = Written::new(&scratch.join("r"));
    for call in 0..CALLS - 3000 {
        process.enter(if call == 0 { "clFinish" } else { "clFlush" });
        process.leave(noise(), if call == 40_000 { -5 } else { 0 }, |details| details.extra("x").unsigned(noise()));
    }
    for launch in 1..=3000 {
        let side = if launch == 1500 { 800 } else { 16 };
        let mut values: Vec<_> = (0..side * side).map(|_| noise() as f32).collect();
        if launch == 1500 {
            values[333 * 800 + 555] = f32::NAN;
        }
        let launched = process.launch("step", queue(1), None);
        process.dump(launched, side, &[&values]);
    }
    process.exit();
    let mut browser = browse(&scratch, &["--size", "2MB"], "");
    let bytes = scratch.join("page.html").metadata().unwrap().len();
    assert!((1_200_000..=2_000_000).contains(&bytes), "{bytes}");
    browser.sees(".tiles", "90,000 calls 1 error 3,000 launches 3,000 dumps");
    browser.sees("main", "dumps from the middle of the run");
    browser.sees(".picture", "Shrunk");
    browser.wait(&format!("{NAN_PIXELS} > 0"));
    browser.tab_to(".panes");
    browser.press("n");
    browser.sees(".picture", "(x 555, y 333) = NaN");

    let remarks = browser.text("li");
    let left_out: u64 =
        remarks.split_once(" calls from the middle").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap();
    browser.press("4");
    browser.sees(".list", "clFinish");
    browser.press("End");
    browser.sees(".chosen", "launch 3000 (step)");
    browser.press("/ t h r e a d Enter");
    assert_eq!(browser.text("[role=status]").replace(',', ""), format!("{} rows", CALLS - left_out));
    browser.press("/ o u t _ o f Enter");
    browser.sees(".chosen", "CL_OUT_OF_RESOURCES");
}

#[test]
fn a_choice_of_launches_narrows_the_dumps_but_not_the_verdict() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for value in [1.0, f32::NAN, 3.0] {
        let launched = process.launch("step", queue(1), None);
        process.dump(launched, 1, &[&[value]]);
    }
    process.exit();
    scratch.gputap(&["report", "r", "-o", "page.html", "--launches", "3"]).succeeds().says("left out: 2 dumps outside");
    let mut browser = browse(&scratch, &["--launches", "3"], "");
    browser.sees(".finding", "launch 2 (step)");
    browser.press("5");
    browser.sees(".details h2", "launch 3 (step)");
}

#[test]
fn the_launch_of_the_verdict_keeps_its_arguments_when_those_around_it_go() {
    let (scratch, mut noise) = (Scratch::new(), noise());
    let mut process = Written::new(&scratch.join("r"));
    for launch in 1..=30_000 {
        let launched = process.launch(&format!("k{}_{}_{}", noise(), noise(), noise()), queue(1), None);
        if launch == 15_000 {
            process.dump(launched, 1, &[&[f32::NAN]]);
        }
    }
    process.exit();
    let mut browser = browse(&scratch, &["--size", "2MB"], "launch/1/15000");
    assert!(scratch.join("page.html").metadata().unwrap().len() <= 2_000_000);
    browser.sees("dl", "Call There was no room for it in this page");
    browser.sees(".arguments", "mem1, 4 B");
    browser.press("1");
    browser.sees("main", "launches without labels and arguments");
}

#[test]
fn the_figures_of_values_keep_to_the_size_and_stay_at_the_ends_of_the_run() {
    let (scratch, mut noise) = (Scratch::new(), noise());
    let mut model = Model::new(&scratch.join("r"), None, false);
    let ones = model.upload(None, &[2], vec![1.0; 2]);
    for _ in 0..12_000 {
        let name = (0..20).map(|_| format!("{:x}", noise())).collect();
        let mut weight = model.upload(Some(name), &[2], vec![2.0, 3.0]);
        model.update("add_", &mut weight, &ones, |a, b| a + b);
    }
    model.written.exit();
    let mut browser = browse(&scratch, &["--size", "2MB"], "launch/1/12000");
    assert!(scratch.join("page.html").metadata().unwrap().len() <= 2_000_000);
    browser.sees(".values tbody", "f32 2 3 4 3.5 3.536");
    browser.press("1");
    browser.sees("main", "launches without the figures of --values");
}
