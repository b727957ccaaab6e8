//! The page keeps the user's place, and a search finds what the screen shows.

use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch, opencl_program};
use crate::{browse, pond};

const SELECTED: &str = ".row[aria-selected=true]";
const FIRST_ROW: &str = "Number(document.querySelector('.list .row').id.split('-')[1])";

/// 16,000 launches, each in a row behind that of its call, and after the 500th a call that fails.
fn long_run() -> Scratch {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for launch in 1..=16_000 {
        process.launch("blur", queue(1), None);
        if launch == 500 {
            process.call("clFinish", 1000, -5);
        }
    }
    process.exit();
    scratch
}

#[test]
fn a_failed_call_stays_among_its_neighbours_through_filters_tabs_and_a_reload() {
    let scratch = long_run();
    let mut browser = browse(&scratch, &[], "calls");
    browser.press("/ e r r o r Enter");
    assert_eq!(browser.text("[role=status]"), "1 row");
    browser.reload();
    assert_eq!(browser.text("[role=status]"), "1 row");
    browser.enter("[type=search]", "");
    browser.sees(SELECTED, "clFinish");
    browser.sees(".list", "#500 blur");
    browser.sees(".list", "#501 blur");
    browser.sees(".chosen", "CL_OUT_OF_RESOURCES");

    let first = browser.eval(FIRST_ROW);
    browser.click("nav [href^='#devices']");
    browser.sees("main", "No device");
    browser.click("nav [href^='#calls']");
    browser.sees(SELECTED, "clFinish");
    browser.wheel(".list", 100);
    browser.wait(&format!("{FIRST_ROW} > {first} && {FIRST_ROW} < {first} + 8"));
    browser.wheel(".list", 2600);
    browser.wait(&format!("{FIRST_ROW} > {first} + 12"));
    browser.eval("new Promise((done) => setTimeout(done, 500))");
    let first = browser.eval(FIRST_ROW);
    browser.reload();
    assert_eq!(browser.eval(FIRST_ROW), first);
    browser.sees(".chosen", "CL_OUT_OF_RESOURCES");

    browser.enter("[type=search]", "blur");
    browser.sees(".chosen", "Choose a row");
}

#[test]
fn a_search_takes_a_launch_as_the_screen_writes_it() {
    let scratch = long_run();
    let mut browser = browse(&scratch, &[], "calls");
    for (query, launch) in [("launch 8", 8), ("#15,000", 15_000), ("launch 15,000", 15_000), ("launch 9 (blur),", 9)] {
        browser.enter("[type=search]", query);
        assert_eq!(browser.text("[role=status]"), "1 row", "{query}");
        browser.sees(".list", &format!("#{launch} blur"));
    }
    // The call, which has the number among its arguments, and the launch.
    browser.enter("[type=search]", "15000");
    assert_eq!(browser.text("[role=status]"), "2 rows");
    // 500 calls of 100 ns come before it.
    browser.enter("[type=search]", "0.000050 finish");
    assert_eq!(browser.text("[role=status]"), "1 row");
}

#[test]
fn a_search_finds_an_argument_by_its_name() {
    let scratch = pond();
    let mut browser = browse(&scratch, &[], "calls");
    browser.enter("[type=search]", "gravity");
    assert_eq!(browser.text("[role=status]"), "6 rows");
    browser.press("Enter 5");
    browser.sees(".details", "argument");
    browser.enter("[type=search]", "launch 8 argument speed");
    browser.reload();
    assert_eq!(browser.text("[role=status]"), "2");
}

#[test]
fn back_returns_to_the_same_place_in_the_verdict() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r", "--dump", "*", "--check", "nan"], opencl_program("examples/nan_hunt.c")).succeeds();
    let mut browser = browse(&scratch, &[], "");
    browser.resize(1400, 400);
    browser.sees(".evidence", "Its statistics and history");
    browser.eval("document.querySelector('.evidence > a').scrollIntoView({ block: 'center' })");
    browser.wait("main.scrollTop > 300");
    let is_there = format!(
        "main.dataset.view === 'verdict' && Math.abs(main.scrollTop - {}) <= 1",
        browser.eval("main.scrollTop")
    );
    browser.click(".evidence > a");
    browser.sees(".details", "History");
    browser.eval("history.back()");
    browser.wait(&is_there);
    browser.reload();
    browser.wait(&is_there);
}

#[test]
fn a_chosen_theme_outlasts_other_views_and_a_reload() {
    let scratch = long_run();
    let mut browser = browse(&scratch, &[], "");
    browser.press("t 2");
    browser.sees("main", "No device");
    browser.reload();
    assert_eq!(browser.eval("getComputedStyle(document.documentElement).colorScheme"), "dark");
}

#[test]
fn a_cut_page_says_so_and_a_whole_one_does_not() {
    let scratch = pond();
    let mut browser = browse(&scratch, &[], "");
    let is_told = "document.querySelector('[role=alert]').checkVisibility({ visibilityProperty: true })";
    assert_eq!(browser.eval("getComputedStyle(document.querySelector('[role=alert]')).display"), "none");
    let page = std::fs::read_to_string(scratch.join("page.html")).unwrap();
    for part in ["id=\"picture1\">", "id=\"catalog\">"] {
        std::fs::write(scratch.join("cut.html"), &page[..page.find(part).unwrap() + 101]).unwrap();
        browser.open(&scratch.join("cut.html"), "");
        browser.wait(is_told);
        browser.sees(".evidence", "The file is cut short");
        browser.press("5");
        browser.sees("[data-view=dumps]", "The file is cut short");
    }
}
