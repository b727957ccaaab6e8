//! What the timeline and its tables draw, keep and lead to.

use crate::browse;
use crate::support::Scratch;
use crate::support::written::{Written, queue};

#[test]
fn a_queue_that_is_mostly_idle_looks_it() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for (queue, busy_ns) in (0..5000).flat_map(|_| [(queue(1), 600), (queue(2), 10_000)]) {
        process.timed_launch("step", queue, busy_ns);
        process.now += 4900;
    }
    process.exit();
    let mut browser = browse(&scratch, &[], "timeline");
    // The share of each queue's band, of 20 pixels below the axis and the thread, that has the colour of a kernel.
    let shares = browser.eval(
        "[55, 81].map((top) => new Uint32Array(document.querySelector('.timeline').getContext('2d')
            .getImageData(200, top, 1000, 20).data.buffer).filter((pixel) => pixel === 0xffffa87f).length / 20000)",
    );
    let [idle, busy]: [f64; 2] = serde_json::from_value(shares).unwrap();
    assert!((0.04..=0.12).contains(&idle) && busy > 0.95, "{idle} and {busy}");
}

/// Three launches, of which the second is slowest, and two copies that fill the second half of the run.
fn launches_and_copies() -> Scratch {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for duration_ns in [200_000, 500_000, 300_000] {
        process.timed_launch("step", queue(1), duration_ns);
        process.now += duration_ns;
    }
    for (thread, function) in [(1, "clEnqueueWriteBuffer"), (2, "clEnqueueReadBuffer")] {
        process.thread = thread;
        process.timed_copy(function, 4096, 500_000);
        process.now += 500_000;
    }
    process.exit();
    scratch
}

#[test]
fn a_copy_and_a_maximum_lead_to_their_call_or_launch() {
    let scratch = launches_and_copies();
    let mut browser = browse(&scratch, &[], "timeline");
    // The queue is the last of three tracks.
    browser.click_at(".timeline", [550.0, 37.0]);
    browser.sees(".chosen", "clEnqueueReadBuffer");
    browser.sees(".chosen", "on thread 2");
    browser.eval("history.back()");
    browser.click("td:nth-child(7) a");
    browser.sees("h1", "launch 2 (step)");
}

#[test]
fn back_and_a_link_keep_the_zoom_and_the_bar() {
    let scratch = launches_and_copies();
    let mut browser = browse(&scratch, &[], "launch/1/1");
    browser.click(".launch-view [href^='#timeline']");
    browser.sees("[data-view=timeline] .readout", "launch 1");
    browser.press("ArrowRight ArrowRight + +");
    browser.sees(".readout", "launch 3");
    let drawn = "document.querySelector('.timeline').toDataURL()";
    let before = browser.eval(drawn);
    browser.press("Enter");
    browser.sees("h1", "launch 3 (step)");
    browser.eval("history.back()");
    browser.sees("[data-view=timeline] .readout", "launch 3");
    assert!(browser.eval(drawn) == before);
    browser.reload();
    browser.sees(".readout", "launch 3");
    assert!(browser.eval(drawn) == before);
    browser.press("0");
    assert!(browser.eval(drawn) != before);
}
