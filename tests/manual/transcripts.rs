//! Runs each `console` block as written, and holds the output to the page. CONTRIBUTING.md has the conventions.

use crate::page::Page;
use crate::support::{Finish, GPUTAP, Scratch};
use std::path::Path;

const GAP: &str = "...";

/// A gap inside a line stands for any text.
fn line_fits(shown: &str, line: &str) -> bool {
    let Some((start, shown)) = shown.split_once(GAP) else { return shown == line };
    line.strip_prefix(start)
        .is_some_and(|rest| (0..=rest.len()).filter_map(|at| rest.get(at..)).any(|rest| line_fits(shown, rest)))
}

/// A gap on a line of its own stands for any number of lines.
fn fits(shown: &[&str], lines: &[&str]) -> bool {
    match shown {
        [] => lines.is_empty(),
        [first, shown @ ..] if first.trim() == GAP => (0..=lines.len()).any(|at| fits(shown, &lines[at..])),
        [first, shown @ ..] => {
            lines.first().is_some_and(|line| line_fits(first, line.trim_end())) && fits(shown, &lines[1..])
        }
    }
}

/// Runs a page's commands in order, in one new folder. Returns whether each printed what is shown.
fn follow(page: &Page) -> Vec<Result<(), String>> {
    let scratch = Scratch::new();
    // A walk-through must say all that its reader has to type.
    if !page.name.starts_with("docs/walkthrough") {
        scratch.gputap(&["examples"]).succeeds();
    }
    let path = format!("{}:{}", Path::new(GPUTAP).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut results = Vec::new();
    for block in page.blocks().filter(|block| block.kind == "console") {
        for step in block.lines.chunk_by(|_, next| !next.starts_with("$ ")) {
            let command = step[0].strip_prefix("$ ").expect("a transcript starts with a command");
            let script = format!("exec 2>&1; {command}");
            let output = scratch.bare("bash").args(["-c", &script]).env("PATH", &path).finish();
            let is_shown = fits(&step[1..], &output.stdout.lines().collect::<Vec<_>>());
            results.push(if is_shown { Ok(()) } else { Err(format!("{}: $ {command}\n{}", page.name, output.stdout)) });
        }
    }
    results
}

#[test]
fn a_transcript_that_shows_other_output_fails() {
    let steps = [
        ("1\n2\n3", true),
        ("...\n3", true),
        ("1\n...\n...2\n3\n...", true),
        ("1\n2", false),
        ("1\n3\n...", false),
        ("...\n4...", false),
    ];
    for (shown, is_right) in steps {
        let page = Page { name: "page".into(), text: format!("\n```console\n$ seq 3\n{shown}\n```\n") };
        assert_eq!(follow(&page)[0].is_ok(), is_right, "{shown}");
    }
}

#[test]
fn the_transcripts_that_need_no_gpu_are_true() {
    let results: Vec<_> = Page::all().iter().flat_map(follow).collect();
    assert!(results.len() > 20, "only {} commands were found", results.len());
    let wrong: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert!(wrong.is_empty(), "these print something else than their page shows:\n\n{}", wrong.join("\n"));
}

#[test]
fn every_transcript_is_marked_to_be_run() {
    for page in Page::all() {
        for block in page.blocks().filter(|block| block.lines.iter().any(|line| line.starts_with("$ "))) {
            let is_run_on_a_gpu = block.kind == "console gpu" && page.name == "docs/walkthrough-pytorch.md";
            assert!(block.kind == "console" || is_run_on_a_gpu, "{}: nothing runs {:?}", page.name, block.lines[0]);
        }
    }
}
