//! Two runs side by side.

use crate::browse;
use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch, opencl_program};

/// Groups of 16 leave seams on either side of x = 16, 32 and 48, in each of 32 rows.
#[test]
fn the_page_shows_where_two_real_runs_part() {
    let scratch = Scratch::new();
    for (run, group) in [("r", "16"), ("good", "64")] {
        scratch.run(&["-o", run, "--dump", "*"], opencl_program("examples/seams.c")).arg(group).succeeds();
    }
    let mut browser = browse(&scratch, &["--against", "good"], "");
    browser.sees("h1", "A difference from B (good)");
    browser.press("6");
    browser.sees(".finding", "The first difference is in launch 2 (smooth)");
    browser.sees("main", "192 of 2,048 elements");
    browser.sees("table", "16");
    browser.sees("figcaption b", "A (r) B (good) difference");
    browser.tab_to(".panes");
    browser.press("n");
    browser.sees(".picture", "element 15 (x 15, y 0)");
}

#[test]
fn the_difference_grows_and_a_tolerance_moves_its_start() {
    let scratch = Scratch::new();
    for (run, errors) in [("r", [0.0; 4]), ("other", [0.0, 0.25, 2.0, 16.0])] {
        let mut process = Written::new(&scratch.join(run));
        for error in errors {
            let launched = process.launch("step", queue(1), None);
            process.dump(launched, 2, &[&[1.0, 2.0, 3.0 + error, 4.0]]);
        }
        process.exit();
    }
    let mut browser = browse(&scratch, &["--against", "other"], "difference");
    browser.sees(".finding", "launch 2 (step)");
    browser.tab_to(".plot");
    browser.press("End");
    browser.sees("main", "launch 4 (step): 1 of 1 buffer differ, 1 of 4 elements, by up to 16");
    browser.press("Enter");
    browser.sees(".figures", "maximum 4 19");
    browser.tab_to(".panes");
    browser.press("n");
    browser.sees(".picture", "element 2 (x 0, y 1) A (r): 3 B (other): 19 difference: 16");

    browse(&scratch, &["--against", "other", "--atol", "1"], "").sees(".finding", "launch 3 (step)");
}
