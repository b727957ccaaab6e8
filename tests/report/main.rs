//! `gputap report`, read in a real browser.

mod against;
mod answers;
mod calls;
mod causes;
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

/// Makes the window 390 pixels wide. Neither the page nor a table may then need scrolling sideways.
#[track_caller]
fn fits_a_phone(browser: &mut Browser) {
    browser.resize(390, 800);
    browser.wait("innerWidth === 390");
    let too_wide = "[...document.querySelectorAll('body, main, .scroll, .card')]
        .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.innerText.slice(0, 80))";
    assert_eq!(browser.eval(too_wide), serde_json::json!([]));
}

/// Whether all of the first such element can be seen without scrolling.
fn is_in_sight(browser: &mut Browser, selector: &str) -> bool {
    let script = format!(
        "new Promise((done) => new IntersectionObserver(([it]) => done(it.intersectionRatio > 0.95))
            .observe(document.querySelector('{selector}')))"
    );
    browser.eval(&script) == true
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
