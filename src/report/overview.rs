//! What the page says of a run as a whole: how it ended, its findings, devices and processes.

use super::catalog::{Catalog, DumpId};
use super::{LeftOut, Secrets, short, shorten};
use crate::findings::{Findings, Found, Totals, signal_text};
use crate::run::Run;
use crate::timing::Clock;
use gputap_format::index::{Device, FindingKind, When};
use gputap_format::python::folded_stack;
use gputap_format::text::shell_word;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// A build log has its first errors well within this.
const LONGEST_TEXT: usize = 20_000;

#[derive(Serialize)]
pub struct Overview {
    name: String,
    command: String,
    ending: String,
    totals: Totals,
    finding_count: usize,
    findings: Vec<Value>,
    /// They tell why a call failed, and are no part of the verdict.
    expected: Vec<Value>,
    remarks: Vec<Value>,
    devices: Vec<Value>,
    process_count: usize,
    processes: Vec<Value>,
    /// By process.
    ranks: BTreeMap<u32, u32>,
}

impl Overview {
    /// Each list takes at most `room`. With a catalog, findings name their dumps.
    pub fn of(
        run: &Run,
        findings: &Findings,
        catalog: Option<&Catalog>,
        secrets: &Secrets,
        room: u64,
        left_out: &mut LeftOut,
    ) -> Self {
        let name = name(run);
        let mut list = |noun: &str, command: &str, items: Vec<Value>| {
            let all = items.len();
            let (items, cut) = within(items, secrets, room);
            let advice = format!("of {name}; gputap {command} has them");
            left_out.count(&format!("{name} {noun}"), all - items.len(), noun, &advice);
            left_out.count(&format!("{name} {noun} texts"), cut, "end", &format!("of very long texts {advice}"));
            items
        };
        let mut devices: Vec<&Device> = Vec::new();
        for device in run.processes.iter().flat_map(|process| &process.devices) {
            devices.extend((!devices.contains(&device)).then_some(device));
        }
        let processes = run.processes.iter().map(|process| {
            let (title, info) = (process.title(), &process.info);
            json!({ "title": title, "command": command_line(&info.command), "directory": info.directory,
                    "settings": info.settings, "exited": process.exited })
        });
        // Frameworks make calls that fail as a matter of course, and those must not crowd out a fault.
        let mut found: Vec<_> = findings.found.iter().collect();
        found.sort_by_key(|found| matches!(found.finding.kind, FindingKind::Error | FindingKind::Leak));
        let first_command = run.processes.first().map(|process| &process.info.command);
        let command = first_command.filter(|_| run.manifest.command.is_empty()).unwrap_or(&run.manifest.command);
        Self {
            command: short(&command_line(command), 2000),
            ending: ending(run),
            totals: findings.totals,
            finding_count: findings.counting().count(),
            findings: list("finding", "findings", found.iter().map(|it| finding(run, it, catalog)).collect()),
            expected: list(
                "expected finding",
                "findings --all",
                findings.expected.iter().map(|it| finding(run, it, None)).collect(),
            ),
            remarks: list(
                "remark",
                "findings",
                findings.expected_line().into_iter().chain(findings.remarks(run)).map(Value::from).collect(),
            ),
            devices: list("device", "info", devices.iter().map(|device| json!(device)).collect()),
            process_count: run.processes.len(),
            processes: list("process", "log", processes.collect()),
            ranks: run.processes.iter().filter_map(|it| Some((it.number, it.info.rank?))).collect(),
            name,
        }
    }
}

/// The run as the user named it, without the folders above it.
fn name(run: &Run) -> String {
    run.path.file_name().unwrap_or(run.path.as_os_str()).to_string_lossy().into_owned()
}

fn command_line(words: &[String]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

fn ending(run: &Run) -> String {
    if run.processes.iter().any(|process| process.stopped.is_some()) {
        return "Ended by --on-finding.".into();
    }
    match run.ending.as_ref().map(|ending| (ending.signal, ending.exit_code)) {
        Some((Some(signal), _)) => format!("Ended by {}.", signal_text(signal)),
        Some((_, Some(code))) => format!("Exited with status {code}."),
        _ if run.processes.is_empty() => "No process made a GPU call.".into(),
        _ if run.processes.iter().all(|process| process.exited) => "Exited.".into(),
        _ => "Still running, or killed.".into(),
    }
}

fn finding(run: &Run, found: &Found, catalog: Option<&Catalog>) -> Value {
    let (mut value, finding) = (json!(found), &found.finding);
    if !finding.python.is_empty() {
        value["python"] = folded_stack(&finding.python).into();
    }
    let Some(process) = run.processes.iter().find(|process| Some(process.number) == found.process) else {
        return value;
    };
    // Times on the page's clock, inside the calls of the finding and of its other party.
    let clock = Clock::new(run, process);
    value["at_ns"] = clock.at(finding.call_ns.unwrap_or(finding.time_ns)).into();
    value["other_at_ns"] = finding.other_call_ns.map(|ns| clock.at(ns)).into();
    if let (Some(catalog), Some(launch), Some(arg)) = (catalog, finding.launch, finding.arg) {
        let id = |when| DumpId { process: process.number, launch, arg, arg_offset: finding.arg_offset, when };
        value["dump"] = [When::After, When::Before].into_iter().find_map(|when| catalog.position(id(when))).into();
    }
    value
}

/// The first items that fit in `room`, masked, and how many of their texts were cut.
pub fn within(items: Vec<Value>, secrets: &Secrets, room: u64) -> (Vec<Value>, usize) {
    fn cut_texts(value: &mut Value) -> usize {
        match value {
            Value::String(text) => shorten(text, LONGEST_TEXT).into(),
            Value::Array(items) => items.iter_mut().map(cut_texts).sum(),
            Value::Object(fields) => fields.values_mut().map(cut_texts).sum(),
            _ => 0,
        }
    }
    let (mut kept, mut bytes, mut cut) = (Vec::new(), 0, 0);
    for mut item in items {
        secrets.mask_all(&mut item);
        let cut_here = cut_texts(&mut item);
        bytes += super::page::json_text(&item).len() as u64;
        if bytes > room && !kept.is_empty() {
            break;
        }
        kept.push(item);
        cut += cut_here;
    }
    (kept, cut)
}
