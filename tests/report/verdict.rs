//! What the page opens on, and what holds for all its views.

use crate::support::browser::Browser;
use crate::support::model::Model;
use crate::support::written::{Written, queue, write_signal};
use crate::support::{Finish, Scratch, opencl_program};
use crate::{NAN_PIXELS, browse, pond};
use gputap_format::index::{Concern, Device, Event, Finding, FindingKind, Gap, Process};

const EVIL: &str = "</script><!--<script><img/src=x>\u{2028}&lt;'";

#[test]
fn it_opens_on_the_first_nan_in_light_and_dark() {
    let scratch = pond();
    let mut browser = browse(&scratch, &[], "");
    browser.sees("h1", "A NaN in the dumps");
    browser.sees(".finding", "launch 8 (wave_speed)");
    browser.sees(".tiles", "18 launches 36 dumps 1 process");
    browser.wait(&format!("document.querySelector('.panes') !== null && {NAN_PIXELS} > 0"));
    browser.tab_to(".panes");
    browser.press("n");
    browser.sees(".readout", "element 1128 (x 40, y 17) = NaN");

    let is_dark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 64";
    assert_eq!(browser.eval(is_dark), false);
    if !browser.prefer_dark() {
        browser.press("t");
    }
    browser.wait(is_dark);
    browser.press("t");
    assert_eq!(browser.eval(is_dark), false);

    let clinfo = scratch.bare("clinfo").arg("--list").succeeds().stdout;
    browser.press("2");
    browser.sees("main", clinfo.split_once("Device #0: ").unwrap().1.lines().next().unwrap().trim());
}

#[test]
fn a_finding_has_its_reasons_and_call_site_and_leads_to_its_call() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r"], opencl_program("tests/report/programs/broken.c")).succeeds();
    let mut browser = browse(&scratch, &[], "");
    browser.sees(".finding pre", "</script><img src=x onerror=alert(1)>");
    browser.sees(".finding dd", "broken.c:8");
    browser.tab_to(".finding a");
    browser.press("Enter");
    browser.sees(".chosen", "Result CL_BUILD_PROGRAM_FAILURE");
}

#[test]
fn a_python_stack_has_the_frames_of_installed_packages_folded() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    let mut python = vec![String::from("/lib/site-packages/torch/nn/module.py:9 in call"); 40];
    python.push("/src/train.py:34 in main".into());
    process.event(Event::Finding(Finding { kind: FindingKind::Bounds, python, ..Finding::default() }.into()));
    process.exit();
    browse(&scratch, &[], "").sees(".finding dl", "Python ... 40 frames in torch /src/train.py:34 in main");
}

#[test]
fn a_gap_keeps_the_page_from_reading_as_all_clear_and_a_remark_does_not() {
    let gap = Gap::new("launch 1 was not seen", Concern::MEMORY, "try again");
    for (gap, headline) in [(gap, "h1.other"), (Gap::remark("a type was guessed"), "h1.good")] {
        let scratch = Scratch::new();
        let mut process = Written::new(&scratch.join("r"));
        process.launch("step", queue(1), None);
        process.event(Event::Gap(gap));
        process.exit();
        let mut browser = browse(&scratch, &[], "");
        if headline == "h1.good" {
            browser.sees(headline, "No findings");
        } else {
            browser.sees(headline, "Incomplete");
            browser.sees("main", "What was missed process 1: launch 1 was not seen; try again");
        }
    }
}

#[test]
fn an_expected_finding_is_counted_and_is_no_problem() {
    let scratch = Scratch::new();
    scratch
        .run(&["-o", "r", "--ignore", "error:clBuildProgram"], opencl_program("tests/report/programs/broken.c"))
        .succeeds();
    let mut browser = browse(&scratch, &[], "");
    browser.sees("h1.good", "No findings");
    browser.sees("main", "1 expected finding");

    let scratch = Scratch::new();
    let flags = ["-o", "r", "--dump", "*", "--check", "nan", "--ignore", "nan:*"];
    scratch.run(&flags, opencl_program("examples/nan_hunt.c")).succeeds();
    browse(&scratch, &[], "").sees("h1.good", "No findings");
}

#[test]
fn names_and_paths_stay_text_in_every_view() {
    let scratch = Scratch::new();
    let info = Process { host: EVIL.into(), directory: EVIL.into(), command: vec![EVIL.into()], ..Process::default() };
    let mut process = Written::with(&scratch.join("r"), info);
    process.event(Event::Device(Device { name: EVIL.into(), ..Device::default() }));
    process.event(Event::Gap(Gap::remark(EVIL)));
    let launched = process.launch(EVIL, queue(1), None);
    process.dump(launched, 1, &[&[f32::NAN]]);
    process.launch(EVIL, queue(1), None);
    drop(process);
    write_signal(&scratch.join("r"), libc::SIGSEGV);
    let mut browser = browse(&scratch, &["--against", "r"], "");
    for (key, view) in ["verdict", "devices", "timeline", "calls", "dumps", "difference"].into_iter().enumerate() {
        browser.press(&(key + 1).to_string());
        browser.sees(&format!("[data-view={view}]"), &EVIL.replace('\u{2028}', " "));
        assert_eq!(browser.eval("document.querySelectorAll('img, script:not([type])').length"), 1);
    }
}

#[test]
fn modules_operators_and_tensors_stay_text() {
    let scratch = Scratch::new();
    for (run, dumps) in [("r", false), ("dumped", true)] {
        let mut model = Model::new(&scratch.join(run), None, dumps);
        model.module = EVIL.into();
        let [mut weight, other] = [Some(EVIL.into()), None].map(|name| model.upload(name, &[2], vec![1.0, 2.0]));
        model.update(EVIL, &mut weight, &other, |_, _| f32::NAN);
        model.written.exit();
    }
    let places = [("r", "model", ".tree"), ("r", "launch/1/1", ".values"), ("dumped", "", ".chain")];
    for (run, target, selector) in places {
        let mut browser = Browser::of_report(&scratch, run);
        browser.open(&scratch.join("page.html"), target);
        browser.sees(selector, &EVIL.replace('\u{2028}', " "));
        assert_eq!(browser.eval("document.querySelectorAll('img, script:not([type])').length"), 1);
    }
}

#[test]
fn a_run_without_calls_has_a_page_that_says_so() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r"], "true").succeeds();
    let mut browser = browse(&scratch, &["--against", "r"], "");
    browser.sees(".tiles", "0 calls");
    browser.sees("h1.other", "Incomplete");
    let texts = ["No device was recorded", "The run has no calls", "Nothing matches", "No dumps", "unknown"];
    for (key, text) in (2..).zip(texts) {
        browser.press(&format!("{key}"));
        browser.sees("main", text);
    }
}

#[test]
fn bad_input_is_refused_and_leaves_no_file() {
    let scratch = Scratch::new();
    Written::new(&scratch.join("r")).exit();
    let report = |flags: &[&str]| scratch.gputap(&["report", "r"]).args(flags).exits(2);
    report(&["-o", "missing/page.html"]).says("cannot write missing/page.html");
    report(&["-o", "page.html", "--against", "gone"]).says("cannot open the run gone");
    report(&["-o", "page.html", "--size", "1k"]).says("at least 2MB");
    assert!(!scratch.join("page.html").exists());
}
