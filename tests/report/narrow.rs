//! The page in a window as wide as a phone.

use crate::support::written::{Written, queue};
use crate::support::{Scratch, browser::Browser};
use crate::{browse, fits_a_phone};

#[track_caller]
fn is_whole(browser: &mut Browser, selector: &str, text: &str) {
    browser.sees(selector, text);
    browser.wait(&format!(
        "[...document.querySelectorAll('{selector}')].every((it) => it.clientWidth > 0 &&
            it.scrollWidth <= it.clientWidth && it.getBoundingClientRect().right <= 390)"
    ));
}

#[test]
fn values_results_and_names_can_be_read() {
    let scratch = Scratch::new();
    for (run, value) in [("r", 0.123_456_7), ("reference", 0.765_432_1)] {
        let mut process = Written::new(&scratch.join(run));
        let launched = process.timed_launch("elementwise_kernel_with_a_long_name", queue(1), 123_456);
        process.dump(launched, 2, &[&[1.0, 2.0, 3.0, value]]);
        process.call("clEnqueueReadBuffer", 123_456, -4);
        process.exit();
    }
    let mut browser = browse(&scratch, &["--against", "reference"], "dumps/0");
    browser.resize(390, 800);
    browser.press("n");
    is_whole(&mut browser, ".picture .readout", "B (reference): 0.7654321");
    browser.press("4");
    is_whole(&mut browser, ".list .row > :nth-child(5)", "CL_MEM_OBJECT_ALLOCATION_FAILURE");
    browser.press("3");
    browser.sees("td", "elementwise_kernel");
    let widths = "[...document.querySelectorAll('td:first-child')].every((it) => it.clientWidth > 120)";
    assert_eq!(browser.eval(widths), true);
    for view in ["verdict", "devices", "timeline", "calls", "dumps", "difference", "launch/1/1"] {
        browser.eval(&format!("location.hash = '{view}'"));
        browser.wait(&format!("'{view}'.startsWith(main.dataset.view)"));
        fits_a_phone(&mut browser);
    }
}
