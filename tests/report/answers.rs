//! The words of the verdict lead to the launches that they name.

use crate::support::written::{Written, queue};
use crate::support::{Scratch, browser::Browser};
use crate::{browse, pond};
use gputap_format::index::Process;
use serde_json::{Value, json};

/// The text and the address of each link to a launch.
fn links(browser: &mut Browser, selector: &str) -> Value {
    browser.eval(&format!(
        "[...document.querySelectorAll('{selector} [href^=\"#launch\"]')].map((it) => `${{it.textContent}} ${{it.hash}}`)"
    ))
}

#[test]
fn the_answer_on_a_nan_links_its_birth_and_its_spread_but_no_command() {
    let scratch = pond();
    let mut browser = browse(&scratch, &[], "");
    browser.sees(".finding", "gputap show r --launch 8");
    let expected = [8, 9, 11, 12, 14, 15, 17, 18].map(|launch| format!("launch {launch} #launch/1/{launch}"));
    assert_eq!(links(&mut browser, ".finding"), json!(expected));
    browser.click(".words .words a");
    browser.sees("h1", "launch 9 (ripple)");
}

#[test]
fn the_answer_on_a_difference_links_the_launches_of_its_own_run_and_rank_only() {
    let scratch = Scratch::new();
    for (run, rank) in [("r", 0), ("r", 1), ("b", 0), ("b", 1)] {
        let info = Process { pid: rank, rank: Some(rank), started_unix_ns: rank.into(), ..Process::default() };
        let mut process = Written::with(&scratch.join(run), info);
        if run == "b" {
            process.launch("warm_up", queue(1), None);
        }
        for (at, kernel) in ["first", "second", "third"].into_iter().enumerate() {
            let launched = process.launch(kernel, queue(1), None);
            let error = f32::from((run, rank) == ("b", 1) && at > 0);
            process.dump(launched, 2, &[&[at as f32, 2.0 + error]]);
        }
        process.exit();
    }
    let mut browser = browse(&scratch, &["--against", "b"], "");
    browser.sees(".finding h2", "launch 2 (second), which is launch 3 in B");
    browser.sees(".finding", "Only B has launch 1 (warm_up)");
    assert_eq!(links(&mut browser, ".finding h2"), json!(["launch 2 #launch/2/2"]));
    assert_eq!(links(&mut browser, ".finding table"), json!(["3 #launch/2/3"]));
    let has_other =
        "[...document.querySelectorAll('.finding p')].some((it) => /Only B/.test(it.innerText) && it.children.length)";
    assert_eq!(browser.eval(has_other), false);
    browser.click(".finding h2 a");
    browser.sees("h1", "process 2 (rank 1), launch 2 (second)");
    browser.sees(".finding", "The first difference is in launch 2");
}
