//! `gputap report`, read in a real browser.

mod against;
mod calls;
mod dumps;
mod launch;
mod limits;
mod model;
mod narrow;
mod picture;
mod place;
mod secrets;
#[path = "../support/mod.rs"]
mod support;
mod timeline;
mod verdict;

use gputap_format::index::Buffer;
use support::browser::Browser;
use support::written::{Written, queue};
use support::{Finish, Scratch, opencl_program};

/// Opens the page of the run `r` at a target.
fn browse(scratch: &Scratch, flags: &[&str], target: &str) -> Browser {
    scratch.gputap(&["report", "r", "-o", "page.html"]).args(flags).succeeds();
    let mut browser = Browser::start();
    browser.open(&scratch.join("page.html"), target);
    browser
}

/// Three rounds of `evaporate`, `wave_speed` and `ripple` dry out the point (40, 17), whose root is then a NaN.
fn pond() -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r", "--dump", "*", "--time"], opencl_program("examples/nan_hunt.c")).succeeds();
    scratch
}

/// A run whose launches of `step` each leave one of these in `mem1`, in rows of `width`.
fn dumped(width: usize, dumps: &[Vec<f32>], describe: impl Fn(&mut Buffer)) -> Scratch {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for values in dumps {
        let launched = process.launch("step", queue(1), None);
        process.dump_with(launched, width, &[values], &describe);
    }
    process.exit();
    scratch
}

/// Each element holds its number.
fn ramp(count: usize) -> Vec<f32> {
    (0..count).map(|at| at as f32).collect()
}

/// A script that counts the magenta pixels of the first picture.
const NAN_PIXELS: &str = "((canvas) => new Uint32Array(canvas.getContext('2d')
    .getImageData(0, 0, canvas.width, canvas.height).data.buffer).filter((pixel) => pixel === 0xffff00ff).length
    )(document.querySelector('.panes canvas'))";
