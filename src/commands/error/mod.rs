//! `gputap error`: a result code's names, number and usual causes.

use crate::output::{json_line, stdout};
use anyhow::{Result, bail};
use gputap_specs::{Api, CUDA_RUNTIME_RESULTS, cuda_runtime_result_name, result_name, results};
use serde::Serialize;
use std::io::Write;
use std::process::ExitCode;

/// Explain an OpenCL or CUDA result code
#[derive(clap::Args)]
pub struct Args {
    /// A number (-54, 700, 0x2bc) or a name in any case, with or without its prefix
    #[arg(value_name = "CODE-OR-NAME", allow_hyphen_values = true)]
    code: String,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

/// Blank lines part the entries. Each has names, then one line a cause that starts with `- `.
const CAUSES: [&str; 2] = [include_str!("opencl.txt"), include_str!("cuda.txt")];

const PREFIXES: [&str; 4] = ["cudaerror", "cuda", "cl", ""];

#[derive(Serialize)]
struct Code {
    api: &'static str,
    code: i32,
    /// The driver's name; the runtime's where only that has the code.
    name: &'static str,
    runtime_name: Option<&'static str>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut out = stdout();
    for (position, code) in find(&args.code)?.iter().enumerate() {
        if args.json {
            let mut row = serde_json::to_value(code)?;
            row["causes"] = causes(code.name).collect();
            json_line(&mut out, &row)?;
            continue;
        }
        let origin = match code.runtime_name {
            Some(name) if name == code.name => "CUDA runtime".to_owned(),
            Some(name) => format!("CUDA driver; {name} in the runtime"),
            None if code.api == Api::Cuda.name() => "CUDA driver".to_owned(),
            None => code.api.to_owned(),
        };
        writeln!(out, "{}{} = {} ({origin})", if position > 0 { "\n" } else { "" }, code.name, code.code)?;
        causes(code.name).try_for_each(|cause| writeln!(out, "  - {cause}"))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn all_codes() -> impl Iterator<Item = Code> {
    let runtime_only = CUDA_RUNTIME_RESULTS.iter().filter(|(code, _)| result_name(Api::Cuda, *code).is_none());
    let cuda = results(Api::Cuda).iter().chain(runtime_only).map(|&(code, name)| Code {
        api: Api::Cuda.name(),
        code,
        name,
        runtime_name: cuda_runtime_result_name(code),
    });
    results(Api::OpenCl)
        .iter()
        .map(|&(code, name)| Code { api: Api::OpenCl.name(), code, name, runtime_name: None })
        .chain(cuda)
}

/// Every code that the text can mean: `invalid_value` is one in each API.
fn find(text: &str) -> Result<Vec<Code>> {
    if let Some(number) = parse_number(text.trim()) {
        let found: Vec<_> = all_codes().filter(|code| i64::from(code.code) == number).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        match all_codes().find(|code| i64::from(code.code) == number.wrapping_neg()) {
            Some(opposite) => bail!("no result has the code {number}; {} is {}", opposite.code, opposite.name),
            None => bail!("no OpenCL or CUDA result has the code {number}"),
        }
    }
    let wanted = folded(text);
    let is_named = |code: &Code| {
        code.names().map(folded).any(|name| PREFIXES.iter().any(|prefix| name.strip_prefix(prefix) == Some(&wanted)))
    };
    let found: Vec<_> = all_codes().filter(is_named).collect();
    if found.is_empty() {
        let likeness = |name: &&str| strsim::sorensen_dice(&folded(name), &wanted);
        let nearest = all_codes().flat_map(|code| code.names()).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let hint = nearest
            .filter(|name| likeness(name) > 0.4)
            .map_or(String::new(), |name| format!("; the nearest is {name}"));
        bail!("no OpenCL or CUDA result is named {text:?}{hint}");
    }
    Ok(found)
}

impl Code {
    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.runtime_name)
    }
}

/// Without case and separators, so that `OUT_OF_MEMORY`, `OutOfMemory` and `out of memory` are equal.
fn folded(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Also takes a negative code that a program printed as unsigned: `4294967242`, `0xffffffca`.
fn parse_number(text: &str) -> Option<i64> {
    let number = match text.to_lowercase().split_once("0x") {
        Some((sign @ ("" | "-"), digits)) => i64::from_str_radix(&format!("{sign}{digits}"), 16).ok()?,
        _ => text.parse().ok()?,
    };
    Some(u32::try_from(number).map_or(number, |bits| i64::from(bits as i32)))
}

fn causes(name: &str) -> impl Iterator<Item = &'static str> {
    let entries = CAUSES.into_iter().flat_map(|text| text.split("\n\n"));
    let about = move |entry: &&str| {
        entry
            .lines()
            .take_while(|line| !line.starts_with("- "))
            .flat_map(str::split_whitespace)
            .any(|word| word == name)
    };
    entries.filter(about).flat_map(str::lines).filter_map(|line| line.strip_prefix("- "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_has_a_cause_and_every_cause_a_code() {
        let without: Vec<_> = all_codes().map(|code| code.name).filter(|name| causes(name).next().is_none()).collect();
        assert!(without.is_empty(), "{without:?}");
        let headings = CAUSES.iter().flat_map(|text| text.lines()).filter(|line| !line.starts_with("- "));
        for name in headings.flat_map(str::split_whitespace) {
            assert!(all_codes().any(|code| code.name == name), "{name}");
        }
    }

    #[test]
    fn every_spelling_finds_its_own_code_alone() {
        for code in all_codes() {
            for name in code.names() {
                let found: Vec<_> = find(&name.to_lowercase()).unwrap().iter().map(|found| found.name).collect();
                assert_eq!(found, [code.name]);
            }
        }
    }
}
