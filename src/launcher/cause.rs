//! The closing lines about a fault or a crash: its launch, and the one command that tells more.

use crate::findings::{Findings, Found, NOT_STARTED};
use crate::run::{Has, Run};
use gputap_format::index::FindingKind;
use gputap_format::text::shell_word;

const MOST_REASONS: usize = 12;

/// The first fault, or else the only launch that a crash has left unfinished, apart from those that wait for it.
pub fn culprit(findings: &Findings) -> Option<&Found> {
    let of_kind = |kind| findings.found.iter().filter(move |found| found.finding.kind == kind);
    let mut unfinished: Vec<_> = of_kind(FindingKind::Unfinished).filter(|it| it.finding.launch.is_some()).collect();
    if unfinished.len() > 1 {
        unfinished.retain(|found| !found.finding.message.ends_with(NOT_STARTED));
    }
    of_kind(FindingKind::Fault).next().or(unfinished.pop().filter(|_| unfinished.is_empty()))
}

/// `fault: launch 7 (scatter) faulted with ..., at train.py:41`, and what only the run's files could add to that.
pub fn lines(run: &Run, Found { finding, process, .. }: &Found) -> Vec<String> {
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
