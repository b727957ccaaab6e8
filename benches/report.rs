//! The size of `gputap report`'s page for a million calls and 10,000 dumps, and how long chromium takes to show it.

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;
use support::browser::Browser;
use support::model::Model;
use support::written::{Written, queue};
use support::{Finish, Scratch};

const LAUNCHES: u64 = 10_000;
const CALLS_BETWEEN: u64 = 99;
const STEPS: u64 = 1000;
const LAUNCHES_IN_A_STEP: usize = 300;
const SIDE: usize = 128;

/// Times, arguments and values are random, and every dump is different, so that little compresses.
fn write_run(scratch: &Scratch) {
    let mut state = 1u64;
    let mut random = |below: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % below
    };
    let mut process = Written::new(&scratch.join("run"));
    for launch in 0..LAUNCHES {
        for call in 0..CALLS_BETWEEN {
            process.now += random(3000);
            process.enter(["clSetKernelArg", "clSetKernelArg", "clGetEventInfo", "clFlush"][call as usize % 4]);
            let value = random(256);
            process.leave(50 + random(2000), 0, |details| details.extra("value").unsigned(value));
        }
        let launched = process.timed_launch(&format!("kernel_{}", launch % 40), queue(1), 20_000 + random(100_000));
        let mut values: Vec<_> = (0..SIDE * SIDE).map(|_| random(1 << 24) as f32 / 1e6).collect();
        if launch > LAUNCHES - 100 {
            values[777] = f32::NAN;
        }
        process.dump(launched, SIDE, &[&values]);
    }
    process.exit();
}

fn timed(what: &str, work: impl FnOnce()) {
    let start = Instant::now();
    work();
    println!("{what:<44}{:>7.2} s", start.elapsed().as_secs_f64());
}

/// A run of `--values` in which every figure is different.
fn write_model(scratch: &Scratch) {
    let (mut model, mut random) = (Model::new(&scratch.join("model"), None, false), fastrand::Rng::with_seed(1));
    for step in 0..STEPS {
        (model.written.tag.step, model.used_bytes) = (step, 0);
        let mut x = model.upload(None, &[8], vec![1.0; 8]);
        for launch in 0..LAUNCHES_IN_A_STEP {
            model.module = format!("layers.{}.{}", launch / 10, ["attention", "mlp"][launch / 5 % 2]);
            let scale = 1.0 + (launch as f32 * step as f32 / 3e4).exp();
            let values = (0..8).map(|_| scale * random.f32()).collect();
            x = model.launch(["mm", "mul", "add", "tanh", "sum"][launch % 5], &[&x], &[8], values);
        }
    }
    model.written.exit();
}

fn model_page() {
    let scratch = Scratch::new();
    write_model(&scratch);
    println!("{STEPS} steps of {LAUNCHES_IN_A_STEP} launches with --values");
    timed("gputap report", || print!("{}", scratch.gputap(&["report", "model", "-o", "page.html"]).succeeds().stderr));
    let mut browser = Browser::start();
    browser.wait("true");
    timed("open on the model (target: under 2)", || {
        browser.open(&scratch.join("page.html"), "model");
        browser.sees(".model .details", "largest value");
    });
}

fn main() {
    model_page();
    let scratch = Scratch::new();
    write_run(&scratch);
    println!("{} calls, {LAUNCHES} dumps of {SIDE} x {SIDE} f32", LAUNCHES * (CALLS_BETWEEN + 1));
    timed("gputap report", || print!("{}", scratch.gputap(&["report", "run", "-o", "page.html"]).succeeds().stderr));
    let page = scratch.join("page.html");
    println!("{:<44}{:>7.1} MB (target: under 30)", "size", page.metadata().unwrap().len() as f64 / 1e6);

    let mut browser = Browser::start();
    browser.wait("true");
    timed("open, all read and painted (target: under 2)", || {
        browser.open(&page, "");
        browser.wait("document.querySelector('.evidence canvas') !== null");
    });
    let mut step = |what, keys, selector, text| {
        timed(what, || {
            browser.press(keys);
            browser.sees(selector, text);
        });
    };
    step("first view of the dumps", "5", ".details", "History of mem1");
    step("first view of the calls", "4", "[role=status]", "rows");
    step("search them", "/ F Enter", "[aria-selected=true]", "l");
    step("first view of the timeline", "3", "main", "Scroll to zoom");
    step("zoom it", "+ ArrowRight", ".readout", " at ");
}
