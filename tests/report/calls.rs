//! The list of calls and the timeline.

use crate::support::browser::Browser;
use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch, opencl_program};
use crate::{browse, pond};
use gputap_format::index::Process;
use serde_json::json;

#[test]
fn a_search_leads_to_a_launch_and_on_to_its_dump() {
    let scratch = pond();
    let mut browser = browse(&scratch, &[], "calls");
    browser.press("/ n d r a n g e Enter");
    browser.sees("[role=status]", "18 rows");
    browser.press("/ # 8 Enter");
    browser.sees(".chosen", "launch 8 (wave_speed)");
    browser.sees(".chosen", "[64, 48]");
    browser.sees(".chosen", "Device time");
    browser.tab_to(".chosen a + a");
    browser.press("Enter");
    browser.sees(".details h2", "launch 8 (wave_speed), argument 1 \"speed\" NaN");
    browser.eval("history.back()");
    browser.sees(".chosen", "launch 8 (wave_speed)");
}

#[test]
fn the_timeline_spans_ranks_and_works_by_keyboard_and_mouse() {
    let scratch = Scratch::new();
    for rank in 0..2 {
        let info =
            Process { pid: rank, rank: Some(rank), started_unix_ns: 4000 * u64::from(rank), ..Process::default() };
        let mut process = Written::with(&scratch.join("r"), info);
        process.timed_launch(&format!("step{rank}"), queue(1), 5900);
        process.call("clFinish", 1000, -5 * rank as i32);
        process.exit();
    }
    let mut browser = browse(&scratch, &[], "timeline");
    browser.sees("main", "step0 1 5.9 µs");
    browser.press("ArrowRight ArrowRight");
    browser.sees(".readout", "clFinish at 100 ns · 1 µs · CL_SUCCESS");
    browser.press("ArrowDown ArrowDown End");
    browser.sees(".readout", "clFinish at 4.1 µs · 1 µs · CL_OUT_OF_RESOURCES");
    // The last of four tracks, late in the run.
    browser.point(".timeline", [500.0, 50.0]);
    browser.sees(".readout", "step1 launch 1 · at 4.1 µs · 5.9 µs");
    browser.press("Enter");
    browser.sees(".launch-view", "process 2 (rank 1), launch 1 (step1)");
    browser.sees(".launch-view", "Queue process 2 (rank 1) · queue1");
}

/// Opens the timeline of a case of the program that the trace's tests use.
fn timeline_of(case: &str, flags: &[&str]) -> (Scratch, Browser) {
    let (scratch, program) = (Scratch::new(), opencl_program("tests/timing/programs/events.c"));
    scratch.run(&[&["-o", "r"], flags].concat(), program).arg(case).succeeds();
    let mut browser = browse(&scratch, &[], "timeline");
    browser.sees(".readout", "Scroll to zoom");
    (scratch, browser)
}

#[test]
fn both_parties_of_a_race_tell_of_it() {
    let (_scratch, mut browser) = timeline_of("race", &["--check", "order", "--time"]);
    browser.press("ArrowRight ArrowDown Home");
    browser.sees(".readout", "launch 1 · at");
    assert!(!browser.text(".readout").contains("race"));
    for (keys, party) in [("End", "launch 2 · at"), ("ArrowDown", "4 KiB")] {
        browser.press(keys);
        browser.sees(".readout", party);
        browser.sees(".readout .race", "race: clEnqueueWriteBuffer on queue2");
    }
}

#[test]
fn a_wait_is_an_arrow_between_tracks_and_no_row() {
    let (_scratch, mut browser) = timeline_of("markers", &[]);
    browser.eval(
        "loadEvents().then((events) => { const tracks = tracksOf(events);
            window.arrows = linksOf(events, KIND.wait, tracks, []).waits.map(({ fromTrack, toTrack }) =>
                [fromTrack, toTrack].map((at) => `${tracks[at].name}: ${tracks[at].rows.length}`)); }) && true",
    );
    browser.wait("window.arrows !== undefined");
    assert_eq!(browser.eval("arrows"), json!([["queue1: 3", "queue2: 2"]]));
}
