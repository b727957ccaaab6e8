//! The closing lines about a fault or a crash: its launch, and the one command that tells more.

use crate::findings::{Findings, Found, NOT_STARTED};
use crate::run::{Has, Run};
use gputap_format::index::FindingKind;
use gputap_format::text::shell_word;

const MOST_REASONS: usize = 12;
/// More would hide the other closing lines.
const MOST_SUSPECTS: usize = 4;

/// The first fault, or else the only launch that a crash has left unfinished.
pub fn culprit(findings: &Findings) -> Option<&Found> {
    let fault = findings.found.iter().find(|found| found.finding.kind == FindingKind::Fault);
    fault.or_else(|| if let [only] = unfinished(findings)[..] { Some(only) } else { None })
}

/// The unfinished launches, apart from those that wait for another.
fn unfinished(findings: &Findings) -> Vec<&Found> {
    let is_launch = |found: &&Found| found.finding.kind == FindingKind::Unfinished && found.finding.launch.is_some();
    let mut all: Vec<_> = findings.found.iter().filter(is_launch).collect();
    if all.len() > 1 {
        all.retain(|found| !found.finding.message.ends_with(NOT_STARTED));
    }
    all
}

/// The culprit with its reasons, or else a line for each of a few suspects.
pub fn closing_lines(run: &Run, findings: &Findings) -> Vec<String> {
    match (culprit(findings), unfinished(findings)) {
        (Some(found), _) => lines(run, found),
        (None, suspects) if suspects.len() > MOST_SUSPECTS => Vec::new(),
        (None, suspects) => suspects.into_iter().flat_map(|found| lines(run, found).into_iter().next()).collect(),
    }
}

/// `fault: launch 7 (scatter) faulted with ..., at train.py:41`, and what only the run's files could add to that.
fn lines(run: &Run, Found { finding, process, .. }: &Found) -> Vec<String> {
    let source = finding.labels.place.source.as_ref().map(|source| format!(", at {source}"));
    let head = format!("{}: {}{}", finding.kind.name(), finding.message, source.unwrap_or_default());
    let recorded =
        run.processes.iter().find(|it| Some(it.number) == *process).and_then(|it| it.findings.get(&finding.id));
    let printed = recorded.map_or(0, |recorded| recorded.finding.reasons.len());
    let added: Vec<_> =
        finding.reasons.iter().skip(printed).take(MOST_REASONS).map(|reason| format!("    {reason}")).collect();
    if finding.launch.is_none() && added.is_empty() { Vec::new() } else { [vec![head], added].concat() }
}

/// The arguments of `gputap` that lead on from a fault. `path` is the run as a shell's word.
pub fn next_command(run: &Run, found: &Found, path: &str) -> Option<String> {
    let process = run.processes.iter().find(|process| Some(process.number) == found.process)?;
    (found.finding.kind == FindingKind::Fault).then_some(())?;
    let program = run.manifest.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    match found.finding.launch {
        // The launch's number is sure only without a core file.
        _ if found.finding.core.is_some() => Some(format!("run --sync -- {program}")),
        Some(launch) if process.launches.has(launch, Has::DumpOrSkip) => {
            let which = if run.processes.len() > 1 { format!(" --process {}", process.number) } else { String::new() };
            Some(format!("show {path}{which} --launch {launch} --when before"))
        }
        Some(launch) => Some(format!("run --dump '*' --dump-when before --sync --launches {launch} -- {program}")),
        None => (!process.settings().sync).then(|| format!("run --sync -- {program}")),
    }
}
