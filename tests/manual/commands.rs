//! The commands that the help and the pages suggest are ones that gputap takes.

use crate::page::Page;
use crate::support::{Finish, Scratch};

/// The arguments of each `gputap` in a line of shell, without their quotes. Those of `run` end with `--`.
fn calls(line: &str) -> Vec<Vec<String>> {
    let line = line.split(" #").next().unwrap();
    let is_command = |at: usize| at == 0 || line[..at].ends_with([' ', '(']);
    let starts = line.match_indices("gputap ").filter(|(at, _)| is_command(*at));
    starts.map(|(at, name)| arguments(&line[at + name.len()..])).filter(|words| !words.is_empty()).collect()
}

fn arguments(text: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for letter in text.chars() {
        match letter {
            '\'' | '"' if quote.is_none() => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            '|' | '&' | ';' | '>' | ')' if quote.is_none() => break,
            ' ' if quote.is_none() && words.last().unwrap() == "--" => break,
            ' ' if quote.is_none() => words.push(String::new()),
            _ => words.last_mut().unwrap().push(letter),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Why gputap refuses these arguments, if it does. They are given in an empty folder, and start no program.
fn refusal(arguments: &[String]) -> Option<String> {
    let scratch = Scratch::new();
    let mut command = scratch.gputap(&[]);
    let starts_a_program = arguments.last().is_some_and(|word| word == "--");
    let output = command.args(arguments).args(starts_a_program.then_some("./absent")).finish();
    let is_refused = if starts_a_program { output.code() != Some(127) } else { output.stderr.contains("--help") };
    is_refused.then(|| format!("gputap {}: {}", arguments.join(" "), output.stderr))
}

#[test]
fn a_wrong_command_flag_or_setting_is_seen_to_be_refused() {
    assert_eq!(
        calls("A=$(gputap lib) gputap run --dump '*' -- a b # c"),
        [&["lib"][..], &["run", "--dump", "*", "--"]]
    );
    for line in ["gputap nans", "gputap nan --infinity", "gputap stats --by colour", "gputap run --check nun -- a"] {
        assert!(refusal(&calls(line)[0]).is_some(), "{line}");
    }
}

#[test]
fn the_help_of_each_command_has_examples_that_parse() {
    let scratch = Scratch::new();
    let overview = scratch.gputap(&["--help"]).succeeds().stdout;
    let list = overview.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let names = list.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(names.contains(&"run") && names.contains(&"man"), "{overview}");
    for name in names {
        let help = scratch.gputap(&[name, "--help"]).succeeds().stdout;
        let examples = help.split_once("\nExamples:\n").map_or("", |(_, examples)| examples);
        let calls: Vec<_> = examples.lines().flat_map(calls).collect();
        assert!(calls.iter().any(|call| call[0] == name), "gputap {name} --help has no example");
        assert_eq!(calls.iter().find_map(|call| refusal(call)), None);
    }
}

/// Those in `sh` blocks, in transcripts that need a GPU, and in the tables of symptoms.
#[test]
fn the_commands_of_the_pages_parse() {
    let (pages, symptoms) = (Page::all(), Page::read("docs/symptoms.md"));
    let mut lines: Vec<&str> = symptoms.prose().flat_map(|line| line.split('`').skip(1).step_by(2)).collect();
    for block in pages.iter().flat_map(Page::blocks) {
        match block.kind {
            "sh" => lines.extend(block.lines),
            "console gpu" => lines.extend(block.lines.into_iter().filter(|line| line.starts_with("$ "))),
            _ => {}
        }
    }
    let mut calls: Vec<_> = lines.into_iter().flat_map(calls).collect();
    calls.sort();
    calls.dedup();
    assert!(calls.len() > 50, "{calls:?}");
    let refusals: Vec<_> = calls.iter().filter_map(|call| refusal(call)).collect();
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}
