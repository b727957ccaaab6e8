//! Keeps the findings of the launches that the user asks about.

use super::{Findings, Found};
use crate::run::{Process, Run, Scope};
use gputap_format::index::{Concern, Finding, FindingKind, Gap};
use gputap_format::settings::Check;
use gputap_format::text::counted;
use std::collections::HashMap;

impl Findings {
    /// Returns the line that counts what it has left out, and the gaps of the selection.
    pub fn select(&mut self, run: &Run, scope: &Scope) -> (Option<String>, Vec<Gap>) {
        if scope.is_all() {
            return (None, Vec::new());
        }
        let is_outside = |found: &mut Found| {
            let process = run.processes.iter().find(|process| Some(process.number) == found.process);
            let is_inside = process.is_some_and(|process| scope.includes_finding(process, &found.finding));
            !is_inside && !may_be_of_any_launch(&found.finding)
        };
        self.expected.retain_mut(|found| !is_outside(found));
        let outside: Vec<_> = self.found.extract_if(.., is_outside).collect();
        let count = counted(outside.len() as u64, "finding");
        let line = (!outside.is_empty()).then(|| format!("left out: {count} outside {}", scope.text()));
        let gaps = match scope.why_empty(run) {
            Some(gap) => vec![gap],
            None => unchecked(run, scope).into_iter().chain(past_the_search(run, scope, &outside)).collect(),
        };
        (line, gaps)
    }
}

/// A late fault, a crash or a hang names no one launch, and the rest of a long queue names only its first.
fn may_be_of_any_launch(finding: &Finding) -> bool {
    match finding.kind {
        FindingKind::Fault => finding.launch.is_none(),
        FindingKind::Unfinished => finding.launch.is_none() || !finding.reasons.is_empty(),
        FindingKind::Collective => true,
        _ => false,
    }
}

/// The gap of a selection that has no launch in common with the scope of the checks.
fn unchecked(run: &Run, scope: &Scope) -> Option<Gap> {
    let narrowed = run.narrowed_checks()?;
    let recorded: HashMap<_, _> = run.processes.iter().map(|it| (it.number, Scope::recorded(it))).collect();
    let is_in_both = |(process, launch, kernel): (&Process, u64, u32)| {
        let is_checked = process.settings_at(launch).check.iter().any(|&check| check != Check::Leaks);
        is_checked
            && scope.includes(process, launch, kernel)
            && recorded[&process.number].includes(process, launch, kernel)
    };
    let message = format!("no launch of {} was checked: {narrowed}", scope.text());
    let gap = Gap::new(message, Concern::MEMORY, &format!("record again with {}", scope.text()));
    (!run.all_launches().any(is_in_both)).then_some(gap)
}

/// A finding of NaNs or infinities can hide later ones, even if it is none of the selection's.
fn past_the_search(run: &Run, scope: &Scope, outside: &[Found]) -> Option<Gap> {
    for Found { finding, process: number, .. } in outside {
        let (FindingKind::Nan | FindingKind::Inf, Some(last)) = (finding.kind, finding.launch) else { continue };
        let is_later = |(process, launch, kernel): (&Process, u64, u32)| {
            Some(process.number) == *number && launch > last && scope.includes(process, launch, kernel)
        };
        if run.all_launches().any(is_later) {
            let (kind, scope) = (finding.kind.name(), scope.text());
            let (message, remedy) = match finding.fate {
                Some(_) => (
                    format!("the {kind} finding at launch {last} also stands for its later births and its spread"),
                    format!("ask `gputap nan {scope}`"),
                ),
                // Version 0.1.0 stopped there.
                None => (
                    format!("the {kind} check ended with its finding at launch {last}"),
                    format!("record again with {scope}"),
                ),
            };
            return Some(Gap::new(message, &[Concern::Values], &remedy));
        }
    }
    None
}
